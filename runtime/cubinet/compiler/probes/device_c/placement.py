"""Places the members of a struct by C's rules, and finds the other layouts that the same C could stand for.

The C omits a base that is empty, though its alignment still holds, and it prints `__int128` as `long long`. So a type
has *rivals*: the other shapes that it could have. cicc spells out the padding after a struct's last member, which rules
most of them out, since a size is a multiple of the alignment. The probes give the shape of the outermost struct.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from ..dwarf import Die
from .declarations import Declaration, Record
from .numbers import IS_X86
from .source_lines import Doubt

_MOST_RIVALS = 1000


class Shape(NamedTuple):
    """The room that a type could take."""

    size: int
    align: int
    differs: bool = False  # something within it then has another place or size than in its entry


class Laid(NamedTuple):
    """A type, with the room that it takes in C. An empty struct takes none there."""

    die: Die
    size: int
    align: int
    is_number: bool = False  # or an array of them
    is_record: bool = False  # likewise
    rivals: frozenset[Shape] = frozenset()

    @property
    def shapes(self) -> frozenset[Shape]:
        """Its own shape, and its rivals."""
        return self.rivals | {Shape(self.size, self.align)}


class Placed(NamedTuple):
    """A member, and where it starts."""

    member: Declaration
    laid: Laid
    bit: int

    @property
    def width(self) -> int:
        """The number of bits that it takes."""
        return _width(self.member, self.laid.size)


class _Progress(NamedTuple):
    """One way in which the first members of a record could lie."""

    end_bit: int
    align: int
    differs: bool


def place(record: Record, types: Iterable[Laid]) -> list[Placed]:
    """Place the members of `record`, which have these types."""
    placed = []
    end_bit = 0
    for member, laid in zip(record.members, types, strict=True):
        align = _alignment(record, member, laid, laid.align)
        if member.width is not None and (align != laid.size or not IS_X86):
            raise Doubt(f"the bit-field {member.name} is aligned")
        placed.append(Placed(member, laid, _start(record, member, align, end_bit)))
        end_bit = placed[-1].bit + placed[-1].width
    return placed


def own_shape(record: Record, placed: Sequence[Placed], bases: Iterable[Laid]) -> Shape:
    """Return the shape of a record if the C omits nothing. Some of its members are the pieces of `bases`."""
    alignments = [1, record.attributes.align, *(base.align for base in bases)]
    for member, laid, _ in placed:
        if member.name or member.width is None:
            alignments.append(_alignment(record, member, laid, laid.align))
    end_bit = max((each.bit + each.width for each in placed), default=0)
    return _finished(record, _Progress(end_bit, max(alignments), differs=False))


def possible_shapes(
    record: Record, placed: Sequence[Placed], bases: Iterable[Laid], empty_alignments: Collection[int]
) -> set[Shape]:
    """Return each shape that a record could have, if an empty base could have any of `empty_alignments`."""
    alignments = {max(1, record.attributes.align)}
    if not record.is_union:
        for align in empty_alignments:
            packed = min(align, record.packing or align)
            alignments |= {max(record.attributes.align, align), max(record.attributes.align, packed)}
    for base in bases:
        alignments = {max(align, shape.align) for align in alignments for shape in base.shapes}
    ways = {_Progress(0, align, differs=False) for align in alignments}
    for each in placed:
        ways = {after for way in ways for after in _with_member(record, way, each)}
        if len(ways) > _MOST_RIVALS:
            raise Doubt(f"{each.member.name} could lie in too many places")
    return {_finished(record, way) for way in ways}


def _with_member(record: Record, way: _Progress, placed: Placed) -> Iterable[_Progress]:
    """Yield each way in which one more member could lie."""
    member, laid, own_start = placed
    for shape in laid.shapes:
        align = _alignment(record, member, laid, shape.align)
        start = _start(record, member, align, way.end_bit)
        end_bit = max(way.end_bit, start + _width(member, shape.size))
        differs = way.differs or shape.differs or start != own_start
        yield _Progress(end_bit, max(way.align, align), differs)
        if not member.name and member.width is not None:  # it aligns its struct only if it is part of a wider one
            yield _Progress(end_bit, way.align, differs)


def _finished(record: Record, way: _Progress) -> Shape:
    """Return the shape of a record whose members all lie so. The C spells out no padding at the end of a union."""
    size = _rounded_up(way.end_bit, 8) // 8
    if record.is_union:
        size = _rounded_up(size, way.align)
    return Shape(size, way.align, way.differs)


def _start(record: Record, member: Declaration, align: int, end_bit: int) -> int:
    """Return the bit at which a member starts, if those before it end at `end_bit`."""
    if record.is_union:
        return 0
    if member.width and end_bit % (8 * align) + member.width <= 8 * align:
        return end_bit
    return _rounded_up(end_bit, 8 * align)


def _alignment(record: Record, member: Declaration, laid: Laid, of_type: int) -> int:
    """Return the alignment that a member has in `record`, if its type has the alignment `of_type`."""
    is_packed = record.attributes.packed or member.attributes.packed
    if member.attributes.align and (is_packed or record.packing):
        raise Doubt(f"{member.name} is both packed and aligned")
    if member.width is not None and (is_packed or record.packing):
        raise Doubt(f"{member.name} is a packed bit-field")
    if is_packed:
        if not laid.is_number:  # the attribute skips what is not plain old data, and the C does not say what is
            raise Doubt(f"{member.name} may not be packed as it seems")
        return 1
    if record.packing:
        return min(of_type, record.packing)
    return max(of_type, member.attributes.align)


def _width(member: Declaration, size: int) -> int:
    return 8 * size if member.width is None else member.width


def _rounded_up(number: int, step: int) -> int:
    return number + -number % step
