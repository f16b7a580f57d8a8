"""Answers that are slow to work out, kept in the local store for as long as the files that they watch are unchanged.

    memo: Memo[list[str]] = Memo(store, "linker inputs", toolchain.fields, shape=[str])
    paths = memo.recall()
    if paths is None:
        paths = ask_the_linker()
        memo.keep(paths, WatchedFiles(paths))

No watched file is read. Its *mark* stands for it: its path, inode, size, mtime and ctime. An edit can keep the size and
the mtime, but not the ctime, unless it comes within one tick of the file system's clock. So a mark is trusted only once
the file is older than any tick, and an answer that watches a newer file is not kept.

An entry is a JSON object with the `answer`, the `watched` paths and a digest of their `marks`. Anything else is a miss.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from ..base import Malformed, digest, parse_json, record_key, to_json
from .local import LocalStore

_LONGEST_TICK_SECONDS = 2

_Answer = TypeVar("_Answer")
_Marker = Callable[[str], tuple[str, bool]]  # `file_mark`, or a cache of it


def file_mark(path: str) -> tuple[str, bool]:
    """Return the mark of a file or folder, which need not exist, and whether it is old enough to be trusted."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return path, True
    mark = f"{path} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return mark, time.time() - status.st_ctime > _LONGEST_TICK_SECONDS


class WatchedFiles:
    """The marks that some files and folders have now. Take them before the files are read, so as to miss no edit."""

    def __init__(self, paths: Iterable[str], marker: _Marker = file_mark) -> None:
        self.paths = list(paths)
        marks = [marker(path) for path in self.paths]
        self.digest = digest("\0".join([mark for mark, _ in marks]).encode("utf-8", "surrogatepass"))
        self.settled = all(trusted for _, trusted in marks)  # whether any later edit is sure to change `digest`

    def unchanged(self) -> bool:
        """Return whether it is certain that none has been edited, replaced, created or deleted since."""
        return self.settled and WatchedFiles(self.paths).digest == self.digest


_NO_FILES = WatchedFiles([])


class Memo(Generic[_Answer]):
    """The local store's place for the answer to one question. The answer is any JSON value of `shape` but null.

    `topic` and `fields` are the question, and must hold all that the answer depends on, apart from watched files.

    Files that are known before the answer is can be given as `inputs`. Their marks become part of the question. So the
    entry need not list thousands of paths, and machines that share a store's folder do not overwrite each other's.
    """

    def __init__(
        self,
        store: LocalStore,
        topic: str,
        fields: Iterable[tuple[str, str]],
        shape: object,
        inputs: WatchedFiles = _NO_FILES,
    ) -> None:
        self._store = store
        self._key = record_key("memo 1", [("topic", topic), *fields, ("inputs", inputs.digest)])
        self._entry_shape = {"answer": shape, "watched": [str], "marks": str}
        self._inputs = inputs
        self.watched = _NO_FILES  # by the answer that `recall` last returned

    def recall(self, marker: _Marker = file_mark) -> _Answer | None:
        """Return the answer that was kept, or None if there is none or a file that it watches has changed."""
        try:
            entry = parse_json(self._store.get(self._key) or b"", self._entry_shape)
        except Malformed:
            return None
        watched = WatchedFiles(entry["watched"], marker)
        if watched.digest != entry["marks"]:
            return None
        self.watched = watched
        answer: _Answer = entry["answer"]
        return answer

    def keep(self, answer: _Answer, watched: WatchedFiles = _NO_FILES) -> None:
        """Keep `answer` until one of the `watched` files changes. A store that cannot be written costs no warning."""
        if self._inputs.settled and watched.settled:
            entry = {"answer": answer, "watched": watched.paths, "marks": watched.digest}
            self._store.put(self._key, to_json(entry), quiet=True)
