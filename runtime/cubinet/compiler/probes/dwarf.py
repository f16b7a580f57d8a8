"""Reads the DWARF that `-G` leaves in PTX, as a tree of entries. Only what describes types is understood.

The numbers are those of the DWARF standard, without their prefixes `DW_TAG_`, `DW_AT_` and `DW_FORM_`.
"""

from __future__ import annotations

import enum
from typing import NamedTuple

from ...base import CompileError
from .ptx import Ptx

# A form says how an attribute's value is stored. These give, by form, the size of...
_FIXED_SIZES = {0x01: 8, 0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, 0x0E: 4, 0x10: 4, 0x17: 4, 0x19: 0}  # a number
_REFERENCE_SIZES = {0x11: 1, 0x12: 2, 0x13: 4, 0x14: 8}  # an offset from the start of the compilation unit
_BLOCK_LENGTH_SIZES = {0x03: 2, 0x04: 4, 0x0A: 1}  # the length that comes before a block
_FORM_STRING = 0x08
_FORM_SIGNED = 0x0D
_FORM_UNSIGNED = 0x0F
_FORMS_LONG_BLOCK = (0x09, 0x18)  # whose length is a LEB128

_PLUS_CONSTANT = b"\x23"  # DW_OP_plus_uconst, the expression that gives a member's offset
_UNIT_HEADER_SIZE = 7  # after a unit's length: its version, the offset of its abbreviations, and an address's size
_LONGEST_LEB128 = 20  # bytes


class BadLayout(CompileError):
    """The debug information cannot be read, or describes a type past a limit."""


class Tag(enum.IntEnum):
    """What an entry describes."""

    NONE = 0x00
    ARRAY = 0x01
    CLASS = 0x02
    ENUMERATION = 0x04
    MEMBER = 0x0D
    POINTER = 0x0F
    REFERENCE = 0x10
    STRUCTURE = 0x13
    TYPEDEF = 0x16
    UNION = 0x17
    INHERITANCE = 0x1C
    SUBRANGE = 0x21
    BASE = 0x24
    CONST = 0x26
    VOLATILE = 0x35
    RESTRICT = 0x37
    RVALUE_REFERENCE = 0x42


class Attribute(enum.IntEnum):
    """What an entry can say of its subject."""

    NAME = 0x03
    BYTE_SIZE = 0x0B
    BIT_OFFSET = 0x0C
    BIT_SIZE = 0x0D
    UPPER_BOUND = 0x2F
    COUNT = 0x37
    MEMBER_LOCATION = 0x38
    FILE = 0x3A
    ENCODING = 0x3E
    TYPE = 0x49


class Die:
    """A debugging information entry.

    `numbers` has its attributes but for its name. A block's number is the offset that it adds, and a reference's is
    the offset of the entry that it refers to.
    """

    __slots__ = ("children", "name", "numbers", "tag")

    def __init__(self, tag: int) -> None:
        self.tag = tag
        self.name = ""
        self.numbers: dict[int, int] = {}
        self.children: list[Die] = []

    @property
    def size(self) -> int:
        """The size in bytes, or 0 for a type that is incomplete."""
        return self.numbers.get(Attribute.BYTE_SIZE, 0)


