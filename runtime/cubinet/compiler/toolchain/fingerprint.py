"""Digests of a toolchain's programs and headers, by content."""

from __future__ import annotations

import contextlib
import functools
import os

from ...base import Malformed, ToolchainError, file_digest, parse_json, record_key, to_json
from ...store import LocalStore, file_marks

_Groups = dict[str, dict[str, str]]  # a group's name, then a file's: its path


def _headers_under(folders: list[str]) -> dict[str, str]:
    """Every file below the outermost `folders`, by relative name."""
    found: dict[str, str] = {}
    outermost = [folder for folder in folders if not any(folder.startswith(other + "/") for other in folders)]
    pending, seen = [(folder, "") for folder in reversed(outermost)], set()
    while pending:
        folder, prefix = pending.pop()
        with contextlib.suppress(OSError), os.scandir(folder) as items:
            for item in items:
                if item.is_file():
                    found.setdefault(prefix + item.name, item.path)
                elif not item.is_symlink() or (target := os.path.realpath(item.path)) not in seen:
                    seen.add(target if item.is_symlink() else item.path)
                    pending.append((item.path, f"{prefix}{item.name}/"))
    return dict(sorted(found.items()))


class Fingerprint:
    """One digest for each group of a toolchain's files, remembered for as long as no file's inode changes.

    `include_dirs` are for a compiler that cannot say which headers it read.
    """

    def __init__(self, store: LocalStore, programs: list[str], include_dirs: list[str], others: list[str]) -> None:
        self._programs, self._include_dirs, self._others = programs, include_dirs, others
        try:
            groups = self._groups()
            self._marks, self._settled = _marks(groups)
            try:
                self.digests: dict[str, str] = parse_json(store.get(self._marks) or b"", dict.fromkeys(groups, str))
            except Malformed:
                self.digests = _digests(groups)
                if self._settled:
                    store.put(self._marks, to_json(self.digests), quiet=True)
        except OSError as error:
            raise ToolchainError(f"cannot read the toolchain: {error}") from None

    def _groups(self) -> _Groups:
        return {
            "programs": {str(index): path for index, path in enumerate(self._programs)},
            "others": {str(index): path for index, path in enumerate(self._others)},
            "headers": _headers_under(self._include_dirs),
        }

    def unchanged(self) -> bool:
        """Whether the digests still hold. No file is read."""
        try:
            return self._settled and _marks(self._groups())[0] == self._marks
        except OSError:
            return False


def _marks(groups: _Groups) -> tuple[str, bool]:
    marks, settled = file_marks(path for files in groups.values() for path in files.values())
    return record_key(
        "file digests 3", [("sizes", str([len(files) for files in groups.values()])), ("marks", marks)]
    ), settled


def _digests(groups: _Groups) -> dict[str, str]:
    content = functools.cache(file_digest)
    return {
        group: record_key("files 1", [("file", f"{name} {content(path)}") for name, path in files.items()])
        for group, files in groups.items()
    }
