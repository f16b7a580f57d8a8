"""A snapshot's listing: the names and digests of its files. `docs/formats.md` specifies it.

Names are `ROOT/path/as/included`: root 0 is the source's folder, and the others are the include dirs, in order.
They become paths under a work folder, so none may lead out of it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ..base import Malformed, parse_json, to_json

BYTES_LIMIT = 512 << 20
FILES_LIMIT = 50_000
_LISTING = {"main": str, "include_dirs": [str], "folders": [str], "files": {str: (str, int, ...)}}


class File(NamedTuple):
    """`#pragma once` takes files of equal content and mtime for one, so a copy's mtime follows from its `twin`."""

    digest: str
    twin: int  # tells it from other real files with its content


class Listing(NamedTuple):
    main: str
    include_dirs: list[str]
    folders: list[str]  # which an include only passes through: `a/../b.h`
    files: dict[str, File]

    def encode(self) -> bytes:
        return to_json(self._asdict())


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
    found = Listing(data["main"], data["include_dirs"], data["folders"], files)
    for name in *files, *found.folders, *found.include_dirs:
        parts = name.split("/")
        if not (parts[0].isascii() and parts[0].isdigit()) or {"", ".", ".."} & set(parts) or "\0" in name:
            raise Malformed(f"the name {name!r} leaves its folder")
    if found.main not in files or len(files) > FILES_LIMIT:
        raise Malformed("its list of files is wrong")
    if any(not 0 <= file.twin < FILES_LIMIT for file in files.values()):
        raise Malformed("a twin number is out of range")
    if not all(folder.replace("/", "").replace("_", "").isalnum() for folder in found.include_dirs):
        raise Malformed("an include dir has an odd name")
    return found
