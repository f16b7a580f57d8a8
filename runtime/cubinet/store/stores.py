"""The local and the shared store together, as one cache of compiled shards by image key."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..base import Malformed, settings, warn_caller
from .headers import Headers
from .local import LocalStore
from .shard import CompiledShard

if TYPE_CHECKING:
    from .shared import SharedStore

TRANSFERS = 16  # at once, with the shared store

_readers: dict[str, SharedStore] = {}  # shared by a process's runtimes, so that an outage is met once


class Found(NamedTuple):
    """A compiled shard, and where it came from."""

    compiled: CompiledShard
    origin: Literal["store", "remote", "compiled"]
    kept: bool  # whether the local store now has it


class Stores:
    """Serves one build, or one round of a runtime's misses: it reads each system header once."""

    def __init__(self, for_build: bool = False, warn: Callable[[str], None] = warn_caller, off: bool = False) -> None:
        """Only builds write to the shared store. With `off`, no shard is found or kept."""
        self.local = LocalStore(warn)
        self.shared: SharedStore | None = None
        self.outdated: dict[str, str] = {}  # an image key that was passed over: the system header that had changed
        self._off = off
        self.headers = Headers(self.local, None)
        self._uploads = ThreadPoolExecutor(TRANSFERS, "cubinet-upload")
        if url := settings.shared_store_url():
            from .shared import SharedStore

            if for_build:
                self.shared = SharedStore(url, settings.shared_store_is_writable(), warn)
            else:
                self.shared = _readers.setdefault(url, SharedStore(url, False, warn))

    def use_toolkit(self, folder: str | None) -> None:
        """Says where the toolkit's headers are. Until then, no shard that read any passes the check of its headers."""
        if folder != self.headers.toolkit:
            self.headers = Headers(self.local, folder)

    @property
    def sharing(self) -> SharedStore | None:
        """The shared store, if it is written to."""
        return self.shared if self.shared and self.shared.writable else None

    def find(self, key: str, shared: bool = True, check_headers: bool = True) -> Found | None:
        """A usable shard from the local store, else from the `shared` one, which is then kept in the local one."""
        if compiled := self._usable(self.local, key, check_headers):
            self.local.touch(key)
            return Found(compiled, "store", True)
        if shared and self.shared and (compiled := self._usable(self.shared, key, check_headers)):
            return Found(compiled, "remote", self.local.put(key, compiled.encode()))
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

    def publish(self, key: str, compiled: CompiledShard) -> Found:
        """Keeps a shard that was just compiled. Its upload goes on in the background, until `close`."""
        if self._off:
            return Found(compiled, "compiled", False)
        payload = compiled.encode()
        if shared := self.sharing:
            self._uploads.submit(shared.put, key, payload)
        return Found(compiled, "compiled", self.local.put(key, payload))

    def share(self, keys: Iterable[str]) -> None:
        """Uploads those of the local store's entries that the shared one lacks."""

        def offer(key: str) -> None:
            if (shared := self.sharing) and not shared.has(key) and (payload := self.local.get(key)):
                shared.put(key, payload)

        if self.sharing:
            list(self._uploads.map(offer, keys))

    def close(self, wait: bool) -> None:
        """Finishes the uploads, or drops those that have not begun."""
        self._uploads.shutdown(wait, cancel_futures=not wait)

    def changed_header(self, compiled: CompiledShard) -> str | None:
        """A header of the toolkit or the system that is no longer as the compile found it."""
        return self.headers.changed(compiled.outside)
