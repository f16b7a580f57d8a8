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
from .separate.modules import qualified

# ELF's numbers for two kinds of section, and for the flags of one.
_RELOCATIONS = 4
_INITIALISERS = 14
_WRITABLE = 1
_ALLOCATED = 2
_EXECUTABLE = 4
_RELOCATION = struct.Struct("<Q4xIq")  # where it applies, its symbol's number, and what is added to that symbol

# The table of kernels and device variables, whose rows `runtime/stubs/cubinet_symbol.h` defines.
_TABLE = ".cubinet_symbols"
_ROW_SIZE = 24
_NAME_OFFSET = 8

_ENTRY_POINT = re.compile(r"cubinet_launcher_(\d+)")
# The ways from host code to CUDA. Some libraries open the driver themselves.
_CUDA_CALL = re.compile(r"(__cuda|cuda|cu)[A-Z]\w*|cubinet_launch\w*|dlopen|dlsym")
_DRIVER_FUNCTION = re.compile(rb"(?<![^\0])cu[A-Z]\w+(?=\0)")  # as a whole string
_RELOCATED_CONSTANT = ".data.rel.ro"  # which is writable only while it is being loaded


class _Place(NamedTuple):
    """A place in the object file. Its section is 0 if the file does not define it."""

    section: int
    offset: int
    symbol: str


class _DeviceSymbol(NamedTuple):
    """A kernel or a device variable."""

    name: str  # as in the PTX, and qualified if its unit has a module of its own
    section: int  # of the host function or variable that stands for it


class DataSymbol(NamedTuple):
    """A variable in host code."""

    name: str
    users: list[int]  # the entry points that can reach it
    is_initialised: bool  # a static initialiser can reach it
    mentions: set[tuple[str, int]]  # each place that can run, or be read, and refers to it: a section, and an offset


class Reach:
    """The graph of an object file.

    Static initialisers count as part of every launcher, since they can leave it a pointer to anything.
    """

    def __init__(self, data: bytes) -> None:
        self._sections = elf_sections(data)
        self._symbols = symbols = elf_symbols(self._sections)
        self._references: dict[int, dict[int, _Place]] = {}  # a section, then an offset in it: what that refers to
        for section in self._sections:
            if section.kind == _RELOCATIONS and self._sections[section.info].flags & _ALLOCATED:
                self._references[section.info] = {
                    offset: _Place(symbols[symbol].section, symbols[symbol].offset + addend, symbols[symbol].name)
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

    def device_variables(self) -> dict[str, list[int]]:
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

    def writable_data(self) -> list[DataSymbol]:
        """Return the host's variables that an entry point itself can reach. Those that stand for a device's are not."""
        stand_ins = {symbol.section for symbol in self._device_symbols()}
        live = self._reached_at_start.union(*self._reached.values())
        variables: dict[int, DataSymbol] = {}  # by section
        for name, number, _ in self._symbols:
            section = self._sections[number]
            is_variable = section.flags & _WRITABLE and not section.name.startswith(_RELOCATED_CONSTANT)
            if name and is_variable and number in live and number not in stand_ins:
                users = [entry_point for entry_point, reached in sorted(self._reached.items()) if number in reached]
                variables[number] = DataSymbol(name, users, number in self._reached_at_start, set())
        for number in live:
            for offset, place in self._references.get(number, {}).items():
                if place.section in variables:
                    variables[place.section].mentions.add((self._sections[number].name, offset))
        return [variable for variable in variables.values() if variable.users]

    def undefined_symbols(self) -> dict[int, set[str]]:
        """Return, for each entry point, the symbols that it needs and that the file does not define."""
        return {entry_point: self._undefined_in(reached) for entry_point, reached in self._reached.items()}

    def driver_functions_named(self, entry_point: int) -> set[str]:
        """Return the strings within an entry point's reach that look like the names of the driver's functions."""
        sections = [self._sections[number] for number in self._reached[entry_point] if not self._is_code(number)]
        return {name.decode() for section in sections for name in _DRIVER_FUNCTION.findall(section.data)}

    def undefined_at_start(self) -> set[str]:
        """Return the symbols that the static initialisers need and that the file does not define."""
        return self._undefined_in(self._reached_at_start)

    def cuda_users(self) -> frozenset[int]:
        """Return the entry points that can come to a call of CUDA's."""
        at_start = self.undefined_at_start()
        needs = self.undefined_symbols()
        return frozenset(number for number, names in needs.items() if any(map(_CUDA_CALL.fullmatch, names | at_start)))

    def _undefined_in(self, sections: set[int]) -> set[str]:
        places = (place for section in sections for place in self._references.get(section, {}).values())
        return {place.symbol for place in places if not place.section}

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
                    strings = self._sections[name.section]
                    unit = strings.text(strings.data.index(0, name.offset) + 1)  # which follows the name
                    yield _DeviceSymbol(qualified(strings.text(name.offset), unit), stand_in.section)
