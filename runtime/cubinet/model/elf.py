"""Host code's ELF files: their sections, and what a shared object needs of the machine that loads it."""

from __future__ import annotations

import os
import re
import struct
from typing import NamedTuple

from ..base import Malformed

_MACHINES = {62: "x86_64", 183: "aarch64", 21: "ppc64le"}
_DYNAMIC, _NO_BITS, _VERSIONS_NEEDED = 6, 8, 0x6FFFFFFE
_NEEDED = 1


class Section(NamedTuple):
    """`link` and `info` are the numbers of other sections, or counts, as `kind` has it."""

    name: str
    kind: int
    flags: int
    link: int
    info: int
    data: bytes

    def text(self, start: int) -> str:
        """The C string at `start`."""
        return self.data[start : self.data.index(b"\0", start)].decode("utf-8", "replace")


def elf_sections(data: bytes) -> list[Section]:
    """Raises `Malformed` unless `data` is a little-endian 64-bit ELF file."""
    try:
        magic, table, count, names_index = struct.unpack_from("<6s34xQ12xHH", data)
        if magic != b"\x7fELF\x02\x01":
            raise ValueError
        wide_count, wide_index = struct.unpack_from("<32xQI", data, table)  # where they need over 16 bits
        headers = [struct.unpack_from("<IIQ8xQQII16x", data, table + 64 * at) for at in range(count or wide_count)]
        unnamed = [
            Section("", kind, flags, link, info, b"" if kind == _NO_BITS else data[start : start + size])
            for _, kind, flags, start, size, link, info in headers
        ]
        names = unnamed[wide_index if names_index == 0xFFFF else names_index]
        return [one._replace(name=names.text(header[0])) for one, header in zip(unnamed, headers, strict=True)]
    except (struct.error, ValueError, IndexError, OverflowError):
        raise Malformed("it is no 64-bit ELF file") from None


class HostRequirements(NamedTuple):
    """What a shared object needs."""

    machine: str  # as uname spells it
    libraries: tuple[str, ...]
    versions: dict[str, tuple[int, ...]]  # the newest of each family: GLIBC, GLIBCXX, CXXABI and GCC

    def __str__(self) -> str:
        versions = (f"{family} {_dotted(version)}" for family, version in self.versions.items())
        return ", ".join([self.machine, *versions])

    def unmet(self) -> str | None:
        """Why this machine cannot load the object, as far as can be told without trying."""
        if self.machine != (machine := os.uname().machine):
            return f"it is for {self.machine}, and this machine is {machine}"
        if wanted := self.versions.get("GLIBC"):
            if not (found := _glibc()):
                return f"it needs glibc {_dotted(wanted)}, and this machine has another C library"
            if found < wanted:
                return f"it needs glibc {_dotted(wanted)}, and this machine has {_dotted(found)}"
        return None


def host_requirements(data: bytes) -> HostRequirements:
    """Reads a shared object, and runs none of it. Raises `Malformed`."""
    sections = elf_sections(data)
    libraries: list[str] = []
    versions: dict[str, tuple[int, ...]] = {}
    try:
        for section in sections:
            if section.kind == _DYNAMIC:
                tags = struct.iter_unpack("<qQ", section.data)
                libraries += [sections[section.link].text(value) for tag, value in tags if tag == _NEEDED]
            elif section.kind == _VERSIONS_NEEDED:
                for name in map(sections[section.link].text, _version_names(section)):
                    if match := re.fullmatch(r"([A-Z]+)_(\d{1,4}(?:\.\d{1,4})*)", name):
                        versions[match[1]] = max(versions.get(match[1], ()), _numbers(match[2]))
    except (struct.error, ValueError, IndexError, OverflowError):
        raise Malformed("its list of needs is damaged") from None
    [number] = struct.unpack_from("<H", data, 18)
    return HostRequirements(
        _MACHINES.get(number, f"machine {number}"), tuple(libraries), dict(sorted(versions.items()))
    )


def _version_names(section: Section) -> list[int]:
    """Each library has a chain of versions, and each record gives the distance to the next."""
    names: list[int] = []
    library = 0
    for _ in range(section.info):
        count, first, following = struct.unpack_from("<2xH4xII", section.data, library)
        at = library + first
        for _ in range(count):
            name, step = struct.unpack_from("<8xII", section.data, at)
            names.append(name)
            at += step
        if not following or len(names) > len(section.data):
            break
        library += following
    return names


def _glibc() -> tuple[int, ...] | None:
    try:
        match = re.match(r"glibc (\d+\.\d+)", os.confstr("CS_GNU_LIBC_VERSION") or "")
    except (ValueError, OSError):
        return None
    return _numbers(match[1]) if match else None


def _numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(".")))


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
