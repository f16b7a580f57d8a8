"""Helpers that make enums as pybind11's are. Unlike Python's own, one can hold a value that has no name."""

from __future__ import annotations

import operator
import types
from collections.abc import Callable
from typing import ClassVar, SupportsIndex

from .classes import add_class


class Enum:
    """The base of bound enums."""

    __slots__ = ("_value",)  # libraries read it by this name
    __members__: ClassVar[dict[str, Enum]]
    _is_scoped: ClassVar[bool]  # so it equals no integer
    _lists_members: ClassVar[bool]  # in its docstring

    def __init__(self, value: SupportsIndex) -> None:
        self._value = operator.index(value)

    @property
    def value(self) -> int:
        """The number."""
        return self._value

    @property
    def name(self) -> str:
        """The first name that the number was given."""
        return next((name for name, member in self.__members__.items() if member._value == self._value), "???")

    def __index__(self) -> int:
        return self._value

    def __hash__(self) -> int:
        return hash(self._value)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Enum) and type(other) is type(self):
            return self._value == other._value
        return not self._is_scoped and other is not None and bool(self._value == other)

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return type(self), (self._value,)

    def __str__(self) -> str:
        return f"{type(self).__name__}.{Enum.name.__get__(self)}"

    def __repr__(self) -> str:
        return f"<{Enum.__str__(self)}: {self._value}>"


def _method_for(function: Callable[[int, int], object]) -> Callable[[Enum, SupportsIndex], object]:
    def method(self: Enum, other: SupportsIndex) -> object:
        if self._is_scoped and type(other) is not type(self):
            raise TypeError("Expected an enumeration of matching type!")
        return function(self._value, operator.index(other))

    return method


def new_enum(
    scope: type | types.ModuleType,
    name: str,
    doc: str | None,
    is_scoped: bool,
    is_arithmetic: bool,
    lists_members: bool,
) -> type:
    """Make an enum that has no members yet."""
    if lists_members:
        doc = f"{doc}\n\nMembers:" if doc else "Members:"
    members: dict[str, object] = {"__slots__": (), "__doc__": doc, "__members__": {}}
    members |= {"_is_scoped": is_scoped, "_lists_members": lists_members}
    if is_arithmetic:
        for word in ("lt", "le", "gt", "ge"):
            members[f"__{word}__"] = _method_for(getattr(operator, word))
    if is_arithmetic and not is_scoped:
        for word in ("and", "or", "xor"):
            members[f"__{word}__"] = members[f"__r{word}__"] = _method_for(getattr(operator, f"__{word}__"))
        members["__invert__"] = lambda self: ~self._value
    return add_class(scope, name, (Enum,), members)


def add_member(enum: type[Enum], name: str, value: int, doc: str | None) -> None:
    """Name a value."""
    if name in enum.__members__:
        raise ValueError(f'{enum.__name__}: element "{name}" already exists!')
    enum.__members__[name] = member_of(enum, value)
    setattr(enum, name, enum.__members__[name])
    if enum._lists_members:
        enum.__doc__ = f"{enum.__doc__}\n\n  {name}" + (f" : {doc}" if doc else "")


def member_of(enum: type[Enum], value: int) -> Enum:
    """Return a value as Python sees it, whatever constructor the project has added."""
    member = object.__new__(enum)
    member._value = value
    return member
