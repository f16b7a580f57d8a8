"""Reads DWARF, such as `-G` leaves in PTX, as a tree of entries. Only what describes types is understood.

The numbers are those of the DWARF standard, without their prefixes `DW_TAG_`, `DW_AT_` and `DW_FORM_`.
"""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator
from typing import NamedTuple

from ...base import CompileError
from .ptx import Ptx

# A form says how an attribute's value is stored. These give, by form, the size of...
_FIXED_SIZES = {0x01: 8, 0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, 0x0E: 4, 0x10: 4, 0x17: 4, 0x19: 0}  # a number
_REFERENCE_SIZES = {0x11: 1, 0x12: 2, 0x13: 4, 0x14: 8}  # an offset from the start of the compilation unit
_BLOCK_LENGTH_SIZES = {0x03: 2, 0x04: 4, 0x0A: 1}  # the length that comes before a block
_FORM_STRING = 0x08
_FORM_STRING_POINTER = 0x0E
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
    PARAMETER = 0x05
    MEMBER = 0x0D
    POINTER = 0x0F
    REFERENCE = 0x10
    STRUCTURE = 0x13
    FUNCTION_TYPE = 0x15
    TYPEDEF = 0x16
    UNION = 0x17
    INHERITANCE = 0x1C
    SUBRANGE = 0x21
    BASE = 0x24
    CONST = 0x26
    ENUMERATOR = 0x28
    TEMPLATE_TYPE = 0x2F
    VOLATILE = 0x35
    RESTRICT = 0x37
    RVALUE_REFERENCE = 0x42


class Attribute(enum.IntEnum):
    """What an entry can say of its subject."""

    NAME = 0x03
    BYTE_SIZE = 0x0B
    BIT_OFFSET = 0x0C
    BIT_SIZE = 0x0D
    VALUE = 0x1C
    UPPER_BOUND = 0x2F
    COUNT = 0x37
    MEMBER_LOCATION = 0x38
    FILE = 0x3A
    DECLARATION = 0x3C
    ENCODING = 0x3E
    SPECIFICATION = 0x47
    TYPE = 0x49


class Die:
    """A debugging information entry.

    `numbers` has its attributes but for its name. A block's number is the offset that it adds, and a reference's is
    the offset of the entry that it refers to.
    """

    __slots__ = ("children", "name", "numbers", "offset", "tag")

    def __init__(self, tag: int, offset: int = -1) -> None:
        self.offset = offset
        self.tag = tag
        self.name = ""
        self.numbers: dict[int, int] = {}
        self.children: list[Die] = []

    @property
    def size(self) -> int:
        """The size in bytes, or 0 for a type that is incomplete."""
        return self.numbers.get(Attribute.BYTE_SIZE, 0)


class DebugEntries:
    """The entries in a section `.debug_info`. Each is read, with its children, when it is first asked for."""

    describes_host_code = True

    def __init__(self, info: bytes, abbreviations: bytes) -> None:
        self.entries: dict[int, Die] = {}  # by offset
        self.files: dict[int, str] = {}  # that they were declared in, by number, where those are known
        self._info = info
        with _as_bad_layout():
            self._abbreviations = _read_abbreviations(_Cursor(abbreviations))

    def type_of(self, die: Die) -> Die:
        """Return what `die` is, points to or holds. Where it names nothing, that is a nameless entry, for `void`."""
        if Attribute.TYPE not in die.numbers:
            return Die(Tag.NONE)
        return self.entry_at(die.numbers[Attribute.TYPE])

    def declaration_of(self, die: Die) -> Die:
        """Return the declaration that `die` completes, or `die` itself if it stands alone."""
        if Attribute.SPECIFICATION in die.numbers and Attribute.TYPE not in die.numbers:
            return self.entry_at(die.numbers[Attribute.SPECIFICATION])
        return die

    def entry_at(self, offset: int) -> Die:
        """Return the entry at this offset in the first compilation unit, or one that has been read before."""
        with _as_bad_layout():
            if offset not in self.entries:
                self._read_tree(_Cursor(self._info, offset), unit_start=0, end=len(self._info))
            return self.entries[offset]

    def string_at(self, position: int) -> str:
        """Return the string that a value at `position` points to, in a section of strings. PTX has no such section."""
        return ""

    def _read_tree(self, cursor: _Cursor, unit_start: int, end: int) -> None:
        """Read the entry at the cursor, and all that lie within it."""
        parents: list[Die] = []
        while cursor.position < end:
            offset = cursor.position
            code = cursor.leb128()
            if code == 0:  # the end of a list of children
                del parents[-1:]
            else:
                abbreviation = self._abbreviations[code]
                die = self.entries[offset] = self._read_entry(cursor, abbreviation, unit_start, offset)
                if parents:
                    parents[-1].children.append(die)
                if abbreviation.has_children:
                    parents.append(die)
            if not parents:
                return

    def _read_entry(self, cursor: _Cursor, abbreviation: _Abbreviation, unit_start: int, offset: int) -> Die:
        """Read the values of the entry at `offset`."""
        die = Die(abbreviation.tag, offset)
        for attribute, form in abbreviation.attributes:
            if form == _FORM_STRING:
                text = cursor.string()
                if attribute == Attribute.NAME:
                    die.name = text
                continue
            if form == _FORM_STRING_POINTER and attribute == Attribute.NAME:
                die.name = self.string_at(cursor.position)
            die.numbers[attribute] = _read_number(cursor, form, unit_start)
        return die

    def name_of(self, die: Die) -> str:
        """Return the name of a type."""
        return die.name


class PtxDwarf(DebugEntries):
    """The debug information in a module of PTX. It has no index, so all of it is read at once."""

    describes_host_code = False

    def __init__(self, ptx: Ptx) -> None:
        with _as_bad_layout():
            super().__init__(ptx.debug_section("info"), ptx.debug_section("abbrev"))
            self.files = ptx.files()
            cursor = _Cursor(self._info)
            while cursor.position < len(cursor.data):
                unit_start = cursor.position
                length = cursor.fixed(4)
                end = cursor.position + length
                cursor.take(_UNIT_HEADER_SIZE)
                while cursor.position < end:
                    self._read_tree(cursor, unit_start, end)

    def entry_at(self, offset: int) -> Die:
        """Return the entry at this offset, or else a nameless one."""
        return self.entries.get(offset) or Die(Tag.NONE)


@contextlib.contextmanager
def _as_bad_layout() -> Iterator[None]:
    """Turn the errors that damaged or unknown data leads to into `BadLayout`."""
    try:
        yield
    except (LookupError, ValueError, OverflowError):
        raise BadLayout("cannot read the compiler's debug information") from None


class _Cursor:
    """Reads values one after another. It raises `IndexError` or `ValueError` at the end of the data."""

    def __init__(self, data: bytes, position: int = 0) -> None:
        self.data = data
        self.position = position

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
