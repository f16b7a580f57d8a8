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
    """One parameter of a kernel, or one field of a struct. `Image.params` holds them.

    Attributes:
        name: Its name, or None if the source does not plainly give one.
        type: Its C++ type, as the compiler spells it.
        size: Its size in bytes.
        offset: Where it starts, in bytes: within the kernel's parameters or, for a field, within its struct.
            It is None in PTX where the driver is free to choose.
        fields: The fields of a struct, each with these same attributes. It is empty for a number, a pointer or
            an array, and for a struct whose layout is not known.

    The other attributes are cubinet's own. `kind` says which of them are set:

        a dtype's name      a number or a bool
        enum                an integer field whose sign the compiler does not report
        pointer             with a `pointee`
        host, reference     a launcher's pointer to host memory, and its reference to what it may change; likewise
        struct, union       with `members`, or None if only bytes will do
        vector, complex     a library's small struct of numbers, with `members`
        array               with an `element`
        tensor_map          a `CUtensorMap`
    """

    name: str | None
    type: str
    size: int
    offset: int | None
    kind: str
    pointee: Pointee | None = None
    members: Sequence[Param] | None = None  # with those of its bases; an anonymous struct or union is one member
    element: Param | None = None
    bits: Bits | None = None  # if it is a bit-field

    @property
    def fields(self) -> tuple[Param, ...]:
        """The members that have names, as C++ reaches them: those of an anonymous union count as its holder's."""
        fields: list[Param] = []
        for member in self.members or ():
            if member.name is not None:
                fields.append(member)
                continue
            start = member.offset or 0
            for field in member.fields:
                fields.append(field._replace(offset=start + (field.offset or 0)))
        return tuple(fields)

    def __repr__(self) -> str:
        return f"Param(name={self.name!r}, type={self.type!r}, size={self.size}, offset={self.offset})"


def array_of(element: Param, lengths: Sequence[int]) -> Param:
    """Return the type of an array with these lengths: `element[2][3]` for 2 and 3, or `element` itself for none."""
    array = element
    bounds = ""
    for length in reversed(lengths):  # from the innermost array outwards
        bounds = f"[{length}]{bounds}"
        array = Param(None, element.type + bounds, array.size * length, 0, "array", element=array)
    return array
