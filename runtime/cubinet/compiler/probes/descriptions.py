"""Decodes the descriptions of types that `probes.h` leaves in the PTX: eight numbers, then `__PRETTY_FUNCTION__`."""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import NamedTuple

from ...model import SCALAR_CODES, Param, Pointee, library_type, plain_spelling, pointee_spelling, recognised

_SORTS = ("struct", "bool", "int", "uint", "float", "void", "pointer", "reference")  # as `probes.h` numbers them
# The type's sort and size; then the sort, size and alignment of what it points to, and whether that is const.
DESCRIPTION_NUMBERS = struct.Struct("<II4xIIII4x")
_EXTENTS = struct.Struct("<4xII4xII")


class Extent(NamedTuple):
    """The size and the alignment of a type."""

    size: int
    align: int


def described_type(description: bytes, respell: Callable[[str], str] = str) -> Param:
    """Return the type that a probe describes, without any members. `respell` tidies another compiler's names."""
    sort, size, target_sort, target_size, target_alignment, is_const = DESCRIPTION_NUMBERS.unpack_from(description)
    name = respell(spelled_type(description[DESCRIPTION_NUMBERS.size :]))
    if _SORTS[sort] in ("pointer", "reference"):
        kind = _kind(target_sort, target_size, pointee_spelling(name), in_array=True)
        pointee = Pointee(kind, target_size, target_alignment, bool(is_const))
        return Param(None, name, size, None, _SORTS[sort], pointee)
    kind = _kind(sort, size, name, in_array=False)
    return Param(None, name, size, None, kind if kind in SCALAR_CODES else "struct")


def described_extent(description: bytes, of_pointee: bool) -> Extent:
    """Return the extent of the type that a probe describes, or of what that points to."""
    size, align, target_size, target_align = _EXTENTS.unpack_from(description)
    return Extent(target_size, target_align) if of_pointee else Extent(size, align)


def spelled_type(pretty_function: bytes) -> str:
    """Return `float` for a `__PRETTY_FUNCTION__` such as `auto f() [with T = float]`."""
    text = pretty_function.rstrip(b"\0").decode("utf-8", "replace")
    _, _, argument = text.partition(" = ")
    return plain_spelling(argument.removesuffix("]"))


def needs_layout(param: Param) -> bool:
    """Return whether a type is or points to a struct whose members are yet to be found."""
    if param.pointee:
        pointee = recognised(param).pointee
        return pointee is not None and pointee.kind == "struct"
    return param.kind == "struct" and param.type != "void" and recognised(param).kind == "struct"


def with_layout(param: Param, layout: Param | None) -> Param:
    """Return a probe's type with what its layout adds to it, if that is known and their sizes agree."""
    if layout is None or layout.size != param.size:
        return param
    if not param.pointee:
        return layout._replace(name=param.name, type=param.type)
    target = layout.pointee and layout.pointee.layout
    if target is None or target.size != param.pointee.size:
        return param
    return param._replace(pointee=param.pointee._replace(layout=target))


def _kind(sort: int, size: int, name: str, in_array: bool) -> str:
    """Return a type's dtype if it has one, or else its sort.

    A library's type, such as `__half`, has a dtype if it is one number. In an array, so has a vector such as `float4`.
    """
    kind = _SORTS[sort]
    if kind in ("int", "uint", "float"):
        return f"{kind}{size * 8}"
    if kind == "struct":
        known = library_type(name)
        if known and not known.raw and (in_array or known.kind == known.dtype):
            return known.dtype
    return kind
