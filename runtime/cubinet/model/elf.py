"""Reads ELF files: the sections of cubins and of host code, symbol tables, and what a shared object needs.

Only little-endian 64-bit files are read. Names in parentheses, such as `SHT_DYNAMIC`, are those of `elf.h`.
"""

from __future__ import annotations

import os
import re
import struct
from typing import NamedTuple

from ..base import Malformed

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_MACHINES = {62: "x86_64", 183: "aarch64", 21: "ppc64le"}

# The kinds of section that are read here.
_SYMBOLS = 2  # (SHT_SYMTAB)
_DYNAMIC = 6  # (SHT_DYNAMIC)
_NO_BITS = 8  # (SHT_NOBITS) has a size, but takes no room in the file
_WIDE_INDICES = 18  # (SHT_SYMTAB_SHNDX) has the section of each symbol whose own field is too narrow
_VERSIONS_NEEDED = 0x6FFFFFFE  # (SHT_GNU_verneed)

_FIRST_RESERVED_INDEX = 0xFF00  # (SHN_LORESERVE) from here on, an index names no section
_INDEX_IS_ELSEWHERE = 0xFFFF  # (SHN_XINDEX) the true index needs over 16 bits
_NEEDED_LIBRARY = 1  # (DT_NEEDED)

# Each record, with the fields that are not skipped.
_FILE_HEADER = struct.Struct("<6s34xQ12xHH")  # magic, where the section headers start, their count, the names' section
_MACHINE = struct.Struct("<18xH")  # of the file header too
_SECTION_HEADER = struct.Struct("<IIQ8xQQII16x")  # name, kind, flags, start, size, link, info
_WIDE_COUNTS = struct.Struct("<32xQI")  # of the first section header: the count, the names' section
_SYMBOL = struct.Struct("<I2xHQ8x")  # name, section, offset
_DYNAMIC_ENTRY = struct.Struct("<qQ")  # tag, value
_LIBRARY_VERSIONS = struct.Struct("<2xH4xII")  # their count, the distance to the first, that to the next library
_VERSION = struct.Struct("<8xII")  # name, the distance to the next

_VERSION_NAME = r"([A-Z]+)_(\d{1,4}(?:\.\d{1,4})*)"  # GLIBCXX_3.4.19
_DAMAGE = (struct.error, ValueError, IndexError, OverflowError)  # what a wrong offset or count leads to


class Section(NamedTuple):
    """One section of an ELF file. `link` and `info` are the numbers of other sections, or counts, as `kind` has it."""

    name: str
    kind: int
    flags: int
    link: int
    info: int
    data: bytes

    def text(self, start: int) -> str:
        """Return the C string that begins at `start`."""
        return _c_string(self.data, start)


class Symbol(NamedTuple):
    """A named place in an object file."""

    name: str
    section: int  # 0 if it is in none
    offset: int


def elf_sections(data: bytes) -> list[Section]:
    """Return the sections of an ELF file, in order. Raise `Malformed` if `data` is no such file."""
    try:
        return _read_sections(data)
    except _DAMAGE:
        raise Malformed("it is no 64-bit ELF file") from None


def _read_sections(data: bytes) -> list[Section]:
    """Do the work of `elf_sections`. A cubin has a few sections for each kernel, so there can be thousands."""
    magic, headers_start, count, names_index = _FILE_HEADER.unpack_from(data)
    if magic != _MAGIC:
        raise ValueError("wrong magic number")
    wide_count, wide_names_index = _WIDE_COUNTS.unpack_from(data, headers_start)
    if count == 0:
        count = wide_count
    if names_index == _INDEX_IS_ELSEWHERE:
        names_index = wide_names_index

    headers_end = headers_start + count * _SECTION_HEADER.size
    if headers_end > len(data):
        raise ValueError("the section headers are cut short")
    headers = list(_SECTION_HEADER.iter_unpack(data[headers_start:headers_end]))
    _, _, _, names_start, names_size, _, _ = headers[names_index]
    names = data[names_start : names_start + names_size]

    sections = []
    for name, kind, flags, start, size, link, info in headers:
        if kind == _NO_BITS:
            size = 0
        sections.append(Section(_c_string(names, name), kind, flags, link, info, data[start : start + size]))
    return sections


def _c_string(data: bytes, start: int) -> str:
    return data[start : data.index(0, start)].decode("utf-8", "replace")


