"""What the host code of several sources refers to, read from their object files.

Each function and variable there has a section of its own, and none is inlined. So the relocations are a graph of calls.
"""

from __future__ import annotations

import ctypes
import functools
import os
import re
import struct
from collections.abc import Iterable
from typing import NamedTuple

from cubinet.model import elf_sections, elf_symbols

# ELF's numbers for two kinds of section, and for the flags of one.
_RELOCATIONS = 4
_INITIALISERS = 14
_WRITABLE = 1
_EXECUTABLE = 4
_RELOCATED_SYMBOL = struct.Struct("<12xI8x")

_LAUNCH = re.compile(r"__cudaPushCallConfiguration|cu(da)?Launch(Cooperative)?Kernel\w*|cudaGraph\w*Launch\w*")
_VARIABLE_ACCESS = re.compile(r"cudaMemcpy(To|From)Symbol\w*|cudaGetSymbolAddress")
_CUDA_OWN = re.compile(r"(__cuda|cuda|cu)[A-Z]\w*|__nv\w*|.*__device_stub_.*|_GLOBAL_OFFSET_TABLE_|__dso_handle")
_COMPILER_DATA = re.compile(r"_Z(T[VISTC]|GV|N?K?St|Z?N?L?\d+__)|DW\.ref|\.L|__")  # vtables, guards and the like


class HostObject:
    """The host side of one source. `kernels` are the symbols of those that it defines."""

    def __init__(self, path: str, data: bytes, kernels: Iterable[str]) -> None:
        sections = elf_sections(data)
        symbols = elf_symbols(sections)
        self.path = path
        self.kernels = frozenset(kernels)
        self.defined = {symbol.name: symbol.section for symbol in symbols if symbol.name and symbol.section}
        self.functions = [name for name, number in self.defined.items() if sections[number].flags & _EXECUTABLE]
        self.initialisers = [number for number, section in enumerate(sections) if section.kind == _INITIALISERS]
        self.variable_sections = {
            number
            for name, number in self.defined.items()
            if sections[number].flags & _WRITABLE
            and not sections[number].name.startswith(".data.rel.ro")
            and not _COMPILER_DATA.match(name)
        }
        self.references: dict[int, set[tuple[int, str]]] = {}  # by section: the section and the name of each symbol
        for section in sections:
            if section.kind == _RELOCATIONS:
                used = [symbols[number] for (number,) in _RELOCATED_SYMBOL.iter_unpack(section.data)]
                self.references[section.info] = {(symbol.section, symbol.name) for symbol in used}

    def provides(self, symbol: str) -> bool:
        """Tell whether another file could get `symbol` from this one."""
        return symbol in self.defined or symbol in self.kernels


class Reached(NamedTuple):
    """All that a function can come to."""

    files: set[HostObject]  # its own too
    symbols: set[tuple[HostObject, str]]  # those that the files provide
    undefined: set[str]
    with_variables: set[HostObject]  # the files whose variables it uses

    @property
    def launches(self) -> bool:
        """Whether it can launch a kernel."""
        return any(map(_LAUNCH.fullmatch, self.undefined))

    @property
    def accesses_device_variable(self) -> bool:
        """Whether it can set or read a `__constant__` or `__device__` variable."""
        return any(map(_VARIABLE_ACCESS.fullmatch, self.undefined))

    def missing(self) -> set[str]:
        """Return the symbols that neither the sources nor CUDA's and the language's own libraries define."""
        return {symbol for symbol in self.undefined if not _CUDA_OWN.fullmatch(symbol) and not _is_standard(symbol)}


class HostGraph:
    """Follows references from one object file into the others, as a linker would."""

    def __init__(self, objects: Iterable[HostObject]) -> None:
        self._objects = list(objects)
        self._providers: dict[tuple[HostObject, str], HostObject | None] = {}

    def reached_from(self, start: HostObject, sections: Iterable[int]) -> Reached:
        """Return what some `sections` of `start` refer to, directly or not."""
        reached = Reached({start}, set(), set(), set())
        pending = [(start, section) for section in sections]
        seen = set(pending)
        while pending:
            file, section = pending.pop()
            if section in file.variable_sections:
                reached.with_variables.add(file)
            for number, name in file.references.get(section, ()):
                owner = file if number else self._provider(file, name)
                if owner is None:
                    reached.undefined.add(name)
                    continue
                reached.files.add(owner)
                reached.symbols.add((owner, name))
                place = (owner, number or owner.defined.get(name, 0))
                if place not in seen:
                    seen.add(place)
                    pending.append(place)
        return reached

    def with_initialisers(self, files: set[HostObject]) -> list[Reached]:
        """Return what the static initialisers of `files` reach, and then those of the files that they need."""
        results: dict[HostObject, Reached] = {}
        pending = set(files)
        while pending:
            file = pending.pop()
            results[file] = self.reached_from(file, file.initialisers)
            pending |= results[file].files.difference(results)
        return list(results.values())

    def _provider(self, user: HostObject, symbol: str) -> HostObject | None:
        """Return the file that defines `symbol`. Several programs may each have one, so the nearest is taken."""

        def nearness(file: HostObject) -> tuple[bool, int]:
            return file is user, len(os.path.commonpath([file.path, user.path]))

        if (user, symbol) not in self._providers:
            candidates = [file for file in self._objects if file.provides(symbol)]
            self._providers[user, symbol] = max(candidates, key=nearness, default=None)
        return self._providers[user, symbol]


@functools.cache
def _is_standard(symbol: str) -> bool:
    """Tell whether C++'s library has `symbol`, or one of those that it needs, such as C's."""
    try:
        return hasattr(ctypes.CDLL("libstdc++.so.6"), symbol)
    except OSError:
        return False
