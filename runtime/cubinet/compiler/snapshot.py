"""A snapshot: the project files that a source can include, under relative names.

The compiler sees only a copy of it, so what was hashed is what is compiled. Names are
`ROOT/path/as/included`: root 0 is the source's folder, and the others are the include dirs, in order.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from .._errors import KernelNotFound
from .._record import digest, to_json
from .._shape import Malformed, parse

if TYPE_CHECKING:
    from .._archive import Archive

BYTES_LIMIT = 512 << 20
FILES_LIMIT = 50_000
PAD = "_in_"  # pads a root by one level for each `..` that an include climbs
EPOCH = 946684800
_NO_FILES: dict[str, bytes] = {}
_LISTING = {"main": str, "include_dirs": [str], "folders": [str], "files": {str: (str, int)}}


class Snapshot:
    """Its digest is that of its listing. `content` gives a file's bytes by their digest."""

    def __init__(self, listing: bytes, content: Callable[[str], bytes] = _NO_FILES.__getitem__) -> None:
        data = parse(listing, _LISTING)
        self.listing = listing
        self.digest = digest(listing)
        self.content = content
        self.main: str = data["main"]
        self.include_dirs: list[str] = data["include_dirs"]
        self.folders: list[str] = data["folders"]  # which an include only passes through: `a/../b.h`
        # `#pragma once` takes files of equal content and mtime for one. A file's twin number tells it from
        # other real files with its content, and gives its copy's mtime.
        self.files: dict[str, tuple[str, int]] = {name: tuple(file) for name, file in data["files"].items()}
        self.places: dict[str, str] = {}  # name: where the user has it, if known
        self.search_path: list[str] = []  # where the user has the include dirs, if known
        for name in *self.files, *self.folders, *self.include_dirs:
            parts = name.split("/")
            if not (parts[0].isascii() and parts[0].isdigit()) or {"", ".", ".."} & set(parts) or "\0" in name:
                raise Malformed(f"the name {name!r} leaves its folder")
        if self.main not in self.files or len(self.files) > FILES_LIMIT:
            raise Malformed("its list of files is wrong")
        if any(not 0 <= twin < FILES_LIMIT for _, twin in self.files.values()):
            raise Malformed("a twin number is out of range")
        if not all(folder.replace("/", "").replace("_", "").isalnum() for folder in self.include_dirs):
            raise Malformed("an include dir has an odd name")

    @classmethod
    def of(
        cls, main: str, include_dirs: list[str], folders: list[str], files: dict[str, tuple[bytes, int]]
    ) -> Snapshot:
        digests = {name: digest(data) for name, (data, _) in files.items()}
        listed = {name: (digests[name], twin) for name, (_, twin) in files.items()}
        listing = to_json({"main": main, "include_dirs": include_dirs, "folders": folders, "files": listed})
        return cls(listing, {digests[name]: data for name, (data, _) in files.items()}.__getitem__)

    @classmethod
    def from_archive(cls, archive: Archive, snapshot: str) -> Snapshot:
        if not archive.has_sources:
            raise KernelNotFound(f"{archive.label} was built with --no-sources, so nothing can be compiled from it")
        with archive.reading(name := f"snapshots/{snapshot}.json"):
            found = cls(archive.member(name), lambda file: archive.member(f"sources/{file}"))
            if sum(archive.size(f"sources/{file}") for file, _ in found.files.values()) > BYTES_LIMIT:
                raise Malformed(f"its files are over the limit of {BYTES_LIMIT >> 20} MiB")
            return found

    def contents(self) -> dict[str, bytes]:
        return {file: self.content(file) for file, _ in self.files.values()}

    def stage(self, folder: str) -> None:
        for name in {*self.include_dirs, *self.folders, *map(os.path.dirname, self.files)}:
            os.makedirs(os.path.join(folder, name), exist_ok=True)
        for name, (file, twin) in self.files.items():
            path = os.path.join(folder, name)
            with open(path, "xb") as copy:
                copy.write(self.content(file))
            os.utime(path, (EPOCH + twin, EPOCH + twin))

    def place(self, name: str) -> str:
        """What the user calls the file `name`."""
        return shown(self.places[name]) if name in self.places else plain_name(name)


def plain_name(name: str) -> str:
    return "/".join(part for part in name.split("/")[1:] if part != PAD)


def shown(path: str) -> str:
    """`path` as a message gives it: relative if it is below the working folder."""
    try:
        relative = os.path.relpath(path)
    except (OSError, ValueError):
        return path
    return path if relative.startswith("..") else relative