def elf_symbols(sections: list[Section]) -> list[Symbol]:
    """Return an object file's symbol table, in order. Raise `Malformed` if it is missing or damaged."""
    tables = [section for section in sections if section.kind == _SYMBOLS]
    wide_indices = b"".join(section.data for section in sections if section.kind == _WIDE_INDICES)
    symbols = []
    try:
        names = sections[tables[0].link]
        for number, (name, section, offset) in enumerate(_SYMBOL.iter_unpack(tables[0].data)):
            if section == _INDEX_IS_ELSEWHERE:
                [section] = struct.unpack_from("<I", wide_indices, 4 * number)
            elif section >= _FIRST_RESERVED_INDEX:
                section = 0
            symbols.append(Symbol(names.text(name), section, offset))
    except _DAMAGE:
        raise Malformed("its symbol table is missing or damaged") from None
    return symbols


class HostRequirements(NamedTuple):
    """What a shared object needs of the machine that loads it."""

    machine: str  # as uname spells it
    libraries: tuple[str, ...]
    versions: dict[str, tuple[int, ...]]  # the newest of each family: GLIBC, GLIBCXX, CXXABI and GCC

    def __str__(self) -> str:
        versions = [f"{family} {_dotted(version)}" for family, version in self.versions.items()]
        return ", ".join([self.machine, *versions])

    def unmet(self) -> str | None:
        """Say why this machine cannot load the object, as far as can be told without trying. Else return None."""
        machine = os.uname().machine
        if self.machine != machine:
            return f"it is for {self.machine}, and this machine is {machine}"
        wanted = self.versions.get("GLIBC")
        if not wanted:
            return None
        installed = _installed_glibc()
        if not installed:
            return f"it needs glibc {_dotted(wanted)}, and this machine has another C library"
        if installed < wanted:
            return f"it needs glibc {_dotted(wanted)}, and this machine has {_dotted(installed)}"
        return None


def host_requirements(data: bytes) -> HostRequirements:
    """Return what the shared object `data` needs, without running any of it. Raise `Malformed` if it is damaged."""
    sections = elf_sections(data)
    libraries: list[str] = []
    version_names: list[str] = []
    try:
        for section in sections:
            if section.kind == _DYNAMIC:
                libraries += _needed_libraries(section, sections[section.link])
            elif section.kind == _VERSIONS_NEEDED:
                version_names += _needed_versions(section, sections[section.link])
    except _DAMAGE:
        raise Malformed("its list of needs is damaged") from None
    [machine_number] = _MACHINE.unpack_from(data)
    machine = _MACHINES.get(machine_number, f"machine {machine_number}")
    return HostRequirements(machine, tuple(libraries), _newest_by_family(version_names))


def _needed_libraries(dynamic: Section, strings: Section) -> list[str]:
    """Return the libraries that a dynamic section names, such as `libc.so.6`."""
    entries = _DYNAMIC_ENTRY.iter_unpack(dynamic.data)
    return [strings.text(value) for tag, value in entries if tag == _NEEDED_LIBRARY]


def _needed_versions(section: Section, strings: Section) -> list[str]:
    """Return the symbol versions that `section` asks for, such as `GLIBC_2.17`.

    It holds a chain of libraries, each with a chain of versions. Each record gives the distance to the next.
    """
    names: list[str] = []
    library_start = 0
    for _ in range(section.info):
        count, to_first_version, to_next_library = _LIBRARY_VERSIONS.unpack_from(section.data, library_start)
        version_start = library_start + to_first_version
        for _ in range(count):
            name, to_next_version = _VERSION.unpack_from(section.data, version_start)
            names.append(strings.text(name))
            version_start += to_next_version
        is_endless = len(names) > len(section.data)  # damaged chains can visit the same records over and over
        if not to_next_library or is_endless:
            break
        library_start += to_next_library
    return names


def _newest_by_family(version_names: list[str]) -> dict[str, tuple[int, ...]]:
    """Return `{"GLIBC": (2, 17)}` for `GLIBC_2.4` and `GLIBC_2.17`, with the families sorted."""
    newest: dict[str, tuple[int, ...]] = {}
    for name in version_names:
        match = re.fullmatch(_VERSION_NAME, name)
        if match:
            family, version = match.groups()
            newest[family] = max(newest.get(family, ()), _parse_version(version))
    return dict(sorted(newest.items()))


def _installed_glibc() -> tuple[int, ...] | None:
    """Return the version of this machine's glibc, or None if it has another C library."""
    try:
        description = os.confstr("CS_GNU_LIBC_VERSION") or ""
    except (ValueError, OSError):
        return None
    match = re.match(r"glibc (\d+\.\d+)", description)
    if not match:
        return None
    return _parse_version(match[1])


def _parse_version(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(".")))


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
