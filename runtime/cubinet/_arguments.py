"""Checks a launch's arguments against the kernel's parameters, and turns them into values for `struct`.

How to treat an argument is decided once for each Python type, so that a launch only checks what can vary.
A converter raises `Wrong` with the reason; its caller adds the parameter's name.
"""

from __future__ import annotations

import enum
import functools
import math
import numbers
import struct
from typing import Any

from ._dtypes import DTYPE_OF, dtype_name, is_instance
from ._image import SCALAR_CODES, Param
from ._pointers import Converter, Wrong, pointer_converter


def code(param: Param) -> str:
    return "Q" if param.kind == "pointer" else SCALAR_CODES.get(param.kind, f"{param.size}s")


def layout(params: tuple[Param, ...], exact: bool) -> tuple[struct.Struct, list[int]]:
    """Packs values at the image's own offsets if `exact`, else merely apart from each other."""
    codes, offsets, end = [], [], 0
    for param in params:
        offsets.append(max(end, param.offset or 0) if exact else end + -end % 16)
        codes.append(f"{offsets[-1] - end}x{code(param)}")
        end = offsets[-1] + struct.calcsize(f"<{code(param)}")
    return struct.Struct("<" + "".join(codes)), offsets


def converter(param: Param, example: Any, device: int) -> Converter | None:
    """How to convert arguments of `example`'s type, or None if `struct` can take them as they are."""
    if param.pointee:
        return pointer_converter(param.pointee, example, device)
    if param.kind == "struct":
        if hasattr(type(example), "__cuda_array_interface__"):
            raise Wrong("a struct is passed by value, but this is a device array")
        if (dtype := DTYPE_OF.get(param.type, "")).startswith("complex") and isinstance(example, numbers.Number):
            pair = struct.Struct("<2f" if dtype == "complex64" else "<2d")
            return lambda number: pair.pack(number.real, number.imag)
        return functools.partial(_struct, param.size)
    return _scalar(param.kind, example)


def _scalar(kind: str, example: Any) -> Converter | None:
    if is_instance(example, "ctypes", "_SimpleCData") or (
        isinstance(example, enum.Enum) and not isinstance(example, int)
    ):
        return lambda wrapper: (_scalar(kind, wrapper.value) or _same)(wrapper.value)
    dtype = (dtype_name(type(example)) or "") if is_instance(example, "numpy", "generic") else ""
    whole = isinstance(example, int) or dtype.startswith(("int", "uint", "bool"))
    if "float" in kind:
        if not (whole or isinstance(example, numbers.Real) or "float" in dtype):
            raise Wrong(f"expected a number, got {type(example).__name__}")
        return _bfloat16 if kind == "bfloat16" else None
    if not whole:
        raise Wrong(f"expected {'a bool' if kind == 'bool' else 'an integer'}, got {type(example).__name__}")
    if kind == "bool":
        return None if type(example) is bool else _bool
    return int if dtype == "bool" else None


def _same(value: Any) -> Any:
    return value


def _bool(value: Any) -> int:
    if value not in (0, 1):
        raise Wrong(f"{value} is neither true nor false")
    return int(value)


def _bfloat16(number: Any) -> int:
    """Rounds once, to nearest even. Going through a float would round twice."""
    try:
        value = float(number)
        if math.isfinite(value):
            step = 2.0 ** (max(math.frexp(value)[1], -125) - 8)
            value = math.copysign(round(value / step) * step, value)
        return int.from_bytes(struct.pack("<f", value)[2:], "little")
    except OverflowError:
        raise Wrong(f"{number} is out of range") from None


def out_of_range(param: Param, value: Any) -> str | None:
    """Why `struct` refuses `value`, if it does."""
    try:
        struct.pack(f"<{code(param)}", value)
    except (struct.error, OverflowError):
        if "float" in param.kind:
            return f"{value} is out of range"
        bits = 8 * param.size
        low = -(1 << bits - 1) if param.kind.startswith("int") else 0
        return f"{value} is outside the range {low} to {low + (1 << bits) - 1}"
    return None


def _struct(size: int, value: Any) -> bytes:
    try:
        data = value.tobytes() if is_instance(value, "numpy", "ndarray", "generic") else memoryview(value).tobytes()
    except TypeError:
        raise Wrong(
            f"expected {size} bytes as bytes, a NumPy value or a ctypes value, got {type(value).__name__}"
        ) from None
    if len(data) != size and (data or size != 1):  # an empty struct takes one byte
        raise Wrong(f"expected {size} bytes, got {len(data)}")
    return bytes(data)
