"""Numbers, truth values and enums, passed by value."""

from __future__ import annotations

import enum
import math
import numbers
import struct
import sys
from typing import TYPE_CHECKING, NamedTuple, Protocol, SupportsInt, cast

from ..drivers import packing_code
from ..model import SCALAR_CODES, Param, dtype_name, is_instance
from .steps import BadArgument, Reader, Source, Streams

if TYPE_CHECKING:
    from .plan import Slot


class _Wrapper(Protocol):
    value: object


class _SmallFloat(NamedTuple):
    """A format with a sign, an exponent and a fraction, by their bits."""

    exponent: int
    fraction: int
    largest: int  # the bits of the largest finite value
    infinity: int | None
    nan: int


_SMALL_FLOATS = {
    "bfloat16": _SmallFloat(8, 7, 0x7F7F, 0x7F80, 0x7FC0),
    "float8_e5m2": _SmallFloat(5, 2, 0x7B, 0x7C, 0x7E),
    "float8_e4m3fn": _SmallFloat(4, 3, 0x7E, None, 0x7F),
}


def source_of(param: Param, example: object) -> Source | None:
    kind = param.kind
    if is_instance(example, "ctypes", "_SimpleCData") or (
        isinstance(example, enum.Enum) and not isinstance(example, int | float)
    ):
        return Source.WRAPPER
    dtype = (dtype_name(type(example)) or "") if is_instance(example, "numpy", "generic") else ""
    if isinstance(example, int | float) and type(example) not in (int, float, bool) and not dtype:
        return Source.SUBCLASS
    whole = isinstance(example, int) or dtype.startswith(("int", "uint", "bool"))
    if _takes_bits(param, example, dtype):
        return Source.BYTES
    if "float" in kind:
        if not (whole or isinstance(example, numbers.Real) or "float" in dtype):
            raise BadArgument(f"expected a number, got {type(example).__name__}")
        if kind not in SCALAR_CODES or kind == "bfloat16":
            return Source.SMALL_FLOAT
        rounds_once = type(example) is float or "float" in dtype or kind == "float64"
        return None if rounds_once and (type(example) in (int, float) or dtype in SCALAR_CODES) else Source.REAL
    if not whole:
        raise BadArgument(f"expected {'a bool' if kind == 'bool' else 'an integer'}, got {type(example).__name__}")
    if kind == "bool":
        return None if type(example) is bool else Source.TRUTH
    if kind not in SCALAR_CODES:
        return Source.WIDE_INTEGER
    return Source.INTEGER if dtype == "bool" else None


def _takes_bits(param: Param, example: object, dtype: str) -> bool:
    """Whether `example` holds the bits of a type that Python has no number for."""
    if param.kind.startswith("float8") and dtype == "uint8":
        return True
    if param.kind.endswith("int128") and (
        is_instance(example, "numpy", "ndarray") or is_instance(example, "ctypes", "Array")
    ):
        return True
    return (param.kind not in SCALAR_CODES or param.kind.endswith("float16")) and is_bits(example)


def is_bits(value: object) -> bool:
    """Whether `value` is bytes or a record, which has no meaning as numbers."""
    if isinstance(value, bytes | bytearray | memoryview):
        return True
    return is_instance(value, "ctypes", "Structure", "Union") or is_instance(value, "numpy", "void")


def check_unmasked(value: object) -> None:
    """NumPy would give a fill value, None or what lies beneath for an element that is masked."""
    if is_instance(value, "numpy.ma", "MaskedArray") and any(sys.modules["numpy.ma"].getmaskarray(value).tobytes()):
        raise BadArgument("the array has masked elements; pass its filled(value)")


def _unwrap(slot: Slot, wrapper: _Wrapper, streams: Streams) -> object:
    if slot.param.kind.startswith("float8") and is_instance(wrapper, "ctypes", "c_uint8"):
        return bytes(cast("bytes", wrapper))
    return slot.read(wrapper.value, streams)


def _plain(slot: Slot, number: float, streams: Streams) -> object:
    """The number itself, whatever its class would convert it to."""
    return slot.read(int.__int__(number) if isinstance(number, int) else float.__float__(number), streams)


