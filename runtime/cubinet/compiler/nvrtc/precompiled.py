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

SINCE = (12, 8)
HEAP_BYTES = 768 << 20  # the most that one may need; NVRTC touches only what it uses
_KEPT_BYTES = 1 << 30
_GUESSES = 2  # how many may be made, and never used, for sources that were seen only once
_DESCRIPTOR = 900  # above those that a program mostly has open, and below the usual limit
_OPTIONS = ["--instantiate-templates-in-pch=false"]  # so that functions come in the same order as without

_lock = threading.Lock()  # NVRTC has one heap for them
_kept: dict[str, int] = {}  # descriptors, the least recently used first
_seen: set[str] = set()
_guessed: set[str] = set()
_futile: set[str] = set()


@contextlib.contextmanager
def fixed_path(folder: str) -> Iterator[str | None]:
    """A path to `folder` that is the same from one call to the next. None while another thread has it."""
    with contextlib.ExitStack() as stack:
        path = None
        if _lock.acquire(blocking=False):
            stack.callback(_lock.release)
            with contextlib.suppress(OSError):
                stack.callback(os.close, opened := os.open(folder, os.O_RDONLY))
                stack.callback(os.close, moved := fcntl.fcntl(opened, fcntl.F_DUPFD_CLOEXEC, _DESCRIPTOR))
                path = _path(moved) if os.path.samefile(_path(moved), folder) else None
        yield path


def _path(descriptor: int) -> str:
    return f"/proc/self/fd/{descriptor}"


class Precompiled:
    """One compile's header, within `fixed_path`. `key` stands for all that the header depends on."""

    def __init__(self, key: str, folder: str) -> None:
        self._key, self._draft = key, f"{folder}/{key}.pch"
        self.options: list[str] = []  # none if it is to be neither made nor used
        if key in _kept:
            _kept[key] = _kept.pop(key)
            _guessed.discard(key)
            self.options = [f"--use-pch={_path(_kept[key])}", *_OPTIONS]
        elif key not in _futile and (key in _seen or len(_guessed) < _GUESSES):
            _guessed.update({key} - _seen)
            self.options = [f"--create-pch={self._draft}", *_OPTIONS]
        _seen.add(key)

    def settle(self, log: str, created: bool) -> None:
        """After a compile with `options`."""
        if self._key in _kept:
            if "using precompiled header" not in log:  # as after a header was touched, or the heap was moved
                os.close(_kept.pop(self._key))
        elif created:
            _kept[self._key] = os.open(self._draft, os.O_RDONLY)
            while sum(os.fstat(file).st_size for file in _kept.values()) > _KEPT_BYTES:
                os.close(_kept.pop(next(iter(_kept))))
        else:
            _futile.add(self._key)
            _guessed.discard(self._key)
        with contextlib.suppress(OSError):
            os.unlink(self._draft)
