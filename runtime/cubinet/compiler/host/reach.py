"""What each launcher can reach, read from the relocations of its object file.

Each function and each variable has a section of its own, so the sections and the relocations between them make a graph
that holds every call, vtable and table of pointers. A launch refers to the host function that stands for its kernel.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...model import Section, elf_sections

_SYMBOLS, _RELOCATIONS, _INITIALISERS, _WIDE_INDICES = 2, 4, 14, 18
_EXECUTABLE = 4
_RESERVED, _WIDE = 0xFF00, 0xFFFF
_TABLE, _ROW_SIZE, _NAME_OFFSET = ".cubinet_symbols", 24, 8  # include/host/stubs/cubinet_symbol.h


class Symbol(NamedTuple):
    """A place in an object file."""

    name: str
    section: int  # 0 if it is in none
    offset: int


def symbols(sections: list[Section]) -> Iterator[Symbol]:
    """An object file's symbol table, in order."""
    table = next(section for section in sections if section.kind == _SYMBOLS)
    wide = next((section.data for section in sections if section.kind == _WIDE_INDICES), b"")
    for number, (name, section, offset) in enumerate(struct.iter_unpack("<I2xHQ8x", table.data)):
        if section >= _RESERVED:
            section = struct.unpack_from("<I", wide, 4 * number)[0] if section == _WIDE else 0
        yield Symbol(sections[table.link].text(name), section, offset)


class Reach:
    """Static initialisers count as part of every launcher, since they can leave it a pointer to anything."""

    def __init__(self, data: bytes) -> None:
        self._sections = sections = elf_sections(data)
        table = list(symbols(sections))
        self._uses: dict[int, dict[int, Symbol]] = {}  # a section, then an offset in it: the place that it refers to
        for section in sections:
            if section.kind == _RELOCATIONS:
                self._uses[section.info] = {
                    offset: Symbol("", table[symbol].section, table[symbol].offset + addend)
                    for offset, symbol, addend in struct.iter_unpack("<Q4xIq", section.data)
                }
        self._common = self._from(at for at, section in enumerate(sections) if section.kind == _INITIALISERS)
        self._own = {
            int(match[1]): self._from([symbol.section])
            for symbol in table
            if (match := re.fullmatch(r"cubinet_launcher_(\d+)", symbol.name))
        }

    def _from(self, roots: Iterable[int]) -> set[int]:
        found: set[int] = set()
        new = set(roots)
        while new:
            found |= new
            new = {use.section for section in new for use in self._uses.get(section, {}).values()} - found
        return found

    def _rows(self, executable: bool) -> Iterator[tuple[int, str]]:
        """The section of what stands for each kernel, or else each device variable, and its name in the PTX."""
        for at, section in enumerate(self._sections):
            for start in range(0, len(section.data), _ROW_SIZE) if section.name == _TABLE else ():
                host, name = self._uses[at][start], self._uses[at][start + _NAME_OFFSET]
                if bool(self._sections[host.section].flags & _EXECUTABLE) == executable:
                    yield host.section, self._sections[name.section].text(name.offset)

    def kernels(self) -> dict[int, frozenset[str]]:
        """For each entry point, the kernels that it can launch or refer to."""
        rows = list(self._rows(True))
        return {
            entry: frozenset(name for section, name in rows if section in own or section in self._common)
            for entry, own in sorted(self._own.items())
        }

    def variables(self) -> dict[str, list[int]]:
        """For each device variable that any host code refers to, the entry points that do."""
        code = (uses for at, uses in self._uses.items() if self._sections[at].flags & _EXECUTABLE)
        used = {use.section for uses in code for use in uses.values()}
        return {
            name: sorted(entry for entry, own in self._own.items() if section in own or section in self._common)
            for section, name in self._rows(False)
            if section and section in used
        }

    def entries(self, section_names: set[str]) -> list[int]:
        """The entry points that reach any of these sections. None does if the static initialisers do."""
        wanted = {at for at, section in enumerate(self._sections) if section.name in section_names}
        return [] if wanted & self._common else sorted(entry for entry, own in self._own.items() if wanted & own)
