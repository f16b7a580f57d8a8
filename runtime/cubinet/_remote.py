"""The shared store (`CUBINET_REMOTE`): the local store's entries, in a folder, over HTTP or on S3.

Nothing that it does can fail a build. Its first outage or hang costs one warning and a bounded wait,
and then it is left alone for a while.
"""

from __future__ import annotations

import base64
import os
import queue
import re
import threading
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any, Protocol
from urllib.parse import unquote, urlsplit

from ._atomic import replacing
from ._store import ENTRY_LIMIT, entry_name, seal, unseal

PATIENCE_SECONDS = 5.0  # for any request; a transfer also gets one second per _SLOWEST_RATE bytes
_SLOWEST_RATE = 1 << 17
_REST_SECONDS = 3600


class _Backend(Protocol):
    """Raises FileNotFoundError for an entry that is not there."""

    def get(self, name: str) -> Iterator[bytes]: ...
    def head(self, name: str) -> None: ...
    def put(self, name: str, data: bytes) -> None: ...


class _Folder:
    def __init__(self, url: str) -> None:
        path = unquote(urlsplit(url).path) if url.startswith("file://") else url
        self._root = os.path.abspath(os.path.expanduser(path))

    def get(self, name: str) -> Iterator[bytes]:
        with open(os.path.join(self._root, name), "rb") as file:
            yield from iter(lambda: file.read(1 << 16), b"")

    def head(self, name: str) -> None:
        os.stat(os.path.join(self._root, name))

    def put(self, name: str, data: bytes) -> None:
        with replacing(os.path.join(self._root, name)) as file:
            file.write(data)


class _Http:
    def __init__(self, url: str) -> None:
        import ssl
        import urllib.request

        parts = urlsplit(url)
        self._base = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="")
        self._authorization = None
        if token := os.environ.get("CUBINET_REMOTE_TOKEN", "").strip():
            if not re.fullmatch("[ -~]+", token):
                raise ValueError("CUBINET_REMOTE_TOKEN holds characters that HTTP does not allow")
            self._authorization = f"Bearer {token}"
        elif parts.username is not None:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            self._authorization = f"Basic {base64.b64encode(login.encode()).decode()}"
        context = ssl.create_default_context() if parts.scheme == "https" else None
        self._opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=context))

    def _request(self, method: str, name: str, data: bytes | None = None) -> Any:
        import urllib.error
        import urllib.request

        url = self._base._replace(path=f"{self._base.path.rstrip('/')}/{name}").geturl()
        request = urllib.request.Request(url, data, {"Content-Type": "application/octet-stream"}, method=method)
        if self._authorization:  # never sent on to where a redirect points
            request.add_unredirected_header("Authorization", self._authorization)
        try:
            return self._opener.open(request, timeout=60)
        except urllib.error.HTTPError as error:
            error.close()
            if error.code == 404 and method != "PUT":
                raise FileNotFoundError(name) from None
            hint = "; check CUBINET_REMOTE_TOKEN" if error.code in (401, 403) else ""
            raise OSError(f"HTTP {error.code} for {method}{hint}") from None

    def get(self, name: str) -> Iterator[bytes]:
        with self._request("GET", name) as response:
            yield from iter(lambda: response.read(1 << 16), b"")

    def head(self, name: str) -> None:
        self._request("HEAD", name).close()

    def put(self, name: str, data: bytes) -> None:
        self._request("PUT", name, data).close()


class _S3:
    """Takes its endpoint, region and keys from the usual AWS_* variables."""

    def __init__(self, url: str) -> None:
        try:
            from obstore.store import S3Store
        except ImportError:
            raise OSError("S3 needs obstore: install cubinet's 's3' extra") from None
        endpoint = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT", "")
        if endpoint and not endpoint.startswith(("http://", "https://")):
            raise ValueError("the AWS endpoint must start with https:// or http://")
        self._store = S3Store.from_url(
            url.rstrip("/"),
            client_options={"allow_http": endpoint.startswith("http://")},
            retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=PATIENCE_SECONDS)},
        )

    def get(self, name: str) -> Iterator[bytes]:
        yield from map(bytes, self._store.get(name).stream(min_chunk_size=1 << 16))

    def head(self, name: str) -> None:
        self._store.head(name)

    def put(self, name: str, data: bytes) -> None:
        self._store.put(name, data)


