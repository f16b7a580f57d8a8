"""What a plan follows from: each answer that its manifests got from the machine, and each scan of their sources.

Equal answers and equal snapshots give an equal plan, so a later build can ask again instead of planning again.
"""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Mapping
from typing import NamedTuple, TypeVar

from cubinet.base import ManifestError, digest, expect, show_path, suggest
from cubinet.compiler import OWN_HEADERS, IncludeDir, ProjectFiles, ScanOptions, Snapshot, scan
from cubinet.formats import ForcedInclude

BYTES_LIMIT = 32 << 20  # of a manifest

_QUESTIONS = ("locate", "is_folder", "glob", "write", "real", "package", "missing", "manifest")  # each is a method
# The shapes, in JSON, of a `ScanInputs` and of what `PlanInputs.record` returns.
_SCAN_INPUTS = (str, [(str, str)], [str], ([(str, bool)], [str], [str]), str)
_RECORD = ([[str]], [(_SCAN_INPUTS, [str])])
_Answer = TypeVar("_Answer")


class Presets(NamedTuple):
    """What a surrounding build gives to every manifest, as SCons's `CPPPATH` and `CPPDEFINES` do."""

    include_dirs: tuple[str, ...] = ()  # absolute; they follow those at a manifest's top, and need not exist
    defines: tuple[tuple[str, str], ...] = ()  # names and values, which a manifest's own replace


NO_PRESETS = Presets()


class ScanInputs(NamedTuple):
    """What a snapshot is scanned from, by absolute path."""

    source: str
    include_dirs: tuple[IncludeDir, ...]
    headers: tuple[str, ...]
    options: ScanOptions
    macros: str = ""  # an extension's defines, which decide with its files what cubinet's headers declare


