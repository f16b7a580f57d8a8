"""NVRTC's precompiled headers, which spare a source's later variants the parsing of all that it includes.

One holds only in the process that made it, and only for the same options, paths included. So it is kept as an open
file that has no name, which no kill can leave behind, and each compile sees its own work folder under one path.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import threading
from collections.abc import Iterator

SINCE = (12, 8)  # the first NVRTC that has them
HEAP_BYTES = 768 << 20  # the most that one may need; NVRTC touches only what it uses
_MAX_GUESSES = 2  # how many may be made, and never used, for sources that were seen only once
_FOLDER_DESCRIPTOR = 900  # above those that a program mostly has open, and below the usual limit
_SAME_ORDER = "--instantiate-templates-in-pch=false"  # so that functions come in the same order as without

_lock = threading.Lock()  # NVRTC has one heap for them


@contextlib.contextmanager
def fixed_path(folder: str) -> Iterator[str | None]:
    """Yield a path to `folder` that is the same from one call to the next, and with it the right to use `cache`.

    Yield None if another thread has that right, or if there is no such path.
    """
    with contextlib.ExitStack() as stack:
        path = None
        if _lock.acquire(blocking=False):
            stack.callback(_lock.release)
            with contextlib.suppress(OSError):
                path = _open_at_fixed_descriptor(folder, stack)
        yield path


def _open_at_fixed_descriptor(folder: str, stack: contextlib.ExitStack) -> str | None:
    """Open `folder` until `stack` ends, at the first free descriptor from `_FOLDER_DESCRIPTOR`. Return its path."""
    opened = os.open(folder, os.O_RDONLY)
    stack.callback(os.close, opened)
    moved = fcntl.fcntl(opened, fcntl.F_DUPFD_CLOEXEC, _FOLDER_DESCRIPTOR)
    stack.callback(os.close, moved)
    path = _path_of(moved)
    return path if os.path.samefile(path, folder) else None


def _path_of(descriptor: int) -> str:
    return f"/proc/self/fd/{descriptor}"


class PrecompiledHeaders:
    """The headers that a process has made, by a key that stands for all that one depends on.

    Making one costs time, which only a later compile wins back. So one is made when its key comes a second time, and
    the first time only as a guess, of which few may be unused at once.
    """

    def __init__(self) -> None:
        self.max_bytes = 1 << 30
        self.descriptors: dict[str, int] = {}  # of the headers that are kept, the least recently used first
        self._seen: set[str] = set()
        self._guessed: set[str] = set()  # made on first sight, and not used since
        self._futile: set[str] = set()  # NVRTC was asked to make them, and did not

    def options(self, key: str, folder: str) -> list[str]:
        """Return the options with which a compile in `folder` uses or makes its header. With none, it does neither."""
        is_new = key not in self._seen
        self._seen.add(key)
        if key in self.descriptors:
            self.descriptors[key] = self.descriptors.pop(key)  # moves it to the end
            self._guessed.discard(key)
            return [f"--use-pch={_path_of(self.descriptors[key])}", _SAME_ORDER]
        if key in self._futile:
            return []
        if is_new:
            if len(self._guessed) >= _MAX_GUESSES:
                return []
            self._guessed.add(key)
        return [f"--create-pch={_draft_path(key, folder)}", _SAME_ORDER]

    def record_compile(self, key: str, folder: str, log: str, created: bool) -> None:
        """After a compile with `options`, keep the header that it `created`, or drop one that it would not use."""
        if key in self.descriptors:
            if "using precompiled header" not in log:  # as after a header was touched, or the heap was moved
                self._drop(key)
        elif created:
            self.descriptors[key] = os.open(_draft_path(key, folder), os.O_RDONLY)
            while sum(os.fstat(descriptor).st_size for descriptor in self.descriptors.values()) > self.max_bytes:
                least_recently_used = next(iter(self.descriptors))
                self._drop(least_recently_used)
        else:
            self._futile.add(key)
            self._guessed.discard(key)
        with contextlib.suppress(OSError):
            os.unlink(_draft_path(key, folder))

    def _drop(self, key: str) -> None:
        """Close a header, which deletes it."""
        os.close(self.descriptors.pop(key))


def _draft_path(key: str, folder: str) -> str:
    """Return where NVRTC writes a new header."""
    return f"{folder}/{key}.pch"


cache = PrecompiledHeaders()
