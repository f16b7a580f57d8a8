"""Work folders, which neither outlast their process nor keep its compilers running, however it ends.

Beside each folder waits a shell, in a session of its own, on a pipe from the folder's owner. If the pipe closes, the
owner has died, and the shell runs `reaper.py`. If the shell dies too, as in a power cut, the lock in the folder is
free, and the next process that compiles sweeps the folder away.

A free lock proves nothing if the owner's locks do not work. So an owner tests them, and makes its lock file one byte
long if they do. A folder whose lock file is empty is swept only once no compile can still be running in it.
"""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from ...base import locks
from . import reaper

_LOCK_FILE = ".owner"
_LONGEST_COMPILE_SECONDS = 24 * 3600
_WATCH_SCRIPT = 'read -r line; exec "$@"'  # nothing is ever written to the pipe, so `read` returns when it closes

_held: set[int] = set()  # the descriptors of the pipes and the locks that say that this process lives


@contextlib.contextmanager
def work_folder(parent: str | None = None) -> Iterator[str]:
    """Yield a new folder under `parent`, by default the temporary folder, and then delete it. Raises `OSError`."""
    parent = os.path.abspath(parent or tempfile.gettempdir())
    while True:
        folder = os.path.join(parent, f"cubinet-work-{os.urandom(8).hex()}")
        with contextlib.ExitStack() as stack:
            _start_watcher(folder, stack)
            stack.callback(_remove_if_empty, folder)
            os.mkdir(folder, 0o700)
            try:
                if not _claim(folder, stack):
                    continue  # another process's sweep took it first
                if _locks_work(folder):
                    os.truncate(os.path.join(folder, _LOCK_FILE), 1)
                    _sweep(parent)
                yield folder
                return
            finally:
                shutil.rmtree(folder, ignore_errors=True)


def _remove_if_empty(folder: str) -> None:
    """Delete a folder whose lock has been closed. Until then, NFS keeps the deleted lock file, and so the folder."""
    with contextlib.suppress(OSError):
        os.rmdir(folder)


def _hold(descriptor: int, stack: contextlib.ExitStack) -> None:
    """Keep `descriptor` open until `stack` ends, but only in this process."""

    def release() -> None:
        if descriptor in _held:  # a forked child has closed it already
            _held.remove(descriptor)
            os.close(descriptor)

    _held.add(descriptor)
    stack.callback(release)


def _let_go_in_child() -> None:
    """Close a forked child's copies of the descriptors, which would hide the death of its parent."""
    while _held:
        os.close(_held.pop())


os.register_at_fork(after_in_child=_let_go_in_child)


def _start_watcher(folder: str, stack: contextlib.ExitStack) -> None:
    """Start the shell that clears up if this process dies before `stack` ends. Failing that, there is the sweep."""
    if not sys.executable or getattr(sys, "frozen", False):  # there is no interpreter to run the reaper
        return
    reader, writer = os.pipe()
    _hold(reader, stack)
    _hold(writer, stack)
    reaper_command = [sys.executable, "-I", "-S", reaper.__file__, folder, str(os.getpgrp())]
    try:
        shell = subprocess.Popen(
            ["/bin/sh", "-c", _WATCH_SCRIPT, "cubinet-watch", *reaper_command],
            stdin=reader,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
    except OSError:
        return

    def dismiss() -> None:
        if writer in _held:  # a forked child leaves its parent's shell alone
            shell.kill()
            shell.wait()

    stack.callback(dismiss)


def _claim(folder: str, stack: contextlib.ExitStack) -> bool:
    """Lock `folder` until `stack` ends. Return False if another has the lock, or has deleted the folder."""
    path = os.path.join(folder, _LOCK_FILE)
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    except FileNotFoundError:
        return False
    _hold(descriptor, stack)
    return locks.try_lock(descriptor, path)


def _locks_work(claimed_folder: str) -> bool:
    """Return whether a second claim on a folder is refused, as it should be."""
    with contextlib.ExitStack() as stack:
        return not _claim(claimed_folder, stack)


def _lock_is_reliable(folder: os.DirEntry[str]) -> bool:
    """Return whether a free lock would mean that its owner has died. Locks may work here, and not where that runs."""
    if folder.stat().st_mtime < time.time() - _LONGEST_COMPILE_SECONDS:
        return True
    return os.path.getsize(os.path.join(folder.path, _LOCK_FILE)) > 0


@functools.cache
def _sweep(parent: str) -> None:
    """Delete this user's work folders under `parent` whose owners have died. Once in a process is enough."""
    with contextlib.suppress(OSError), os.scandir(parent) as items:
        for item in items:
            if reaper.FOLDER_NAME.fullmatch(item.name) and item.is_dir(follow_symlinks=False):
                _remove_if_abandoned(item)


def _remove_if_abandoned(folder: os.DirEntry[str]) -> None:
    """Delete a work folder if it is this user's, and its owner has died."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        if folder.stat().st_uid == os.geteuid() and _lock_is_reliable(folder) and _claim(folder.path, stack):
            shutil.rmtree(folder.path, ignore_errors=True)
