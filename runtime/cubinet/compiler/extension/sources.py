"""Makes the snapshot of an extension's source, with cubinet's headers in a system include folder of their own."""

from __future__ import annotations

import functools
import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..options.include_dirs import IncludeDir
from ..sources.files import ProjectFiles
from ..sources.includes import Include, includes
from ..sources.scanner import scan
from ..sources.snapshot import Snapshot
from ..sources.walk import ScanOptions
from .headers import header_texts
from .left_out import placeholder_for

OWN_HEADERS = IncludeDir("/dev/null/cubinet", "system")  # which is on no disk

_PREFIX = f"{OWN_HEADERS.path}/"


def support_sources() -> list[str]:
    """Return the paths of the files that every extension is linked with."""
    return sorted(map(str, Path(__file__).with_name("library").rglob("*.cpp")))


def scan_source(
    files: ProjectFiles, source: str, include_dirs: Sequence[IncludeDir], headers: Sequence[str], options: ScanOptions
) -> Snapshot:
    """Do as `scan`, for include dirs that have `OWN_HEADERS` among them.

    A header that is left out gets a placeholder, so that the preprocessor goes on and one error can list them all.
    """
    layered = _WithOwnHeaders(files, _own_headers())
    snapshot = scan(layered, source, include_dirs, headers, options)

    # A source that asks whether there is such a header must hear that there is none.
    asked = {include.spelled for include in layered.named if include.is_query}
    unknown = {include.spelled for include in layered.named} - asked - _own_headers().keys()
    placeholders = {name: text.encode() for name in unknown if (text := placeholder_for(name))}
    if not placeholders:
        return snapshot
    return scan(_WithOwnHeaders(files, {**_own_headers(), **placeholders}), source, include_dirs, headers, options)


class _WithOwnHeaders(ProjectFiles):
    """A project's files, and `texts` in the folder `OWN_HEADERS`. It serves one scan."""

    def __init__(self, project: ProjectFiles, texts: Mapping[str, bytes]) -> None:
        super().__init__()
        self.written = project.written
        self.named: set[Include] = set()  # by the project's own files
        self._project = project
        self._texts = texts

    def locate(self, path: str) -> str | None:
        """Return where the file that belongs at `path` is, or None if there is none."""
        if not path.startswith(_PREFIX):
            return self._project.locate(path)
        normal = posixpath.normpath(path)
        return normal if normal.removeprefix(_PREFIX) in self._texts else None

    def place(self, path: str) -> str | None:
        """Give no place for one of cubinet's headers."""
        return None if path.startswith(_PREFIX) else self._project.place(path)

    def content(self, path: str) -> bytes:
        """Return a file's bytes."""
        if path.startswith(_PREFIX):
            return self._texts[path.removeprefix(_PREFIX)]
        return self._project.content(path)

    def includes(self, path: str) -> list[Include]:
        """Return the headers that a file names."""
        if path.startswith(_PREFIX):
            return _includes_in(self.content(path))
        named = self._project.includes(path)
        self.named.update(named)
        return named


@functools.cache
def _own_headers() -> dict[str, bytes]:
    return {name: text.encode() for name, text in header_texts().items()}


@functools.cache
def _includes_in(text: bytes) -> list[Include]:
    return list(includes(text))
