"""Builds a described extension into a bundle of its own, by way of a manifest."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from typing import TextIO

from blake3 import blake3

from cubinet.base import ArgumentError, CompileError, Error, ManifestError, atomic
from cubinet.compiler import ProjectFiles
from cubinet.model import Arch

from .._engine import BuildRequest, BuildSettings, Progress
from .description import Description
from .targets import TURING, Choice


class ScriptProgress(Progress):
    """Holds errors back for the exception, which a script may catch, and which may be all that its user sees."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self.errors: list[str] = []
        self.manifest = ""  # the path of the one that is being built

    def warning(self, text: str) -> None:
        """Print a warning."""
        super().warning(self.without_place(text))

    def without_place(self, text: str) -> str:
        """Return a message without the line of the manifest that it names, since the user wrote none."""
        if not self.manifest:
            return text
        return re.sub(rf"(?m)^.*{re.escape(os.path.basename(self.manifest))}(:\d+)*: ", "", text)

    def error(self, text: str) -> None:
        """Keep an error for later."""
        self.errors.append(text)


class _FilesWithManifest(ProjectFiles):
    """Shows a manifest as if it lay in the current folder, since the paths in a script's flags start there."""

    def __init__(self, real_manifest: str) -> None:
        super().__init__()
        self.manifest = os.path.abspath(os.path.basename(real_manifest))
        self._real_manifest = real_manifest

    def locate(self, path: str) -> str | None:
        return self._real_manifest if path == self.manifest else super().locate(path)


def build_bundle(
    description: Description,
    choice: Choice | None,
    folder: str,
    output: str,
    progress: ScriptProgress,
    jobs: int | None,
) -> None:
    """Bring the bundle `output` up to date. The manifest goes in `folder`. `choice` is None if nothing is for a GPU."""
    archs = choice.archs if choice else ()
    if choice:
        progress.line(f"{description.name}: targets {', '.join(map(str, archs))} (from {choice.origin})")
    try:
        _build(description, archs, folder, output, progress, jobs)
    except CompileError as error:
        # Many projects need Ampere, and only say so in their README.
        names_turing = str(TURING) in str(error) or str(TURING.virtual) in str(error)
        if not (choice and choice.may_drop_turing and names_turing):
            raise
        progress.line(f"{description.name}: it does not compile for {TURING}; trying the other default targets")
        newer = [arch for arch in archs if arch.capability != TURING.capability]
        _build(description, newer, folder, output, progress, jobs)
        progress.warning(f"{description.name} has no code for {TURING}, for which it does not compile")


def job_limit() -> int | None:
    """Return the number of compiles at once that MAX_JOBS allows, as it does for PyTorch's builder."""
    text = os.environ.get("MAX_JOBS", "")
    if not text.isdecimal() or not int(text):
        return None
    return min(int(text), len(os.sched_getaffinity(0)))


def _build(
    description: Description,
    archs: Sequence[Arch],
    folder: str,
    output: str,
    progress: ScriptProgress,
    jobs: int | None,
) -> None:
    """Write the manifest for these targets, and build it."""
    entry = description.manifest_entry()
    if archs:
        entry["archs"] = [str(arch) for arch in archs]
    text = _as_utf8(json.dumps({"extensions": {description.name: entry}}, indent=1, ensure_ascii=False))
    # It is named for its content, so that processes with other flags can share the folder.
    manifest = os.path.abspath(os.path.join(folder, f"{description.name}-{blake3(text).hexdigest(8)}.yaml"))
    if not os.path.exists(manifest):
        with atomic.replacing(manifest) as file:
            file.write(text)
    progress.manifest = manifest
    files = _FilesWithManifest(manifest)
    try:
        summary = BuildRequest([files.manifest], (), output, BuildSettings(), progress).run(jobs, files=files)
    except Error as error:
        parts = [text for text in (*progress.errors, str(error)) if not text.endswith("the errors are above")]
        message = "\n\n".join(parts)
        progress.errors.clear()
        kind = ArgumentError if isinstance(error, ManifestError) else type(error)
        raise kind(progress.without_place(message)) from None
    progress.line(str(summary._replace(bundle=description.name)))


def _as_utf8(manifest: str) -> bytes:
    """Encode a manifest. Raise `ArgumentError` for a path or a flag whose bytes are in another encoding."""
    try:
        return manifest.encode()
    except UnicodeEncodeError as error:
        line = manifest.split("\n")[manifest.count("\n", 0, error.start)]
        shown = os.fsencode(line.strip(' ",')).decode(errors="backslashreplace")
        raise ArgumentError(f"the path or flag {shown} has bytes that are not UTF-8; rename it") from None
