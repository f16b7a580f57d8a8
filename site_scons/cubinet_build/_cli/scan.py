"""`cubinet scan`: writes a manifest of the kernels in some sources."""

from __future__ import annotations

import os
import shlex
import sys
from argparse import Namespace

from cubinet.base import ArgumentError, abbreviate, count, show_path

from .._manifest import parse_targets
from .._scan import find_entries, manifest_text, read_sources
from .result import Result


def scan(arguments: Namespace) -> Result:
    path = arguments.output
    if os.path.lexists(path):
        raise ArgumentError(f"will not overwrite {path}; name another file, or delete it")
    archs = parse_targets(arguments.arch)
    warnings = list(archs.notes)
    sources = read_sources(arguments.sources, " ".join(arguments.options or ()), tuple(archs), warnings)
    for warning in dict.fromkeys(warnings):
        print(f"cubinet: warning: {warning}", file=sys.stderr)
    notes: list[str] = []
    done = iter(range(1, len(sources) + 1))
    is_watched = sys.stderr.isatty()
    entries = find_entries(
        sources,
        notes,
        lambda one: is_watched and print(f"[{next(done)}/{len(sources)}] {show_path(one.path)}", file=sys.stderr),
    )
    notes = list(dict.fromkeys(notes))
    for note in notes:
        print(f"cubinet: warning: {note}", file=sys.stderr)
    if not entries:
        names = abbreviate(show_path(source.path) for source in sources)
        raise ArgumentError(f"found no kernel to list in {names}; scan the files that define or instantiate them")
    folder = os.path.dirname(path) or "."
    _create(path, manifest_text(entries, os.path.realpath(folder), notes))
    variants = sum(len(entry.rows) for entry in entries.values())
    data = {"manifest": path, "entries": len(entries), "variants": variants, "warnings": [*warnings, *notes]}
    return Result(
        data,
        lambda: (
            f"{path}: {count(len(entries), 'kernel')}, {count(variants, 'variant')}. Next:\n"
            f"  cubinet build {shlex.quote(path)} -o build/kernels.cubinet"
        ),
    )


def _create(path: str, text: str) -> None:
    """Never replaces a file, and leaves none that is cut short."""
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "xb", buffering=0) as file:
        try:
            data = memoryview(text.encode())
            while data:
                data = data[file.write(data) :]
        except BaseException:
            os.unlink(path)
            raise
