"""Compares the layout that a C++ type has with the one that a value has, field by field.

Each number of the C++ type must find the same kind of number in its place, or untyped bytes. Nesting need not agree,
so three floats can be a `float3`. Nor need names, unless a name that both have stands for two places.
"""

from __future__ import annotations

from collections.abc import Iterator

from ...model import SIZES, Param, array_of
from ..errors import BadArgument

_BYTE_KINDS = ("uint8", "int8")
_HALF_OF_128_BITS = Param(None, "a 64-bit integer", 8, 0, "enum")


def check_layout(wanted: Param, given: Param, start: int = 0) -> None:
    """Raise `BadArgument` unless a value of the type `given` holds a `wanted` at the offset `start`."""
    places = list(_parts_around(given, start, _extent(wanted)))
    if any(_is_bytes(part) or _holds_bits(wanted, part, offset) for part, offset in places):
        return
    if wanted.kind == "array":
        _check_elements(wanted, places, given, start)
    elif wanted.kind == "union" and wanted.members:
        _check_any_member(wanted, given, start)
    elif wanted.members is not None:
        _check_names(wanted, places)
        for member in wanted.members:
            _check_member(member, given, start)
    elif wanted.kind in ("int128", "uint128"):
        check_layout(array_of(_HALF_OF_128_BITS, [2]), given, start)
    elif not any(offset == 0 and _is_same_number(wanted, part) for part, offset in places):
        raise BadArgument(_why_not_there(wanted, given, start))


def check_made_of(wanted: Param, element: Param) -> None:
    """Raise `BadArgument` unless an array of `element` could hold values of the type `wanted`."""
    check_layout(wanted, array_of(element, [max(1, wanted.size // element.size)]))


def _extent(param: Param) -> int:
    """Return how many bytes a type must find together. A bit-field is known by its first."""
    return 1 if param.bits else param.size


def _parts_around(given: Param, start: int, size: int) -> Iterator[tuple[Param, int]]:
    """Yield each part of `given` that has all these bytes, from the outside in, with their offset in that part."""
    if start < 0 or start + size > _extent(given):
        return
    yield given, start
    if given.element and given.element.size:
        yield from _parts_around(given.element, start % given.element.size, size)
    for member in given.members or ():
        yield from _parts_around(member, start - (member.offset or 0), size)


def _is_bytes(part: Param) -> bool:
    return part.element is not None and part.element.kind in _BYTE_KINDS


def _holds_bits(wanted: Param, part: Param, offset: int) -> bool:
    """Tell whether `part` is of the integers that are the usual way to hold a type that Python lacks."""
    if wanted.kind == "tensor_map":
        return part.element is not None and part.element.kind.startswith(("int", "uint"))
    if offset or part.bits or part.size != wanted.size or not part.kind.startswith("uint"):
        return False
    if wanted.kind == "vector":  # such as a uchar4 or a half2
        return all(member.size < 4 for member in wanted.members or ())
    if wanted.kind == "float16":  # NumPy has that, but ctypes does not
        return part.type.startswith("c_")
    return wanted.kind == "bfloat16" or wanted.kind.startswith("float8")


def _is_same_number(wanted: Param, part: Param) -> bool:
    """Tell whether a number, an address or a bit-field means the same as either type."""
    is_integer = part.kind.startswith(("int", "uint"))
    if wanted.bits or part.bits:
        if part.bits:
            return wanted.bits == part.bits
        return is_integer  # the bits have been packed into a word
    if part.size != wanted.size:
        return False
    if wanted.kind == "enum" or wanted.pointee:
        return is_integer
    if wanted.kind in (*_BYTE_KINDS, "bool") and part.kind == "uint8":
        return True
    if wanted.type == "long double":
        return part.kind == "float128"
    return wanted.kind == part.kind and wanted.kind in SIZES


def _check_elements(wanted: Param, places: list[tuple[Param, int]], given: Param, start: int) -> None:
    """Check the elements of an array. Where they lie in one with the same step, the first speaks for them all."""
    element = wanted.element
    assert element
    length = wanted.size // element.size
    if any(_repeats_every(part, element.size) for part, _ in places):
        length = min(length, 1)
    for index in range(length):
        try:
            check_layout(element, given, start + index * element.size)
        except BadArgument as reason:
            reason.prepend_path(f"[{index}]")
            raise


def _repeats_every(part: Param, step: int) -> bool:
    while part.element and part.element.size:
        part = part.element
        if step % part.size == 0:
            return True
    return False


def _check_member(member: Param, given: Param, start: int) -> None:
    try:
        check_layout(member, given, start + (member.offset or 0))
    except BadArgument as reason:
        if member.name:
            reason.prepend_path(f".{member.name}")
        raise


def _check_any_member(union: Param, given: Param, start: int) -> None:
    """Check that the value could be one of a union's members. If not, say why it is not the first."""
    reasons = []
    for member in union.members or ():
        try:
            _check_member(member, given, start)
        except BadArgument as reason:
            reasons.append(reason)
        else:
            return
    raise reasons[0]


def _check_names(wanted: Param, places: list[tuple[Param, int]]) -> None:
    """Refuse a record that stands for a struct, and has one of its fields in another place."""
    records = [part for part, offset in places if offset == 0 and part.size == wanted.size and part.members]
    theirs = {field.name: field for record in records for field in record.fields}
    for field in wanted.fields:
        other = theirs.get(field.name)
        if other and _first_bit(other) != _first_bit(field):
            reason = BadArgument(f"it is at {_place(field)} in {wanted.type}, but at {_place(other)} in this value")
            reason.prepend_path(f".{field.name}")
            raise reason


def _first_bit(field: Param) -> int:
    return 8 * (field.offset or 0) + (field.bits.shift if field.bits else 0)


def _place(field: Param) -> str:
    return f"bit {_first_bit(field)}" if field.bits else f"byte {field.offset}"


def _why_not_there(wanted: Param, given: Param, start: int) -> str:
    """Return the message for a number that finds something else in its place."""
    if wanted.kind in ("struct", "union", "tensor_map"):
        return f"{wanted.type} has no known fields to compare this value's with"
    numbers = [part for part, _ in _parts_around(given, start, 1) if part.members is None and not part.element]
    found = numbers[0].type if numbers else "padding"
    return f"expected {wanted.type} at byte {start}, got {found}"
