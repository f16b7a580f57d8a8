"""A snapshot: the project files that a source can include, under relative names.

The compiler sees only a copy of it, so what was hashed is what is compiled. `formats.listing` explains the names.
"""

from __future__ import annotations

import os
from collections.abc import Callable

from ..base import digest, shown
from ..formats import listing
from .toolchain import EPOCH

PAD = "_in_"  # pads a root by one level for each `..` that an include climbs
_NO_FILES: dict[str, bytes] = {}


class Snapshot:
    """Its digest is that of its listing. `content` gives a file's bytes by their digest."""

    def __init__(self, encoded: bytes, content: Callable[[str], bytes] = _NO_FILES.__getitem__) -> None:
        """Raises `Malformed`."""
        self.main, self.include_dirs, self.folders, self.files = listing.decode_listing(encoded)
        self.sources = listing.Sources(encoded, content)
        self.digest = digest(encoded)
        self.places: dict[str, str] = {}  # name: where the user has it, if known
        self.search_path: list[str] = []  # where the user has the include dirs, if known

    @classmethod
    def of(
        cls, main: str, include_dirs: list[str], folders: list[str], files: dict[str, tuple[bytes, int]]
    ) -> Snapshot:
        """`files` has each name's content and twin number."""
        listed = {name: listing.File(digest(data), twin) for name, (data, twin) in files.items()}
        contents = {listed[name].digest: data for name, (data, _) in files.items()}
        return cls(listing.Listing(main, include_dirs, folders, listed).encode(), contents.__getitem__)

    def contents(self) -> dict[str, bytes]:
        """Each distinct file's bytes, by their digest."""
        return {file.digest: self.sources.content(file.digest) for file in self.files.values()}

    def stage(self, folder: str) -> None:
        """Writes the copy that a compiler sees."""
        for name in {*self.include_dirs, *self.folders, *map(os.path.dirname, self.files)}:
            os.makedirs(os.path.join(folder, name), exist_ok=True)
        for name, file in self.files.items():
            path = os.path.join(folder, name)
            with open(path, "xb") as copy:
                copy.write(self.sources.content(file.digest))
            os.utime(path, (EPOCH + file.twin, EPOCH + file.twin))

    def place(self, name: str) -> str:
        """What the user calls the file `name`."""
        return shown(self.places[name]) if name in self.places else plain_name(name)


def plain_name(name: str) -> str:
    """A staged name without its root."""
    return "/".join(part for part in name.split("/")[1:] if part != PAD)
