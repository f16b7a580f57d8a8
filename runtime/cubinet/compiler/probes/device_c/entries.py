"""Lays out the C's types, and describes them in the entries that the debug information would have.

cicc has lowered C++ to C, and spells out the padding that C would not add. A base is a member named `__b_BASE`. If
other members lie in its tail padding, then its own members stand there instead, each with that prefix.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from ....cxx import demangled
from ....model import SIZES, library_type
from ..dwarf import Attribute, Die, Tag
from ..layouts import BASE_MEMBER, SHORTENED_BASE, is_base_name
from .declarations import CType, Declaration, Declarations, Record
from .numbers import COMPILERS_TYPEDEFS, Number, NumberReader, padding_type
from .placement import Laid, Placed, Shape, own_shape, place, possible_shapes
from .source_lines import Doubt, SourceLines

_PADDING = ("__nv_no_debug_dummy", "__dummy_empty")
_AFTER_EMPTY = re.compile(r"__dummy_empty(\d+)")  # it fills the room of an empty member, and names where that ends
_VTABLE_POINTER = "__vptr"
_POINTER_SIZE = 8
_INT_SIZE = 4
_INT128 = Shape(16, 16, differs=True)


class _Written(NamedTuple):
    """A type, and the declaration that it is written in. A kernel's parameter has none."""

    type: CType
    declaration: Declaration | None = None
    owner: str = ""  # the struct of a member, or the name of a typedef

    def inner(self) -> _Written:
        """Return what a pointer points to, or an array holds."""
        assert self.type.inner
        return self._replace(type=self.type.inner)


class _LaidRecord(NamedTuple):
    """A struct or a union, and all its members as the C has them."""

    laid: Laid
    members: list[Placed]


