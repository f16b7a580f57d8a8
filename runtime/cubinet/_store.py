"""The store: a folder of checksummed entries, shared by builds and JIT.

    v1/KK/KEY       "cubinet1", BLAKE3(KEY + payload), payload
    v1/KK/KEY.lock  exists while some process works on KEY

An entry is renamed into place and checked on every read, so after any crash it is whole or a miss.
It is a cache: every failure to read is a miss, and a failure to write is one warning.
A new format takes a new folder, and so never meets old entries.
"""

from __future__ import annotations

import contextlib
import os
import re
import time
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

from blake3 import blake3

from . import _debug
from ._atomic import replacing, sweep

ENTRY_LIMIT = 1 << 30
_MAGIC = b"cubinet1"
_HEAD = len(_MAGIC) + 32
_KEY = "[0-9a-f]{64}"
_LOCK_PATIENCE_SECONDS = 900

_warned: set[str | None] = set()
_flushed: set[str | None] = set()


def entry_name(key: str) -> str:
    if not re.fullmatch(_KEY, key):
        raise ValueError(f"not a key: {key!r}")
    return f"v1/{key[:2]}/{key}"


def _head(key: str, payload: bytes | memoryview) -> bytes:
    hasher = blake3(key.encode())
    hasher.update(payload)
    return _MAGIC + hasher.digest()


def seal(key: str, payload: bytes) -> bytes:
    return _head(key, payload) + payload


def unseal(key: str, data: bytes) -> bytes | None:
    """The payload, unless the entry is damaged or belongs to another key."""
    return data[_HEAD:] if data[:_HEAD] == _head(key, memoryview(data)[_HEAD:]) else None


def warn_caller(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def default_root() -> str | None:
    if chosen := os.environ.get("CUBINET_CACHE"):
        return os.path.abspath(os.path.expanduser(chosen))
    for base in os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache"):
        if os.path.isabs(base):
            return os.path.join(base, "cubinet")
    return None


class Stored(NamedTuple):
    used: float
    size: int
    key: str


class Store:
    def __init__(self, warn: Callable[[str], None] = warn_caller) -> None:
        self.root = default_root()
        self._warn = warn
        if "flush-cache" in _debug.flags and self.root not in _flushed:
            _flushed.add(self.root)
            old = [entry for entry in self.entries() if entry.used < _debug.STARTED]
            _debug.log("flush-cache", "removed %d entries", sum(map(self._remove, old)))

    def path(self, key: str) -> str:
        if self.root is None:
            raise OSError(0, "there is no home folder")
        return os.path.join(self.root, entry_name(key))

    def get(self, key: str) -> bytes | None:
        try:
            with open(self.path(key), "rb", opener=_open_without_waiting) as file:
                size = os.fstat(file.fileno()).st_size
                return unseal(key, file.read(size)) if 0 < size <= ENTRY_LIMIT else None
        except (OSError, MemoryError):
            return None

    def put(self, key: str, payload: bytes, quiet: bool = False) -> bool:
        try:
            with replacing(self.path(key)) as file:
                file.write(seal(key, payload))
        except OSError as error:
            if not quiet and self.root not in _warned:
                _warned.add(self.root)
                self._warn(
                    f"cannot write to the store{f' at {self.root}' if self.root else ''} ({error.strerror}), "
                    "so compiled kernels are not kept; set CUBINET_CACHE to a writable folder"
                )
            return False
        return True

    def touch(self, key: str) -> None:
        """Marks an entry as used, so that `trim` takes it last."""
        with contextlib.suppress(OSError):
            os.utime(self.path(key))

    @contextlib.contextmanager
    def lock(self, key: str, cancelled: Callable[[], bool] = lambda: False) -> Iterator[None]:
        """Keeps others from repeating the work on `key`. If it cannot, the work is merely done twice."""
        import fcntl

        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):
                path = self.path(key) + ".lock"
                os.makedirs(os.path.dirname(path), exist_ok=True)
                deadline = time.monotonic() + _LOCK_PATIENCE_SECONDS
                while time.monotonic() < deadline and not cancelled():
                    with contextlib.ExitStack() as attempt:
                        fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
                        attempt.callback(os.close, fd)
                        with contextlib.suppress(BlockingIOError, FileNotFoundError):
                            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                            if os.path.samestat(os.fstat(fd), os.stat(path)):  # else its holder deleted it
                                attempt.callback(_unlink, path)
                                stack.push(attempt.pop_all())
                                break
                    time.sleep(0.01)
            yield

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
            own = re.compile(folder[-2:] + "[0-9a-f]{62}")
            with contextlib.suppress(OSError), os.scandir(folder) as items:
                for item in items:
                    with contextlib.suppress(OSError):
                        if own.fullmatch(item.name) and item.is_file(follow_symlinks=False):
                            status = item.stat()
                            found.append(Stored(status.st_mtime, status.st_size, item.name))
        return sorted(found)

    def trim(self, limit: int) -> list[Stored]:
        """Deletes entries until the rest fit in `limit` bytes, and returns those it deleted."""
        for folder in self._folders():
            sweep(folder, _KEY)
        entries = self.entries()
        excess = sum(entry.size for entry in entries) - limit
        removed = []
        for entry in entries:
            if (excess > 0 or not limit) and self._remove(entry):
                excess -= entry.size
                removed.append(entry)
        return removed

    def _remove(self, entry: Stored) -> bool:
        return _unlink(self.path(entry.key))


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)


def _unlink(path: str) -> bool:
    try:
        os.unlink(path)
    except OSError:
        return False
    return True
