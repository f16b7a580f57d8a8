"""Finds what each launcher can reach, from the relocations of its object file.

Each function and each variable has a section of its own, so the sections and the relocations between them make a graph
that holds every call, vtable and table of pointers. A launch refers to the host function that stands for its kernel.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...model import elf_sections, elf_symbols

# ELF's numbers for two kinds of section, and for the flag of one that holds code.
_RELOCATIONS = 4
_INITIALISERS = 14
_EXECUTABLE = 4
_RELOCATION = struct.Struct("<Q4xIq")  # where it applies, its symbol's number, and what is added to that symbol

# The table of kernels and device variables, whose rows `runtime/stubs/cubinet_symbol.h` defines.
_TABLE = ".cubinet_symbols"
_ROW_SIZE = 24
_NAME_OFFSET = 8

_ENTRY_POINT = re.compile(r"cubinet_launcher_(\d+)")


class _Place(NamedTuple):
    """A place in the object file. Its section is 0 if the file does not define it."""

    section: int
    offset: int


class _DeviceSymbol(NamedTuple):
    """A kernel or a device variable."""

    name: str  # as in the PTX
    section: int  # of the host function or variable that stands for it


class Reach:
    """The graph of an object file.

    Static initialisers count as part of every launcher, since they can leave it a pointer to anything.
    """

    def __init__(self, data: bytes) -> None:
        self._sections = elf_sections(data)
        symbols = elf_symbols(self._sections)
        self._references: dict[int, dict[int, _Place]] = {}  # a section, then an offset in it: what that refers to
        for section in self._sections:
            if section.kind == _RELOCATIONS:
                self._references[section.info] = {
                    offset: _Place(symbols[symbol].section, symbols[symbol].offset + addend)
                    for offset, symbol, addend in _RELOCATION.iter_unpack(section.data)
                }
        initialisers = [number for number, section in enumerate(self._sections) if section.kind == _INITIALISERS]
        self._reached_at_start = self._reached_from(initialisers)
        self._reached: dict[int, set[int]] = {}  # by entry point
        for symbol in symbols:
            entry_point = _ENTRY_POINT.fullmatch(symbol.name)
            if entry_point:
                self._reached[int(entry_point[1])] = self._reached_from([symbol.section])

    def kernels(self) -> dict[int, frozenset[str]]:
        """Return, for each entry point, the kernels that it can launch or refer to."""
        kernels = [symbol for symbol in self._device_symbols() if self._is_code(symbol.section)]
        return {
            entry_point: frozenset(name for name, section in kernels if self._reaches(entry_point, section))
            for entry_point in sorted(self._reached)
        }

    def variables(self) -> dict[str, list[int]]:
        """Return, for each device variable that any host code refers to, the entry points that do."""
        used_by_code: set[int] = set()
        for section, references in self._references.items():
            if self._is_code(section):
                used_by_code.update(place.section for place in references.values())
        users = {}
        for name, section in self._device_symbols():
            if section and section in used_by_code and not self._is_code(section):
                users[name] = [number for number in sorted(self._reached) if self._reaches(number, section)]
        return users

    def entry_points_reaching(self, section_names: set[str]) -> list[int]:
        """Return the entry points that reach any of these sections, or none if the static initialisers do."""
        wanted = {number for number, section in enumerate(self._sections) if section.name in section_names}
        if wanted & self._reached_at_start:
            return []
        return sorted(entry_point for entry_point, reached in self._reached.items() if wanted & reached)

    def _reaches(self, entry_point: int, section: int) -> bool:
        return section in self._reached[entry_point] or section in self._reached_at_start

    def _is_code(self, section: int) -> bool:
        return bool(self._sections[section].flags & _EXECUTABLE)

    def _reached_from(self, roots: Iterable[int]) -> set[int]:
        """Return the sections `roots`, and all that they refer to, directly or not."""
        reached: set[int] = set()
        new = set(roots)
        while new:
            reached |= new
            new = {place.section for section in new for place in self._references.get(section, {}).values()} - reached
        return reached

    def _device_symbols(self) -> Iterator[_DeviceSymbol]:
        """Yield each row of the table. Its pointers are still relocations, which say what they will point to."""
        for number, section in enumerate(self._sections):
            if section.name == _TABLE:
                for row in range(0, len(section.data), _ROW_SIZE):
                    stand_in = self._references[number][row]
                    name = self._references[number][row + _NAME_OFFSET]
                    yield _DeviceSymbol(self._sections[name.section].text(name.offset), stand_in.section)
