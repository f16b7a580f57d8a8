"""The helper for `torch::nn::functional`, which is Python's `torch.nn.functional` but for a few differences."""

from __future__ import annotations

import dis
import functools
from collections.abc import Callable

import torch

_Function = Callable[..., torch.Tensor]


def call(name: str, keywords: dict[str, object], *arguments: object) -> object:
    """Call a function as C++ would."""
    function = _DIFFERENT.get(name) or getattr(torch.nn.functional, name)
    try:
        with torch._C.DisableTorchFunction():
            return function(*arguments, **keywords)
    except (AssertionError, NotImplementedError, ValueError) as error:
        if _is_from_python(error):  # the same check in C++ is a TORCH_CHECK
            raise RuntimeError(str(error)) from None
        raise


def _is_from_python(error: Exception) -> bool:
    """Return whether a `raise` statement, and not an operator, began an exception."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    return last is not None and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"


def _linear(tensor: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    """Add the bias after the product has been rounded, unless the input is a matrix."""
    if bias is not None and tensor.dim() == 2:
        return torch.addmm(bias, tensor, weight.t())
    product = tensor.matmul(weight.t())
    return product if bias is None else product.add_(bias)


def _dropout2d(tensor: torch.Tensor, **options: object) -> torch.Tensor:
    """Take three dimensions for one image, where Python takes them for a batch of signals."""
    if tensor.dim() == 4:
        return torch.nn.functional.dropout2d(tensor, **options)
    dropped = torch.nn.functional.dropout2d(tensor.unsqueeze(0), **options)
    return tensor if options["inplace"] else dropped.squeeze(0)


def _interpolate(tensor: torch.Tensor, **options: object) -> torch.Tensor:
    """Ignore `align_corners` in the mode "nearest-exact", where Python refuses it."""
    if options["mode"] == "nearest-exact":
        options["align_corners"] = None
    return torch.nn.functional.interpolate(tensor, **options)


def _norm(operator: _Function, tensor: torch.Tensor, **options: object) -> torch.Tensor:
    """Allow a single value in a group or a channel, which Python refuses."""
    return operator(tensor, cudnn_enabled=torch.backends.cudnn.enabled, **options)


_DIFFERENT: dict[str, _Function] = {
    "dropout2d": _dropout2d,
    "group_norm": functools.partial(_norm, torch.group_norm),
    "instance_norm": functools.partial(_norm, torch.instance_norm),
    "interpolate": _interpolate,
    "linear": _linear,
}
