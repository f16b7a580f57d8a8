"""Readers for a pointer to device memory that need no particular library. Each returns an address."""

from __future__ import annotations

import ctypes
from ctypes import c_void_p
from typing import Any

from ..model import SCALAR_CODES, Strided, dtype_name, is_instance
from .array_checks import check_contiguous, check_device, check_element, misaligned
from .converter import ParamConverter, Streams
from .dlpack import BorrowedArray
from .errors import BadArgument
from .libraries import pytorch
from .libraries.callbacks import check_signature
from .libraries.current_streams import DEFAULT_STREAM
from .streams import settled_stream

_READ_ONLY = "the array is read-only, but the pointer is not const"
# A typestr, such as "<f4", is a byte order, one of these letters, and a size in bytes.
_TYPESTR_KINDS = {"b": "bool", "i": "int", "u": "uint", "f": "float", "c": "complex"}


def read_null(converter: ParamConverter, value: None, streams: Streams) -> int:
    """Read None as the null pointer."""
    return 0


def read_void_pointer(converter: ParamConverter, pointer: c_void_p, streams: Streams) -> int:
    """Read a ctypes address."""
    return pointer.value or 0


def read_function(converter: ParamConverter, function: Any, streams: Streams) -> int:
    """Read a ctypes function. The call's arguments keep it alive, and the caller must if C++ keeps it for longer."""
    prototype = function.__class__
    if prototype not in converter.accepted:
        check_signature(converter.param.type, prototype)
        converter.accept(prototype)
    return ctypes.cast(function, c_void_p).value or 0


def read_strided(converter: ParamConverter, wrapper: Strided, streams: Streams) -> object:
    """Read the array in a `cubinet.strided`, which need not be contiguous."""
    return converter.strided.read(wrapper.array, streams)


def read_dlpack(converter: ParamConverter, array: object, streams: Streams) -> int:
    """Read an array through DLPack, and keep it borrowed for as long as `streams` lives."""
    stream = None
    if converter.device is not None:  # with no device the array is only looked at, so nothing need wait for it
        stream = settled_stream(streams, converter.device, array)
    borrowed = BorrowedArray(array, stream)
    layout = borrowed.layout
    pointee = converter.pointee
    check_device(borrowed.device, converter.device)
    check_element(pointee, layout.dtype, layout.itemsize)
    if converter.contiguous:
        check_contiguous(layout.shape, layout.strides, layout.itemsize)
    if borrowed.read_only and not pointee.const:
        raise BadArgument(_READ_ONLY)
    if layout.address % pointee.align:
        raise misaligned(pointee)
    streams.append(borrowed)
    if converter.may_write:
        pytorch.note_written(array, streams)
    return layout.address


def has_array_interface(array: object) -> bool:
    """Tell whether `array` has a `__cuda_array_interface__`, without running the property, which may raise."""
    name = "__cuda_array_interface__"
    return hasattr(type(array), name) or name in getattr(array, "__dict__", ())


def read_array_interface(converter: ParamConverter, array: Any, streams: Streams) -> int:
    """Read an array through its `__cuda_array_interface__`, or through DLPack if that fails."""
    pointee = converter.pointee
    try:
        interface = array.__cuda_array_interface__
        typestr = interface["typestr"]
        address, read_only = interface["data"]
        if typestr not in converter.accepted:
            _check_typestr(converter, typestr, array)
        strides = interface.get("strides")
        if converter.contiguous and strides:
            check_contiguous(interface["shape"], strides, typestr_size(typestr))
        is_misaligned = address & (pointee.align - 1)  # unlike %, this refuses an address that is no integer
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        if hasattr(array, "__dlpack__"):  # the interface may lack this array's dtype
            return read_dlpack(converter, array, streams)
        raise BadArgument(_why_no_array(array, error)) from None
    if read_only and not pointee.const:
        raise BadArgument(_READ_ONLY)
    if interface.get("mask") is not None:
        raise BadArgument("the array has a mask")
    if is_misaligned:
        raise misaligned(pointee)
    stream = interface.get("stream")
    if stream is not None:
        streams.append(stream)
    elif interface.get("version", 0) in (0, 1, 2) and hasattr(array, "__dlpack__"):
        # Before version 3 the interface cannot say that work is pending, as it is on JAX's arrays. DLPack waits for it.
        return read_dlpack(converter, array, streams)
    else:
        streams.append(DEFAULT_STREAM)
    return int(address)


def _check_typestr(converter: ParamConverter, typestr: str, array: object) -> None:
    """Check an array's element type, and remember its typestr if no other type can have the same."""
    dtype = typestr_dtype(typestr, array)
    record = _record_dtype(array) if dtype.startswith("void") else None
    check_element(converter.pointee, dtype, typestr_size(typestr), record=record)
    if (dtype in SCALAR_CODES and dtype != "bfloat16") or dtype.startswith("complex"):
        converter.accepted.add(typestr)


def _record_dtype(array: Any) -> object:
    """Return the NumPy dtype of an array's records, or None if it names no fields."""
    dtype = getattr(array, "dtype", None)
    if is_instance(dtype, "numpy", "dtype"):
        return dtype
    fields = array.__cuda_array_interface__.get("descr")
    if not fields:
        return None
    from numpy.lib.format import descr_to_dtype  # only NumPy's arrays and their kin have records

    return descr_to_dtype(fields)


def typestr_size(typestr: str) -> int:
    """Return the bytes in one element: 4 for "<f4"."""
    return int(typestr[2:])


def typestr_dtype(typestr: str, array: object) -> str:
    """Return the dtype of an array whose interface has this typestr: "float32" for "<f4"."""
    bits = 8 * typestr_size(typestr)
    if typestr[0] == ">" and bits > 8:
        raise BadArgument("the array is big-endian")
    kind = _TYPESTR_KINDS.get(typestr[1])
    if kind is None or typestr[1:] == "f1":  # records, bf16 and each fp8 have no typestr of their own
        return dtype_name(getattr(array, "dtype", None)) or f"void{bits}"
    if kind == "bool":
        return kind
    return f"{kind}{bits}"


def _why_no_array(value: object, error: Exception) -> str:
    """Return the message for a value whose array interface could not be read, with this error."""
    name = type(value).__name__
    if hasattr(value, "__array_interface__") or isinstance(value, list | tuple | bytes | bytearray | memoryview):
        return f"this {name} is in host memory; copy it to the GPU first"
    if isinstance(error, AttributeError):
        return f"expected a device array, a PyCUDA allocation, an integer address or None, got {name}"
    return f"this {name} has a malformed __cuda_array_interface__ ({error!r})"
