"""A parameter, a field or a variable, with its C++ type as the compiler laid it out."""

from __future__ import annotations

from collections.abc import Sequence

from ..base import NamedTuple

Size = int | tuple[int, ...] | list[int]  # of a grid, a block or a cluster
OPAQUE = ("struct", "complex64", "complex128")  # the kinds of pointee that only a type's name can tell more of


class Pointee(NamedTuple):
    """What a pointer points to."""

    kind: str  # a dtype's name, "struct", "pointer" or "void"; a vector or a complex number has its element's
    size: int
    align: int
    const: bool
    raw: bool = False  # whether arrays of plain integers may hold its bits


class Bits(NamedTuple):
    """Where a bit-field lies, counted from the lowest bit of the byte at its offset."""

    shift: int
    width: int


class Param(NamedTuple):
    """One parameter of a kernel, or one field of a struct. Its `kind` is one of these:

    a dtype's name      a number or a bool
    enum                an integer field whose sign the compiler does not report
    pointer             with a `pointee`
    host, reference     a launcher's pointer to host memory, and its reference to what it may change; with a `pointee`
    struct, union       with `members`, or None if only bytes will do
    vector, complex     a library's small struct of numbers, with `members`
    array               with an `element`
    tensor_map          a `CUtensorMap`
    """

    name: str | None  # None if the source does not plainly name it
    type: str
    size: int
    offset: int | None  # within its struct, for a field; None in PTX, if the driver is free to choose
    kind: str
    pointee: Pointee | None = None
    members: Sequence[Param] | None = None  # with those of its bases; an anonymous struct or union is one member
    element: Param | None = None
    bits: Bits | None = None

    @property
    def fields(self) -> tuple[Param, ...]:
        """The members that have names, as C++ reaches them: those of an anonymous union count as its holder's."""
        found: list[Param] = []
        for member in self.members or ():
            if member.name is None:
                found += [one._replace(offset=(member.offset or 0) + (one.offset or 0)) for one in member.fields]
            else:
                found.append(member)
        return tuple(found)

    def __repr__(self) -> str:
        return f"Param(name={self.name!r}, type={self.type!r}, size={self.size}, offset={self.offset})"


def array_of(element: Param, lengths: Sequence[int]) -> Param:
    """`element[2][3]` for the lengths 2 and 3."""
    array = element
    for at in reversed(range(len(lengths))):
        text = element.type + "".join(f"[{length}]" for length in lengths[at:])
        array = Param(None, text, array.size * lengths[at], 0, "array", element=array)
    return array
