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
    from urllib3 import BaseHTTPResponse, PoolManager, Retry

_BLOCK_BYTES = 1 << 16
_CONNECTIONS = 32  # kept open: as many as uploads and catalogues use at once
_HTTP_SECONDS = 60  # only ends a thread that `SharedStore` has long stopped waiting for
_RETRIES = 4
_RETRY_SECONDS = 3  # of waiting between the tries of one request, which `SharedStore` has the patience for
_FIRST_BACKOFF_SECONDS = 0.1  # it doubles with each try
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)  # those that a later try may not get
_BUSY_STATUSES = (429, 503)
_S3_IS_BUSY = re.compile("429 Too Many Requests|503 Service Unavailable")
_SECRET_VARIABLES = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")

_PRINTABLE_ASCII = re.compile("[ -~]+")
_LACKS_SCHEME = re.compile(r"[^/]*:.*@|[\w.-]+:\d+(/|$)")  # me:secret@host, or host:8080/cache
_AUTHORITY = re.compile(r"(.*@)?([\w.-]+|\[[\w:.]+\])(:\d+)?")  # host, me:secret@host:8080, or [::1]:8080
_LOGIN_OR_QUERY = re.compile(r"(?<=://)[^/]*@|\?.*")  # "me:secret@" and "?sig=1" in https://me:secret@host/?sig=1
_PASSWORD_OR_QUERY = re.compile(r"(?<=:)[^/:]*(?=@)|(?<=\?).*")  # "secret" and "sig=1" in the same


class ServerBusy(OSError):
    """A server that works asks for fewer requests, and has done so on each try."""

    def __init__(self, message: str, seconds: float = 0) -> None:
        super().__init__(message)
        self.seconds = seconds  # how long it asks to be left alone, if it says


class Backend(Protocol):
    """Reads and writes files by their names within a store. Any call may hang, or raise any exception."""

    def get(self, name: str) -> Iterator[bytes]:
        """Yield the blocks of a file as they arrive. Raise `FileNotFoundError` if it is not there."""

    def head(self, name: str) -> None:
        """Raise `FileNotFoundError` if a file is not there."""

    def put(self, name: str, data: bytes) -> None:
        """Create or replace a file."""


class FolderBackend:
    """A folder, which is mostly on a network file system. Its address is a path or a `file://` URL."""

    def __init__(self, url: str) -> None:
        path = unquote(urlsplit(url).path) if url.startswith("file://") else url
        self._root = os.path.abspath(os.path.expanduser(path))

    def get(self, name: str) -> Iterator[bytes]:
        """Yield the blocks of a file."""
        with open(os.path.join(self._root, name), "rb") as file:
            while block := file.read(_BLOCK_BYTES):
                yield block

    def head(self, name: str) -> None:
        os.stat(os.path.join(self._root, name))

    def put(self, name: str, data: bytes) -> None:
        with atomic.replacing(os.path.join(self._root, name)) as file:
            file.write(data)


class HttpBackend:
    """A server that answers GET, HEAD and PUT."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self._base = parts._replace(netloc=_host_and_port(parts), fragment="")
        self._headers = {"Content-Type": "application/octet-stream", **_authorization(parts)}
        self._pool = _connection_pool(self._base)
        self._retries = _retry_policy()

    @contextlib.contextmanager
    def _request(self, method: str, name: str, data: bytes | None = None) -> Iterator[BaseHTTPResponse]:
        """Make a request, and yield its response if it succeeds.

        A redirect to another host is followed without the token, and no redirect is followed with an upload.
        """
        url = self._base._replace(path=f"{self._base.path.rstrip('/')}/{name}").geturl()
        response = self._pool.request(
            method,
            url,
            body=data,
            headers=self._headers,
            retries=self._retries,
            redirect=method != "PUT",
            timeout=_HTTP_SECONDS,
            preload_content=False,
            decode_content=False,
        )
        try:
            failed = response.status >= 300
            if failed or method != "GET":
                response.read(_BLOCK_BYTES, decode_content=False)  # a body that is left unread costs its connection
            if response.status == 404 and method != "PUT":
                raise FileNotFoundError(name)
            if response.status in (401, 403):
                raise OSError(f"HTTP {response.status} for {method}; check CUBINET_REMOTE_TOKEN")
            if response.status in _BUSY_STATUSES:
                raise ServerBusy(f"HTTP {response.status} for {method}", self._retries.get_retry_after(response) or 0)
            if failed:
                raise OSError(f"HTTP {response.status} for {method}")
            yield response
        finally:
            response.close()
            response.release_conn()

    def get(self, name: str) -> Iterator[bytes]:
        """Yield the blocks of a file. `read1` does not wait to fill one, so the caller sees any progress."""
        with self._request("GET", name) as response:
            while block := response.read1(_BLOCK_BYTES, decode_content=False):
                yield block

    def head(self, name: str) -> None:
        with self._request("HEAD", name):
            pass

    def put(self, name: str, data: bytes) -> None:
        with self._request("PUT", name, data):
            pass


def _retry_policy() -> Retry:
    """Return the rules by which urllib3 tries a request again."""
    import urllib3

    class BriefRetry(urllib3.Retry):
        """Waits as long as a server's Retry-After asks, but gives up if the tries would take too long."""

        def get_retry_after(self, response: BaseHTTPResponse) -> float | None:
            try:
                return super().get_retry_after(response)
            except urllib3.exceptions.InvalidHeader:
                return None

        def sleep(self, response: BaseHTTPResponse | None = None) -> None:
            seconds = self.get_retry_after(response) if response else None
            if seconds and seconds * len(self.history) > _RETRY_SECONDS:
                raise ServerBusy(f"HTTP {self.history[-1].status}, with Retry-After", seconds)
            super().sleep(response)

    return BriefRetry(
        total=None,
        connect=0,
        read=1,  # a server may close a connection just as it is reused
        redirect=8,
        other=0,
        status=_RETRIES,
        status_forcelist=_PASSING_STATUSES,
        backoff_factor=_FIRST_BACKOFF_SECONDS,
        raise_on_status=False,
    )


