"""Checks the arrays that are passed for a pointer, and takes their addresses."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ._dtypes import dtype_name, is_instance
from ._image import Pointee

Converter = Callable[[Any], Any]

_TYPESTR_KINDS = {"b": "bool", "i": "int", "u": "uint", "f": "float", "c": "complex"}


class Wrong(Exception):
    """Why an argument does not fit."""


def pointer_converter(pointee: Pointee, example: Any, device: int | None) -> Converter | None:
    if example is None:
        return lambda _: 0
    if (isinstance(example, int) and not isinstance(example, bool)) or is_instance(example, "numpy", "integer"):
        return None
    if is_instance(example, "ctypes", "c_void_p"):
        return lambda pointer: pointer.value or 0
    if is_instance(example, "pycuda._driver", "DeviceAllocation", "PooledDeviceAllocation", "PointerHolderBase"):
        return int
    if is_instance(example, "torch", "Tensor"):
        return _tensor(pointee, device)
    if is_instance(example, "pycuda.gpuarray", "GPUArray"):
        return _gpu_array(pointee)
    convert = _array(pointee)
    if not is_instance(example, "cupy", "ndarray"):
        return convert

    def convert_cupy(array: Any) -> Any:
        _check_device(array.device.id, device, "cupy.cuda.Device")
        return convert(array)

    return convert_cupy


def _check_device(found: int | None, current: int | None, switch: str) -> None:
    if found != current and None not in (found, current):
        raise Wrong(f"it is on GPU {found}, but the current context is on GPU {current}; use `with {switch}({found})`")


def _tensor(pointee: Pointee, device: int | None) -> Converter:
    """A tensor's `__cuda_array_interface__` is slow, and refuses bf16 and `requires_grad`."""
    good, mask, strided = set(), pointee.align - 1, sys.modules["torch"].strided

    def convert(tensor: Any) -> int:
        if not tensor.is_cuda:
            raise Wrong(f"the tensor is on '{tensor.device}', not on a GPU")
        if tensor.device.index != device:
            _check_device(tensor.device.index, device, "torch.cuda.device")
        if tensor.dtype not in good:
            _check_element(pointee, str(dtype_name(tensor.dtype)), tensor.element_size(), raw=False)
            good.add(tensor.dtype)
        if tensor.layout is not strided or not tensor.is_contiguous():
            raise Wrong("the tensor is not dense and contiguous")
        if tensor.is_conj() or tensor.is_neg():
            raise Wrong("the tensor's memory does not hold its values; call resolve_conj() or resolve_neg()")
        address: int = tensor.data_ptr()
        if address & mask:
            raise _misaligned(pointee)
        return address

    return convert


def _gpu_array(pointee: Pointee) -> Converter:
    mask = pointee.align - 1

    @functools.lru_cache(maxsize=256)
    def check(dtype: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> None:
        _check_element(pointee, str(dtype_name(dtype)), dtype.itemsize)
        _check_contiguous(shape, strides, dtype.itemsize)

    def convert(array: Any) -> int:
        check(array.dtype, array.shape, array.strides)
        memory = array.gpudata
        address = 0 if memory is None else int(memory)
        if address & mask:
            raise _misaligned(pointee)
        return address

    return convert


def _array(pointee: Pointee) -> Converter:
    sizes: dict[str, int] = {}
    mask, const = pointee.align - 1, pointee.const

    def convert(array: Any) -> int:
        try:
            interface = array.__cuda_array_interface__
            typestr, (address, read_only) = interface["typestr"], interface["data"]
            size = sizes.get(typestr) or learn(typestr, array)
            if strides := interface.get("strides"):
                _check_contiguous(interface["shape"], strides, size)
            misaligned = address & mask
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise _no_array(array, error) from None
        if read_only and not const:
            raise Wrong("the array is read-only, but the pointer is not const")
        if interface.get("mask") is not None:
            raise Wrong("the array has a mask")
        if misaligned:
            raise _misaligned(pointee)
        return address  # type: ignore[no-any-return]

    def learn(typestr: str, array: Any) -> int:
        size = int(typestr[2:])
        if typestr[0] == ">" and size > 1:
            raise Wrong("the array is big-endian")
        if typestr[1:] != "f1" and (kind := _TYPESTR_KINDS.get(typestr[1])):
            _check_element(pointee, kind if kind == "bool" else f"{kind}{size * 8}", size)
            sizes[typestr] = size
        else:  # bf16, fp8 and records have no typestr of their own
            _check_element(pointee, dtype_name(getattr(array, "dtype", None)) or f"void{size * 8}", size)
        return size

    return convert


def _no_array(value: Any, error: Exception) -> Wrong:
    name = type(value).__name__
    if hasattr(value, "__array_interface__") or isinstance(value, list | tuple | bytes | bytearray | memoryview):
        return Wrong(f"this {name} is in host memory; copy it to the GPU first")
    if isinstance(error, AttributeError):
        return Wrong(f"expected a device array, a PyCUDA allocation, an integer address or None, got {name}")
    return Wrong(f"this {name} has a malformed __cuda_array_interface__ ({error!r})")


def _misaligned(pointee: Pointee) -> Wrong:
    return Wrong(f"the array's address is not a multiple of {pointee.align}")


def _check_element(pointee: Pointee, dtype: str, size: int, raw: bool = True) -> None:
    """NumPy has no bf16 or fp8, so its kin may hold them as `raw` bits."""
    wanted = pointee.kind
    if wanted in ("void", dtype):
        fits = True
    elif dtype.startswith("void"):
        fits = size == pointee.size and (wanted, size) != ("float16", 2)  # that would be bf16
    elif wanted == "pointer":
        fits = dtype in ("int64", "uint64")
    elif wanted == "struct":
        fits = pointee.size % size == 0
    elif wanted.startswith(("bfloat", "float8")):
        fits = raw and dtype == ("uint16" if wanted == "bfloat16" else "uint8")
    else:
        fits = size == pointee.size and (wanted, dtype) in (("float32", "complex64"), ("float64", "complex128"))
    if not fits:
        raise Wrong(f"expected {wanted if wanted != 'struct' else f'{pointee.size}-byte'} elements, got {dtype}")


def _check_contiguous(shape: Any, strides: Any, size: int) -> None:
    if 0 not in shape:
        for length, stride in zip(reversed(shape), reversed(strides), strict=True):
            if length != 1 and stride != size:
                raise Wrong(f"the array is not C-contiguous (shape {tuple(shape)}, strides {tuple(strides)})")
            size *= length


def addresses(args: tuple[Any, ...]) -> Iterator[int]:
    """The addresses in what look like device arrays, unchecked."""
    for value in args:
        with contextlib.suppress(Wrong):
            convert = pointer_converter(Pointee("void", 1, 1, True), value, None)
            if 0 < (address := convert(value) if convert else int(value)) < 1 << 64:
                yield address
