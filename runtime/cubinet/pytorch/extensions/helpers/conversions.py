"""Helpers that convert Python's objects as pybind11 does, where an object is not of the very type that is wanted.

Each `as_` function returns None for an object that it refuses. `convert` is false in the first pass over overloads.
"""

from __future__ import annotations

import builtins
import contextlib
import ctypes
import datetime
import functools
import itertools
import operator
import sys
import traceback
import types
from collections import abc
from typing import SupportsComplex, SupportsFloat, SupportsIndex, SupportsInt

import torch

from ..callees import reads_only

_is_sequence = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object)(("PySequence_Check", ctypes.pythonapi))


class _SequenceTest(type):
    def __instancecheck__(cls, value: object) -> bool:
        return bool(_is_sequence(value))


class Sequence(metaclass=_SequenceTest):
    """What Python's C API calls a sequence. A NumPy array is one, and a tensor is not."""


# In the order of `pybind11::detail::Type`.
TYPES = (
    *(types.NoneType, types.EllipsisType, bool, int, float, str, bytes, bytearray, tuple, list, dict, set, frozenset),
    *(slice, type, types.ModuleType, type(vars(datetime)["datetime_CAPI"])),
    *(abc.Callable, Sequence, abc.Iterable, abc.Iterator),
)
_CONVERTERS = (bool, int, float, str, bytearray, tuple, list, dict, set, frozenset)
# What may stand for a list, though it has no items by number.
_ONE_PASS = (types.GeneratorType, set, frozenset, abc.MappingView, map, zip)
# The values of `pybind11::detail::Items`.
_SEQUENCE = 0
_SET = 1
_MODULES = {"builtins": builtins, "operator": operator}

_name_of_capsule = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))


@reads_only
@functools.cache
def look_up(module: str, name: str) -> object:
    """Return what `builtins` or `operator` has by a dotted name."""
    return operator.attrgetter(name)(_MODULES[module])


def type_numbered(number: int) -> object:
    """Return one of `TYPES`."""
    return TYPES[number]


def converter_to(number: int, value: object) -> object:
    """Return the function that makes one of `TYPES` of `value`, or raise if pybind11 does not convert to that."""
    wanted = TYPES[number]
    if wanted not in _CONVERTERS:
        raise TypeError(f"Object of type '{type(value).__name__}' is not an instance of {wanted}")
    return wanted


def with_item(items: tuple[object, ...], index: int, item: object) -> tuple[object, ...]:
    """Return a tuple that differs in one item."""
    changed = list(items)
    changed[index] = item
    return tuple(changed)


def capsule_name(capsule: object) -> int:
    """Return the address of a capsule's name, which is 0 if it has none."""
    return int(_name_of_capsule(capsule))


def report_ignored(error: BaseException, where: object) -> None:
    """Print an exception that could not be raised."""
    print(f"Exception ignored in: {where!r}", file=sys.stderr)
    traceback.print_exception(error)


def is_torch(value: object, name: str) -> bool:
    """Return whether `value` is an instance of the class `torch.name`."""
    return isinstance(value, getattr(torch, name))


def as_integer(value: object, convert: bool) -> int | None:
    """Return the value of an integer of any class, or in the second pass of any number."""
    with contextlib.suppress(Exception):
        if isinstance(value, SupportsIndex):
            return operator.index(value)
    with contextlib.suppress(Exception):
        if convert and isinstance(value, SupportsInt):
            return int(value)
    return None


def as_real(value: object, convert: bool) -> float | None:
    """Return the value of an `int`, or in the second pass of any real number."""
    with contextlib.suppress(Exception):
        if isinstance(value, int) or (convert and isinstance(value, SupportsFloat | SupportsIndex)):
            return float(value)
    return None


def as_complex(value: object, convert: bool) -> complex | None:
    """Return the value of one of Python's numbers, or in the second pass of any number."""
    with contextlib.suppress(Exception):
        if isinstance(value, int | float | complex):
            return complex(value)
        if convert and isinstance(value, SupportsComplex | SupportsFloat | SupportsIndex):
            return complex(value)
    return None


def as_bool(value: object, convert: bool) -> bool | None:
    """Return the truth of NumPy's bool, or in the second pass of None or a number."""
    kind = type(value)
    is_numpy = kind.__module__ == "numpy" and kind.__name__ in ("bool", "bool_")
    with contextlib.suppress(Exception):
        if is_numpy or (convert and hasattr(kind, "__bool__")):
            return bool(value)
    return None


def as_scalar(value: object) -> complex | None:
    """Return the value of a NumPy number or a symbolic one. That fixes a symbolic one's value."""
    if isinstance(value, torch.SymBool):
        return bool(value)
    if isinstance(value, torch.SymInt):
        return int(value)
    if isinstance(value, torch.SymFloat):
        return float(value)
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, (numpy.number, numpy.bool_)):
        number: complex = value.item()
        return number
    return None


def items_of(value: object, convert: bool, kind: int) -> list[object] | None:
    """Return the items for a C++ container. Those of a mapping are its keys and values by turns."""
    if kind == _SEQUENCE:
        if isinstance(value, Sequence) and isinstance(value, abc.Sized) and not isinstance(value, str | bytes):
            return [operator.getitem(value, index) for index in range(len(value))]  # type: ignore[call-overload]
        return list(value) if convert and isinstance(value, _ONE_PASS) and isinstance(value, abc.Iterable) else None
    if kind == _SET:
        return list(value) if isinstance(value, abc.Set) else None
    return list(itertools.chain.from_iterable(value.items())) if isinstance(value, abc.Mapping) else None
