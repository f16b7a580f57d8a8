"""Readers for buffers in host memory, which a launcher's `host` pointers and its references take."""

from __future__ import annotations

import ctypes
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

from ..model import Param, Pointee, dtype_name, dtype_of_code
from .array_checks import check_element
from .converter import ParamConverter, Streams
from .errors import BadArgument
from .libraries.afterwards import Afterwards
from .scalars import check_unmasked

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# The codes that ctypes' simple types have as their `_type_`.
_CHAR = "c"
_VOID_POINTER = "P"
_CHAR_POINTER = "z"
_WIDE_CHAR_POINTER = "Z"


def points_or_refers(param: Param) -> str:
    """Return the verb that a message uses for this pointer or reference."""
    return "refers to" if param.kind == "reference" else "points to"


def read_numpy(converter: ParamConverter, array: NDArray[np.generic], streams: Streams) -> int:
    """Check a NumPy array, and return its address."""
    check_unmasked(array)
    if not array.flags.c_contiguous:
        raise BadArgument("the array is not C-contiguous")
    if array.dtype.hasobject:
        raise BadArgument("the array holds Python objects")
    dtype = f"void{8 * array.itemsize}" if array.dtype.names else str(dtype_name(array.dtype))
    _check_elements(converter, dtype, array.itemsize, array.dtype)
    address = array.ctypes.data
    _check_buffer(converter, address, array.nbytes, writable=array.flags.writeable)
    return address


def read_ctypes(converter: ParamConverter, value: Any, streams: Streams) -> int:
    """Check a ctypes value or array, and return its address."""
    pointee = converter.pointee
    element: Any = type(value)
    while issubclass(element, ctypes.Array):
        element = element._type_
    code = getattr(element, "_type_", "")
    if issubclass(element, ctypes._Pointer):  # whose `_type_` is a class
        code = _VOID_POINTER
    is_one_address = element is type(value) and code in (_VOID_POINTER, _CHAR_POINTER, _WIDE_CHAR_POINTER)
    if is_one_address and pointee.kind != "pointer":
        raise BadArgument(f"a {element.__name__} holds an address; pass the buffer itself, as a NumPy or ctypes array")
    itemsize = ctypes.sizeof(element)
    _check_elements(converter, _ctypes_dtype(code, itemsize, pointee), itemsize, element)
    address = ctypes.addressof(value)
    _check_buffer(converter, address, ctypes.sizeof(value), writable=True)
    return address


def read_copy(converter: ParamConverter, value: object, streams: Streams) -> int:
    """Pack what a reference refers to in memory that lasts for the call, and return its address."""
    data = converter.referent.pack(value, streams)
    align = converter.pointee.align
    buffer = ctypes.create_string_buffer(len(data) + align)
    address = ctypes.addressof(buffer)
    address += -address % align
    ctypes.memmove(address, data, len(data))
    streams.append(Afterwards(_release, buffer))
    return address


def _release(buffer: object) -> None:
    """Let go of a buffer that a call has used. Having been held until now is all that it needs."""


def _check_elements(converter: ParamConverter, dtype: str, itemsize: int, element: Hashable) -> None:
    """Check a buffer's type of element, a NumPy dtype or a ctypes type, unless that has passed before."""
    if element not in converter.accepted:
        check_element(converter.pointee, dtype, itemsize, record=element)
        converter.accept(element)


def _ctypes_dtype(code: str, itemsize: int, pointee: Pointee) -> str:
    """Return the dtype that ctypes elements with this code count as, when they are passed for `pointee`."""
    if code == _CHAR:  # it has the platform's sign, and a string buffer is also the usual way to get raw bytes
        return "int8" if pointee.kind == "int8" else "uint8"
    if code in (_VOID_POINTER, _CHAR_POINTER):
        return "uint64"
    return dtype_of_code(code, itemsize) or f"void{8 * itemsize}"


def _check_buffer(converter: ParamConverter, address: int, size: int, writable: bool) -> None:
    """Refuse a buffer that is too small, read-only where it may be written, or misaligned."""
    param = converter.param
    pointee = converter.pointee
    is_empty_list = size == 0 and param.kind != "reference"
    if size < pointee.size and not is_empty_list:
        raise BadArgument(f"it {points_or_refers(param)} {pointee.size} bytes, but the buffer has {size}")
    if not writable and not pointee.const:
        raise BadArgument("the array is read-only, but the launcher may write to it")
    if address % pointee.align:
        raise BadArgument(f"the buffer's address is not a multiple of {pointee.align}")
