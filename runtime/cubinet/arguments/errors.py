"""Why a value does not fit its parameter: the exception, and the ranges of numbers."""

from __future__ import annotations

import struct
from typing import cast

from ..drivers import packing_code
from ..model import Param

_MOST_BITS_SHOWN = 256


class BadArgument(Exception):
    """Why a value does not fit. On its way up, it gathers the path to the field, such as `.dims[2]`."""

    path = ""

    def prepend_path(self, part: str) -> None:
        """Put a field or an index, such as `.dims` or `[2]`, at the start of the path."""
        self.path = part + self.path

    def describe(self, name: str | None) -> str:
        """Return the reason, after the path from a parameter of this name if the fault is in a part of it."""
        if not self.path:
            return str(self)
        return f"{name or ''}{self.path}: {self}".lstrip(".")


def integer_range(kind: str, bits: int) -> tuple[int, int]:
    """Return the least and the greatest integer of this kind and width."""
    span = 1 << bits
    if kind.startswith("int"):
        return -span // 2, span // 2 - 1
    if kind == "enum":  # its sign is unknown, so it takes either range
        return -span // 2, span - 1
    return 0, span - 1


def check_range(kind: str, bits: int, value: int) -> None:
    """Raise `BadArgument` unless an integer of this kind and width can hold `value`."""
    low, high = integer_range(kind, bits)
    if not low <= value <= high:
        raise BadArgument(f"{show_number(value)} is outside the range {low} to {high}")


def why_unpackable(param: Param, value: object) -> str | None:
    """Return why `struct` refuses `value` for `param`, or None if it takes it."""
    try:
        struct.pack(f"<{packing_code(param)}", value)
        return None
    except (struct.error, OverflowError):
        pass
    if "float" not in param.kind:
        try:
            check_range(param.kind, 8 * param.size, int(cast("int", value)))
        except BadArgument as reason:
            return str(reason)
    return f"{show_number(value)} is out of range"


def show_number(number: object) -> str:
    """Return a number as a message shows it."""
    if isinstance(number, int) and number.bit_length() > _MOST_BITS_SHOWN:  # Python refuses to print a very long one
        return f"a number of {number.bit_length():,} bits"
    return str(number)  # in an f-string, NumPy would format a long double as a double
