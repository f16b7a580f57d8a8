"""The local and the shared store together, as one cache of compiled shards by image key."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..base import ArgumentError, Malformed, settings, warn_caller
from .headers import HeaderChecker
from .local import LocalStore
from .shard import CompiledShard

if TYPE_CHECKING:
    from .shared import SharedStore

TRANSFERS = 16  # at once, with the shared store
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
        self.shared: SharedStore | None = None
        self.outdated: dict[str, str] = {}  # an image key that was passed over: the system header that had changed
        self._for_build, self._warn, self._off = for_build, warn, off
        self.headers = HeaderChecker(self.local, None)
        self._uploads = ThreadPoolExecutor(TRANSFERS, "cubinet-upload")
        if url := settings.shared_store_url():
            from .shared import SharedStore

            if for_build:
                self.shared = SharedStore(url, settings.shared_store_is_writable(), warn)
            else:
                self.shared = _readers.setdefault((url, settings.shared_store_secret()), SharedStore(url, False, warn))

    def use_toolkit(self, folder: str | None) -> None:
        """Says where the toolkit's headers are. Until then, no shard that read any passes the check of its headers."""
        if folder != self.headers.toolkit:
            self.headers = HeaderChecker(self.local, folder)

    @property
    def sharing(self) -> SharedStore | None:
        """The shared store, if it is written to."""
        return self.shared if self.shared and self.shared.writable else None

    def find(self, key: str, shared: bool = True, check_headers: bool = True) -> StoredShard | None:
        """A usable shard from the local store, else from the `shared` one, which is then kept in the local one."""
        if compiled := self._usable(self.local, key, check_headers):
            self.local.touch(key)
            return StoredShard(compiled, "store", True)
        if shared and self.shared and (compiled := self._usable(self.shared, key, check_headers)):
            return StoredShard(compiled, "remote", self.local.put(key, compiled.encode()))
        return None

    def _usable(self, store: LocalStore | SharedStore, key: str, check_headers: bool) -> CompiledShard | None:
        if self._off or (payload := store.get(key)) is None:
            return None
        try:
            compiled = CompiledShard.decode(payload)
        except Malformed:
            return None
        if check_headers and (header := self.changed_header(compiled)):
            self.outdated[key] = header
            return None
        return compiled

    def publish(self, key: str, compiled: CompiledShard) -> StoredShard:
        """Keeps a shard that was just compiled. Its upload goes on in the background, until `close`."""
        if self._off:
            return StoredShard(compiled, "compiled", False)
        payload = compiled.encode()
        if shared := self.sharing:
            self._uploads.submit(shared.put, key, payload)
        return StoredShard(compiled, "compiled", self.local.put(key, payload))

    def share(self, keys: Iterable[str]) -> None:
        """Uploads those of the local store's entries that the shared one lacks."""

        def offer(key: str) -> None:
            if (shared := self.sharing) and not shared.has(key) and (payload := self.local.get(key)):
                shared.put(key, payload)

        if self.sharing:
            with self.transferring():
                list(self._uploads.map(offer, keys))

    @contextlib.contextmanager
    def transferring(self) -> Iterator[None]:
        """Around a wait for a build's transfers: says so if it is long, and ends them if it is interrupted."""
        if not (shared := self.shared if self._for_build else None):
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
        """Finishes the uploads, or drops them."""
        if self.shared and self._for_build and not wait:
            self.shared.abandon()
        with self.transferring():
            self._uploads.shutdown(wait, cancel_futures=not wait)

    def keep_within_cap(self) -> None:
        """For a runtime that has added to the local store. A bad setting costs it only a warning."""
        try:
            self.local.keep_within(settings.store_size())
        except ArgumentError as error:
            self._warn(f"cannot trim the store: {error}")

    def changed_header(self, compiled: CompiledShard) -> str | None:
        """A header of the toolkit or the system that is no longer as the compile found it."""
        return self.headers.changed(compiled.system_headers)