class Dwarf:
    """A module's `entries` by offset, and the `files` that they were declared in, by number."""

    def __init__(self, ptx: Ptx) -> None:
        self.files = ptx.files()
        self.entries: dict[int, Die] = {}
        try:
            abbreviations = _read_abbreviations(_Cursor(ptx.debug_section("abbrev")))
            cursor = _Cursor(ptx.debug_section("info"))
            while cursor.position < len(cursor.data):
                self._read_unit(cursor, abbreviations)
        except (LookupError, ValueError, OverflowError):
            raise BadLayout("cannot read the debug information in the compiler's PTX") from None

    def type_of(self, die: Die) -> Die:
        """Return what `die` is, points to or holds. Where it names nothing, that is a nameless entry, for `void`."""
        return self.entries.get(die.numbers.get(Attribute.TYPE, -1)) or Die(Tag.NONE)

    def _read_unit(self, cursor: _Cursor, abbreviations: dict[int, _Abbreviation]) -> None:
        """Add the entries of the compilation unit at the cursor."""
        unit_start = cursor.position
        length = cursor.fixed(4)
        unit_end = cursor.position + length
        cursor.take(_UNIT_HEADER_SIZE)
        parents = [Die(Tag.NONE)]
        while cursor.position < unit_end:
            offset = cursor.position
            code = cursor.leb128()
            if code == 0:  # the end of a list of children
                if len(parents) > 1:
                    parents.pop()
                continue
            abbreviation = abbreviations[code]
            die = self.entries[offset] = _read_entry(cursor, abbreviation, unit_start)
            parents[-1].children.append(die)
            if abbreviation.has_children:
                parents.append(die)


class _Cursor:
    """Reads values one after another. It raises `IndexError` or `ValueError` at the end of the data."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    def take(self, size: int) -> bytes:
        """Read so many bytes."""
        start = self.position
        if start + size > len(self.data):
            raise IndexError
        self.position += size
        return self.data[start : self.position]

    def fixed(self, size: int) -> int:
        """Read an unsigned number of so many bytes."""
        return int.from_bytes(self.take(size), "little")

    def leb128(self, signed: bool = False) -> int:
        """Read a number that is stored seven bits to a byte, lowest first. A byte's top bit says that more follow."""
        value = 0
        for shift in range(0, 7 * _LONGEST_LEB128, 7):
            [byte] = self.take(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                is_negative = signed and byte & 0x40
                return value - (1 << (shift + 7)) if is_negative else value
        raise IndexError

    def string(self) -> str:
        """Read a C string."""
        text = self.take(self.data.index(0, self.position) - self.position)
        self.take(1)
        return text.decode("utf-8", "replace")


class _Abbreviation(NamedTuple):
    """The shape that entries share: each starts with the code of its abbreviation, and then has only the values."""

    tag: int
    has_children: bool
    attributes: list[tuple[int, int]]  # each with its form


def _read_abbreviations(cursor: _Cursor) -> dict[int, _Abbreviation]:
    """Read the section `.debug_abbrev`. Zeros end it, and each list of attributes in it."""
    abbreviations = {}
    while code := cursor.leb128():
        tag = cursor.leb128()
        has_children = bool(cursor.fixed(1))
        attributes = []
        while (pair := (cursor.leb128(), cursor.leb128())) != (0, 0):
            attributes.append(pair)
        abbreviations[code] = _Abbreviation(tag, has_children, attributes)
    return abbreviations


def _read_entry(cursor: _Cursor, abbreviation: _Abbreviation, unit_start: int) -> Die:
    """Read the values of one entry."""
    die = Die(abbreviation.tag)
    for attribute, form in abbreviation.attributes:
        if form != _FORM_STRING:
            die.numbers[attribute] = _read_number(cursor, form, unit_start)
        elif attribute == Attribute.NAME:
            die.name = cursor.string()
        else:
            cursor.string()
    return die


def _read_number(cursor: _Cursor, form: int, unit_start: int) -> int:
    """Read a value of any form but a string."""
    if form in _FIXED_SIZES:
        return cursor.fixed(_FIXED_SIZES[form])
    if form in _REFERENCE_SIZES:
        return unit_start + cursor.fixed(_REFERENCE_SIZES[form])
    if form in (_FORM_SIGNED, _FORM_UNSIGNED):
        return cursor.leb128(signed=form == _FORM_SIGNED)
    length = cursor.leb128() if form in _FORMS_LONG_BLOCK else cursor.fixed(_BLOCK_LENGTH_SIZES[form])
    block = cursor.take(length)
    if block.startswith(_PLUS_CONSTANT):
        return _Cursor(block[1:]).leb128()
    return 0
