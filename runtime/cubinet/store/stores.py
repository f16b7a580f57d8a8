"""The local and the shared store together, as one cache of compiled shards by image key."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..base import ArgumentError, Malformed, settings, warn_caller
from .headers import HeaderChecker
from .local import LocalStore
from .shard import CompiledShard

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

    from .shared import SharedStore

_TRANSFERS = 16  # at once, with the shared store
_NOTICE_SECONDS = 10

# By address and secret. A process's runtimes share them, so that an outage is met once. A fork shares no connection.
_readers: dict[tuple[str, str], SharedStore] = {}
os.register_at_fork(after_in_child=_readers.clear)


class StoredShard(NamedTuple):
    """A compiled shard, and where it came from."""

    compiled: CompiledShard
    origin: Literal["store", "remote", "compiled", "reused"]
    kept: bool  # whether the local store now has it


class Stores:
    """Serves one build, or one round of a runtime's misses: it reads each system header once."""

    def __init__(self, for_build: bool = False, warn: Callable[[str], None] = warn_caller, off: bool = False) -> None:
        """Only builds write to the shared store. With `off`, no shard is found or kept."""
        self.local = LocalStore(warn)
        self.shared = _open_shared_store(for_build, warn)
        self.outdated: dict[str, str] = {}  # an image key that was passed over: the system header that had changed
        self._header_checker = HeaderChecker(self.local, None)
        self._for_build = for_build
        self._warn = warn
        self._off = off
        self._uploads = transfer_pool("upload") if self.sharing else None

    def use_toolkit(self, folder: str | None) -> None:
        """Say where the toolkit's headers are. Until then, no shard that read any passes the check of its headers."""
        if folder != self._header_checker.toolkit:
            self._header_checker = HeaderChecker(self.local, folder)

    @property
    def sharing(self) -> SharedStore | None:
        """The shared store, if it is written to."""
        return self.shared if self.shared and self.shared.writable else None

    def find(self, key: str, shared: bool = True, check_headers: bool = True) -> StoredShard | None:
        """Return a usable shard from the local store, or else from the `shared` one, and then keep it locally."""
        compiled = self._usable_shard(self.local, key, check_headers)
        if compiled:
            self.local.touch(key)
            return StoredShard(compiled, "store", kept=True)
        if shared and self.shared:
            compiled = self._usable_shard(self.shared, key, check_headers)
            if compiled:
                return StoredShard(compiled, "remote", kept=self.local.put(key, compiled.encode()))
        return None

    def _usable_shard(self, store: LocalStore | SharedStore, key: str, check_headers: bool) -> CompiledShard | None:
        """Return the shard that `store` has for `key`, unless it is malformed or one of its headers has changed."""
        if self._off:
            return None
        payload = store.get(key)
        if payload is None:
            return None
        try:
            compiled = CompiledShard.decode(payload)
        except Malformed:
            return None
        if check_headers:
            header = self.changed_header(compiled)
            if header:
                self.outdated[key] = header
                return None
        return compiled

    def changed_header(self, compiled: CompiledShard) -> str | None:
        """Return a header of the toolkit or the system that is no longer as the compile found it, if there is one."""
        return self._header_checker.changed(compiled.system_headers)

    def publish(self, key: str, compiled: CompiledShard) -> StoredShard:
        """Keep a shard that was just compiled. Its upload goes on in the background, until `close`."""
        if self._off:
            return StoredShard(compiled, "compiled", kept=False)
        payload = compiled.encode()
        shared = self.sharing
        if shared and self._uploads:
            self._uploads.submit(shared.put, key, payload)
        return StoredShard(compiled, "compiled", kept=self.local.put(key, payload))

    def share(self, keys: Iterable[str]) -> None:
        """Upload those of these local entries that the shared store lacks, and wait for that."""
        if self.sharing and self._uploads:
            with self.transferring():
                list(self._uploads.map(self._upload_if_missing, keys))

    def _upload_if_missing(self, key: str) -> None:
        """Upload one local entry, unless the shared store has it, or has stopped taking writes."""
        shared = self.sharing
        if not shared or shared.has(key):
            return
        payload = self.local.get(key)
        if payload:
            shared.put(key, payload)

    @contextlib.contextmanager
    def transferring(self) -> Iterator[None]:
        """Wrap a wait for a build's transfers, to warn if it is long, and to end them if it is interrupted."""
        shared = self.shared
        if not shared or not self._for_build:
            yield
            return
        notice = threading.Timer(_NOTICE_SECONDS, self._warn, ["the shared store is slow; waiting for it"])
        try:
            with contextlib.suppress(RuntimeError):  # no thread starts once the interpreter is exiting
                notice.start()
            yield
        except BaseException:
            shared.abandon()
            raise
        finally:
            notice.cancel()

    def close(self, wait: bool) -> None:
        """Wait for the uploads to finish, or else drop them."""
        if self.shared and self._for_build and not wait:
            self.shared.abandon()
        if self._uploads:
            with self.transferring():
                self._uploads.shutdown(wait, cancel_futures=not wait)

    def keep_within_cap(self) -> None:
        """Trim the local store, if need be, after a runtime has added to it. A bad setting costs only a warning."""
        try:
            self.local.keep_within(settings.store_size())
        except ArgumentError as error:
            self._warn(f"cannot trim the store: {error}")


def transfer_pool(purpose: str) -> ThreadPoolExecutor:
    """Return threads for transfers with the shared store. Their module is slow to import, and few processes need it."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_TRANSFERS, f"cubinet-{purpose}")


def _open_shared_store(for_build: bool, warn: Callable[[str], None]) -> SharedStore | None:
    """Return the shared store that the environment names, if any. A build gets its own, and runtimes share one."""
    url = settings.shared_store_url()
    if not url:
        return None
    from .shared import SharedStore

    if for_build:
        return SharedStore(url, settings.shared_store_is_writable(), warn)
    return _readers.setdefault((url, settings.shared_store_secret()), SharedStore(url, writable=False, warn=warn))
