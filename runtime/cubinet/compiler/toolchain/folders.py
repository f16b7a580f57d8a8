"""Work folders, which neither outlast their process nor keep its compilers running, however it ends.

Beside each folder waits a shell, in a session of its own, on a pipe from the folder's owner. If the pipe closes, the
owner has died, and the shell runs `reaper.py`. If the shell dies too, as in a power cut, the lock in the folder is
free, and the next process that compiles deletes the folder.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from . import reaper

_LOCK = ".owner"
_LONGEST_COMPILE = 24 * 3600  # seconds
_WATCH = 'read -r line; exec "$@"'

_held: set[int] = set()  # the descriptors that say that this process lives


@contextlib.contextmanager
def work_folder(parent: str | None = None) -> Iterator[str]:
    """A new folder under `parent`, by default the temporary folder. Raises `OSError`."""
    parent = os.path.abspath(parent or tempfile.gettempdir())
    while True:
        folder = os.path.join(parent, f"cubinet-work-{os.urandom(8).hex()}")
        with contextlib.ExitStack() as stack:
            _watch(folder, stack)
            stack.callback(_remove_if_empty, folder)
            os.mkdir(folder, 0o700)
            try:
                if _claim(folder, stack):  # else a sweep took it first
                    if _locks_work(folder):
                        os.truncate(os.path.join(folder, _LOCK), 1)  # which says that its lock can be believed
                        _sweep(parent)
                    yield folder
                    return
            finally:
                shutil.rmtree(folder, ignore_errors=True)


def _remove_if_empty(folder: str) -> None:
    """NFS keeps a deleted file, and so its folder, until it is closed."""
    with contextlib.suppress(OSError):
        os.rmdir(folder)


def _hold(fd: int, stack: contextlib.ExitStack) -> int:
    def release() -> None:
        if fd in _held:
            _held.remove(fd)
            os.close(fd)

    _held.add(fd)
    stack.callback(release)
    return fd


def _let_go_in_child() -> None:
    while _held:
        os.close(_held.pop())


os.register_at_fork(after_in_child=_let_go_in_child)


def _watch(folder: str, stack: contextlib.ExitStack) -> None:
    """Where no shell can be started, there is still the sweep."""
    if not sys.executable or getattr(sys, "frozen", False):
        return
    reader, writer = os.pipe()
    _hold(reader, stack)
    _hold(writer, stack)
    command = ["/bin/sh", "-c", _WATCH, "cubinet-watch", sys.executable, "-I", "-S", reaper.__file__]
    with contextlib.suppress(OSError):
        shell = subprocess.Popen(
            [*command, folder, str(os.getpgrp())],
            stdin=reader,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )

        @stack.callback
        def dismiss() -> None:
            if writer in _held:
                shell.kill()
                shell.wait()


def _claim(folder: str, stack: contextlib.ExitStack) -> bool:
    """Whether `stack` now holds the folder's lock, or there are no locks here."""
    path = os.path.join(folder, _LOCK)
    try:
        fd = _hold(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), stack)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return os.path.samestat(os.fstat(fd), os.stat(path))
    except FileNotFoundError:
        return False


def _locks_work(own_folder: str) -> bool:
    with contextlib.ExitStack() as stack:
        return not _claim(own_folder, stack)


def _is_telling(folder: os.DirEntry[str]) -> bool:
    """Whether a free lock would mean that its owner has died. Locks may work here, and not where the owner runs."""
    return folder.stat().st_mtime < time.time() - _LONGEST_COMPILE or os.path.getsize(f"{folder.path}/{_LOCK}") > 0


@functools.cache
def _sweep(parent: str) -> None:
    """Deletes this user's folders whose owners have died."""
    with contextlib.suppress(OSError), os.scandir(parent) as items:
        for item in items:
            if reaper.FOLDER_NAME.fullmatch(item.name) and item.is_dir(follow_symlinks=False):
                with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
                    if item.stat().st_uid == os.geteuid() and _is_telling(item) and _claim(item.path, stack):
                        shutil.rmtree(item.path, ignore_errors=True)
