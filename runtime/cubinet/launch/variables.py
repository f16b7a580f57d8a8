"""The value that `set_global` was given, and its bytes for each type that the global has in some kernel."""

from __future__ import annotations

import copy
from collections.abc import Mapping

from ..arguments import BadArgument, Slot, dataclass_fields, is_bits, is_device_array
from ..base import ArgumentError
from ..model import DEPTH_LIMIT, Param, array_of, is_instance


class GlobalValue:
    """Keeps a copy of what is in host memory, since a kernel that needs it may be loaded much later."""

    def __init__(self, name: str, value: object, device: int) -> None:
        self._name, self._value, self._device = name, _copied(value, 0), device

    def encode(self, variable: Param | None, size: int, label: str) -> bytes:
        """The bytes for a variable of `size`. An older bundle does not record its type, and takes only bytes."""
        variable, value = variable or Param(None, "the variable", size, 0, "struct"), self._value
        text = variable.type
        if is_bits(value):
            variable = Param(None, text, size, 0, "struct")
        elif (
            is_instance(value, "numpy", "ndarray", "generic")
            or is_instance(value, "ctypes", "Array")
            or is_instance(value, "array", "array")
        ):
            # Memory for a variable may have any shape, and one number or address may come as an array of one.
            value = value.ravel() if hasattr(value, "ravel") else value
            variable = variable if variable.element else array_of(variable, [1])
        elif variable.pointee and is_instance(value, "ctypes", "_SimpleCData"):
            value = getattr(value, "value", None)
        try:
            return Slot(variable, self._device).pack(value, [None])
        except BadArgument as reason:
            raise ArgumentError(
                f"the global {self._name} of {label} holds {size} bytes, as {text}: {reason.describe(self._name)}"
            ) from None


def _copied(value: object, depth: int) -> object:
    """Device arrays are not copied: their addresses are the value."""
    if depth > DEPTH_LIMIT:
        raise ArgumentError(f"set_global's value is nested over the limit of {DEPTH_LIMIT} levels")
    if is_device_array(value):
        return value
    if isinstance(value, Mapping) or hasattr(type(value), "__dataclass_fields__"):
        fields = value if isinstance(value, Mapping) else dataclass_fields(value)
        return {name: _copied(held, depth + 1) for name, held in fields.items()}
    if isinstance(value, tuple | list):
        parts = [_copied(held, depth + 1) for held in value]
        return getattr(value, "_make", tuple)(parts)
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if is_instance(value, "numpy", "ndarray", "generic"):
        return copy.copy(value)
    if hasattr(type(value), "from_buffer_copy"):  # ctypes
        return type(value).from_buffer_copy(value)  # type: ignore[attr-defined]
    return copy.copy(value) if is_instance(value, "array", "array") else value
