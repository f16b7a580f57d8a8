"""Buffers in host memory, for a launcher's `host` pointers and its references."""

from __future__ import annotations

import ctypes
from typing import TYPE_CHECKING, Any, NamedTuple

from ..model import Param, dtype_name, dtype_of_code, is_instance
from .pointers import check_element
from .scalars import check_unmasked
from .steps import BadArgument, Reader, Source, Streams

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from .plan import Slot


class _Buffer(NamedTuple):
    address: int
    size: int
    dtype: str
    itemsize: int
    writable: bool


def source_of(param: Param, example: object) -> Source:
    if example is None and param.kind == "host":
        return Source.NULL
    if is_instance(example, "numpy", "ndarray"):
        return Source.HOST_NUMPY
    if is_instance(example, "ctypes", "_SimpleCData", "Array", "Structure", "Union"):
        return Source.HOST_CTYPES
    if isinstance(example, str | bytes):
        raise BadArgument("it takes a buffer in host memory; make one of text with ctypes.create_string_buffer")
    given = type(example).__name__
    raise BadArgument(f"it {_role(param)} host memory, so it takes a NumPy array or a ctypes value, not {given}")


def _role(param: Param) -> str:
    return "refers to" if param.kind == "reference" else "points to"


def _numpy(slot: Slot, array: NDArray[np.generic], streams: Streams) -> int:
    check_unmasked(array)
    if not array.flags.c_contiguous:
        raise BadArgument("the array is not C-contiguous")
    dtype = f"void{8 * array.itemsize}" if array.dtype.names else str(dtype_name(array.dtype))
    if array.dtype.hasobject:
        raise BadArgument("the array holds Python objects")
    return _checked(slot, _Buffer(array.ctypes.data, array.nbytes, dtype, array.itemsize, array.flags.writeable))


def _ctypes(slot: Slot, value: Any, streams: Streams) -> int:
    element: Any = type(value)
    while issubclass(element, ctypes.Array):
        element = element._type_
    size = ctypes.sizeof(element)
    code = "P" if issubclass(element, ctypes._Pointer) else getattr(element, "_type_", "")
    if element is type(value) and code in ("P", "z", "Z") and slot.pointee.kind != "pointer":
        raise BadArgument(f"a {element.__name__} holds an address; pass the buffer itself, as a NumPy or ctypes array")
    if code == "c":  # a `char` has the platform's sign, and a string buffer is also the usual way to get raw bytes
        dtype = slot.pointee.kind if slot.pointee.kind in ("int8", "uint8") else "uint8"
    else:
        dtype = dtype_of_code("Q" if code in ("P", "z") else code, size) or f"void{8 * size}"
    return _checked(slot, _Buffer(ctypes.addressof(value), ctypes.sizeof(value), dtype, size, True))


def _checked(slot: Slot, buffer: _Buffer) -> int:
    pointee = slot.pointee
    check_element(pointee, buffer.dtype, buffer.itemsize)
    if buffer.size < pointee.size and (buffer.size or slot.param.kind == "reference"):  # a list can be empty
        raise BadArgument(f"it {_role(slot.param)} {pointee.size} bytes, but the buffer has {buffer.size}")
    if not (buffer.writable or pointee.const):
        raise BadArgument("the array is read-only, but the launcher may write to it")
    if buffer.address % pointee.align:
        raise BadArgument(f"the buffer's address is not a multiple of {pointee.align}")
    return buffer.address


READERS: dict[Source, Reader] = {Source.HOST_NUMPY: _numpy, Source.HOST_CTYPES: _ctypes}
