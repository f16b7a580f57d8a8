"""Digests of a toolchain's programs and headers, by content."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Sequence

from ...base import ToolchainError, file_digest, record_key
from ...store import LocalStore, Memo, WatchedFiles

_NamedFiles = dict[str, str]  # a name that is the same on every machine, and the file's path on this one


class Fingerprint:
    """Three digests of a toolchain's files, which do not depend on where it is installed.

    `programs` and `others` cover the files of those names, in order. `headers` covers every file below `include_dirs`,
    which are for a compiler that cannot say which headers it read. The files are large, so the store keeps the digests
    until one changes.
    """

    def __init__(
        self, store: LocalStore, programs: Sequence[str], include_dirs: Sequence[str] = (), others: Sequence[str] = ()
    ) -> None:
        headers, folders = _headers_under(include_dirs)
        groups = {"programs": _numbered(programs), "others": _numbered(others), "headers": headers}
        self._files = WatchedFiles([*programs, *others, *headers.values()])
        self._folders = WatchedFiles(folders)

        question = [(group, str(len(files))) for group, files in groups.items()]
        shape = dict.fromkeys(groups, str)
        memo: Memo[dict[str, str]] = Memo(store, "file digests", question, shape, inputs=self._files)
        digests = memo.recall()
        if digests is None:
            digests = _digest_groups(groups)
            memo.keep(digests)
        self.programs = digests["programs"]
        self.others = digests["others"]
        self.headers = digests["headers"]

    def unchanged(self) -> bool:
        """Return whether the digests still hold, without reading any file or folder."""
        return self._files.unchanged() and self._folders.unchanged()


def _numbered(paths: Sequence[str]) -> _NamedFiles:
    """Name each file by its position."""
    return {str(index): path for index, path in enumerate(paths)}


def _headers_under(include_dirs: Sequence[str]) -> tuple[_NamedFiles, list[str]]:
    """Return the files below `include_dirs`, by relative name, and the folders in which another could appear."""
    headers: _NamedFiles = {}
    folders = []
    visited = set()  # links may form a loop
    pending = [(folder, "") for folder in reversed(_outermost(include_dirs))]
    while pending:
        folder, prefix = pending.pop()
        folders.append(folder)
        with contextlib.suppress(OSError), os.scandir(folder) as items:
            for item in items:
                if item.is_file():
                    headers.setdefault(prefix + item.name, item.path)  # as in a search, the first folder wins
                    continue
                target = os.path.realpath(item.path) if item.is_symlink() else item.path
                if item.is_symlink() and target in visited:
                    continue
                visited.add(target)
                pending.append((item.path, f"{prefix}{item.name}/"))
    return dict(sorted(headers.items())), folders


def _outermost(folders: Sequence[str]) -> list[str]:
    """Return the folders that are not inside one of the others."""
    parents = tuple(folder + "/" for folder in folders)
    return [folder for folder in folders if not folder.startswith(parents)]


def _digest_groups(groups: dict[str, _NamedFiles]) -> dict[str, str]:
    """Read the files, and return one digest for each group's names and contents."""
    digest_of = functools.cache(file_digest)
    digests = {}
    for group, files in groups.items():
        try:
            fields = [("file", f"{name} {digest_of(path)}") for name, path in files.items()]
        except OSError as error:
            raise ToolchainError(f"cannot read the toolchain: {error}") from None
        digests[group] = record_key("files 1", fields)
    return digests
