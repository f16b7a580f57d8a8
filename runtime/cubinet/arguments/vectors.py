"""Numbers and host arrays of them, for vectors, complex types and arrays of numbers. They convert by value."""

from __future__ import annotations

import math
import numbers
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

from ..base import count
from ..model import SIZES, Param, dtype_name, dtype_of_code, is_instance
from .scalars import check_unmasked
from .steps import BadArgument, Reader, Source, Streams

if TYPE_CHECKING:
    from .plan import Slot

_NUMERIC = ("vector", "complex", "array")


def holds_numbers(param: Param) -> bool:
    """Enums and addresses count, so that a host array of another type is not taken for their bits."""
    return param.kind in _NUMERIC and _leaf(param).kind in (*SIZES, "enum", "pointer")


def _leaf(param: Param) -> Param:
    """What an array or a vector comes down to."""
    while param.kind in _NUMERIC:
        param = param.element or (param.members or ())[0]
    return param


def _number(slot: Slot, number: Any, streams: Streams) -> bytes:
    """One number for a vector or a complex type."""
    param, parts = slot.param, slot.parts
    if _is_unsigned(number, param.size) and param.kind == "vector" and parts[0].param.size < 4:
        return slot.pack(bytes(memoryview(number)), streams)
    number = number.value if is_instance(number, "ctypes", "_SimpleCData") else number
    is_complex = isinstance(number, numbers.Complex) and not isinstance(number, numbers.Real)
    if isinstance(number, numbers.Complex) and (
        param.kind == "complex" or (is_complex and param.type in ("float2", "double2"))
    ):
        return slot.pack((number.real, number.imag), streams)
    if param.type == "dim3" or len(parts) == 1:
        return slot.pack([number], streams)
    hint = "; for a cuComplex, pass a complex number" if param.type in ("float2", "double2") else ""
    raise BadArgument(f"expected {count(len(parts), 'number')}, got one {type(number).__name__}{hint}")


def _is_unsigned(number: object, size: int) -> bool:
    if is_instance(number, "ctypes", "c_uint16", "c_uint32", "c_uint64") or is_instance(
        number, "numpy", "unsignedinteger"
    ):
        return memoryview(cast("bytes", number)).nbytes == size
    return False


def _host_array(slot: Slot, array: Any, streams: Streams) -> bytes:
    """NumPy has no bf16 or fp8, so for those an array of unsigned integers holds bits. So does one of bytes."""
    check_unmasked(array)
    param, leaf = slot.param, _leaf(slot.param)
    dtype, shape, numbers_of = _describe_host_array(array, param)
    given, wanted = math.prod(shape), param.size // leaf.size
    raw = {"bfloat16": "uint16"}.get(leaf.kind, "uint8" if leaf.kind.startswith("float8") else None)
    lengths = _lengths(param)
    is_raw = dtype in (raw, "bytes") or (dtype == "uint8" and given == param.size != wanted)
    if not is_raw and len(shape) > 1 and shape not in (lengths, lengths[:-1]):
        raise BadArgument(f"expected the shape {lengths}, got {shape}")
    if is_raw or (dtype == leaf.kind and given == wanted):
        return slot.pack(array.tobytes() if hasattr(array, "tobytes") else bytes(array), streams)
    flat: list[object] = numbers_of()
    if "float" in leaf.kind and (dtype.startswith("complex") or (_is_complex(param) and 2 * given == wanted)):
        flat = [part for number in cast("list[complex]", flat) for part in (number.real, number.imag)]
    if param.type == "dim3":
        return slot.pack(flat, streams)
    if len(flat) != wanted:
        raise BadArgument(f"expected {count(wanted, 'number')}, got {len(flat)}")
    for length in reversed(lengths[1:]):
        flat = [flat[at : at + length] for at in range(0, len(flat), length)]
    return slot.pack(flat, streams)


def _describe_host_array(array: Any, param: Param) -> tuple[str, tuple[int, ...], Callable[[], list[object]]]:
    """Its dtype, or "bytes"; its shape; and how to get its numbers in one flat list."""
    if is_instance(array, "numpy", "ndarray", "generic"):
        is_record = array.dtype.names or array.dtype.kind == "S" or array.dtype.name.startswith("void")
        return "bytes" if is_record else str(dtype_name(array.dtype)), array.shape, lambda: array.ravel().tolist()
    try:
        view = memoryview(array)
    except TypeError:
        raise BadArgument(f"expected {param.type} as a tuple, a list or an array, got {type(array).__name__}") from None
    code = view.format.lstrip("@=<")
    if not (dtype := dtype_of_code(code, view.itemsize)):
        return "bytes", (), list
    return dtype, view.shape or (), lambda: [number for (number,) in struct.iter_unpack(code, view.tobytes())]


def _lengths(param: Param) -> tuple[int, ...]:
    """The shape of the numbers in an array or a vector."""
    if param.kind not in _NUMERIC:
        return ()
    part = param.element or (param.members or ())[0]
    return param.size // part.size, *_lengths(part)


def _is_complex(param: Param) -> bool:
    return _is_complex(param.element) if param.element else param.kind == "complex"


READERS: dict[Source, Reader] = {Source.NUMBER: _number, Source.HOST_ARRAY: _host_array}
