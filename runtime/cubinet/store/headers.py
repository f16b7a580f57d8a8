"""The toolchain's headers that a compile depended on. They are in no key: each reuse of its image checks them."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ..base import Malformed, digest, file_digest, parse_json, record_key, to_json
from .local import LocalStore

TOOLKIT = "<toolkit>"  # stands for the folder of the toolkit's headers, which differs between machines
PRESENT = "present"  # stands for the digest of a header that was only asked about


class SystemHeaders(NamedTuple):
    """What a compile read outside its snapshot, and where it looked in vain.

    A path is absolute, or starts with `TOOLKIT`. Any other folder is one of the snapshot's.
    """

    read: tuple[tuple[str, str], ...]  # path and digest
    missed: tuple[tuple[tuple[str, ...], tuple[str, ...]], ...]  # folders, and names that none of them had


def _mark(path: str) -> tuple[str, bool]:
    """An edit can keep a file's size and mtime, but not its ctime, unless it comes within the clock's tick."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return path, True
    mark = f"{path} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return mark, time.time() - status.st_ctime > 2


def file_marks(paths: Iterable[str], mark: Callable[[str], tuple[str, bool]] = _mark) -> tuple[str, bool]:
    """A digest that any edit of these files or folders changes, and whether all are old enough for that to hold."""
    marks = list(map(mark, paths))
    return digest(os.fsencode("\0".join([text for text, _ in marks]))), all(settled for _, settled in marks)


class Headers:
    """This machine's headers, as they are during one build or one round of misses."""

    def __init__(self, store: LocalStore, toolkit: str | None) -> None:
        self._store, self.toolkit = store, toolkit
        self._mark = functools.cache(_mark)
        self._digest = functools.cache(_digest)  # always taken after the file's mark
        self._is_folder = functools.cache(os.path.isdir)
        self.changed = functools.cache(self._changed)

    def _changed(self, system_headers: SystemHeaders) -> str | None:
        """A header that is no longer as the compile found it. A pass is remembered until an inode changes."""
        if not system_headers.read:
            return None
        key = record_key("headers 1", [("toolkit", self.toolkit or ""), ("outside", to_json(system_headers).decode())])
        try:
            watched, marks = parse_json(self._store.get(key) or b"", ([str], str))
            if file_marks(watched, self._mark)[0] == marks:
                return None
        except Malformed:
            pass
        read = {self._path(name): content for name, content in system_headers.read}
        absent = [path for path in self._absent(system_headers) if "\0" not in path]
        watched = [*read, *{self._witness(path) for path in absent}]
        marks, settled = file_marks(watched, self._mark)
        for path, content in read.items():
            if not (os.path.isfile(path) if content == PRESENT else self._digest(path) == content):
                return path
        if appeared := next(filter(os.path.isfile, absent), None):
            return appeared
        if settled:
            self._store.put(key, to_json([watched, marks]), quiet=True)
        return None

    def _path(self, name: str) -> str:
        return self.toolkit + name[len(TOOLKIT) :] if self.toolkit and name.startswith(TOOLKIT) else name

    def _absent(self, system_headers: SystemHeaders) -> Iterator[str]:
        for folders, names in system_headers.missed:
            for folder in filter(os.path.isabs, map(self._path, folders)):
                yield from (f"{folder}/{name}" for name in names)

    def _witness(self, path: str) -> str:
        """What must change for a file to appear at `path`: the nearest folder, or a link that leads nowhere yet."""
        while not self._is_folder(parent := os.path.dirname(path)):
            path = parent
        return path if os.path.lexists(path) else parent


def _digest(path: str) -> str | None:
    try:
        return file_digest(path) if os.path.isfile(path) else None
    except OSError:
        return None
