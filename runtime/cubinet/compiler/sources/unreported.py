"""Stands in for the audit where a compiler does not say what it read, as NVRTC does not.

It lists the headers that the compiler may have looked for in the snapshot in vain. `Origin` checks the real folders.
"""

from __future__ import annotations

import functools
import os
import posixpath
from collections.abc import Iterable, Sequence

from ...base import CompileError
from ...store import SystemHeaders
from .includes import computed_queries, computes_include, computes_query, includes, macro_names
from .snapshot import Snapshot


def assumed_misses(snapshot: Snapshot, prelude: str, toolkit_dirs: Sequence[str]) -> SystemHeaders:
    """Return what a compile of `snapshot`, after the macros in `prelude`, may have missed. Raise `CompileError`."""
    if not snapshot.origin or snapshot.origin.is_fixed:  # no folder could have more than the snapshot
        return SystemHeaders((), ())
    texts = [*snapshot.contents().values(), prelude.encode("utf-8", "surrogateescape")]
    queries = computed_queries(texts)
    if queries.needs_preprocessor:
        raise CompileError(
            f"without nvcc, cubinet cannot tell which header '#if {queries.conditions[0]}' asks about, and so whether "
            "the include dirs have it; write the name out, or install nvcc"
        )

    def is_in_snapshot(name: str, folders: Iterable[str]) -> bool:
        return any(posixpath.normpath(f"{folder}/{name}") in snapshot.files for folder in folders)

    has_computed_query = any(map(computes_query, texts))
    computed = set()
    if has_computed_query or any(map(computes_include, texts)):
        computed = {name for name, _ in macro_names(texts) if not posixpath.isabs(name)}
    named = {include.spelled for text in texts for include in includes(text)}
    outside = [name for name in named | computed if not is_in_snapshot(name, snapshot.include_dirs)]

    # The project's own copy of any of these would have come first.
    shadowable = _toolkit_headers(outside, toolkit_dirs).difference(named)
    missed = {folder: set(shadowable) for folder in snapshot.folders_of("plain")}
    # Without a query, a name that only the project has is an error of the compiler's.
    for folder in {*snapshot.include_dirs, *map(posixpath.dirname, snapshot.files)}:
        missed.setdefault(folder, set()).update(computed if has_computed_query else computed & shadowable)
    rows = []
    for folder, names in sorted(missed.items()):
        rows.append(((folder,), tuple(sorted(name for name in names if not is_in_snapshot(name, [folder])))))
    return SystemHeaders((), tuple(rows))


def _toolkit_headers(names: Iterable[str], toolkit_dirs: Sequence[str]) -> set[str]:
    """Return those of `names` that the toolkit has, and those of its headers that they search the include path for."""
    found = set()
    unread = []
    seen = set()

    @functools.cache
    def search(name: str) -> None:
        paths = list(filter(os.path.isfile, (f"{folder}/{name}" for folder in toolkit_dirs)))
        if paths:
            found.add(name)
            unread.append(paths[0])

    for name in names:
        search(name)
    while unread:
        path = os.path.normpath(unread.pop())
        if path in seen:
            continue
        seen.add(path)
        with open(path, "rb") as file:
            text = file.read()
        for include in includes(text):
            beside = os.path.join(os.path.dirname(path), include.spelled)
            if include.quoted and os.path.isfile(beside):
                unread.append(beside)
            else:
                search(include.spelled)
    return found
