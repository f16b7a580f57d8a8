"""A snapshot: the project files that a source can include, under relative names.

The compiler sees only a copy of it, so what was hashed is what is compiled. `formats.listing` explains the names.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ...base import CompileError, digest, show_path
from ...formats import listing
from ...store import SystemHeaders
from ..toolchain import EPOCH

if TYPE_CHECKING:
    from .origin import Origin

PAD = "_in_"  # pads a root by one level for each `..` that an include climbs
FORCED = "cubinet_forced.h"  # the generated file that includes what -include names
_NO_FILES: dict[str, bytes] = {}
_pooled_contents: dict[str, bytes] = {}  # by digest
_pooled_files: dict[listing.File, listing.File] = {}


class Snapshot:
    """Its digest is that of its listing. `content` gives a file's bytes by their digest."""

    def __init__(self, encoded: bytes, content: Callable[[str], bytes] = _NO_FILES.__getitem__) -> None:
        """Raises `Malformed`."""
        listed = listing.decode_listing(encoded)
        self.mains = (listed.main, *listed.more)  # the sources that a unit includes, in order
        self.include_dirs, self.folders, self.files = listed.include_dirs, listed.folders, listed.files
        self.forced, self.linked = listed.forced, listed.linked
        self.kinds = listed.kinds or ["plain"] * len(self.include_dirs)
        self.sources = listing.Sources(encoded, content)
        self.digest = digest(encoded)
        self.places: dict[str, str] = {}  # name: where the user has it, if known
        self.origin: Origin | None = None  # the folders that it was scanned from, if known
        self.checked: set[tuple[SystemHeaders, str | None]] = set()  # the arguments of `check` so far

    @classmethod
    def of(
        cls,
        main: str,
        include_dirs: list[str],
        folders: list[str],
        files: dict[str, tuple[bytes, int]],
        kinds: Sequence[str] = (),
        forced: Sequence[listing.ForcedInclude] = (),
        more: Sequence[str] = (),
        linked: Sequence[str] = (),
    ) -> Snapshot:
        """`files` has each name's content and twin number."""
        listed = {name: listing.File(digest(data), twin) for name, (data, twin) in files.items()}
        contents = {listed[name].digest: data for name, (data, _) in files.items()}
        kinds = kinds if set(kinds) - {"plain"} else ()
        encoded = listing.Listing(main, include_dirs, folders, listed, kinds, forced, more, linked).encode()
        return cls(encoded, contents.__getitem__)

    def folders_of(self, kind: str) -> list[str]:
        """The include dirs of one of the listing's kinds."""
        return [folder for folder, own in zip(self.include_dirs, self.kinds, strict=True) if own == kind]

    def forced_text(self, early: bool) -> str:
        """For a file at the top of the copy, which then finds each header as `-include` does."""
        return "".join(f'#include "{one.name}"\n' for one in self.forced if one.early == early)

    def check(self, system_headers: SystemHeaders, toolkit: str | None) -> None:
        """Raises `CompileError` if plain nvcc, in the user's folders, would read other headers than a compile did."""
        if self.origin and (reason := self.origin.mismatch(system_headers, toolkit)):
            raise CompileError(reason)
        self.checked.add((system_headers, toolkit))

    def contents(self) -> dict[str, bytes]:
        """Each distinct file's bytes, by their digest."""
        return {file.digest: self.sources.content(file.digest) for file in self.files.values()}

    def pool(self) -> None:
        """For a snapshot that lasts as long as the process: shares what it has in common with the others that do."""
        for name, content in self.contents().items():
            _pooled_contents.setdefault(name, content)
        self.sources = self.sources._replace(content=_pooled_contents.__getitem__)
        self.files = {sys.intern(name): _pooled_files.setdefault(file, file) for name, file in self.files.items()}
        self.places = {sys.intern(name): sys.intern(path) for name, path in self.places.items()}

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
        return show_path(self.places[name]) if name in self.places else plain_name(name)


def plain_name(name: str) -> str:
    """A staged name without its root."""
    return "/".join(part for part in name.split("/")[1:] if part != PAD)
