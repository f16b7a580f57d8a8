"""Numbers, truth values and enums, passed by value."""

from __future__ import annotations

import enum
import math
import numbers
import struct
from typing import Protocol, SupportsInt

from ..drivers import packing_code
from ..model import Param, dtype_name, is_instance
from .steps import Reader, Source, Step, Streams, Wrong


class _Wrapper(Protocol):
    value: object


def source_of(param: Param, example: object) -> Source | None:
    kind = param.kind
    if is_instance(example, "ctypes", "_SimpleCData") or (
        isinstance(example, enum.Enum) and not isinstance(example, int)
    ):
        return Source.WRAPPER
    dtype = (dtype_name(type(example)) or "") if is_instance(example, "numpy", "generic") else ""
    whole = isinstance(example, int) or dtype.startswith(("int", "uint", "bool"))
    if "float" in kind:
        if not (whole or isinstance(example, numbers.Real) or "float" in dtype):
            raise Wrong(f"expected a number, got {type(example).__name__}")
        return Source.BFLOAT16 if kind == "bfloat16" else None
    if not whole:
        raise Wrong(f"expected {'a bool' if kind == 'bool' else 'an integer'}, got {type(example).__name__}")
    if kind == "bool":
        return None if type(example) is bool else Source.TRUTH
    return Source.INTEGER if dtype == "bool" else None


def _unwrap(step: Step, wrapper: _Wrapper, streams: Streams) -> object:
    source = source_of(step.param, value := wrapper.value)
    return READERS[source](step, value, streams) if source else value


def _integer(step: Step, value: SupportsInt, streams: Streams) -> int:
    return int(value)


def _truth(step: Step, value: int, streams: Streams) -> int:
    if value not in (0, 1):
        raise Wrong(f"{value} is neither true nor false")
    return int(value)


def _bfloat16(step: Step, number: float, streams: Streams) -> int:
    """Rounds once, to nearest even. Going through a float would round twice."""
    try:
        value = float(number)
        if math.isfinite(value):
            unit = 2.0 ** (max(math.frexp(value)[1], -125) - 8)
            value = math.copysign(round(value / unit) * unit, value)
        return int.from_bytes(struct.pack("<f", value)[2:], "little")
    except OverflowError:
        raise Wrong(f"{number} is out of range") from None


def out_of_range(param: Param, value: object) -> str | None:
    """Why `struct` refuses `value`, if it does."""
    try:
        struct.pack(f"<{packing_code(param)}", value)
    except (struct.error, OverflowError):
        if "float" in param.kind:
            return f"{value} is out of range"
        bits = 8 * param.size
        low = -(1 << bits - 1) if param.kind.startswith("int") else 0
        return f"{value} is outside the range {low} to {low + (1 << bits) - 1}"
    return None


READERS: dict[Source, Reader] = {
    Source.WRAPPER: _unwrap,
    Source.INTEGER: _integer,
    Source.TRUTH: _truth,
    Source.BFLOAT16: _bfloat16,
}
