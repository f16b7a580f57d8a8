"""What a plan follows from: each answer that its manifests got from the machine, and each scan of their sources.

Equal answers and equal snapshots give an equal plan, so a later build can ask again instead of planning again.
"""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from cubinet.base import ManifestError, digest, expect, show_path, suggest
from cubinet.compiler import ForcedInclude, IncludeDir, ProjectFiles, ScanOptions, Snapshot, scan

BYTES_LIMIT = 32 << 20  # of a manifest

_QUESTIONS = ("locate", "is_folder", "glob", "write", "real", "package", "missing", "manifest")
_INPUTS = (str, [(str, str)], [str], ([(str, bool)], bool, [str], [str]))
_Answer = TypeVar("_Answer")


class Inputs(NamedTuple):
    """What a snapshot is scanned from, by absolute path."""

    source: str
    include_dirs: tuple[IncludeDir, ...]
    headers: tuple[str, ...]
    preamble: ScanOptions


class PlanInputs:
    """The reader's only way to the file system. The first four questions are those of `ProjectFiles`."""

    def __init__(self, files: ProjectFiles) -> None:
        self.files = files
        self.scans: dict[Inputs, Snapshot] = {}
        self.is_whole = True  # false once the plan depends on anything else, such as the GPUs
        self._answers: dict[tuple[str, ...], None] = {}  # each is a question, its arguments, and its answer's digest

    def locate(self, path: str) -> str | None:
        return self._note(self.files.locate(path), "locate", path)

    def is_folder(self, path: str) -> bool:
        return self._note(self.files.is_folder(path), "is_folder", path)

    def glob(self, folder: str, pattern: str) -> list[str]:
        return self._note(sorted(self.files.glob(folder, pattern)), "glob", folder, pattern)

    def write(self, folder: str, text: str, place: str) -> str:
        return self._note(self.files.write(folder, text, place), "write", folder, text, place)

    def real(self, path: str) -> str:
        return self._note(os.path.realpath(path), "real", path)

    def package(self, name: str, *inner: str) -> str | None:
        """A path within a package, if that is installed. Nothing is imported."""
        try:
            spec = importlib.util.find_spec(name) if name.isidentifier() else None
        except ValueError:
            spec = None
        bases = spec.submodule_search_locations if spec else None
        paths = [os.path.join(os.path.abspath(base), *inner) for base in bases or ()]
        return self._note(next(filter(os.path.isdir, paths), paths[0]) if paths else None, "package", name, *inner)

    def missing(self, path: str) -> str:
        """For a message: `path`, and what may have been meant."""
        folder, name = os.path.split(os.path.normpath(path))
        try:
            hint = suggest(name, sorted(os.listdir(folder)))
        except OSError:
            hint = ""
        hint = hint if hint.startswith("did") else "paths are relative to the manifest"
        return self._note(f"{show_path(path)}; {hint}", "missing", path)

    def manifest(self, path: str) -> bytes:
        self.is_whole &= os.path.isfile(path)  # a pipe cannot be asked again
        return self._note(read_manifest(path, show_path(path)), "manifest", path)

    def scan(self, inputs: Inputs) -> Snapshot:
        if inputs not in self.scans:
            self.scans[inputs] = scan(self.files, *inputs)
        return self.scans[inputs]

    def _note(self, answer: _Answer, *question: str) -> _Answer:
        self._answers[(*question, digest(answer if isinstance(answer, bytes) else ascii(answer).encode()))] = None
        return answer

    def record(self) -> object:
        """For JSON, and then for `repeats`."""
        return list(self._answers), [(inputs, _outcome(snapshot)) for inputs, snapshot in self.scans.items()]

    def repeats(self, record: object) -> bool:
        """Asks in the same order, and so nothing that planning would not. Raises `Malformed` and `ManifestError`."""
        answers, scans = expect(record, ([[str]], [(_INPUTS, [str])]))
        for question, *arguments, answer in answers:
            if question in _QUESTIONS:
                getattr(self, question)(*arguments)
            if (question, *arguments, answer) not in self._answers:
                return False
        outcomes = []  # of all, so that SCons learns of all the generated headers at once
        for (source, folders, headers, (forced, strict, more, linked)), _ in scans:
            preamble = ScanOptions(tuple(map(ForcedInclude._make, forced)), strict, tuple(more), tuple(linked))
            inputs = Inputs(source, tuple(map(IncludeDir._make, folders)), tuple(headers), preamble)
            outcomes.append(_outcome(self.scan(inputs)))
        return outcomes == [outcome for _, outcome in scans]


def _outcome(snapshot: Snapshot) -> Sequence[str]:
    return [snapshot.digest, *(snapshot.origin.identity if snapshot.origin else ())]


def read_manifest(path: str, file: str) -> bytes:
    """`file` is what messages call `path`."""
    try:
        with open(path, "rb") as stream:
            data = stream.read(BYTES_LIMIT + 1)
    except OSError as error:
        raise ManifestError(f"{file}: cannot read the manifest: {error.strerror}") from None
    if len(data) > BYTES_LIMIT:
        raise ManifestError(f"{file}: the manifest is over the limit of {BYTES_LIMIT >> 20} MiB")
    return data
