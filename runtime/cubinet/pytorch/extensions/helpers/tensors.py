"""Helpers for what C++ does to a tensor or a storage without an operator."""

from __future__ import annotations

import torch

from ..callees import operators_are_watched, reads_only

_Base = torch._C.TensorBase  # C++ does not see what a subclass overrides


@reads_only
def ask(subject: object, name: str, *arguments: object) -> object:
    """Return a property, or the result of a method that leaves every tensor's view as it is."""
    if isinstance(subject, torch.Tensor):
        found = getattr(_Base, name).__get__(subject, type(subject))
    else:
        found = getattr(subject, name)
    result = found(*arguments) if callable(found) else found
    return int(result) if isinstance(result, torch.SymInt) else result


def change(subject: object, name: str) -> None:
    """Call a method that may move a tensor's memory."""
    getattr(subject, name)()


def assign(tensor: torch.Tensor, name: str, value: torch.Tensor | None) -> None:
    """Set a tensor's `data` or its `grad`."""
    getattr(_Base, name).__set__(tensor, value)


@reads_only
def is_contiguous(tensor: torch.Tensor, memory_format: torch.memory_format) -> bool:
    """Return whether a tensor that has no plain strides is contiguous."""
    return bool(_Base.is_contiguous(tensor, memory_format=memory_format))


@reads_only
def parse_device(text: str) -> torch.device:
    """Return the device that a text such as "cuda:1" names."""
    return torch.device(text)


@reads_only
def fresh(tensor: torch.Tensor) -> torch.Tensor:
    """Return what a factory has made, with no history and with a version of 0."""
    if operators_are_watched() and not tensor.requires_grad:
        return tensor  # `vmap` refuses `data`, and a trace would take it for a constant
    data: torch.Tensor = _Base.data.__get__(tensor)
    return data


@reads_only
def list_with_undefined(tensors: list[torch.Tensor | None]) -> object:
    """Return a `Tensor[]` that has an undefined tensor for each None. PyTorch refuses None in one of Python's lists."""
    made = torch._C.ScriptList([])
    for tensor in tensors:
        made.append(tensor)
    return made


@reads_only
def from_address(
    address: int, sizes: list[int], strides: list[int], offset: int, dtype: torch.dtype, device: torch.device
) -> torch.Tensor:
    """Return a tensor over memory that PyTorch does not own."""
    if len(sizes) != len(strides):
        raise RuntimeError(f"dimensionality of sizes ({len(sizes)}) must match that of strides ({len(strides)})")
    if min([*sizes, *strides, offset]) < 0:
        raise RuntimeError(f"from_blob takes no negative number, but got sizes {sizes} and strides {strides}")
    last = offset + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    length = last + 1 if all(sizes) else 0
    with torch._C._DisableTorchDispatch(), torch._C._DisableFuncTorch():  # C++ uses no operator for this
        tensor = torch.empty(0, dtype=dtype, device=device)
        storage = torch._C._construct_storage_from_data_pointer(address, tensor.device, length * dtype.itemsize)
        return tensor.set_(storage, offset, sizes, strides).data  # whose version is 0


@reads_only
def keep_with_storage(tensor: torch.Tensor, owner: object) -> None:
    """Keep `owner` alive as long as the tensor's storage, whose Python object PyTorch preserves."""
    vars(tensor.untyped_storage())["_cubinet_owner"] = owner


@reads_only
def from_bytes(
    data: bytes, own_dtype: torch.dtype, sizes: list[int], dtype: torch.dtype, device: torch.device, pinned: bool
) -> torch.Tensor:
    """Return a new tensor of `dtype`, with the numbers of `own_dtype` that are in `data`."""
    # A trace would not see memory being filled, so the tensor begins with its numbers.
    with torch._C._DisableTorchDispatch(), torch._C._DisableFuncTorch():
        if data:
            tensor = torch.frombuffer(bytearray(data), dtype=own_dtype).view(sizes).clone()
        else:
            tensor = torch.empty(sizes, dtype=own_dtype, device="cpu")
    converted: torch.Tensor = torch.ops.aten.lift_fresh(tensor).to(device, dtype)
    return converted.pin_memory() if pinned else converted
