"""The SwiGLU activation, for inference: as the function `swiglu`, and as the operator `torch.ops.swiglu.swiglu`."""

import torch

from ._C import swiglu

__all__ = ["swiglu"]


@torch.library.register_fake("swiglu::swiglu")
def _result_while_tracing(gate, up, beta=1.0):
    return gate.new_empty(gate.shape)