def _connect(url: str) -> _Backend:
    if _is_garbled(url):
        raise ValueError("start it with its scheme, and percent-encode any '/', '#', '?' or '@' in a password")
    scheme = url.partition("://")[0].lower() if "://" in url else "file"
    backends: dict[str, Callable[[str], _Backend]] = {"file": _Folder, "http": _Http, "https": _Http, "s3": _S3}
    if scheme not in backends:
        raise ValueError("expected a folder, http://, https:// or s3://")
    return backends[scheme](url)


def _is_garbled(url: str) -> bool:
    """Whether `url` would be misread, so that no part of it can be known not to be a password."""
    if "://" not in url:
        return bool(re.match(r"[^/]*:.*@|[\w.-]+:\d+(/|$)", url))
    host, *rest = re.split("[/?#]", url.partition("://")[2], maxsplit=1)
    return bool(host) and ("@" in "".join(rest) or not re.fullmatch(r"(.*@)?([\w.-]+|\[[\w:.]+\])(:\d+)?", host))


def redact(url: str) -> str:
    """`url` without the parts that can hold a secret."""
    if _is_garbled(url):
        return "that CUBINET_REMOTE names"
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", url) if "://" in url else url


class Remote:
    def __init__(self, url: str, writable: bool, warn: Callable[[str], None]) -> None:
        self.url = url
        self.writable = writable
        self._warn = warn
        self._backend: _Backend | None = None
        self._lock = threading.Lock()
        self._resting_until = 0.0

    def get(self, key: str) -> bytes | None:
        data = self._attempt(lambda backend: backend.get(entry_name(key)))
        return None if data is None else unseal(key, data)

    def has(self, key: str) -> bool:
        return self._attempt(lambda backend: backend.head(entry_name(key))) is not None

    def put(self, key: str, payload: bytes) -> bool:
        def upload(backend: _Backend) -> None:
            backend.put(entry_name(key), seal(key, payload))

        return self.writable and self._attempt(upload, len(payload)) is not None

    @property
    def working(self) -> bool:
        return time.monotonic() >= self._resting_until

    def _attempt(self, request: Callable[[_Backend], Iterator[bytes] | None], upload: int = 0) -> bytes | None:
        """What `request` yields, or None. It runs on a thread that can be abandoned: even a folder can hang."""
        if not self.working:
            return None
        replies: queue.SimpleQueue[bytes | BaseException | None] = queue.SimpleQueue()

        def serve() -> None:
            try:
                self._backend = self._backend or _connect(self.url)
                size = 0
                for block in request(self._backend) or ():
                    if (size := size + len(block)) > ENTRY_LIMIT or not self.working:
                        raise FileNotFoundError
                    replies.put(block)
                replies.put(None)
            except BaseException as error:  # obstore can panic, which is no Exception
                replies.put(error)

        threading.Thread(target=serve, daemon=True, name="cubinet-remote").start()
        deadline = time.monotonic() + PATIENCE_SECONDS + upload / _SLOWEST_RATE
        blocks: list[bytes] = []
        while True:
            try:
                reply = replies.get(timeout=max(0.0, deadline - time.monotonic()))
            except queue.Empty:
                reply = TimeoutError("it did not answer in time")
            if reply is None:
                return b"".join(blocks)
            if isinstance(reply, BaseException):
                if upload or not isinstance(reply, FileNotFoundError):
                    self._give_up(reply, only_writing=bool(upload) and not isinstance(reply, TimeoutError))
                return None
            blocks.append(reply)
            deadline = min(deadline + len(reply) / _SLOWEST_RATE, time.monotonic() + PATIENCE_SECONDS)

    def _give_up(self, error: BaseException, only_writing: bool) -> None:
        with self._lock:
            first = self.working and (self.writable or not only_writing)
            self.writable = False
            if not only_writing:
                self._resting_until = time.monotonic() + _REST_SECONDS
        if first:
            reason = (str(getattr(error, "reason", error)).splitlines() or [type(error).__name__])[0]
            secrets = [os.environ.get(name, "").strip() for name in _SECRETS]
            secrets += [] if _is_garbled(self.url) else re.findall(r"(?<=:)[^/:]*(?=@)|(?<=\?).*", self.url)
            for secret in filter(None, secrets):
                reason = reason.replace(secret, "***")
            reason = reason if len(reason) < 400 else f"{reason[:150]} ... {reason[-250:]}"
            verb, plan = ("write to", "only reading it") if only_writing else ("use", "going on without it")
            self._warn(f"cannot {verb} the shared store {redact(self.url)} ({reason}); {plan}")


_SECRETS = ("CUBINET_REMOTE_TOKEN", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
