"""Readers for numbers, bools and enums, which are passed by value."""

from __future__ import annotations

import math
import numbers
import struct
import sys
from typing import NamedTuple, Protocol, SupportsInt, cast

from ..model import is_instance
from .converter import ParamConverter, Streams
from .errors import BadArgument, check_range, show_number


class _WrappedNumber(Protocol):
    """An enum's member or a ctypes number."""

    value: object


class _FloatFormat(NamedTuple):
    """A floating-point format with a sign bit, an exponent and a fraction."""

    exponent_bits: int
    fraction_bits: int
    # The encodings of three positive values.
    largest: int
    infinity: int | None
    nan: int


_SMALL_FLOATS = {
    "bfloat16": _FloatFormat(exponent_bits=8, fraction_bits=7, largest=0x7F7F, infinity=0x7F80, nan=0x7FC0),
    "float8_e5m2": _FloatFormat(exponent_bits=5, fraction_bits=2, largest=0x7B, infinity=0x7C, nan=0x7E),
    "float8_e4m3fn": _FloatFormat(exponent_bits=4, fraction_bits=3, largest=0x7E, infinity=None, nan=0x7F),
}
# e8m0, the format of a scale, has an exponent and nothing else.
_E8M0_BIAS = 127
_E8M0_NAN = 0xFF


def is_bits(value: object) -> bool:
    """Tell whether `value` is bytes or a record, which has no meaning as numbers."""
    if isinstance(value, bytes | bytearray | memoryview):
        return True
    return is_instance(value, "ctypes", "Structure", "Union") or is_instance(value, "numpy", "void")


def check_unmasked(value: object) -> None:
    """Refuse a NumPy array with masked elements, for which NumPy would give a fill value, None or what lies beneath."""
    if is_instance(value, "numpy.ma", "MaskedArray"):
        mask = sys.modules["numpy.ma"].getmaskarray(value)
        if any(mask.tobytes()):  # as bytes, since the mask of records is made of records
            raise BadArgument("the array has masked elements; pass its filled(value)")


def read_wrapped_number(converter: ParamConverter, wrapper: _WrappedNumber, streams: Streams) -> object:
    """Read the value of an enum's member or a ctypes number. For an fp8, a `c_uint8` holds the bits."""
    if converter.param.kind.startswith("float8") and is_instance(wrapper, "ctypes", "c_uint8"):
        return bytes(cast("bytes", wrapper))
    return converter.read(wrapper.value, streams)


def read_number_subclass(converter: ParamConverter, number: float, streams: Streams) -> object:
    """Read a subclass of int or float as the number that it is, whatever its class would convert it to."""
    if isinstance(number, int):
        return converter.read(int.__int__(number), streams)
    return converter.read(float.__float__(number), streams)


def read_integer(converter: ParamConverter, value: SupportsInt, streams: Streams) -> int:
    """Read anything that `int` takes, such as a library's handle or allocation."""
    return int(value)


def read_wide_integer(converter: ParamConverter, value: SupportsInt, streams: Streams) -> bytes:
    """Return the bytes of an integer for a type that `struct` lacks: one of 128 bits, or an enum of unknown sign."""
    param = converter.param
    number = int(value)
    check_range(param.kind, 8 * param.size, number)
    return number.to_bytes(param.size, "little", signed=number < 0)


def read_bool(converter: ParamConverter, value: int, streams: Streams) -> int:
    """Read an integer for a bool, which must be 0 or 1."""
    if value not in (0, 1):
        raise BadArgument(f"{show_number(value)} is neither true nor false")
    return int(value)


def read_real(converter: ParamConverter, number: float, streams: Streams) -> float:
    """Read a number that a double may not hold exactly, such as a long integer or a `Fraction`.

    Return a double that rounds to the same value of the parameter's type as the number itself does.
    """
    try:
        double = float(number)
    except OverflowError:
        double = math.inf
    if math.isinf(double) and number not in (math.inf, -math.inf):
        raise BadArgument(f"{show_number(number)} is out of range")
    if converter.param.kind == "float64" or not math.isfinite(double):
        return double
    # The double will be rounded again. Of the two on either side of the number, take the one whose last bit is set.
    # That is never a tie of a narrower type, so only the second rounding counts.
    exact = int(number) if isinstance(number, numbers.Integral) else number  # NumPy would compare it as a double
    if double == exact or _last_bit(double):
        return double
    return math.nextafter(double, math.inf if exact > double else -math.inf)


def _last_bit(double: float) -> int:
    """Return the lowest bit of a double's fraction."""
    return struct.pack("<d", double)[0] & 1


def read_small_float(converter: ParamConverter, number: float, streams: Streams) -> int | bytes:
    """Encode a number as a bf16 or an fp8, which `struct` cannot do."""
    kind = converter.param.kind
    double = read_real(converter, number, streams)
    bits = _encode_e8m0(double) if kind == "float8_e8m0fnu" else _encode_float(double, _SMALL_FLOATS[kind])
    if bits is None:
        raise BadArgument(f"{show_number(number)} is out of range")
    if kind == "bfloat16":  # which is packed as an unsigned short
        return bits
    return bytes([bits])


def _encode_float(value: float, form: _FloatFormat) -> int | None:
    """Return the bits of the nearest value in a format, or None if it is out of range. A tie goes to the even one.

    This rounds once. Going through a float would round twice.
    """
    sign = 0
    if math.copysign(1, value) < 0:
        sign = 1 << (form.exponent_bits + form.fraction_bits)
    if not math.isfinite(value):
        special = form.nan if math.isnan(value) else form.infinity
        if special is None:
            return None
        return sign | special
    bias = (1 << (form.exponent_bits - 1)) - 1
    exponent = least_exponent = 1 - bias  # that of zero and the subnormal numbers
    if value:
        exponent = max(math.frexp(value)[1] - 1, least_exponent)
    significand = round(math.ldexp(abs(value), form.fraction_bits - exponent))
    # The significand's leading 1 is added to the exponent's field, and so is a carry from the rounding.
    bits = ((exponent - least_exponent) << form.fraction_bits) + significand
    if bits > form.largest:
        return None
    return sign | bits


def _encode_e8m0(value: float) -> int | None:
    """Return the bits of a power of two, or None if it is out of range."""
    if math.isnan(value):
        return _E8M0_NAN
    fraction, exponent = math.frexp(value)  # 2**n is 0.5 * 2**(n + 1)
    if fraction != 0.5:
        raise BadArgument(f"{value} is no power of two")
    bits = exponent - 1 + _E8M0_BIAS
    if not 0 <= bits < _E8M0_NAN:
        return None
    return bits
