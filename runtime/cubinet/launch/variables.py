"""Globals: which one a name means, and the bytes of a value for each type that the global has in some kernel."""

from __future__ import annotations

import copy
from collections.abc import Collection, Mapping

from ..arguments import BadArgument, dataclass_fields, is_bits, is_device_array, pack_value
from ..base import ArgumentError, suggest
from ..cxx import canonical
from ..model import DEPTH_LIMIT, Param, array_of, is_instance


def match_global(name: str, listed: Collection[str], owner: str) -> str:
    """Return the listed global that `name` means. Its namespace may be left out where that is unambiguous.

    `owner` is the bundle or the variant that lists them, for the error.
    """
    wanted = canonical(str(name))
    if wanted in listed:
        return wanted
    matches = [candidate for candidate in listed if candidate.endswith(f"::{wanted}")]
    if len(matches) != 1:
        raise ArgumentError(f"{owner} lists no global '{name}'; {suggest(wanted, matches or listed)}")
    return matches[0]


class GlobalValue:
    """The value that `set_global` was given.

    It keeps a copy of what is in host memory, since a kernel that needs the value may be loaded much later.
    """

    def __init__(self, name: str, value: object, device: int) -> None:
        self._name = name
        self._value = _copy_host_data(value, depth=0)
        self._device = device

    def encode(self, variable: Param | None, size: int, label: str) -> bytes:
        """Return the value as the `size` bytes of `variable`, which the kernel `label` has.

        `variable` is None if the bundle is too old to record its type. Then only bytes fit.
        """
        if variable is None:
            variable = _opaque("the variable", size)
        try:
            param, value = _as_argument(variable, size, self._value)
            return pack_value(param, self._device, value)
        except BadArgument as reason:
            raise ArgumentError(
                f"the global {self._name} of {label} holds {size} bytes, as {variable.type}: "
                f"{reason.describe(self._name)}"
            ) from None


def _as_argument(variable: Param, size: int, value: object) -> tuple[Param, object]:
    """Return a parameter and its argument that stand for `variable` and `value`. A variable takes a little more."""
    if is_bits(value):
        return array_of(variable, [1]), value
    if _is_host_array(value):
        # Memory for a variable may have any shape, and one number or address may come as an array of one.
        if hasattr(value, "ravel"):
            value = value.ravel()
        if not variable.element:
            variable = array_of(variable, [1])
    elif variable.pointee and is_instance(value, "ctypes", "_SimpleCData"):
        value = getattr(value, "value", None)
    return variable, value


def _opaque(type_name: str, size: int) -> Param:
    """Return a struct with no known members, which takes only its bytes."""
    return Param(name=None, type=type_name, size=size, offset=0, kind="struct")


def _is_host_array(value: object) -> bool:
    """Return whether `value` is an array of NumPy, ctypes or `array`, or a NumPy scalar."""
    return (
        is_instance(value, "numpy", "ndarray", "generic")
        or is_instance(value, "ctypes", "Array")
        or is_instance(value, "array", "array")
    )


def _copy_host_data(value: object, depth: int) -> object:
    """Return a copy of `value` that later changes to it do not reach. A device array stays, as its address is meant."""
    if depth > DEPTH_LIMIT:
        raise ArgumentError(f"set_global's value is nested over the limit of {DEPTH_LIMIT} levels")
    if is_device_array(value):
        return value
    if not isinstance(value, Mapping) and hasattr(type(value), "__dataclass_fields__"):
        value = dataclass_fields(value)
    if isinstance(value, Mapping):
        return {name: _copy_host_data(member, depth + 1) for name, member in value.items()}
    if isinstance(value, tuple | list):
        make_tuple = getattr(value, "_make", tuple)  # a named tuple keeps its names
        return make_tuple([_copy_host_data(item, depth + 1) for item in value])
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if is_instance(value, "numpy", "ndarray", "generic") or is_instance(value, "array", "array"):
        return copy.copy(value)
    copy_ctypes_object = getattr(type(value), "from_buffer_copy", None)
    if copy_ctypes_object:
        return copy_ctypes_object(value)
    return value
