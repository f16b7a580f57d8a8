"""`cubinet scan`: writes a manifest of the kernels in some sources, and of their launchers if asked."""

from __future__ import annotations

import os
import shlex
import sys
from argparse import Namespace

from cubinet.base import ArgumentError, abbreviate, count, show_path

from .._engine import Progress
from .._manifest import parse_targets
from .._scan import find_entries, manifest_text, read_sources
from .display import paint, warn
from .result import Result


def scan(arguments: Namespace) -> Result:
    """Find the kernels, write the manifest, and say how to build it."""
    path = arguments.output
    if os.path.lexists(path):
        raise ArgumentError(f"will not overwrite {path}; name another file, or delete it")
    archs = parse_targets(arguments.arch)
    warnings = list(archs.notes)  # about the command line
    options = " ".join(arguments.options or ())
    sources = read_sources(arguments.sources, options, tuple(archs), warnings, with_spares=arguments.launchers)
    named = [source for source in sources if not source.is_spare]
    for warning in dict.fromkeys(warnings):
        warn(warning)

    notes: list[str] = []  # about the kernels; the manifest gets these as comments
    progress = Progress(sys.stderr, is_alone=True)
    progress.total = len(named) * (2 if arguments.launchers else 1)
    entries = find_entries(sources, notes, progress.step, with_launchers=arguments.launchers)
    notes = list(dict.fromkeys(notes))
    for note in notes:
        warn(note)
    if not entries:
        names = abbreviate(show_path(source.path) for source in named)
        wanted = "kernel or launcher" if arguments.launchers else "kernel"
        raise ArgumentError(f"found no {wanted} to list in {names}; scan the files that define or instantiate them")
    folder = os.path.realpath(os.path.dirname(path) or ".")
    _create(path, manifest_text(entries, folder, notes))

    variant_count = sum(len(entry.rows) for entry in entries.values())
    data = {"manifest": path, "entries": len(entries), "variants": variant_count, "warnings": [*warnings, *notes]}
    launcher_count = sum(entry.is_launcher for entry in entries.values())
    counts = [count(len(entries) - launcher_count, "kernel"), count(variant_count, "variant")]
    if arguments.launchers:
        counts.insert(1, count(launcher_count, "launcher"))
    command = f"cubinet build {shlex.quote(path)} -o build/kernels.cubinet"
    message = f"{path}: {', '.join(counts)}. Next:\n  {paint(command, 'command')}"
    return Result(data, lambda: message)


def _create(path: str, text: str) -> None:
    """Write a new file. Never replace one, and leave none that is cut short."""
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "x", encoding="utf-8") as file:
        try:
            file.write(text)
            file.flush()
        except BaseException:
            os.unlink(path)
            raise
