"""Applies SwiGLU to bf16 tensors. Usage: python with_pytorch.py [BUNDLE]"""

import sys
from pathlib import Path

import torch

import cubinet

DEMO = Path(__file__).parent.parent / "build" / "demo.cubinet"
bundle = cubinet.open(sys.argv[1] if len(sys.argv) > 1 else DEMO)


def swiglu(gate: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    """Return silu(gate) * value, computed by one kernel."""
    out = torch.empty_like(gate)
    kernel = bundle.kernel("binary", T=gate.dtype, OP="demo::Gated<demo::Silu>")  # remembered after the first call
    kernel.launch(1024, 256, gate, value, out, out.numel())  # on PyTorch's current stream
    return out


gate, value = torch.randn(2, 512, 4096, dtype=torch.bfloat16, device="cuda")
wanted = torch.nn.functional.silu(gate.float()) * value.float()
torch.testing.assert_close(swiglu(gate, value), wanted.bfloat16())
print("binary matches PyTorch")
