"""What goes to and from a shared store: round trips, connections, sizes, races and signatures."""

import contextlib
import http.server
import random
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import cubinet
from cubinet.store import journal
from cubinet.store.seal import HEAD, entry_name, seal
from cubinet.store.shared import SharedStore
from workspace import MANIFEST, Workspace, wait_until

KEY = "a" * 64


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def reply(self, status, body=b""):
        self.server.requests.append(self.client_address)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def do_GET(self):
        self.server.before()
        if self.server.endless is None:
            entry = self.server.entries.get(self.path)
            return self.reply(200 if entry else 404, entry or b"not here")
        self.send_response(200)
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(self.server.endless)
            while self.server.sent < 1 << 28:
                self.server.sent += self.wfile.write(bytes(1 << 16))
        self.server.endless = None
        self.close_connection = True

    do_HEAD = do_GET

    def do_PUT(self):
        self.server.entries[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.reply(201)


@pytest.fixture
def server(monkeypatch):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.entries = {}  # by path
        server.requests = []  # the client's address for each
        server.endless = None  # if set, the next reply starts with this, and goes on until the client hangs up
        server.sent = 0  # the bytes of that reply
        server.before = lambda: None  # called before each GET
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("CUBINET_REMOTE", server.url)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    other = "  other: {source: k.cu, function: scale, template: {T: int, N: 3}}\n"
    ws = Workspace(tmp_path_factory.mktemp("traffic"), {"kernels.yaml": MANIFEST + other})
    ws.build()
    return ws


def test_a_miss_is_one_request_even_if_it_is_then_compiled(built, server):
    assert built.open().kernel("scale", T="int", N=9).image(89).origin == "jit"
    assert len(server.requests) == 1


def test_the_misses_of_a_preload_are_one_round_trip(built, server, driver):
    together = threading.Barrier(2)
    server.before = lambda: together.wait(4)
    with pytest.raises(cubinet.KernelNotFound, match="cannot preload 5 kernels"):
        built.open(jit="off").preload()
    assert (len(server.requests), together.broken) == (2, False)


def test_one_connection_serves_every_kind_of_request(server):
    store = SharedStore(server.url, True, pytest.fail)
    for payload in b"", bytes(300_000):
        assert (store.get("b" * 64), store.has("b" * 64)) == (None, False)
        assert (store.put(KEY, payload), store.has(KEY), store.get(KEY)) == (True, True, payload)
    assert (len(server.requests), len(set(server.requests))) == (10, 1)


def test_a_proxy_is_used(server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    assert SharedStore(f"{server.url}/behind", True, pytest.fail).put(KEY, b"x")
    assert list(server.entries) == [f"{server.url}/behind/{entry_name(KEY)}"]


@pytest.mark.parametrize(
    ("start", "payload"), [(b"", None), (seal(KEY, b"code"), b"code"), (seal(KEY, b"1")[:HEAD], None)]
)
def test_an_endless_body_is_cut_off_at_the_entrys_size(server, start, payload):
    server.endless = start
    assert SharedStore(server.url, True, pytest.fail).get(KEY) == payload
    wait_until(lambda: server.endless is None)
    assert server.sent < 1 << 25  # what the sockets' buffers hold


class Interleaved:
    """A store whose writers take turns, one request at a time, in an order that a seed decides."""

    def __init__(self, seed, writers):
        self.entries = {}
        self._random = random.Random(seed)
        self._turn = 0
        self._alive = list(range(writers))
        self._changed = threading.Condition()
        self._thread = threading.local()

    def run(self, writer):
        self._thread.writer = writer
        journal.update(self, KEY, str(writer), lambda value, change: "".join(sorted({*value, change})))
        self._step(lambda: self._alive.remove(writer))

    def _step(self, request):
        with self._changed:
            assert self._changed.wait_for(lambda: self._turn == self._thread.writer, 60)
            result = request()
            if self._alive and (self._turn not in self._alive or self._random.random() < 0.3):
                self._turn = self._random.choice(self._alive)
            self._changed.notify_all()
            return result

    def get(self, key):
        return self._step(lambda: self.entries.get(key)) if self._alive else self.entries.get(key)

    def put(self, key, payload):
        self._step(lambda: self.entries.update({key: payload}))
        return True


def test_no_order_of_racing_writers_loses_an_update():
    with ThreadPoolExecutor(4) as pool:
        for seed in range(150):
            store = Interleaved(seed, 4)
            list(pool.map(store.run, range(4)))
            assert journal.read(store, KEY) == "0123", seed


def test_racing_builds_lose_no_row(built, ws, server, tmp_path):
    together = threading.Barrier(2)
    put = Handler.do_PUT
    manifests = {f"{n}.yaml": MANIFEST.replace("[1, 2]", str(n)) for n in (7, 8)}
    ws.write(manifests)
    for name in manifests:
        ws.cli("build", name, "-o", f"{name}.out", env={"CUBINET_CACHE": tmp_path / name, "CUBINET_REMOTE": None})

    def meet(handler):
        """Both have read the empty catalogue before either writes anything but its image."""
        if handler.headers["Content-Length"] == str(HEAD + 16) and not together.broken:
            with contextlib.suppress(threading.BrokenBarrierError):
                together.wait(4)
            together.abort()
        put(handler)

    server.RequestHandlerClass = type("Meeting", (Handler,), {"do_PUT": meet})
    command = "-m", "cubinet_build", "build"
    builds = [
        ws.start(*command, name, "-o", f"{name}.out", env={"CUBINET_CACHE": tmp_path / name}) for name in manifests
    ]
    assert [build.communicate()[1] for build in builds] == ["", ""]
    assert [built.open(jit="off").kernel("scale", T="int", N=n).image(80).origin for n in (7, 8)] == ["store"] * 2


def test_with_a_secret_only_entries_that_have_its_hash_are_used(tmp_path, monkeypatch):
    def store(secret):
        monkeypatch.setenv("CUBINET_REMOTE_KEY", secret)
        return SharedStore(str(tmp_path), True, messages.append)

    messages = []
    path = tmp_path / entry_name(KEY)
    assert store("ours").put(KEY, b"code")
    assert [store(secret).get(KEY) for secret in ("ours", "", "theirs")] == [b"code", b"code", None]
    signed = path.read_bytes()
    forged = seal(KEY, b"evil")
    flipped = (signed[:index] + bytes([byte ^ 1]) + signed[index + 1 :] for index, byte in enumerate(signed))
    grafted = forged[: HEAD - 32] + signed[HEAD - 32 : HEAD] + forged[HEAD:]
    reader = store("ours")
    messages.clear()
    for entry in forged, grafted, seal("b" * 64, b"code", "ours"), *flipped:
        path.write_bytes(entry)
        assert (reader.get(KEY), reader.has(KEY)) == (None, False)
    [warning] = messages
    assert "not written with this CUBINET_REMOTE_KEY" in warning


def test_a_warm_build_signs_a_store_that_was_not(built, ws, tmp_path, monkeypatch):
    def origin():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return built.open(jit="off").kernel("scale", T="int", N=7).image(80).origin

    monkeypatch.setenv("CUBINET_REMOTE", str(tmp_path / "shared"))
    ws.env["CUBINET_CACHE"] = tmp_path / "builder"
    ws.write({"kernels.yaml": MANIFEST.replace("[1, 2]", "7")}).build()
    monkeypatch.setenv("CUBINET_REMOTE_KEY", "made-up-secret")
    with pytest.raises(cubinet.KernelNotFound):
        origin()
    assert ws.build()["compiled"] == 0
    assert origin() == "store"
    assert not any(b"made-up-secret" in path.read_bytes() for path in tmp_path.glob("*/v1/*/*"))
