"""Readers that take a number, or a host array of them, for a vector, a complex type or an array of numbers.

They convert by value, and do not reinterpret bits, unless the value is of a type that holds the parameter's bits.
"""

from __future__ import annotations

import math
import numbers
import struct
from typing import Any, cast

from ..base import count
from ..model import SIZES, Param, dtype_name, dtype_of_code, is_instance
from .converter import ParamConverter, Streams
from .errors import BadArgument
from .scalars import check_unmasked
from .structs import read_bytes, read_wrapped_array

_KINDS_OF_EQUAL_PARTS = ("vector", "complex", "array")
_CU_COMPLEX_TYPES = ("float2", "double2")  # cuComplex and cuDoubleComplex are other names for these
_BYTE_ORDERS = "@=<"  # the prefixes of a buffer's format that mean this machine's order


def holds_numbers(param: Param) -> bool:
    """Tell whether `param` is a vector, a complex type or an array that comes down to numbers.

    Enums and addresses count, so that a host array of another type is not taken for their bits.
    """
    return param.kind in _KINDS_OF_EQUAL_PARTS and _innermost(param).kind in (*SIZES, "enum", "pointer")


def _first_part(param: Param) -> Param:
    """Return an array's element, or the first member of a vector or a complex type. A wrapper counts as its array."""
    part = param.element or (param.members or ())[0]
    array = part.wrapped_array
    return array if array and array.size == part.size else part


def _innermost(param: Param) -> Param:
    """Return what an array or a vector comes down to: `float` for `float3[2]`."""
    while param.kind in _KINDS_OF_EQUAL_PARTS:
        param = _first_part(param)
    return param


def _shape_of(param: Param) -> tuple[int, ...]:
    """Return the shape of the numbers in an array or a vector: (2, 3) for `float3[2]`."""
    if param.kind not in _KINDS_OF_EQUAL_PARTS:
        return ()
    part = _first_part(param)
    return param.size // part.size, *_shape_of(part)


def _holds_complex(param: Param) -> bool:
    """Tell whether `param` is a complex type, or an array of one."""
    while param.element:
        param = param.element
    return param.kind == "complex"


def read_single_number(converter: ParamConverter, number: Any, streams: Streams) -> bytes:
    """Pack a vector or a complex type from one number."""
    param = converter.param
    parts = converter.parts
    is_packed_vector = param.kind == "vector" and parts[0].param.size < 4  # such as a uchar4 or a half2
    if is_packed_vector and _is_unsigned(number) and memoryview(number).nbytes == param.size:
        return converter.pack(bytes(memoryview(number)), streams)
    if is_instance(number, "ctypes", "_SimpleCData"):
        number = number.value
    if isinstance(number, numbers.Complex):  # which a real number is too
        is_cu_complex = param.type in _CU_COMPLEX_TYPES and not isinstance(number, numbers.Real)
        if param.kind == "complex" or is_cu_complex:
            return converter.pack((number.real, number.imag), streams)
    if param.type == "dim3" or len(parts) == 1:
        return converter.pack([number], streams)
    message = f"expected {count(len(parts), 'number')}, got one {type(number).__name__}"
    if param.type in _CU_COMPLEX_TYPES:
        message += "; for a cuComplex, pass a complex number"
    raise BadArgument(message)


def _is_unsigned(number: object) -> bool:
    """Tell whether `number` is an unsigned integer of NumPy's or of ctypes', which may hold a vector's bits."""
    if is_instance(number, "numpy", "unsignedinteger"):
        return True
    return is_instance(number, "ctypes", "c_uint16", "c_uint32", "c_uint64")


