"""A snapshot: the project files that a source can include, under relative names.

The compiler sees only a copy of it, so what was hashed is what is compiled. `formats.listing` explains the names.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping

from ...base import digest, show_path
from ...formats import listing
from ...store import SystemHeaders
from ..toolchain import EPOCH
from .origin import Origin

PAD = "_in_"  # pads a root by one level for each `..` that an include climbs
FORCED = "cubinet_forced.h"  # the generated file that includes what -include names
_NO_FILES: dict[str, bytes] = {}
# What the pooled snapshots share. Nothing is ever removed.
_pooled_contents: dict[str, bytes] = {}  # by digest
_pooled_files: dict[listing.File, listing.File] = {}


class Snapshot:
    """A listing of files, and their contents. It does not change once it is made, and its digest is its listing's."""

    def __init__(
        self,
        encoded: bytes,
        content: Callable[[str], bytes] = _NO_FILES.__getitem__,
        *,
        origin: Origin | None = None,
        places: Mapping[str, str] | None = None,
        pooled: bool = False,
    ) -> None:
        """Decode a listing. `content` gives a file's bytes by their digest. Raise `Malformed`.

        Only a scan knows the `origin`, and the `places` where the user has the files, by their names in the copy.
        A snapshot that will last as long as the process is `pooled`: it shares memory with the others that are.
        """
        listed = listing.decode_listing(encoded)
        files = listed.files
        places = places or {}
        if pooled:
            files = _pool_files(files, content)
            content = _pooled_contents.__getitem__
            places = {sys.intern(name): sys.intern(path) for name, path in places.items()}
        self.digest = digest(encoded)
        self.sources = listing.Sources(encoded, content)
        self.files = files
        self.mains = (listed.main, *listed.more)  # the sources that a unit includes, in order
        self.linked = listed.linked
        self.forced = listed.forced
        self.include_dirs = listed.include_dirs
        self.kinds = listed.kinds or ["plain"] * len(listed.include_dirs)
        self.folders = listed.folders
        self.origin = origin
        self.places = places

    def folders_of(self, kind: str) -> list[str]:
        """Return the include dirs of one of the listing's kinds."""
        kinds = zip(self.include_dirs, self.kinds, strict=True)
        return [folder for folder, folder_kind in kinds if folder_kind == kind]

    def forced_text(self, early: bool) -> str:
        """Return `#include` lines for the early or the late forced includes.

        In a file at the top of the copy, they find each header as `-include` does.
        """
        return "".join(f'#include "{header.name}"\n' for header in self.forced if header.early == early)

    def check(self, system_headers: SystemHeaders, toolkit: str | None) -> None:
        """Raise `CompileError` if plain nvcc, in the user's folders, would read other headers than a compile did."""
        if self.origin:
            self.origin.check(system_headers, toolkit)

    @property
    def checked(self) -> frozenset[tuple[SystemHeaders, str | None]]:
        """The arguments of each `check` that its origin has passed."""
        return self.origin.checked if self.origin else frozenset()

    def contents(self) -> dict[str, bytes]:
        """Return each distinct file's bytes, by their digest."""
        return {file.digest: self.sources.content(file.digest) for file in self.files.values()}

    def stage(self, folder: str) -> None:
        """Write the copy that a compiler sees into `folder`."""
        for name in {*self.include_dirs, *self.folders, *map(os.path.dirname, self.files)}:
            os.makedirs(os.path.join(folder, name), exist_ok=True)
        for name, file in self.files.items():
            path = os.path.join(folder, name)
            with open(path, "xb") as copy:
                copy.write(self.sources.content(file.digest))
            mtime = EPOCH + file.twin  # by which `#pragma once` tells files of equal content apart
            os.utime(path, (mtime, mtime))

    def place(self, name: str) -> str:
        """Return what the user calls the file `name`."""
        if name in self.places:
            return show_path(self.places[name])
        return plain_name(name)


def plain_name(name: str) -> str:
    """Return a file's name in the copy without its root: `a/b.h` for `1/_in_/a/b.h`."""
    return "/".join(part for part in name.split("/")[1:] if part != PAD)


def _pool_files(files: dict[str, listing.File], content: Callable[[str], bytes]) -> dict[str, listing.File]:
    """Add the contents of `files` to the pool, and return an equal dict that is made of pooled objects."""
    pooled = {}
    for name, file in files.items():
        _pooled_contents.setdefault(file.digest, content(file.digest))
        pooled[sys.intern(name)] = _pooled_files.setdefault(file, file)
    return pooled