def _host_and_port(url: SplitResult) -> str:
    """Return what follows the scheme in `url`, up to its path, without any user name and password."""
    return url.netloc.rpartition("@")[2]


def _authorization(url: SplitResult) -> dict[str, str]:
    """Return the header that logs in to a server, with `CUBINET_REMOTE_TOKEN` or else the password in its URL."""
    token = settings.shared_store_token()
    if token:
        if not _PRINTABLE_ASCII.fullmatch(token):
            raise ValueError("CUBINET_REMOTE_TOKEN holds characters that HTTP does not allow")
        return {"Authorization": f"Bearer {token}"}
    if url.username is not None:
        return {"Authorization": _basic_credentials(url)}
    return {}


def _basic_credentials(url: SplitResult) -> str:
    """Return the user name and the password in `url`, as HTTP's basic authentication sends them."""
    login = f"{unquote(url.username or '')}:{unquote(url.password or '')}"
    return f"Basic {base64.b64encode(login.encode()).decode()}"


def _connection_pool(server: SplitResult) -> PoolManager:
    """Return a pool of connections to `server`, through the proxy that the environment names for it, if any."""
    import urllib.request

    import urllib3

    proxy_url = urllib.request.getproxies().get(server.scheme)
    if not proxy_url or urllib.request.proxy_bypass(server.netloc):
        return urllib3.PoolManager(maxsize=_CONNECTIONS)
    if "://" not in proxy_url:
        proxy_url = f"http://{proxy_url}"
    proxy = urlsplit(proxy_url)
    headers = {}
    if proxy.username is not None:
        headers["Proxy-Authorization"] = _basic_credentials(proxy)
    address = f"{proxy.scheme}://{_host_and_port(proxy)}"
    return urllib3.ProxyManager(address, proxy_headers=headers, maxsize=_CONNECTIONS)


class S3Backend:
    """A bucket, or a prefix in one. It takes its endpoint, region and keys from the usual AWS_* variables."""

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
            retry_config={
                "max_retries": _RETRIES,
                "retry_timeout": timedelta(seconds=_RETRY_SECONDS),
                "backoff": {
                    "init_backoff": timedelta(seconds=_FIRST_BACKOFF_SECONDS),
                    "max_backoff": timedelta(seconds=_RETRY_SECONDS / _RETRIES),
                    "base": 2,
                },
            },
        )

    def get(self, name: str) -> Iterator[bytes]:
        with _telling_busy():
            yield from map(bytes, self._store.get(name).stream(min_chunk_size=1))

    def head(self, name: str) -> None:
        with _telling_busy():
            self._store.head(name)

    def put(self, name: str, data: bytes) -> None:
        with _telling_busy():
            self._store.put(name, data)


@contextlib.contextmanager
def _telling_busy() -> Iterator[None]:
    """Raise `ServerBusy` in place of obstore's error for it, which has the status only in its text."""
    try:
        yield
    except Exception as error:
        status = _S3_IS_BUSY.search(str(error))
        if status:
            raise ServerBusy(f"HTTP {status[0]}") from None
        raise


_BACKENDS: dict[str, Callable[[str], Backend]] = {
    "file": FolderBackend,
    "http": HttpBackend,
    "https": HttpBackend,
    "s3": S3Backend,
}


def connect(url: str) -> Backend:
    """Return the backend for a URL or a folder. Raises `ValueError` or `OSError` if there can be none."""
    if _is_garbled(url):
        raise ValueError("start it with its scheme, and percent-encode any '/', '#', '?' or '@' in a password")
    if "://" not in url:
        return FolderBackend(url)
    scheme = url.partition("://")[0].lower()
    if scheme not in _BACKENDS:
        raise ValueError("expected a folder, http://, https:// or s3://")
    return _BACKENDS[scheme](url)


def _is_garbled(url: str) -> bool:
    """Return whether `url` would be misread, so that any part of it may be a password."""
    if "://" not in url:
        return bool(_LACKS_SCHEME.match(url))
    after_scheme = url.partition("://")[2]
    authority = re.split("[/?#]", after_scheme, maxsplit=1)[0]
    if not authority:  # as in file:///folder
        return False
    password_was_cut = "@" in after_scheme.removeprefix(authority)
    return password_was_cut or not _AUTHORITY.fullmatch(authority)


def redact(url: str) -> str:
    """Return what to call the store at `url` in a message: its address, without the parts that can hold a secret."""
    if _is_garbled(url):
        return "that CUBINET_REMOTE names"
    if "://" not in url:
        return url
    return _LOGIN_OR_QUERY.sub("", url)


def without_secrets(text: str, url: str) -> str:
    """Return `text`, which the backend for `url` said, with any token or password blotted out."""
    secrets = [settings.shared_store_token(), settings.shared_store_secret()]
    secrets += [os.environ.get(name, "").strip() for name in _SECRET_VARIABLES]
    if not _is_garbled(url):  # no backend ever sees a garbled one
        secrets += _PASSWORD_OR_QUERY.findall(url)
    for secret in secrets:
        if secret:
            text = text.replace(secret, "***")
    return text
