"""Reads the DWARF that `-G` leaves in PTX, as a tree of entries. Only what describes types is understood."""

from __future__ import annotations

import enum
import re
from typing import NamedTuple

from ...base import CompileError

_WIDTHS = {"8": 1, "16": 2, "32": 4, "64": 8}
# By the number of its form: the bytes of a value, or of the length that comes before a block.
_FIXED = {0x01: 8, 0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, 0x0E: 4, 0x10: 4, 0x17: 4, 0x19: 0}
_REFERENCES = {0x11: 1, 0x12: 2, 0x13: 4, 0x14: 8}
_BLOCKS = {0x03: 2, 0x04: 4, 0x0A: 1}
_STRING, _SIGNED, _UNSIGNED, _LONG_BLOCKS = 0x08, 0x0D, 0x0F, (0x09, 0x18)


class BadLayout(CompileError):
    """The debug information cannot be read, or describes a type past a limit."""


class Tag(enum.IntEnum):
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
    """A debugging information entry. A block's value is the offset that it adds, and a reference's its target's."""

    __slots__ = ("children", "name", "numbers", "tag")

    def __init__(self, tag: int) -> None:
        self.tag, self.name = tag, ""
        self.numbers: dict[int, int] = {}
        self.children: list[Die] = []


class _Cursor:
    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def take(self, size: int) -> bytes:
        if self.at + size > len(self.data):
            raise IndexError
        self.at += size
        return self.data[self.at - size : self.at]

    def fixed(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def leb128(self, signed: bool = False) -> int:
        value = 0
        for shift in range(0, 140, 7):
            [byte] = self.take(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (signed and byte & 0x40 and 1 << shift + 7)
        raise IndexError

    def string(self) -> str:
        return self.take(self.data.index(0, self.at) + 1 - self.at)[:-1].decode("utf-8", "replace")


class Dwarf:
    """`entries` by offset, and the `files` that they were declared in, by number."""

    def __init__(self, ptx: str) -> None:
        self.files = {int(number): name for number, name in re.findall(r'\n\s*\.file\s+(\d{1,9}) "([^"\n]*)"', ptx)}
        self.entries: dict[int, Die] = {}
        try:
            self._read(_Cursor(_section(ptx, "info")), _abbreviations(_Cursor(_section(ptx, "abbrev"))))
        except (LookupError, ValueError, OverflowError):
            raise BadLayout("cannot read the debug information in the compiler's PTX") from None

    def _read(self, cursor: _Cursor, abbreviations: dict[int, _Abbreviation]) -> None:
        while cursor.at < len(cursor.data):
            start = cursor.at
            end = cursor.fixed(4) + cursor.at
            cursor.take(7)  # the version, the abbreviations' offset, and the size of an address
            parents = [Die(0)]
            while cursor.at < end:
                offset = cursor.at
                if not (code := cursor.leb128()):
                    parents = parents[:-1] or parents
                    continue
                tag, has_children, forms = abbreviations[code]
                parents[-1].children.append(die := self.entries.setdefault(offset, Die(tag)))
                for attribute, form in forms:
                    if form != _STRING:
                        die.numbers[attribute] = _number(cursor, form, start)
                    elif (text := cursor.string()) and attribute == Attribute.NAME:
                        die.name = text
                if has_children:
                    parents.append(die)

    def type_of(self, die: Die) -> Die:
        """What `die` is, points to or holds. Where it names nothing, that is a nameless entry, for `void`."""
        return self.entries.get(die.numbers.get(Attribute.TYPE, -1)) or Die(0)


class _Abbreviation(NamedTuple):
    tag: int
    has_children: int
    forms: list[tuple[int, int]]  # with each attribute


def _abbreviations(cursor: _Cursor) -> dict[int, _Abbreviation]:
    found = {}
    while code := cursor.leb128():
        tag, has_children = cursor.leb128(), cursor.fixed(1)
        found[code] = _Abbreviation(tag, has_children, list(iter(lambda: (cursor.leb128(), cursor.leb128()), (0, 0))))
    return found


def _number(cursor: _Cursor, form: int, unit: int) -> int:
    if form in _FIXED:
        return cursor.fixed(_FIXED[form])
    if form in _REFERENCES:
        return unit + cursor.fixed(_REFERENCES[form])
    if form in (_SIGNED, _UNSIGNED):
        return cursor.leb128(form == _SIGNED)
    block = cursor.take(cursor.leb128() if form in _LONG_BLOCKS else cursor.fixed(_BLOCKS[form]))
    return _Cursor(block[1:]).leb128() if block[:1] == b"\x23" else 0  # DW_OP_plus_uconst


def _section(ptx: str, name: str) -> bytes:
    """PTX spells a section as rows of numbers. An address among them reads as zero."""
    start = ptx.index("{", ptx.index(f".section\t.debug_{name}"))
    data = bytearray()
    for bits, values in re.findall(r"\.b(8|16|32|64) ([^\n]*)", ptx[start : ptx.index("}", start)]):
        numbers = [int(value) if value.strip().lstrip("-").isdigit() else 0 for value in values.split(",")]
        for number in numbers:
            data += (number % (1 << int(bits))).to_bytes(_WIDTHS[bits], "little")
    return bytes(data)
