"""Reads the debug information of an object file that the host compiler wrote.

It can describe tens of thousands of entities. So only its indices of names are read whole, and each entry on demand.
"""

from __future__ import annotations

import functools
import re
import struct

from ...model import Section, elf_symbols, library_type, plain_spelling
from .dwarf import BadLayout, DebugEntries, Die

_RELOCATION = struct.Struct("<Q4xIq")  # where it applies, its symbol's number, and what is added to that symbol
_INDEX_HEADER_SIZE = 14
# A row of an index: an entry's offset, a byte that says what kind of thing it is, and its qualified name.
_INDEX_ROW = re.compile(rb"(....)(.)([^\0]*)\0", re.DOTALL)
_KIND_MASK = 0x70
_VARIABLE = 0x20

# gcc's own spellings, the longer first.
_USUAL_SPELLINGS = {
    "long long unsigned int": "unsigned long long",
    "long unsigned int": "unsigned long",
    "short unsigned int": "unsigned short",
    "long long int": "long long",
    "long int": "long",
    "short int": "short",
    "__int128 unsigned": "unsigned __int128",
}
_GCC_SPELLING = re.compile(rf"\b({'|'.join(_USUAL_SPELLINGS)})\b")


def usual_spelling(name: str) -> str:
    """Return the host compiler's name for a type as nvcc would spell it."""
    return _GCC_SPELLING.sub(lambda match: _USUAL_SPELLINGS[match[0]], name)


class ObjectDwarf(DebugEntries):
    """The entries of an object file with one compilation unit. Its methods raise `BadLayout`."""

    def __init__(self, sections: list[Section]) -> None:
        self._sections = sections
        self._data = {section.name: section.data for section in sections if ".debug_" in section.name}
        super().__init__(self._section(".debug_info"), self._section(".debug_abbrev"))

    def variable_names(self) -> list[str]:
        """Return the qualified names of the variables that are outside functions."""
        return list(self._variables)

    def variable(self, name: str) -> Die:
        """Return the entry that gives the type of a variable."""
        if name not in self._variables:
            raise BadLayout(f"the host compiler's debug information lacks {name}")
        return self.declaration_of(self.entry_at(self._variables[name]))

    def name_of(self, die: Die) -> str:
        """Return the name of a type. Only a library's type or its namesake gets a namespace, to tell them apart."""
        qualified = plain_spelling(usual_spelling(self._type_names.get(die.offset, "")))
        name = usual_spelling(die.name).replace(", ", ",")
        return qualified if qualified and (library_type(qualified) or library_type(name)) else name

    def string_at(self, position: int) -> str:
        """Return the string that the entry's value at `position` points to. Only a relocation says where that is."""
        strings = self._section(".debug_str")
        start = self._relocations[position]
        return strings[start : strings.index(b"\0", start)].decode("utf-8", "replace")

    def _section(self, name: str) -> bytes:
        if name not in self._data:
            raise BadLayout(f"the host compiler wrote no {name}")
        return self._data[name]

    @functools.cached_property
    def _relocations(self) -> dict[int, int]:
        symbols = elf_symbols(self._sections)
        rows = _RELOCATION.iter_unpack(self._section(".rela.debug_info"))
        return {position: symbols[symbol].offset + addend for position, symbol, addend in rows}

    @functools.cached_property
    def _variables(self) -> dict[str, int]:
        rows = self._index(".debug_gnu_pubnames")
        return {name: offset for offset, kind, name in rows if kind & _KIND_MASK == _VARIABLE}

    @functools.cached_property
    def _type_names(self) -> dict[int, str]:
        return {offset: name for offset, _, name in self._index(".debug_gnu_pubtypes")}

    def _index(self, section: str) -> list[tuple[int, int, str]]:
        """Return the offset, the kind and the name of each row of an index."""
        rows = _INDEX_ROW.findall(self._section(section), _INDEX_HEADER_SIZE)
        return [
            (int.from_bytes(offset, "little"), kind[0], name.decode(errors="replace")) for offset, kind, name in rows
        ]
