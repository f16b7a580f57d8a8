"""Counts the source files in bundles, and tells which of them may be other people's.

A bundle does not say who wrote a file. The signs are that it came from an include dir, and its copyright notice.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from cubinet.base import abbreviate, count, show_size
from cubinet.compiler import Snapshot, plain_name
from cubinet.formats import BundleReader

_NOTICE_BYTES = 4096  # at the start of a file
_LISTED_HOLDERS = 4
# The holder in `Copyright (c) 2017 - 2025 NVIDIA CORPORATION. All rights reserved.`
_NOTICE = re.compile(
    r"^\W*(?:SPDX-FileCopyrightText: *)?copyright\b(?:[ \t,:©-]|\(c\)|\d|present\b)*([^\W\d][^\n]{0,200})",
    re.IGNORECASE | re.MULTILINE,
)
_AFTER_HOLDER = re.compile(r"all rights reserved|\*/|<|\b\d{4}\b", re.IGNORECASE)
_OWN_HEADER = "cubinet/abi.h"  # marks the include dir of cubinet's headers for extensions


class Amount(NamedTuple):
    """Some files, and their bytes."""

    files: int
    size: int

    def __str__(self) -> str:
        return f"{count(self.files, 'file')} ({show_size(self.size)})"


class ShippedSources(NamedTuple):
    """The distinct source files of some bundles, without cubinet's own."""

    total: Amount
    from_include_dirs: Amount
    tops: list[str]  # the names of those at the top of their include dirs, such as `cutlass/`, largest first
    by_copyright: dict[str, Amount]  # by holder, largest first

    def as_json(self) -> dict[str, object]:
        """Return the counts as --json shows them."""
        return {
            **self.total._asdict(),
            "from_include_dirs": self.from_include_dirs._asdict(),
            "by_copyright": {holder: amount._asdict() for holder, amount in self.by_copyright.items()},
        }

    def lines(self) -> list[str]:
        """Return the counts for people."""
        if not self.total.files:
            return ["it ships no source files"]
        lines = [f"it ships {count(self.total.files, 'source file')} ({show_size(self.total.size)}), for JIT compiles"]
        if self.from_include_dirs.files:
            lines.append(f"  {self.from_include_dirs} from include dirs: {abbreviate(self.tops)}")
        for holder, amount in list(self.by_copyright.items())[:_LISTED_HOLDERS]:
            lines.append(f"  {amount} with the copyright of {holder}")
        if len(self.by_copyright) > _LISTED_HOLDERS:
            lines.append(f"  and files of {count(len(self.by_copyright) - _LISTED_HOLDERS, 'more holder')}")
        if len(lines) > 1:
            lines.append("  any that are other people's must be shipped as their licences ask")
        return lines


def shipped_sources(readers: Iterable[BundleReader]) -> ShippedSources:
    """Count the sources in these bundles."""
    sizes: dict[str, int] = {}  # by digest
    by_top: dict[str, set[str]] = defaultdict(set)
    by_holder: dict[str, set[str]] = defaultdict(set)
    for snapshot in _snapshots(readers):
        include_roots = {_root(folder) for folder in snapshot.include_dirs}
        own_roots = {_root(name) for name in snapshot.files if plain_name(name) == _OWN_HEADER}
        for name, file in snapshot.files.items():
            if _root(name) in own_roots:
                continue
            if _root(name) in include_roots:
                top, slash, _ = plain_name(name).partition("/")
                by_top[top + slash].add(file.digest)
            if file.digest not in sizes:
                content = snapshot.sources.content(file.digest)
                sizes[file.digest] = len(content)
                for holder in _copyright_holders(content):
                    by_holder[holder].add(file.digest)

    def amount(digests: Iterable[str]) -> Amount:
        listed = [sizes[digest] for digest in digests]
        return Amount(len(listed), sum(listed))

    def largest_first(groups: dict[str, set[str]]) -> list[str]:
        return sorted(groups, key=lambda name: (-amount(groups[name]).size, name))

    return ShippedSources(
        total=amount(sizes),
        from_include_dirs=amount({digest for digests in by_top.values() for digest in digests}),
        tops=largest_first(by_top),
        by_copyright={holder: amount(by_holder[holder]) for holder in largest_first(by_holder)},
    )


def _snapshots(readers: Iterable[BundleReader]) -> Iterator[Snapshot]:
    """Yield each snapshot of the bundles, but for an extension's library, whose sources are cubinet's."""
    for reader in readers:
        if reader.has_sources:
            for digest in {entry.snapshot for entry in reader.entries() if entry.extension != entry.name}:
                yield Snapshot(*reader.sources(digest))


def _root(name: str) -> str:
    return name.partition("/")[0]


def _copyright_holders(content: bytes) -> set[str]:
    """Return who the notices at the start of a file name."""
    holders = set()
    for match in _NOTICE.finditer(content[:_NOTICE_BYTES].decode("utf-8", "replace")):
        holder = _AFTER_HOLDER.split(match[1])[0].strip(" \t.,*")
        # A licence's own text can have a line that starts with "copyright notice".
        if holder and holder.isprintable() and not holder.lower().startswith(("notice", "holder", "owner")):
            holders.add(holder)
    return holders
