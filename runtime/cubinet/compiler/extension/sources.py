"""Makes the snapshot of an extension's source, with cubinet's headers in a system include folder of their own."""

from __future__ import annotations

import functools
import os
import posixpath
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..options.include_dirs import OWN_HEADERS, IncludeDir
from ..sources.files import ProjectFiles
from ..sources.includes import Include, includes
from ..sources.scanner import scan
from ..sources.search import search_order
from ..sources.snapshot import Snapshot
from ..sources.walk import IncludeWalk, ScanOptions
from .declared import headers_for
from .left_out import placeholder_for

_PREFIX = f"{OWN_HEADERS.path}/"
_MACRO_NAME = re.compile(r"(?m)^#define \w+")


def support_sources() -> list[str]:
    """Return the paths of the files that every extension is linked with."""
    return sorted(map(str, Path(__file__).with_name("library").rglob("*.cpp")))


def scan_source(
    files: ProjectFiles,
    source: str,
    include_dirs: Sequence[IncludeDir],
    headers: Sequence[str],
    options: ScanOptions,
    macros: str,
) -> Snapshot:
    """Do as `scan`, for include dirs that have `OWN_HEADERS` among them. `macros` has the source's defines.

    What cubinet's headers declare depends on the project's own files, so those are found first. A header that is left
    out gets a placeholder, so that the preprocessor goes on and one error can list them all.
    """
    paths = IncludeWalk(_WithOwnHeaders(files, {}), source, _searched(include_dirs), headers, options).paths.values()
    paths_read = sorted(set(paths))
    values = _MACRO_NAME.sub("", macros)  # to define __CUDA_NO_HALF_OPERATORS__ is no use of `half`
    texts = headers_for([values.encode("utf-8", "replace"), *map(files.content, paths_read)])

    named = {include for path in paths_read for include in files.includes(path)}
    # A source that asks whether there is such a header must hear that there is none.
    asked = {include.spelled for include in named if include.is_query}
    for name in {include.spelled for include in named} - asked - texts.keys():
        placeholder = placeholder_for(name)
        if placeholder:
            texts[name] = placeholder
    return scan(_WithOwnHeaders(files, texts), source, include_dirs, headers, options)


def _searched(include_dirs: Sequence[IncludeDir]) -> list[IncludeDir]:
    return search_order(IncludeDir(os.path.realpath(path), kind) for path, kind in include_dirs)


class _WithOwnHeaders(ProjectFiles):
    """A project's files, and `texts` in the folder `OWN_HEADERS`. It serves one scan."""

    def __init__(self, project: ProjectFiles, texts: Mapping[str, str]) -> None:
        super().__init__()
        self.written = project.written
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
            return _encoded(self._texts[path.removeprefix(_PREFIX)])
        return self._project.content(path)

    def includes(self, path: str) -> list[Include]:
        """Return the headers that a file names."""
        if path.startswith(_PREFIX):
            return _includes_in(self.content(path))
        return self._project.includes(path)


# Most files are in many snapshots. These give the same object each time, so that caches need not hash it again.


@functools.lru_cache(maxsize=4096)
def _encoded(text: str) -> bytes:
    return text.encode()


@functools.lru_cache(maxsize=4096)
def _includes_in(data: bytes) -> list[Include]:
    return list(includes(data))