class CEntries:
    """The types of one file, for a `TypeReader`. Its methods raise `Doubt`."""

    describes_host_code = False

    def __init__(self, declarations: Declarations, source: SourceLines) -> None:
        self.files: dict[int, str] = {}  # not needed, since a mangled name has its namespace
        self._declarations = declarations
        self._source = source
        self._numbers = NumberReader(declarations, source)
        self._types: dict[Die, Die | _Written] = {}  # what a pointer points to is laid out only if it is asked for
        self._typedefs: dict[str, Laid] = {}
        self._records: dict[str, _LaidRecord] = {}

    def type_of(self, die: Die) -> Die:
        """Return what `die` is, points to or holds."""
        held = self._types[die]
        if isinstance(held, _Written):
            held = self._types[die] = self._target(held)
        return held

    def name_of(self, die: Die) -> str:
        """Return the name of a type."""
        return die.name

    def lay_out(self, ctype: CType) -> Laid:
        """Lay out the type of a parameter or a variable."""
        return self._lay_out(_Written(ctype))

    def holder_of(self, die: Die, tag: Tag = Tag.MEMBER) -> Die:
        """Return a new entry that has the type `die`."""
        holder = Die(tag)
        self._types[holder] = die
        return holder

    def pointer_to(self, target: Laid) -> Die:
        """Return the entry of a pointer to a type whose rivals have been ruled out."""
        return self.holder_of(target.die, Tag.POINTER)

    def _target(self, written: _Written) -> Die:
        """Return the entry of what a pointer points to. A library's type is known by its name, if it is undefined."""
        ctype = written.type
        if ctype.kind == "function":
            die = Die(Tag.NONE)
        elif ctype.kind == "built-in" and ctype.name == "void":
            die = _entry(Tag.NONE, "void", 0)
        elif ctype.kind == "record" and ctype.name and library_type(demangled(ctype.name)):
            die = _entry(Tag.STRUCTURE, ctype.name, 0)
        elif ctype.kind == "typedef" and ctype.name not in COMPILERS_TYPEDEFS:
            typedef = self._declarations.typedef(ctype.name)
            die = self._target(_Written(typedef.type, typedef, ctype.name))
        else:
            laid = self._lay_out(written)
            if any(rival.differs for rival in laid.rivals):
                raise Doubt(f"the {ctype.name or 'array'} behind a pointer could have another layout")
            return laid.die
        return self.holder_of(die, Tag.CONST) if ctype.const else die

    def _lay_out(self, written: _Written) -> Laid:
        laid = self._unqualified(written)
        if written.type.const:
            return laid._replace(die=self.holder_of(laid.die, Tag.CONST))
        return laid

    def _unqualified(self, written: _Written) -> Laid:
        ctype = written.type
        if ctype.kind == "pointer":
            pointer = Die(Tag.POINTER)
            self._types[pointer] = written.inner()
            return Laid(pointer, _POINTER_SIZE, _POINTER_SIZE)
        if ctype.kind == "array":
            return self._array(written)
        if ctype.kind == "typedef":
            return self._typedef(ctype.name)
        if ctype.record:
            return self._lay_out_record(ctype.record, written.owner).laid
        if ctype.kind == "record":
            return self._record(ctype.name).laid if self._declarations.defines(ctype.name) else _vector(ctype.name)
        if ctype.kind == "enum" and self._declarations.is_plain_enum(ctype.name):
            return _number(Number(ctype.name, _INT_SIZE, None))
        if ctype.kind == "built-in" and written.declaration:
            return _number(self._numbers.declared(ctype.name, written.declaration, written.owner))
        raise Doubt(f"the size of {ctype.name or 'a function'} is unknown")

    def _array(self, written: _Written) -> Laid:
        """Lay out an array. One entry has all the bounds that are written together."""
        bounds = []
        count = 1
        while written.type.kind == "array":
            bound = Die(Tag.SUBRANGE)
            bound.numbers[Attribute.COUNT] = written.type.length
            bounds.append(bound)
            count *= written.type.length
            written = written.inner()
        element = self._lay_out(written)
        array = self.holder_of(element.die, Tag.ARRAY)
        array.children = bounds
        rivals = frozenset(rival._replace(size=count * rival.size) for rival in element.rivals)
        return element._replace(die=array, size=count * element.size, rivals=rivals)

    def _typedef(self, name: str) -> Laid:
        if name in COMPILERS_TYPEDEFS:
            return _number(COMPILERS_TYPEDEFS[name])
        if name not in self._typedefs:
            typedef = self._declarations.typedef(name)
            if typedef.attributes.align or typedef.attributes.packed:  # which a template's argument loses, unlike the C
                raise Doubt(f"the typedef {name} has an alignment of its own")
            self._typedefs[name] = self._lay_out(_Written(typedef.type, typedef, name))
        return self._typedefs[name]

    def _record(self, name: str) -> _LaidRecord:
        if name not in self._records:
            self._records[name] = self._lay_out_record(self._declarations.record(name), whole_name(name))
        return self._records[name]

    def _lay_out_record(self, record: Record, owner: str) -> _LaidRecord:
        """Lay out a struct or a union, and check that against the padding which cicc gave it."""
        self._check_kind(record, owner)
        placed = place(record, [self._member_type(member, owner) for member in record.members])
        die = _entry(Tag.UNION if record.is_union else Tag.STRUCTURE, self.name_for(record.name), 0)
        bases = []  # those that are in pieces
        position = 0
        while position < len(placed):
            base = self._base_in_pieces(placed[position].member.name)
            if base:
                die.children.append(self._joined_base(base, placed[position:]))
                position += len(self._record(base).members)
                bases.append(self._record(whole_name(base)).laid)
                continue
            _check_place(placed[position])
            if not placed[position].member.name.startswith(_PADDING) and placed[position].member.width != 0:
                die.children.append(self._member(placed[position]))
            position += 1

        own = own_shape(record, placed, bases)
        shapes = possible_shapes(record, placed, bases, self._empty_alignments if own.size else ())
        if not record.name.startswith(SHORTENED_BASE):
            shapes = {shape for shape in shapes if shape.size % shape.align == 0}
        if own not in shapes:
            raise Doubt(f"the padding of {owner} does not add up")
        if not own.size and any(each.laid.size or not each.laid.is_record for each in placed):
            raise Doubt(f"{owner} has members, but no size")
        die.numbers[Attribute.BYTE_SIZE] = own.size or 1
        rivals = frozenset(shape._replace(differs=shape.differs or shape.size != own.size) for shape in shapes - {own})
        return _LaidRecord(Laid(die, own.size, own.align, is_record=True, rivals=rivals), placed)

    @functools.cached_property
    def _empty_alignments(self) -> set[int]:
        """The alignments that an empty base could give a struct. The C has the base, but not who derives from it."""
        alignments = set()
        for record in self._declarations.padded_empty_structs():
            alignments.add(record.attributes.align or 1)
            if record.place.file in self._source.files_that_overlap_members:  # an omitted member may be aligned
                size = sum(member.type.length or 1 for member in record.members)
                alignments.update(2**power for power in range(size.bit_length()))
        return alignments

    def _check_kind(self, record: Record, owner: str) -> None:
        """Raise `Doubt` for the kinds of struct that the C does not render faithfully."""
        files = {record.place.file, *(member.place.file for member in record.members)}
        if files & self._source.files_that_overlap_members:  # the C omits those that are empty
            raise Doubt(f"{owner} may have members that overlap")
        names = [member.name for member in record.members]
        if (record.packing or record.attributes.packed) and any(map(is_base_name, names)):
            raise Doubt(f"{owner} is packed, and has bases")
        if any(is_base_name(name) and not name.startswith(BASE_MEMBER) for name in names):
            raise Doubt(f"{owner} has a virtual base")
        members = [member for member in record.members if not member.name.startswith(_PADDING)]
        if members and all(member.width is not None and not member.name for member in members):
            raise Doubt(f"{owner} has only bit-fields without names")  # cicc pads it as if it had none

    def _member_type(self, member: Declaration, owner: str) -> Laid:
        """Lay out the type of a member. Those that cicc adds or copies cannot be looked up in the source."""
        if member.name.startswith(_PADDING):
            return Laid(Die(Tag.NONE), member.type.length or 1, 1, is_number=True)
        if member.name == _VTABLE_POINTER:
            return self.lay_out(CType("pointer", inner=CType("built-in", "void")))
        base = self._base_in_pieces(member.name)
        if base:
            name = member.name.removeprefix(f"{BASE_MEMBER}{base.removeprefix(SHORTENED_BASE)}_")
            for piece in self._record(base).members:
                if piece.member.name == name:
                    return piece.laid
            raise Doubt(f"{base} lacks {name}")
        if member.width is not None and not member.name:
            return _number(padding_type(member.type.name))
        return self._lay_out(_Written(member.type, member, owner))

    def _base_in_pieces(self, member: str) -> str | None:
        """Return the shortened base that a member named `__b_BASE_NAME` is a piece of, if it is one."""
        if not member.startswith(BASE_MEMBER):
            return None
        mangled = member.removeprefix(BASE_MEMBER)
        for underscore in re.finditer("_", mangled):
            base = SHORTENED_BASE + mangled[: underscore.start()]
            if self._declarations.defines(base):
                return base
        return None

    def _joined_base(self, name: str, placed: Sequence[Placed]) -> Die:
        """Return one member for a base whose pieces are the first of `placed`. They must lie as they do in the base."""
        record = self._declarations.record(whole_name(name))
        base = self._record(name)
        if record.packing or record.attributes.packed or not 0 < len(base.members) <= len(placed):
            raise Doubt(f"{name} is packed, or lacks members")
        start = placed[0].bit - base.members[0].bit
        for piece, own in zip(placed, base.members, strict=False):
            is_alike = piece.member.name.endswith(own.member.name) and piece.width == own.width
            if not is_alike or piece.bit != start + own.bit or start % 8:
                raise Doubt(f"the members of {name} have moved")
        member = self.holder_of(base.laid.die)
        member.name = BASE_MEMBER + name.removeprefix(SHORTENED_BASE)
        member.numbers[Attribute.MEMBER_LOCATION] = start // 8
        return member

    def _member(self, placed: Placed) -> Die:
        member, laid, bit = placed
        die = self.holder_of(laid.die)
        die.name = member.name
        if member.width is None or member.width == 8 * laid.size:
            die.numbers[Attribute.MEMBER_LOCATION] = bit // 8
            return die
        unit, shift = divmod(bit, 8 * laid.size)
        die.numbers[Attribute.MEMBER_LOCATION] = unit * laid.size
        die.numbers[Attribute.BIT_SIZE] = member.width
        die.numbers[Attribute.BIT_OFFSET] = 8 * laid.size - shift - member.width
        return die

    def name_for(self, name: str) -> str:
        """Return the name for the entry of a struct that the C calls `name`."""
        if re.fullmatch(r"__T\d+", name):  # one that cicc made
            return ""
        whole = whole_name(name)
        if not demangled(whole).startswith("_Z") or not self._declarations.defines(whole):
            return name
        # The name is too long to be demangled, as many of CUTLASS's are. The source has its last part.
        line = self._source.line(self._declarations.record(whole).place)
        for identifier in re.findall(r"\b(?:struct|class|union)\b[^:;{<>,]*?([\w$]+)\s*(?:final\s*)?(?:[:{<]|$)", line):
            if whole.endswith(f"{len(identifier)}{identifier}E"):
                return str(identifier)
            if f"{len(identifier)}{identifier}I" in whole:
                return f"{identifier}<...>"
        return name


