"""A snapshot's listing: the names and digests of its files. `docs/reference/formats.md` specifies it.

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
_NOT_IN_AN_INCLUDE = frozenset('"\n\r\0')  # these would end the `#include "NAME"` that a name is put in

# The shape of the JSON, as `base/schema.py` checks it.
_LISTING = {
    "main": str,
    "include_dirs": [str],
    "folders": [str],
    "files": {str: (str, int)},
    "kinds": Maybe([str]),
    "forced": Maybe([(str, bool)]),
    "more": Maybe([str]),
    "linked": Maybe([str]),
}


class File(NamedTuple):
    """One file of a snapshot.

    `#pragma once` takes two files of equal content and mtime for the same one. So a copy's mtime follows from `twin`.
    """

    digest: str
    twin: int  # tells it from other real files with its content


class ForcedInclude(NamedTuple):
    """The header of an `-include`. In a listing, it is a file's name, or one to search the include path for."""

    name: str
    early: bool  # the host compiler's own come before cuda_runtime.h, and nvcc's after it

    def within(self, folder: str, exists: Callable[[str], object]) -> ForcedInclude:
        """Name the header by its absolute path if it is in `folder`, where the compiler would run and look first."""
        path = os.path.join(os.path.abspath(folder), self.name)
        if "\0" not in path and exists(path):
            return self._replace(name=path)
        return self


class Listing(NamedTuple):
    """Which files a snapshot has, and how the compiler is to find them."""

    main: str
    include_dirs: list[str]
    folders: list[str]  # which an include only passes through: `a/../b.h`
    files: dict[str, File]
    kinds: Sequence[str] = ()  # of each include dir; none if all are plain
    forced: Sequence[ForcedInclude] = ()
    more: Sequence[str] = ()  # the sources that follow `main`
    linked: Sequence[str] = ()  # the sources that are compiled apart

    def encode(self) -> bytes:
        """Return the listing as it is stored. Variant keys hold its digest, so these bytes must never change."""
        fields = self._asdict()
        for optional in self._field_defaults:
            if not fields[optional]:
                del fields[optional]
        return to_json(fields)


class Sources(NamedTuple):
    """An encoded listing, and a function that returns the bytes of each of its files by their digest."""

    listing: bytes
    content: Callable[[str], bytes]

    def digests(self) -> list[str]:
        """Return the distinct digests of its files, sorted."""
        return sorted({file.digest for file in decode_listing(self.listing).files.values()})


def decode_listing(encoded: bytes) -> Listing:
    """Return the listing in `encoded`. Raise `Malformed` unless it is safe to lay its files out and compile them."""
    fields = parse_json(encoded, _LISTING)
    listing = Listing(
        main=fields["main"],
        include_dirs=fields["include_dirs"],
        folders=fields["folders"],
        files={name: File(*row) for name, row in fields["files"].items()},
        kinds=fields.get("kinds") or (),
        forced=[ForcedInclude(*row) for row in fields.get("forced") or ()],
        more=fields.get("more") or (),
        linked=fields.get("linked") or (),
    )
    _check_listing(listing)
    return listing


def _check_listing(listing: Listing) -> None:
    """Raise `Malformed` if the parts of `listing` disagree, or if a name in it could do harm."""
    sources = [listing.main, *listing.more, *listing.linked]
    forced = [include.name for include in listing.forced]
    if len(listing.kinds) not in (0, len(listing.include_dirs)) or any(kind not in KINDS for kind in listing.kinds):
        raise Malformed("the kinds of its include dirs are wrong")
    if any(_NOT_IN_AN_INCLUDE.intersection(name) for name in sources + forced):
        raise Malformed("a source or a forced include has an odd name")
    for name in *listing.files, *listing.folders, *listing.include_dirs:
        if not _stays_under_its_root(name):
            raise Malformed(f"the name {name!r} leaves its folder")
    if any(name not in listing.files for name in sources) or len(listing.files) > FILES_LIMIT:
        raise Malformed("its list of files is wrong")
    if any(not 0 <= file.twin < FILES_LIMIT for file in listing.files.values()):
        raise Malformed("a twin number is out of range")
    for folder in listing.include_dirs:  # these go on nvcc's command line, which it hands to a shell
        if not folder.replace("/", "").replace("_", "").isalnum():
            raise Malformed("an include dir has an odd name")


def _stays_under_its_root(name: str) -> bool:
    """Tell whether `name` is a root's number followed by ordinary parts, as in `0/detail/a.h`."""
    parts = name.split("/")
    is_root = parts[0].isascii() and parts[0].isdigit()
    return is_root and {"", ".", ".."}.isdisjoint(parts) and "\0" not in name
