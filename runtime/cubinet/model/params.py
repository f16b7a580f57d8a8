"""A parameter, a field or a variable, with its C++ type as the compiler laid it out."""

from __future__ import annotations

from collections.abc import Sequence

from ..base import NamedTuple

Size = int | tuple[int, ...] | list[int]  # of a grid, a block or a cluster
OPAQUE = ("struct", "complex64", "complex128")  # the kinds of pointee that only a type's name can tell more of


class Pointee(NamedTuple):
    """What a pointer points to."""

    # A dtype's name, "struct", "pointer", "void", or in host code "function". A vector or a complex number has its
    # element's dtype.
    kind: str
    size: int
    align: int
    const: bool
    raw: bool = False  # whether arrays of plain integers may hold its bits
    layout: Param | None = None  # of a struct, and of whatever a launcher's reference refers to, if it is known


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

    @property
    def wrapped_array(self) -> Param | None:
        """The array that is all a struct holds, as in `std::array`, through any number of such wrappers."""
        if self.kind != "struct" or len(self.members or ()) != 1:
            return None
        [member] = self.members or ()
        if member.offset:
            return None
        return member if member.kind == "array" else member.wrapped_array

    def filled_by(self, value: object) -> Param:
        """Return the type whose parts a mapping's or a sequence's items are, when it is passed for this parameter.

        A launcher's reference stands for what it refers to, and a wrapper's sequence has the elements of its array.
        """
        if self.kind == "reference" and self.pointee and self.pointee.layout:
            return self.pointee.layout.filled_by(value)
        array = self.wrapped_array
        if array is None or not isinstance(value, tuple | list):
            return self
        if getattr(value, "_fields", None) == tuple(field.name for field in self.fields):
            return self
        # One item that has parts may also be the wrapper's one field. Only an array of one leaves that in doubt.
        assert array.element
        if len(value) == 1 and _has_parts(value[0]):
            takes_it_as_element = array.size == array.element.size and _is_nested_as(array, value)
            return array if takes_it_as_element else self
        return array

    def __repr__(self) -> str:
        return f"Param(name={self.name!r}, type={self.type!r}, size={self.size}, offset={self.offset})"


def _has_parts(value: object) -> bool:
    """Tell whether `value` is a container or a host array, unlike a number or a device array."""
    kind = type(value)
    if hasattr(kind, "__cuda_array_interface__"):
        return False
    if hasattr(kind, "__dlpack__") and not hasattr(kind, "__array_interface__"):  # NumPy's arrays have both
        return False
    return any(hasattr(kind, name) for name in ("__len__", "__dataclass_fields__", "_fields_"))


def _is_nested_as(param: Param, value: object) -> bool:
    """Tell whether `value` has the nesting of `param`, as far as the first item at each level shows it."""
    if not isinstance(value, tuple | list):
        return _has_parts(value) == (param.element is not None or param.members is not None)
    param = param.filled_by(value)
    if param.element:
        return len(value) * param.element.size == param.size and _is_nested_as(param.element, value[0])
    if param.members is None:
        return False
    if not param.members or not value:
        return not param.members and not value
    has_each = len(value) == len(param.members) or param.kind == "union" or param.type == "dim3"
    return has_each and _is_nested_as(param.members[0], value[0])


def array_of(element: Param, lengths: Sequence[int]) -> Param:
    """Return the type of an array with these lengths: `element[2][3]` for 2 and 3, or `element` itself for none."""
    array = element
    bounds = ""
    for length in reversed(lengths):  # from the innermost array outwards
        bounds = f"[{length}]{bounds}"
        array = Param(None, element.type + bounds, array.size * length, 0, "array", element=array)
    return array


def parameter_types(function: str) -> list[str]:
    """Return `["int", "float*"]` for `f<A, B>(int, float*)` or `void (*)(int, float*)`, and none for a bare name."""
    if not function.endswith(")"):
        return []
    types: list[str] = []
    depth = 0
    end = len(function) - 1
    for index in reversed(range(end)):
        letter = function[index]
        if depth == 0 and letter in ",(":
            types.insert(0, function[index + 1 : end].strip())
            end = index
            if letter == "(":
                return [] if types in ([""], ["void"]) else types
        elif letter in ")>":
            depth += 1
        elif letter in "(<":
            depth -= 1
    return []