def whole_name(name: str) -> str:
    """Return the name of the struct that a shortened base is made from. Any other name is returned as it is."""
    if not name.startswith(SHORTENED_BASE):
        return name
    mangled = name.removeprefix(SHORTENED_BASE)
    plain = re.fullmatch(r"(\d+)(.*)", mangled)
    return plain[2] if plain and int(plain[1]) == len(plain[2]) else f"_Z{mangled}"


def _check_place(placed: Placed) -> None:
    """Raise `Doubt` if cicc says that a member lies elsewhere."""
    after_empty = _AFTER_EMPTY.fullmatch(placed.member.name)
    if after_empty and placed.bit and placed.bit + placed.width != 8 * int(after_empty[1]):
        raise Doubt(f"{placed.member.name} is not where its name says")


def _vector(name: str) -> Laid:
    """Lay out one of CUDA's vector types, which the C takes from a header."""
    vector = library_type(name)
    if not vector or vector.kind != "vector":
        raise Doubt(f"{name} is not defined")
    element_size = SIZES[vector.dtype]
    size = vector.length * element_size
    return Laid(_entry(Tag.STRUCTURE, name, size), size, vector.align or element_size)


def _number(number: Number) -> Laid:
    if number.encoding is None:
        die = _entry(Tag.ENUMERATION, number.name, number.size)
    else:
        die = _entry(Tag.BASE, number.name, number.size)
        die.numbers[Attribute.ENCODING] = number.encoding
    rivals = frozenset([_INT128] if number.may_be_wider else [])
    return Laid(die, number.size, number.size, is_number=True, rivals=rivals)


def _entry(tag: Tag, name: str, size: int) -> Die:
    die = Die(tag)
    die.name = name
    die.numbers[Attribute.BYTE_SIZE] = size
    return die