def read_host_array(converter: ParamConverter, array: Any, streams: Streams) -> bytes:
    """Pack an array, a vector or a complex type from a NumPy array or another buffer."""
    check_unmasked(array)
    param = converter.param
    number_type = _innermost(param)
    dtype, shape = _dtype_and_shape(array, param)
    if dtype == "bytes":  # or records, whose fields are then checked
        return cast("bytes", read_bytes(converter, array, streams))
    given = math.prod(shape)
    wanted = param.size // number_type.size
    wanted_shape = _shape_of(param)

    # Bytes hold the bits of anything, if there are as many as it has, and too many to be its numbers.
    is_all_its_bytes = dtype == "uint8" and given == param.size and given != wanted
    holds_bits = dtype == _dtype_of_bits(number_type.kind) or is_all_its_bytes
    # An array of complex numbers lacks the last axis.
    if not holds_bits and len(shape) > 1 and shape not in (wanted_shape, wanted_shape[:-1]):
        raise BadArgument(f"expected the shape {wanted_shape}, got {shape}")
    if holds_bits or (dtype == number_type.kind and given == wanted):  # there is nothing to convert
        data = array.tobytes() if hasattr(array, "tobytes") else bytes(array)
        return converter.pack(data, streams)

    values = _flat_numbers(array)
    is_one_for_each_pair = dtype.startswith("complex") or (_holds_complex(param) and 2 * given == wanted)
    if "float" in number_type.kind and is_one_for_each_pair:
        values = _real_and_imaginary_parts(values)
    if param.type != "dim3" and len(values) != wanted:  # a dim3 takes fewer
        raise BadArgument(f"expected {count(wanted, 'number')}, got {len(values)}")
    return converter.pack(_nested(values, wanted_shape), streams)


def read_wrapped_host_array(converter: ParamConverter, array: Any, streams: Streams) -> object:
    """Pack a struct that only wraps an array of numbers. The host array has those numbers, or the struct's bytes."""
    param = converter.param
    dtype, shape = _dtype_and_shape(array, param)
    has_padding = converter.wrapped.param.size != param.size
    if dtype == "bytes" or (has_padding and dtype == "uint8" and math.prod(shape) == param.size):
        return read_bytes(converter, array, streams)
    return read_wrapped_array(converter, array, streams)


def _dtype_of_bits(kind: str) -> str | None:
    """Return the dtype whose arrays hold the bits of a bf16 or an fp8, which NumPy lacks; None for another kind."""
    if kind == "bfloat16":
        return "uint16"
    if kind.startswith("float8"):
        return "uint8"
    return None


def _dtype_and_shape(array: Any, param: Param) -> tuple[str, tuple[int, ...]]:
    """Return the dtype and the shape of a host array. The dtype is "bytes" if its elements are not numbers."""
    if is_instance(array, "numpy", "ndarray", "generic"):
        if array.dtype.names or array.dtype.kind == "S" or array.dtype.name.startswith("void"):
            return "bytes", array.shape
        return str(dtype_name(array.dtype)), array.shape
    try:
        view = memoryview(array)
    except TypeError:
        raise BadArgument(f"expected {param.type} as a tuple, a list or an array, got {type(array).__name__}") from None
    dtype = dtype_of_code(view.format.lstrip(_BYTE_ORDERS), view.itemsize)
    if not dtype:
        return "bytes", ()
    return dtype, view.shape or ()


def _flat_numbers(array: Any) -> list[object]:
    """Return the numbers in a host array, in one flat list."""
    if is_instance(array, "numpy", "ndarray", "generic"):
        return cast("list[object]", array.ravel().tolist())
    view = memoryview(array)
    return [number for (number,) in struct.iter_unpack(view.format.lstrip(_BYTE_ORDERS), view.tobytes())]


def _real_and_imaginary_parts(values: list[object]) -> list[object]:
    """Return both parts of each number, in one flat list."""
    parts: list[object] = []
    for number in cast("list[complex]", values):
        parts += [number.real, number.imag]
    return parts


def _nested(values: list[object], shape: tuple[int, ...]) -> list[object]:
    """Cut a flat list into lists within lists, of this shape."""
    for length in reversed(shape[1:]):
        values = [values[start : start + length] for start in range(0, len(values), length)]
    return values
