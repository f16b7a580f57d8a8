"""A shared store that answers 429 or 503 is tried again, and is not given up."""

import http.server
import threading

import pytest

from cubinet.store import shared
from cubinet.store.shared import SharedStore
from workspace import wait_until

KEY = "ab" * 32


class Handler(http.server.BaseHTTPRequestHandler):
    """Keeps files, but first gives each of the server's `refusals`: a status, and a Retry-After."""

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, wait = self.server.refusals.pop(0) if self.server.refusals else (200, None)
        if status == 200 and self.command == "PUT":
            self.server.files[self.path] = body
        reply = self.server.files[self.path] if status == 200 and self.command == "GET" else b""
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.send_header("ETag", '"1"')
        self.send_header("Last-Modified", self.date_time_string())
        if wait:
            self.send_header("Retry-After", wait)
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_PUT = answer

    def log_message(self, *_):
        pass


@pytest.fixture(params=["http", "s3"])
def server(request, monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        for name in "AWS_ENDPOINT", "AWS_ENDPOINT_URL":
            monkeypatch.setenv(name, address)
        for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
            monkeypatch.setenv(name, "made-up")
        monkeypatch.setenv("AWS_REGION", "us-east-1")
        server.refusals, server.files, server.warnings = [], {}, []
        server.store = SharedStore(address if request.param == "http" else "s3://bucket", True, server.warnings.append)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_passing_refusal_is_not_noticed(server):
    server.refusals += [(503, None), (429, "nonsense")]
    assert server.store.put(KEY, b"payload")
    server.refusals += [(429, "0"), (502, None)]
    assert server.store.get(KEY) == b"payload"
    assert server.warnings == []


def test_a_store_that_stays_busy_is_soon_read_and_written_again(server, monkeypatch):
    monkeypatch.setattr(shared, "_BUSY_REST_SECONDS", 0.05)
    server.refusals += [(503, None)] * 20
    assert not server.store.put(KEY, b"payload")
    [warning] = server.warnings
    assert "is busy (HTTP 503" in warning
    server.refusals.clear()
    wait_until(lambda: server.store.working)
    assert server.store.put(KEY, b"payload")
    assert server.store.get(KEY) == b"payload"


@pytest.mark.parametrize("server", ["http"], indirect=True)
def test_a_long_wait_that_the_server_asks_for_is_a_rest_of_that_length(server):
    server.refusals += [(429, "30")]
    assert server.store.get(KEY) is None
    assert "going on without it for 30 s" in server.warnings[0]
    assert server.store.writable
