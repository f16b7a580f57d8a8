"""Digests of a toolchain's programs and headers, by content."""

from __future__ import annotations

import contextlib
import functools
import os

from ...base import Malformed, ToolchainError, file_digest, parse_json, record_key, to_json
from ...store import LocalStore, file_marks

_Groups = dict[str, dict[str, str]]  # a group's name, then a file's: its path


def _headers_under(folders: list[str]) -> tuple[dict[str, str], list[str]]:
    """Every file below the outermost `folders`, by relative name, and each folder where another could appear."""
    found: dict[str, str] = {}
    listed = []
    outermost = [folder for folder in folders if not any(folder.startswith(other + "/") for other in folders)]
    pending, seen = [(folder, "") for folder in reversed(outermost)], set()
    while pending:
        folder, prefix = pending.pop()
        listed.append(folder)
        with contextlib.suppress(OSError), os.scandir(folder) as items:
            for item in items:
                if item.is_file():
                    found.setdefault(prefix + item.name, item.path)
                elif not item.is_symlink() or (target := os.path.realpath(item.path)) not in seen:
                    seen.add(target if item.is_symlink() else item.path)
                    pending.append((item.path, f"{prefix}{item.name}/"))
    return dict(sorted(found.items())), listed


class Fingerprint:
    """One digest for each group of a toolchain's files, remembered for as long as no file's inode changes.

    `include_dirs` are for a compiler that cannot say which headers it read.
    """

    def __init__(self, store: LocalStore, programs: list[str], include_dirs: list[str], others: list[str]) -> None:
        headers, self._folders = _headers_under(include_dirs)
        groups = {
            "programs": {str(index): path for index, path in enumerate(programs)},
            "others": {str(index): path for index, path in enumerate(others)},
            "headers": headers,
        }
        self._files = [path for files in groups.values() for path in files.values()]
        self._marks = (marks, settled), _ = file_marks(self._files), file_marks(self._folders)
        sizes = str([len(files) for files in groups.values()])
        key = record_key("file digests 3", [("sizes", sizes), ("marks", marks)])
        try:
            self.digests: dict[str, str] = parse_json(store.get(key) or b"", dict.fromkeys(groups, str))
        except Malformed:
            try:
                self.digests = _digests(groups)
            except OSError as error:
                raise ToolchainError(f"cannot read the toolchain: {error}") from None
            if settled:
                store.put(key, to_json(self.digests), quiet=True)

    def unchanged(self) -> bool:
        """Whether the digests still hold. No file or folder is read."""
        settled = all(settled for _, settled in self._marks)
        return settled and (file_marks(self._files), file_marks(self._folders)) == self._marks


def _digests(groups: _Groups) -> dict[str, str]:
    content = functools.cache(file_digest)
    return {
        group: record_key("files 1", [("file", f"{name} {content(path)}") for name, path in files.items()])
        for group, files in groups.items()
    }
