"""The shared store (`CUBINET_REMOTE`): the local store's entries, in a folder, over HTTP or on S3.

Nothing that it does can fail a build. Its first outage or hang costs one warning and a bounded wait,
and then it is left alone for a while. A server that only says that it is busy is soon asked again.
"""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable, Iterator

from ..base import settings
from .backends import Backend, ServerBusy, connect, redact, without_secrets
from .seal import HEAD, entry_name, entry_size, is_signed, seal, unseal

PATIENCE_SECONDS = 5.0  # for any request; a transfer also gets one second per _SLOWEST_RATE bytes
_SLOWEST_RATE = 1 << 17
_REST_SECONDS = 3600
_BUSY_REST_SECONDS = 10  # unless the server says how long
_POLL_SECONDS = 0.2

# A warning quotes the start and the end of a longer reason.
_REASON_START = 150
_REASON_END = 250

_Request = Callable[[Backend], Iterator[bytes] | None]  # it yields the blocks of the reply, if that has a body
_Reply = bytes | BaseException | None  # a block, what went wrong, or the end


class _Unsigned(FileNotFoundError):
    """An entry lacks the signature that is asked for."""


class SharedStore:
    """Payloads by key. Threads may use it at once."""

    def __init__(self, url: str, writable: bool, warn: Callable[[str], None]) -> None:
        self.url = url
        self.writable = writable
        self.secret = settings.shared_store_secret()
        self._warn = warn
        self._met_unsigned = False
        self._met_busy = False
        self._backend: Backend | None = None
        self._lock = threading.Lock()
        self._resting_until = 0.0

    def get(self, key: str) -> bytes | None:
        """Return the payload for `key`, or None if it is missing, damaged or unsigned, or if the store fails."""
        data = self._attempt(lambda backend: _blocks_of_entry(key, backend.get(entry_name(key)), self.secret))
        return None if data is None else unseal(key, data)

    def has(self, key: str) -> bool:
        """Return whether the store has an entry for `key`, so that there is no need to upload one."""
        if self.secret:  # one without the signature is to be replaced
            return self.get(key) is not None
        return self._attempt(lambda backend: backend.head(entry_name(key))) is not None

    def put(self, key: str, payload: bytes) -> bool:
        """Upload an entry, and return whether that worked."""

        def upload(backend: Backend) -> None:
            backend.put(entry_name(key), seal(key, payload, self.secret))

        return self.writable and self._attempt(upload, upload_size=HEAD + len(payload)) is not None

    def abandon(self) -> None:
        """End every wait for the store, now and later."""
        self._resting_until = float("inf")

    @property
    def working(self) -> bool:
        """Whether requests are made at all. For a while after an outage, they are not."""
        return time.monotonic() >= self._resting_until

    def _attempt(self, request: _Request, upload_size: int = 0) -> bytes | None:
        """Make a request, and return its reply, or None if it fails or takes too long.

        It runs on a thread that can be left behind, since even a folder can hang.
        """
        if not self.working:
            return None
        replies: queue.SimpleQueue[_Reply] = queue.SimpleQueue()
        threading.Thread(target=self._serve, args=(request, replies), daemon=True, name="cubinet-remote").start()
        deadline = time.monotonic() + PATIENCE_SECONDS + upload_size / _SLOWEST_RATE
        blocks: list[bytes] = []
        while self.working:  # another thread may give up on the store meanwhile, hence the short waits
            seconds_left = max(0.0, deadline - time.monotonic())
            try:
                reply = replies.get(timeout=min(_POLL_SECONDS, seconds_left))
            except queue.Empty:
                if time.monotonic() < deadline:
                    continue
                reply = TimeoutError("it did not answer in time")
            if reply is None:
                return b"".join(blocks)
            if isinstance(reply, BaseException):
                self._handle_failure(reply, is_upload=upload_size > 0)
                return None
            blocks.append(reply)
            # Each block earns time by its size, so a server that drips runs out. A fast start saves none up.
            deadline = min(deadline + len(reply) / _SLOWEST_RATE, time.monotonic() + PATIENCE_SECONDS)
        return None

    def _serve(self, request: _Request, replies: queue.SimpleQueue[_Reply]) -> None:
        """Make a request, and put each block of its reply in `replies`, followed by None or an exception."""
        try:
            if self._backend is None:
                self._backend = connect(self.url)
            blocks = request(self._backend)
            if blocks is not None:
                for block in blocks:
                    if not self.working:  # nobody waits for the rest
                        raise FileNotFoundError
                    replies.put(block)
            replies.put(None)
        except BaseException as error:  # obstore can panic, which is no Exception
            replies.put(error)

    def _handle_failure(self, error: BaseException, is_upload: bool) -> None:
        """Decide what a failed request means for the later ones. An entry that is not there is just a miss."""
        if isinstance(error, _Unsigned):
            self._warn_of_unsigned()
        elif isinstance(error, ServerBusy):
            self._pause(error)
        elif is_upload:
            self._give_up(error, only_writing=not isinstance(error, TimeoutError))
        elif not isinstance(error, FileNotFoundError):
            self._give_up(error, only_writing=False)

    def _warn_of_unsigned(self) -> None:
        """Warn, once, that the store has entries without our signature."""
        with self._lock:
            if self._met_unsigned:
                return
            self._met_unsigned = True
        self._warn(
            f"the shared store {redact(self.url)} has entries that were not written with this CUBINET_REMOTE_KEY; "
            "they are not used"
        )

    def _pause(self, error: ServerBusy) -> None:
        """Leave a busy store alone for a moment, and then read and write it as before. Warn the first time."""
        seconds = min(error.seconds or _BUSY_REST_SECONDS, _REST_SECONDS)
        with self._lock:
            is_news = self.working and not self._met_busy
            self._met_busy = True
            self._resting_until = max(self._resting_until, time.monotonic() + seconds)
        if is_news:
            self._warn(
                f"the shared store {redact(self.url)} is busy ({error}); going on without it for {seconds:.0f} s"
            )

    def _give_up(self, error: BaseException, only_writing: bool) -> None:
        """Stop writing to the store, and unless `only_writing`, stop reading it for a while. Warn if that is news."""
        with self._lock:
            is_news = self.working and (self.writable or not only_writing)
            self.writable = False
            if not only_writing:
                self._resting_until = time.monotonic() + _REST_SECONDS
        if not is_news:
            return
        reason = _describe(error, self.url)
        if only_writing:
            self._warn(f"cannot write to the shared store {redact(self.url)} ({reason}); only reading it")
        else:
            self._warn(f"cannot use the shared store {redact(self.url)} ({reason}); going on without it")


