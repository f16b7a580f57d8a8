"""The places where a shared store can be: a folder, an HTTP server, or S3."""

from __future__ import annotations

import base64
import contextlib
import os
import re
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, Protocol
from urllib.parse import SplitResult, unquote, urlsplit

from ..base import atomic, settings

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

_BLOCK = 1 << 16
_CONNECTIONS = 32  # kept open: as many as uploads and catalogues use at once
_RETRY_SECONDS = 5
_SECRET_VARIABLES = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")


class Backend(Protocol):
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
            yield from iter(lambda: file.read(_BLOCK), b"")

    def head(self, name: str) -> None:
        os.stat(os.path.join(self._root, name))

    def put(self, name: str, data: bytes) -> None:
        with atomic.replacing(os.path.join(self._root, name)) as file:
            file.write(data)


class _Http:
    def __init__(self, url: str) -> None:
        import urllib.request

        import urllib3

        parts = urlsplit(url)
        self._base = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="")
        self._headers = {"Content-Type": "application/octet-stream"}
        if token := settings.shared_store_token():
            if not re.fullmatch("[ -~]+", token):
                raise ValueError("CUBINET_REMOTE_TOKEN holds characters that HTTP does not allow")
            self._headers["Authorization"] = f"Bearer {token}"
        elif parts.username is not None:
            self._headers["Authorization"] = _basic(parts)
        proxy = (
            None if urllib.request.proxy_bypass(self._base.netloc) else urllib.request.getproxies().get(parts.scheme)
        )
        if proxy:
            via = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
            self._pool: urllib3.PoolManager = urllib3.ProxyManager(
                f"{via.scheme}://{via.netloc.rpartition('@')[2]}",
                proxy_headers={} if via.username is None else {"Proxy-Authorization": _basic(via)},
                maxsize=_CONNECTIONS,
            )
        else:
            self._pool = urllib3.PoolManager(maxsize=_CONNECTIONS)
        # One more try after a failed read, since a server may close a connection just as it is reused.
        self._retries = urllib3.Retry(connect=0, read=1, redirect=8, other=0, respect_retry_after_header=False)

    @contextlib.contextmanager
    def _request(self, method: str, name: str, data: bytes | None = None) -> Iterator[BaseHTTPResponse]:
        """A redirect to another host is followed without the token. A body that is left unread costs its connection."""
        response = self._pool.request(
            method,
            self._base._replace(path=f"{self._base.path.rstrip('/')}/{name}").geturl(),
            body=data,
            headers=self._headers,
            retries=self._retries,
            redirect=method != "PUT",
            timeout=60,
            preload_content=False,
            decode_content=False,
        )
        try:
            if method != "GET" or response.status >= 300:
                response.read(_BLOCK, decode_content=False)
            if response.status == 404 and method != "PUT":
                raise FileNotFoundError(name)
            if response.status >= 300:
                hint = "; check CUBINET_REMOTE_TOKEN" if response.status in (401, 403) else ""
                raise OSError(f"HTTP {response.status} for {method}{hint}")
            yield response
        finally:
            response.close()
            response.release_conn()

    def get(self, name: str) -> Iterator[bytes]:
        with self._request("GET", name) as response:
            yield from iter(lambda: response.read1(_BLOCK, decode_content=False), b"")

    def head(self, name: str) -> None:
        with self._request("HEAD", name):
            pass

    def put(self, name: str, data: bytes) -> None:
        with self._request("PUT", name, data):
            pass


def _basic(url: SplitResult) -> str:
    login = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
    return f"Basic {base64.b64encode(login.encode()).decode()}"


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
            retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=_RETRY_SECONDS)},
        )

    def get(self, name: str) -> Iterator[bytes]:
        yield from map(bytes, self._store.get(name).stream(min_chunk_size=1))

    def head(self, name: str) -> None:
        self._store.head(name)

    def put(self, name: str, data: bytes) -> None:
        self._store.put(name, data)


def connect(url: str) -> Backend:
    if _is_garbled(url):
        raise ValueError("start it with its scheme, and percent-encode any '/', '#', '?' or '@' in a password")
    scheme = url.partition("://")[0].lower() if "://" in url else "file"
    backends: dict[str, Callable[[str], Backend]] = {"file": _Folder, "http": _Http, "https": _Http, "s3": _S3}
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


def without_secrets(text: str, url: str) -> str:
    """`text`, which a backend for `url` said, with any token or password blotted out."""
    secrets = [
        settings.shared_store_token(),
        settings.shared_store_secret(),
        *(os.environ.get(name, "").strip() for name in _SECRET_VARIABLES),
    ]
    secrets += [] if _is_garbled(url) else re.findall(r"(?<=:)[^/:]*(?=@)|(?<=\?).*", url)
    for secret in filter(None, secrets):
        text = text.replace(secret, "***")
    return text
