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

from ..base import atomic, debug, locks, settings, warn_caller
from .seal import ENTRY_LIMIT, KEY_PATTERN, entry_name, seal, unseal

_LOCK_PATIENCE_SECONDS = 900
_LOCK_NOTICE_SECONDS = 10
_LOCK_POLL_SECONDS = 0.01
_USAGE_LIMIT = 1 << 16  # bytes; a usage file that has grown to this is replaced by a trim
_FOLDER_PATTERN = "[0-9a-f]{2}"  # the first two digits of its entries' keys, such as "3f"

# The stores' folders for which this process has warned of a failed write, and has obeyed `flush-cache`.
_warned: set[str | None] = set()
_flushed: set[str | None] = set()


class EntryFile(NamedTuple):
    """The file of one entry. They sort from the least recently used."""

    used: float  # its mtime
    size: int
    key: str


class LocalStore:
    """Payloads by key. Threads and processes may use it at once."""

    def __init__(self, warn: Callable[[str], None] = warn_caller) -> None:
        self.root = settings.store_folder()
        self._warn = warn
        if "flush-cache" in debug.flags and self.root not in _flushed:
            _flushed.add(self.root)
            self._flush()

    def _flush(self) -> None:
        """Delete the entries that were last used before this process started."""
        removed = 0
        for entry in self.entries():
            if entry.used < debug.STARTED and _unlink(self.path(entry.key)):
                removed += 1
        debug.log("flush-cache", "removed %d entries", removed)

    def path(self, key: str) -> str:
        """Return where the entry for `key` belongs. Raises `OSError` if the store has no folder."""
        if self.root is None:
            raise OSError(0, "there is no home folder")
        return os.path.join(self.root, entry_name(key))

    @property
    def _usage_path(self) -> str:
        """The usage file. If the store has no folder, it is a path that cannot be opened."""
        return os.path.join(self.root or os.devnull, "v1", "usage")

    def get(self, key: str) -> bytes | None:
        """Return the payload for `key`, or None if its entry is missing, unreadable or damaged."""
        try:
            with open(self.path(key), "rb", opener=_open_without_waiting) as file:
                size = os.fstat(file.fileno()).st_size
                if not 0 < size <= ENTRY_LIMIT:
                    return None
                return unseal(key, file.read(size))
        except (OSError, MemoryError):
            return None

    def has(self, key: str) -> bool:
        """Return whether there is an entry for `key`. It may yet turn out to be damaged."""
        return self.root is not None and os.path.isfile(self.path(key))

    def put(self, key: str, payload: bytes, quiet: bool = False) -> bool:
        """Write an entry, and return whether that worked. With `quiet`, a failure gives no warning."""
        try:
            with atomic.replacing(self.path(key)) as file:
                size = file.write(seal(key, payload))
        except OSError as error:
            if not quiet:
                self._warn_of_failed_write(error)
            return False
        # Only a trim knows the store's size, so only a trim may create the usage file.
        with contextlib.suppress(OSError), open(self._usage_path, "ab", opener=_open_without_creating) as usage:
            usage.write(b"%d\n" % size)
        return True

    def _warn_of_failed_write(self, error: OSError) -> None:
        """Warn that the store cannot be written to, once in a process."""
        if self.root in _warned:
            return
        _warned.add(self.root)
        store = f"the store at {self.root}" if self.root else "the store"
        self._warn(
            f"cannot write to {store} ({error.strerror}), "
            "so compiled kernels are not kept; set CUBINET_CACHE to a writable folder"
        )

    def touch(self, key: str) -> None:
        """Mark an entry as used, so that `trim` takes it last."""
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
        """Keep others from repeating the work on `key` during the block.

        After `patience` seconds, or once `cancelled` is true, the block runs without the lock, and the work is merely
        done twice. `waiting` is called once, if the wait grows long.
        """
        start = time.monotonic()
        announced = False
        with contextlib.ExitStack() as held:
            while not self._try_lock(key, held) and not cancelled():
                waited = time.monotonic() - start
                if waited > patience:
                    break
                if waited > _LOCK_NOTICE_SECONDS and not announced:
                    announced = True
                    waiting()
                time.sleep(_LOCK_POLL_SECONDS)
            yield

    def _try_lock(self, key: str, held: contextlib.ExitStack) -> bool:
        """Return False if another process or thread has the lock on `key`. Else `held` has it, if that is possible."""
        # An `OSError` means that the store cannot be written to, so there is nothing to wait for.
        with contextlib.suppress(OSError), contextlib.ExitStack() as attempt:
            path = self.path(key) + ".lock"
            os.makedirs(os.path.dirname(path), exist_ok=True)
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
            attempt.callback(os.close, descriptor)
            if not locks.try_lock(descriptor, path):
                return False
            attempt.callback(_unlink, path)
            held.push(attempt.pop_all())
        return True

    def _folders(self) -> list[str]:
        """Return the folders that hold entries. Links are left out, so that a trim deletes nothing elsewhere."""
        if self.root is None:
            return []
        with contextlib.suppress(OSError), os.scandir(os.path.join(self.root, "v1")) as items:
            candidates = [item for item in items if re.fullmatch(_FOLDER_PATTERN, item.name)]
            return [item.path for item in candidates if item.is_dir(follow_symlinks=False)]
        return []

    def entries(self) -> list[EntryFile]:
        """Return the store's own files, and no others, least recently used first."""
        return sorted(entry for folder in self._folders() for entry in _entries_in(folder))

    def keep_within(self, limit: int) -> None:
        """Trim the store if it may be over `limit` bytes. That leaves a tenth free, so the next calls need not."""
        if not self._is_known_to_fit(limit):
            self.trim(limit - limit // 10)

    def _is_known_to_fit(self, limit: int) -> bool:
        """Return whether the usage file shows that the store has at most `limit` bytes."""
        try:
            with open(self._usage_path, "rb", opener=_open_without_waiting) as usage:
                lines = usage.read(_USAGE_LIMIT)
            return 0 < len(lines) < _USAGE_LIMIT and sum(map(int, lines.split())) <= limit
        except (OSError, ValueError):
            return False

    def trim(self, limit: int) -> list[EntryFile]:
        """Delete the least recently used entries until the rest fit in `limit` bytes, and return those deleted."""
        for folder in self._folders():
            atomic.sweep(folder, KEY_PATTERN)
            self._sweep_locks(folder)

        entries = self.entries()
        size = sum(entry.size for entry in entries)
        removed = []
        for entry in entries:
            must_go = size > limit or limit == 0  # a limit of 0 takes even empty files
            if must_go and _unlink(self.path(entry.key)):
                size -= entry.size
                removed.append(entry)

        with contextlib.suppress(OSError):
            if limit and entries:
                self._restart_usage(size)
            else:
                os.unlink(self._usage_path)
        return removed

    def _restart_usage(self, size: int) -> None:
        """Replace the usage file with one that says that the store has `size` bytes."""
        atomic.sweep(os.path.dirname(self._usage_path), "usage")
        with atomic.replacing(self._usage_path) as usage:
            usage.write(b"%d\n" % size)

    def _sweep_locks(self, folder: str) -> None:
        """Delete the lock files of killed processes, by taking and releasing them."""
        with contextlib.suppress(OSError):
            for name in os.listdir(folder):
                key = name.removesuffix(".lock")
                if name.endswith(".lock") and _is_key(key, folder):
                    with contextlib.ExitStack() as held:
                        self._try_lock(key, held)


def _entries_in(folder: str) -> list[EntryFile]:
    """Return the entries in one of the store's folders. Another process may be deleting them meanwhile."""
    entries = []
    with contextlib.suppress(OSError), os.scandir(folder) as items:
        for item in items:
            with contextlib.suppress(OSError):
                if _is_key(item.name, folder) and item.is_file(follow_symlinks=False):
                    status = item.stat()
                    entries.append(EntryFile(status.st_mtime, status.st_size, item.name))
    return entries


def _is_key(name: str, folder: str) -> bool:
    """Return whether `name` is a key whose entry belongs in `folder`."""
    return name.startswith(folder[-2:]) and bool(re.fullmatch(KEY_PATTERN, name))


def _open_without_waiting(path: str, flags: int) -> int:
    """Open a file for `open`, without hanging if it is a pipe."""
    return os.open(path, flags | os.O_NONBLOCK)


def _open_without_creating(path: str, flags: int) -> int:
    """Open a file for `open`, only if it exists and is no link."""
    return _open_without_waiting(path, (flags & ~os.O_CREAT) | os.O_NOFOLLOW)


def _unlink(path: str) -> bool:
    """Delete a file, and return whether that worked."""
    try:
        os.unlink(path)
    except OSError:
        return False
    return True