def _blocks_of_entry(key: str, blocks: Iterator[bytes], secret: str) -> Iterator[bytes]:
    """Yield no more of `blocks` than the entry that they start with, whatever the server goes on to send."""
    block = _read_head(blocks)
    remaining = entry_size(block)
    if remaining is None:
        raise FileNotFoundError
    if secret and not is_signed(key, block, secret):
        raise _Unsigned
    while block and len(block) <= remaining:
        yield block
        remaining -= len(block)
        block = next(blocks, b"")  # even after the last, since a connection is reused only if it is read to its end
    yield block[:remaining]


def _read_head(blocks: Iterator[bytes]) -> bytes:
    """Take and join enough blocks to hold an entry's head, or all that there are."""
    start = b""
    while len(start) < HEAD:
        block = next(blocks, b"")
        if not block:
            break
        start += block
    return start


def _describe(error: BaseException, url: str) -> str:
    """Return what a backend's `error` says, as one short line that holds no secret."""
    lines = str(getattr(error, "reason", error)).splitlines()  # urllib3 wraps the cause, as `reason`
    reason = without_secrets(lines[0] if lines else type(error).__name__, url)
    if len(reason) < _REASON_START + _REASON_END:
        return reason
    return f"{reason[:_REASON_START]} ... {reason[-_REASON_END:]}"
