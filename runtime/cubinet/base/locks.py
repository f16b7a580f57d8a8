"""Exclusive locks on open files. A lock lasts until its file is closed, or its process ends.

Some file systems refuse to lock, and others only pretend to. So a lock may save work, but no result may depend on one.
"""

from __future__ import annotations

import fcntl
import os
import time

_POLL_SECONDS = 0.002


def try_lock(descriptor: int, path: str | None = None) -> bool:
    """Lock an open file without waiting, and return whether the caller may go ahead.

    It may if it has the lock, and also if locks do not work here, since there is then nothing to wait for.

    Pass the file's `path` if holders delete the file. One may have done so since the caller opened it, and a lock on
    a deleted file keeps nobody out. The caller must then open `path` anew before it tries again.
    """
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        return True
    if path is None:
        return True
    try:
        return os.path.samestat(os.fstat(descriptor), os.stat(path))
    except FileNotFoundError:
        return False


def wait_for_lock(descriptor: int, seconds: float) -> None:
    """Lock an open file, or go on without the lock after `seconds`, since its holder may be suspended."""
    deadline = time.monotonic() + seconds
    while not try_lock(descriptor) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
