"""The shared store (`CUBINET_REMOTE`): the local store's entries, in a folder, over HTTP or on S3.

Nothing that it does can fail a build. Its first outage or hang costs one warning and a bounded wait,
and then it is left alone for a while.
"""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable, Iterator

from ..base import settings
from .backends import Backend, connect, redact, without_secrets
from .seal import HEAD, entry_name, entry_size, is_signed, seal, unseal

PATIENCE_SECONDS = 5.0  # for any request; a transfer also gets one second per _SLOWEST_RATE bytes
_SLOWEST_RATE = 1 << 17
_REST_SECONDS = 3600
_POLL_SECONDS = 0.2


class _Unsigned(FileNotFoundError):
    """An entry lacks the signature that is asked for."""


def _entry(key: str, blocks: Iterator[bytes], secret: str) -> Iterator[bytes]:
    """No more of `blocks` than the entry that they start with, whatever the server goes on to send."""
    block = b""
    while len(block) < HEAD and (more := next(blocks, b"")):
        block += more
    if len(block) < HEAD or (left := entry_size(block)) is None:
        raise FileNotFoundError
    if secret and not is_signed(key, block, secret):
        raise _Unsigned
    while block and len(block) <= left:
        yield block
        left -= len(block)
        block = next(blocks, b"")  # a connection is reused only if it is read to its end
    yield block[:left]


class SharedStore:
    """Payloads by key. Threads may use it at once."""

    def __init__(self, url: str, writable: bool, warn: Callable[[str], None]) -> None:
        self.url = url
        self.writable = writable
        self.secret = settings.shared_store_secret()
        self._warn = warn
        self._met_unsigned = False
        self._backend: Backend | None = None
        self._lock = threading.Lock()
        self._resting_until = 0.0

    def get(self, key: str) -> bytes | None:
        data = self._attempt(lambda backend: _entry(key, backend.get(entry_name(key)), self.secret))
        return None if data is None else unseal(key, data)

    def has(self, key: str) -> bool:
        if self.secret:  # one without the signature is to be replaced
            return self.get(key) is not None
        return self._attempt(lambda backend: backend.head(entry_name(key))) is not None

    def put(self, key: str, payload: bytes) -> bool:
        def upload(backend: Backend) -> None:
            backend.put(entry_name(key), seal(key, payload, self.secret))

        return self.writable and self._attempt(upload, HEAD + len(payload)) is not None

    def abandon(self) -> None:
        """Ends every wait for it, now and later."""
        self._resting_until = float("inf")

    @property
    def working(self) -> bool:
        """False for a while after an outage."""
        return time.monotonic() >= self._resting_until

    def _attempt(self, request: Callable[[Backend], Iterator[bytes] | None], upload: int = 0) -> bytes | None:
        """What `request` yields, or None. It runs on a thread that can be abandoned: even a folder can hang."""
        if not self.working:
            return None
        replies: queue.SimpleQueue[bytes | BaseException | None] = queue.SimpleQueue()

        def serve() -> None:
            try:
                self._backend = self._backend or connect(self.url)
                for block in request(self._backend) or ():
                    if not self.working:
                        raise FileNotFoundError
                    replies.put(block)
                replies.put(None)
            except BaseException as error:  # obstore can panic, which is no Exception
                replies.put(error)

        threading.Thread(target=serve, daemon=True, name="cubinet-remote").start()
        deadline = time.monotonic() + PATIENCE_SECONDS + upload / _SLOWEST_RATE
        blocks: list[bytes] = []
        while self.working:
            try:
                reply = replies.get(timeout=min(_POLL_SECONDS, max(0.0, deadline - time.monotonic())))
            except queue.Empty:
                if time.monotonic() < deadline:
                    continue
                reply = TimeoutError("it did not answer in time")
            if reply is None:
                return b"".join(blocks)
            if isinstance(reply, BaseException):
                if isinstance(reply, _Unsigned):
                    self._note_unsigned()
                elif upload or not isinstance(reply, FileNotFoundError):
                    self._give_up(reply, only_writing=bool(upload) and not isinstance(reply, TimeoutError))
                return None
            blocks.append(reply)
            deadline = min(deadline + len(reply) / _SLOWEST_RATE, time.monotonic() + PATIENCE_SECONDS)
        return None

    def _note_unsigned(self) -> None:
        with self._lock:
            first, self._met_unsigned = not self._met_unsigned, True
        if first:
            self._warn(
                f"the shared store {redact(self.url)} has entries that were not written with this CUBINET_REMOTE_KEY; "
                "they are not used"
            )

    def _give_up(self, error: BaseException, only_writing: bool) -> None:
        with self._lock:
            first = self.working and (self.writable or not only_writing)
            self.writable = False
            if not only_writing:
                self._resting_until = time.monotonic() + _REST_SECONDS
        if first:
            reason = (str(getattr(error, "reason", error)).splitlines() or [type(error).__name__])[0]
            reason = without_secrets(reason, self.url)
            reason = reason if len(reason) < 400 else f"{reason[:150]} ... {reason[-250:]}"
            verb, plan = ("write to", "only reading it") if only_writing else ("use", "going on without it")
            self._warn(f"cannot {verb} the shared store {redact(self.url)} ({reason}); {plan}")
