"""The local store: a folder of sealed entries, shared by builds and JIT.

An entry is renamed into place and checked on every read, so after any crash it is whole or a miss.
Beside it, `KEY.lock` exists while some process works on it. The store is a cache: every failure to read is a miss,
and a failure to write is one warning.

`v1/usage` saves a JIT from listing the store. Its lines add up to at least the store's size: the first is what the last
trim left, and each other is an entry written since.
"""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..base import atomic, debug, settings, warn_caller
from .seal import ENTRY_LIMIT, KEY_PATTERN, entry_name, seal, unseal

_LOCK_PATIENCE_SECONDS = 900
_LOCK_NOTICE_SECONDS = 10
_USAGE_LIMIT = 1 << 16

_warned: set[str | None] = set()
_flushed: set[str | None] = set()


class Stored(NamedTuple):
    """An entry on disk."""

    used: float
    size: int
    key: str


class LocalStore:
    """Payloads by key. Threads and processes may use it at once."""

    def __init__(self, warn: Callable[[str], None] = warn_caller) -> None:
        self.root = settings.store_folder()
        self._warn = warn
        if "flush-cache" in debug.flags and self.root not in _flushed:
            _flushed.add(self.root)
            old = [entry for entry in self.entries() if entry.used < debug.STARTED]
            debug.log("flush-cache", "removed %d entries", sum(map(self._remove, old)))

    def path(self, key: str) -> str:
        if self.root is None:
            raise OSError(0, "there is no home folder")
        return os.path.join(self.root, entry_name(key))

    @property
    def _usage(self) -> str:
        return os.path.join(self.root or os.devnull, "v1", "usage")

    def get(self, key: str) -> bytes | None:
        try:
            with open(self.path(key), "rb", opener=_open_without_waiting) as file:
                size = os.fstat(file.fileno()).st_size
                return unseal(key, file.read(size)) if 0 < size <= ENTRY_LIMIT else None
        except (OSError, MemoryError):
            return None

    def put(self, key: str, payload: bytes, quiet: bool = False) -> bool:
        try:
            with atomic.replacing(self.path(key)) as file:
                size = file.write(seal(key, payload))
        except OSError as error:
            if not quiet and self.root not in _warned:
                _warned.add(self.root)
                self._warn(
                    f"cannot write to the store{f' at {self.root}' if self.root else ''} ({error.strerror}), "
                    "so compiled kernels are not kept; set CUBINET_CACHE to a writable folder"
                )
            return False
        with contextlib.suppress(OSError), open(self._usage, "ab", opener=_open_without_creating) as usage:
            usage.write(b"%d\n" % size)
        return True

    def touch(self, key: str) -> None:
        """Marks an entry as used, so that `trim` takes it last."""
        with contextlib.suppress(OSError):
            os.utime(self.path(key))

    @contextlib.contextmanager
    def lock(
        self,
        key: str,
        cancelled: Callable[[], bool] = lambda: False,
        waiting: Callable[[], None] = lambda: None,
        patience: float = _LOCK_PATIENCE_SECONDS,
    ) -> Iterator[None]:
        """Keeps others from repeating the work on `key`. If it cannot, the work is merely done twice.

        `waiting` is called once, if the wait grows long.
        """
        start, announced = time.monotonic(), False
        with contextlib.ExitStack() as held:
            while not self._try_lock(key, held) and not cancelled():
                if (waited := time.monotonic() - start) > patience:
                    break
                if waited > _LOCK_NOTICE_SECONDS and not announced:
                    announced = True
                    waiting()
                time.sleep(0.01)
            yield

    def _try_lock(self, key: str, held: contextlib.ExitStack) -> bool:
        """Whether there is no more to wait for: `held` now has the lock, or locks do not work here."""
        import fcntl

        with contextlib.suppress(OSError), contextlib.ExitStack() as attempt:
            path = self.path(key) + ".lock"
            os.makedirs(os.path.dirname(path), exist_ok=True)
            fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
            attempt.callback(os.close, fd)
            try:
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if not os.path.samestat(os.fstat(fd), os.stat(path)):  # its holder deleted it
                    return False
            except (BlockingIOError, FileNotFoundError):
                return False
            attempt.callback(_unlink, path)
            held.push(attempt.pop_all())
        return True

    def _folders(self) -> list[str]:
        if self.root is not None:
            with contextlib.suppress(OSError), os.scandir(os.path.join(self.root, "v1")) as items:
                own = [item for item in items if re.fullmatch("[0-9a-f]{2}", item.name)]
                return [item.path for item in own if item.is_dir(follow_symlinks=False)]
        return []

    def entries(self) -> list[Stored]:
        """The store's own files, and no others, least recently used first."""
        found = []
        for folder in self._folders():
            with contextlib.suppress(OSError), os.scandir(folder) as items:
                for item in items:
                    with contextlib.suppress(OSError):
                        if _is_key(item.name, folder) and item.is_file(follow_symlinks=False):
                            status = item.stat()
                            found.append(Stored(status.st_mtime, status.st_size, item.name))
        return sorted(found)

    def keep_within(self, limit: int) -> None:
        """Trims if the store may be over `limit`, and then leaves room, so that the next calls need not."""
        with contextlib.suppress(OSError, ValueError), open(self._usage, "rb", opener=_open_without_waiting) as usage:
            sizes = usage.read(_USAGE_LIMIT)
            if 0 < len(sizes) < _USAGE_LIMIT and sum(map(int, sizes.split())) <= limit:
                return
        self.trim(limit - limit // 10)

    def trim(self, limit: int) -> list[Stored]:
        """Deletes entries until the rest fit in `limit` bytes, and returns those it deleted."""
        for folder in self._folders():
            atomic.sweep(folder, KEY_PATTERN)
            self._sweep_locks(folder)
        entries = self.entries()
        excess = sum(entry.size for entry in entries) - limit
        removed = []
        for entry in entries:
            if (excess > 0 or not limit) and self._remove(entry):
                excess -= entry.size
                removed.append(entry)
        with contextlib.suppress(OSError):
            if limit and entries:
                atomic.sweep(os.path.dirname(self._usage), "usage")
                with atomic.replacing(self._usage) as usage:
                    usage.write(b"%d\n" % (limit + excess))
            else:
                os.unlink(self._usage)
        return removed

    def _sweep_locks(self, folder: str) -> None:
        """Deletes the lock files of killed processes, by taking and releasing them."""
        with contextlib.suppress(OSError):
            for name in os.listdir(folder):
                if name.endswith(".lock") and _is_key(key := name.removesuffix(".lock"), folder):
                    with contextlib.ExitStack() as held:
                        self._try_lock(key, held)

    def _remove(self, entry: Stored) -> bool:
        return _unlink(self.path(entry.key))


def _is_key(name: str, folder: str) -> bool:
    return name.startswith(folder[-2:]) and bool(re.fullmatch(KEY_PATTERN, name))


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)


def _open_without_creating(path: str, flags: int) -> int:
    return _open_without_waiting(path, flags & ~os.O_CREAT | os.O_NOFOLLOW)


def _unlink(path: str) -> bool:
    try:
        os.unlink(path)
    except OSError:
        return False
    return True