class PlanInputs:
    """Planning's only way to the file system. It notes each question that it is asked, with its answer."""

    def __init__(self, files: ProjectFiles, presets: Presets = NO_PRESETS) -> None:
        self.files = files
        self.presets = presets
        self.scans: dict[ScanInputs, Snapshot] = {}
        self.earlier_scans: Mapping[ScanInputs, Snapshot] = {}  # of the same `files`, which need not be made again
        self.is_whole = True  # the plan depends on nothing but what is noted here
        self._answers: dict[tuple[str, ...], None] = {}  # in order: a question, its arguments, and its answer's digest

    def mark_incomplete(self) -> None:
        """Note that the plan also depends on something that cannot be asked again, such as the machine's GPUs."""
        self.is_whole = False

    def locate(self, path: str) -> str | None:
        """Return where the file that belongs at `path` is, or None if there is none."""
        return self._note(self.files.locate(path), "locate", path)

    def is_folder(self, path: str) -> bool:
        """Tell whether there is a folder at `path`."""
        return self._note(self.files.is_folder(path), "is_folder", path)

    def glob(self, folder: str, pattern: str) -> list[str]:
        """Return the files that match `pattern` in `folder`, sorted."""
        return self._note(sorted(self.files.glob(folder, pattern)), "glob", folder, pattern)

    def write(self, folder: str, text: str, place: str) -> str:
        """Add a source that is on no disk, which messages call `place`, and return its path."""
        return self._note(self.files.write(folder, text, place), "write", folder, text, place)

    def real(self, path: str) -> str:
        """Return `path` with its symlinks resolved."""
        return self._note(os.path.realpath(path), "real", path)

    def package(self, name: str, *inner: str) -> str | None:
        """Return the path `inner` within a Python package, or None if that is not installed."""
        return self._note(_path_in_package(name, inner), "package", name, *inner)

    def missing(self, path: str) -> str:
        """Return, for a message, a `path` that does not exist and what may have been meant."""
        return self._note(f"{show_path(path)}; {_hint_for_missing(path)}", "missing", path)

    def manifest(self, path: str) -> bytes:
        """Return the bytes of a manifest. Raise `ManifestError`."""
        if not os.path.isfile(path):
            self.mark_incomplete()  # a pipe cannot be read again
        return self._note(read_manifest(path, show_path(path)), "manifest", path)

    def scan(self, inputs: ScanInputs) -> Snapshot:
        """Return the snapshot of a source. Entries with equal `inputs` share one scan. Raise `ManifestError`."""
        if inputs not in self.scans:
            source, include_dirs, headers, options, macros = inputs
            if inputs in self.earlier_scans:
                self.scans[inputs] = self.earlier_scans[inputs]
            elif OWN_HEADERS in include_dirs:
                from cubinet.compiler import scan_source  # which a build of kernels need not import

                self.scans[inputs] = scan_source(self.files, source, include_dirs, headers, options, macros)
            else:
                self.scans[inputs] = scan(self.files, source, include_dirs, headers, options)
        return self.scans[inputs]

    def _note(self, answer: _Answer, question: str, *arguments: str) -> _Answer:
        """Note that `question` had this `answer`, and return it."""
        encoded = answer if isinstance(answer, bytes) else ascii(answer).encode()
        self._answers[(question, *arguments, digest(encoded))] = None
        return answer

    def record(self) -> object:
        """Return all that was noted, to be stored as JSON and given to `repeats` later."""
        scans = [(inputs, _scan_outcome(snapshot)) for inputs, snapshot in self.scans.items()]
        return list(self._answers), scans

    def repeats(self, record: object) -> bool:
        """Tell whether the questions and scans of an earlier plan's `record` still have the same results.

        They are asked in the same order, and so none is asked that planning would not ask.
        Raise `Malformed` or `ManifestError`.
        """
        answers, scans = expect(record, _RECORD)
        for question, *arguments, answer in answers:
            if question in _QUESTIONS:
                getattr(self, question)(*arguments)
            if (question, *arguments, answer) not in self._answers:
                return False
        is_same = True
        for (source, include_dirs, headers, (forced, more, linked), macros), outcome in scans:
            options = ScanOptions(tuple(ForcedInclude(*header) for header in forced), tuple(more), tuple(linked))
            folders = tuple(IncludeDir(*folder) for folder in include_dirs)
            inputs = ScanInputs(source, folders, tuple(headers), options, macros)
            if _scan_outcome(self.scan(inputs)) != outcome:
                is_same = False  # but go on, so that SCons learns of all the generated headers at once
        return is_same


def read_manifest(path: str, file: str) -> bytes:
    """Return the bytes at `path`, which messages call `file`. Raise `ManifestError`."""
    try:
        with open(path, "rb") as stream:
            data = stream.read(BYTES_LIMIT + 1)
    except OSError as error:
        raise ManifestError(f"{file}: cannot read the manifest: {error.strerror}") from None
    if len(data) > BYTES_LIMIT:
        raise ManifestError(f"{file}: the manifest is over the limit of {BYTES_LIMIT >> 20} MiB")
    return data


def _scan_outcome(snapshot: Snapshot) -> list[str]:
    """Return what is equal for two scans that found the same files in the same folders."""
    outcome = [snapshot.digest]
    if snapshot.origin:
        outcome += snapshot.origin.identity
    return outcome


def _path_in_package(name: str, inner: tuple[str, ...]) -> str | None:
    """Find the path `inner` within the top-level package `name`, without importing it."""
    if not name.isidentifier():
        return None
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:  # a module that is loaded, but has no spec
        return None
    if spec is None or not spec.submodule_search_locations:
        return None
    # A namespace package can have several folders.
    paths = [os.path.join(os.path.abspath(folder), *inner) for folder in spec.submodule_search_locations]
    return next(filter(os.path.isdir, paths), paths[0])


def _hint_for_missing(path: str) -> str:
    """Suggest a like name in the same folder, or else remind the user where a path starts."""
    folder, name = os.path.split(os.path.normpath(path))
    try:
        hint = suggest(name, sorted(os.listdir(folder)))
    except OSError:
        hint = ""
    is_near_name = hint.startswith("did")  # otherwise it only lists the folder
    return hint if is_near_name else "paths are relative to the manifest"