def _integer(slot: Slot, value: SupportsInt, streams: Streams) -> int:
    return int(value)


def _wide_integer(slot: Slot, value: SupportsInt, streams: Streams) -> bytes:
    size = slot.param.size
    return (within_range(slot.param.kind, 8 * size, int(value)) % (1 << 8 * size)).to_bytes(size, "little")


def limits(kind: str, bits: int) -> tuple[int, int]:
    """The least and the greatest integer of this kind and width. An enum of unknown sign takes either range."""
    return -(1 << bits - 1) if kind.startswith(("int", "enum")) else 0, (1 << bits - kind.startswith("int")) - 1


def within_range(kind: str, bits: int, value: int) -> int:
    """`value`, if an integer of this kind and width can hold it."""
    low, high = limits(kind, bits)
    if not low <= value <= high:
        raise BadArgument(f"{_shown(value)} is outside the range {low} to {high}")
    return value


def _truth(slot: Slot, value: int, streams: Streams) -> int:
    if value not in (0, 1):
        raise BadArgument(f"{_shown(value)} is neither true nor false")
    return int(value)


def _real(slot: Slot, number: float, streams: Streams) -> float:
    try:
        value = float(number)
    except OverflowError:
        value = math.inf
    if math.isinf(value) and number not in (math.inf, -math.inf):
        raise BadArgument(f"{_shown(number)} is out of range")
    if slot.param.kind == "float64" or not math.isfinite(value):
        return value
    # It will be rounded again. An odd double is no tie of a narrower type, so only that second rounding counts.
    exact = int(number) if isinstance(number, numbers.Integral) else number
    if value != exact and not struct.pack("<d", value)[0] & 1:
        return math.nextafter(value, math.inf if exact > value else -math.inf)
    return value


def _small_float(slot: Slot, number: float, streams: Streams) -> int | bytes:
    value, kind = _real(slot, number, streams), slot.param.kind
    bits = _power_of_two(value) if kind == "float8_e8m0fnu" else _rounded(value, _SMALL_FLOATS[kind])
    if bits is None:
        raise BadArgument(f"{_shown(number)} is out of range")
    return bits if kind == "bfloat16" else bytes([bits])


def _rounded(value: float, form: _SmallFloat) -> int | None:
    """Rounds once, to nearest even. Going through a float would round twice."""
    sign = (math.copysign(1, value) < 0) << form.exponent + form.fraction
    if not math.isfinite(value):
        return sign | form.nan if math.isnan(value) else form.infinity and sign | form.infinity
    least = 2 - (1 << form.exponent - 1)  # the exponent of the subnormal numbers
    exponent = max(math.frexp(value)[1] - 1, least) if value else least
    bits = (exponent - least << form.fraction) + round(math.ldexp(abs(value), form.fraction - exponent))
    return sign | bits if bits <= form.largest else None


def _power_of_two(value: float) -> int | None:
    """e8m0, a scale, has an exponent and nothing else."""
    if math.isnan(value):
        return 0xFF
    fraction, exponent = math.frexp(value)
    if fraction != 0.5:
        raise BadArgument(f"{value} is no power of two")
    return exponent + 126 if -126 <= exponent <= 128 else None


def _shown(number: object) -> str:
    """Python refuses to print a very long integer, and NumPy formats a long double as a double."""
    if isinstance(number, int) and abs(number) >> 256:
        return f"a number of {number.bit_length():,} bits"
    return str(number)


def out_of_range(param: Param, value: object) -> str | None:
    """Why `struct` refuses `value`, if it does."""
    try:
        struct.pack(f"<{packing_code(param)}", value)
    except (struct.error, OverflowError):
        try:
            if "float" not in param.kind:
                within_range(param.kind, 8 * param.size, int(cast("int", value)))
        except BadArgument as reason:
            return str(reason)
        return f"{_shown(value)} is out of range"
    return None


READERS: dict[Source, Reader] = {
    Source.WRAPPER: _unwrap,
    Source.SUBCLASS: _plain,
    Source.INTEGER: _integer,
    Source.WIDE_INTEGER: _wide_integer,
    Source.TRUTH: _truth,
    Source.REAL: _real,
    Source.SMALL_FLOAT: _small_float,
}
