"""A snapshot's listing: the names and digests of its files. `docs/formats.md` specifies it.

Names are `ROOT/path/as/included`: root 0 is the source's folder, and the others are the include dirs, in order.
They become paths under a work folder, so none may lead out of it.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..base import Malformed, Maybe, parse_json, to_json

BYTES_LIMIT = 512 << 20
FILES_LIMIT = 50_000
KINDS = {"quote": "-iquote", "plain": "-I", "system": "-isystem", "after": "-idirafter"}  # of include dirs
_LISTING = {
    "main": str,
    "include_dirs": [str],
    "folders": [str],
    "files": {str: (str, int, ...)},
    "kinds": Maybe([str]),
    "forced": Maybe([(str, bool, ...)]),
    "more": Maybe([str]),
    "linked": Maybe([str]),
}


class File(NamedTuple):
    """`#pragma once` takes files of equal content and mtime for one, so a copy's mtime follows from its `twin`."""

    digest: str
    twin: int  # tells it from other real files with its content


class ForcedInclude(NamedTuple):
    """The header of an `-include`. In a listing, it is a file's name, or one to search the include path for."""

    name: str
    early: bool  # the host compiler's own come before cuda_runtime.h, and nvcc's after it

    def within(self, folder: str, exists: Callable[[str], object]) -> ForcedInclude:
        """By its absolute path if it is in `folder`, where the compiler would run and so look first."""
        path = os.path.join(os.path.abspath(folder), self.name)
        return self._replace(name=path) if "\0" not in path and exists(path) else self


class Listing(NamedTuple):
    main: str
    include_dirs: list[str]
    folders: list[str]  # which an include only passes through: `a/../b.h`
    files: dict[str, File]
    kinds: Sequence[str] = ()  # of each include dir; none if all are plain
    forced: Sequence[ForcedInclude] = ()
    more: Sequence[str] = ()  # the sources that follow `main`
    linked: Sequence[str] = ()  # the sources that are compiled apart

    def extras(self) -> dict[str, object]:
        """The optional fields that it has a value for."""
        return {name: value for name in self._field_defaults if (value := getattr(self, name))}

    def encode(self) -> bytes:
        required = {name: value for name, value in self._asdict().items() if name not in self._field_defaults}
        return to_json(required | self.extras())


class Sources(NamedTuple):
    """An encoded listing, and each of its files' bytes by their digest."""

    listing: bytes
    content: Callable[[str], bytes]

    def digests(self) -> list[str]:
        return sorted({file.digest for file in decode_listing(self.listing).files.values()})


def decode_listing(encoded: bytes) -> Listing:
    """Raises `Malformed`."""
    data = parse_json(encoded, _LISTING)
    files = {name: File(*row[:2]) for name, row in data["files"].items()}
    forced = [ForcedInclude(*row[:2]) for row in data.get("forced") or ()]
    kinds, more, linked = (data.get(name) or () for name in ("kinds", "more", "linked"))
    found = Listing(data["main"], data["include_dirs"], data["folders"], files, kinds, forced, more, linked)
    if len(found.kinds) not in (0, len(found.include_dirs)) or not KINDS.keys() >= set(found.kinds):
        raise Malformed("the kinds of its include dirs are wrong")
    if any(set(name) & set('"\n\r\0') for name in (found.main, *more, *linked, *(one.name for one in forced))):
        raise Malformed("a source or a forced include has an odd name")
    for name in *files, *found.folders, *found.include_dirs:
        parts = name.split("/")
        if not (parts[0].isascii() and parts[0].isdigit()) or {"", ".", ".."} & set(parts) or "\0" in name:
            raise Malformed(f"the name {name!r} leaves its folder")
    if not files.keys() >= {found.main, *more, *linked} or len(files) > FILES_LIMIT:
        raise Malformed("its list of files is wrong")
    if any(not 0 <= file.twin < FILES_LIMIT for file in files.values()):
        raise Malformed("a twin number is out of range")
    if not all(folder.replace("/", "").replace("_", "").isalnum() for folder in found.include_dirs):
        raise Malformed("an include dir has an odd name")
    return found
