"""Reads a tensor by its attributes. That is for unusual ones, and for all where PyTorch has no exchange API."""

from __future__ import annotations

from collections.abc import Callable

import torch

from .constants import NUMBERS, device_numbers, number_of

# The parts that a tensor can lack.
_SIZES = 1
_STRIDES = 2
_DATA = 4

_Numbers = tuple[int, ...]
# The dtype, the device's type and index, the layout and the dimensions; then the sizes, the strides and the address.
_Description = tuple[int, int, int, int, int, _Numbers | None, _Numbers | None, int | None]

_Base = torch._C.TensorBase  # C++ does not see what a subclass overrides
_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
_CPU = (0, -1)


def describe(tensor: torch.Tensor, needed: int) -> _Description:
    """Return the fields of a tensor's view, with None for a part that it lacks. Raise if that is one of `needed`."""
    if type(tensor) in _PLAIN_TYPES:
        try:
            sizes, strides, data = tensor.shape, tensor.stride(), tensor.data_ptr()
            kind, index = _CPU if tensor.is_cpu else device_numbers(tensor.device)
            if data:  # so it is dense, and real
                return NUMBERS[tensor.dtype], kind, index, 0, len(sizes), sizes, strides, data
        except (RuntimeError, KeyError):
            pass
    return (
        number_of(_Base.dtype.__get__(tensor)),
        *device_numbers(_Base.device.__get__(tensor)),
        number_of(_Base.layout.__get__(tensor)),
        _Base.dim(tensor),
        _numbers(_Base.size, tensor, needed & _SIZES),
        _numbers(_Base.stride, tensor, needed & _STRIDES),
        _address(tensor) if needed & _DATA else None,  # only to ask a fake tensor for it gives a warning
    )


def _numbers(read: Callable[[torch.Tensor], _Numbers], tensor: torch.Tensor, is_needed: int) -> _Numbers | None:
    """Return the sizes or the strides. Symbolic ones are left alone until needed, since reading one fixes its value."""
    if is_needed:
        return tuple(map(int, read(tensor)))
    try:
        numbers = read(tensor)
    except RuntimeError:
        return None
    return numbers if all(type(number) is int for number in numbers) else None


def _address(tensor: torch.Tensor) -> int:
    """Return the address of the first element, or raise if there are elements but no memory for them."""
    if _Base.device.__get__(tensor).type == "meta" or not _Base.numel(tensor):
        return 0
    if _Base.untyped_storage(tensor).device.type != "meta":
        address: int = _Base.data_ptr(tensor)
        if address and address != _Base.storage_offset(tensor) * _Base.element_size(tensor):
            return address
    raise RuntimeError(
        f"the extension asked for the data of a {type(tensor).__name__} that has none of its own; "
        "to trace a function with torch.compile or torch.export, make it an operator with a fake implementation"
    )
