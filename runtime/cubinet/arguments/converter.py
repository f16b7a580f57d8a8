"""What every reader is given: the converter of its parameter, and the list of the call's streams."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Hashable
from typing import Any

from ..drivers import packing_code
from ..model import Param, Pointee
from .errors import BadArgument, why_unpackable

MOST_REMEMBERED = 256  # of types, or of layouts, since a program may make either without end
_CONST_VOID = Pointee("void", size=1, align=1, const=True)
# A parameter that takes any device array.
ANY_POINTER = Param(None, "const void*", 8, None, "pointer", _CONST_VOID)

# What decides a call's stream, and what that must wait for. The first item is the call's own `stream=`, or None. The
# reader of an array then adds the stream that the array names, its library's `CurrentStream`, or a `BorrowedArray`.
# The list must outlive the call, since it may be all that holds an array's memory.
Streams = list[object]

# Checks a value, and returns what `struct` packs for it. Raises `BadArgument`.
Reader = Callable[["ParamConverter", Any, Streams], object]

# Gives the reader for values of an example's type, or None if `struct` packs them as they are. Raises `BadArgument`.
ReaderChooser = Callable[[Param, object], Reader | None]


class CurrentStream:
    """Stands for a library's current stream, on which a call with that library's arrays runs unless it names one."""

    def __init__(self, handle_on: Callable[[int], int]) -> None:
        self.handle_on = handle_on  # takes the device


class ParamConverter:
    """Checks and packs the values for one parameter, or one field of it, and remembers what it has learnt of them.

    Arrays must be on `device`, unless that is None. The reader of a struct reads each field through the converter's
    `parts`, which share its `choose_reader`. That is how readers recurse without importing `accepted_types`.
    """

    def __init__(
        self,
        param: Param,
        device: int | None,
        choose_reader: ReaderChooser,
        contiguous: bool = True,
        writes_const: bool = False,
    ) -> None:
        self.param = param
        self.pointee = param.pointee or _CONST_VOID
        self.device = device
        self.contiguous = contiguous  # whether arrays must be
        self.may_write = writes_const or not self.pointee.const
        self._writes_const = writes_const  # whether the function casts const away
        self.accepted: set[Hashable] = set()  # the element types and layouts of arrays that passed their checks
        self._choose_reader = choose_reader
        self._readers: dict[type, Reader | None] = {}

    def reader_for(self, example: object) -> Reader | None:
        """Return the reader for values of this one's type, or None if they need none. Raises `BadArgument`."""
        return self._choose_reader(self.param, example)

    def accept(self, layout: Hashable) -> None:
        """Remember that a type or a layout has passed its checks."""
        if len(self.accepted) > MOST_REMEMBERED:
            self.accepted.clear()
        self.accepted.add(layout)

    def read(self, value: object, streams: Streams) -> object:
        """Check a value of any type, and return what `struct` packs for it."""
        try:
            reader = self._readers[type(value)]
        except KeyError:
            if len(self._readers) > MOST_REMEMBERED:
                self._readers.clear()
            reader = self._readers[type(value)] = self.reader_for(value)
        if reader is None:
            return value
        return reader(self, value, streams)

    def pack(self, value: object, streams: Streams) -> bytes:
        """Check a value of any type, and return its bytes."""
        value = self.read(value, streams)
        try:
            return self._packer.pack(value)
        except (struct.error, OverflowError):
            raise BadArgument(why_unpackable(self.param, value)) from None

    @functools.cached_property
    def _packer(self) -> struct.Struct:
        return struct.Struct(f"<{packing_code(self.param)}")

    @functools.cached_property
    def parts(self) -> list[ParamConverter]:
        """The converters of a struct's members, or of an array's element."""
        if self.param.element:
            return [self._for_part(self.param.element)]
        return [self._for_part(member) for member in self.param.members or ()]

    @functools.cached_property
    def wrapped(self) -> ParamConverter:
        """The converter of this array, or of the one that is all this struct holds."""
        return self if self.param.element else self.parts[0].wrapped

    @functools.cached_property
    def referent(self) -> ParamConverter:
        """The converter of what this reference refers to, whose layout must be known."""
        assert self.pointee.layout
        return self._for_part(self.pointee.layout)

    @functools.cached_property
    def names(self) -> frozenset[str]:
        """The names that reach this member from its struct: its own, or if it is anonymous, its members'."""
        if self.param.name:
            return frozenset([self.param.name])
        return frozenset(name for part in self.parts for name in part.names)

    @functools.cached_property
    def strided(self) -> ParamConverter:
        """The same pointer without the check of contiguity. A tensor map's array counts as one to `const void`."""
        pointer = self.param if self.param.pointee else ANY_POINTER
        return self._for_part(pointer, contiguous=False)

    def _for_part(self, param: Param, contiguous: bool = True) -> ParamConverter:
        return ParamConverter(param, self.device, self._choose_reader, contiguous, self._writes_const)
