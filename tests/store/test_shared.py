"""The shared store, on a folder, on nginx with WebDAV, and on SeaweedFS's S3."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from obstore.store import S3Store

import cubinet_build
from cubinet.store import backends
from cubinet.store.shared import SharedStore
from servers import free_ports, program, running
from workspace import MANIFEST, wait_until

TOKEN = "made-up-token-123"
NGINX = """\
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
  access_log off;
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  server {
    listen 127.0.0.1:PORT;
    root data;
    dav_methods PUT; create_full_put_path on; client_max_body_size 1g;
    if ($http_authorization != "Bearer TOKEN") { return 401; }
  }
}
"""


@pytest.fixture(scope="module")
def nginx(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nginx")
    [port] = free_ports(1)
    (folder / "nginx.conf").write_text(NGINX.replace("PORT", str(port)).replace("TOKEN", TOKEN))
    with running([program("nginx", "nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"], folder, port):
        yield {"CUBINET_REMOTE": f"http://127.0.0.1:{port}", "CUBINET_REMOTE_TOKEN": TOKEN}


@pytest.fixture(scope="module")
def seaweed(tmp_path_factory):
    weed = program("weed", "SeaweedFS")
    folder = tmp_path_factory.mktemp("seaweed")
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(8), strict=True))
    identity = {"name": "test", "credentials": [{"accessKey": "made-up", "secretKey": TOKEN}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = [weed, "server", "-s3", "-s3.config=s3.json", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += [
        "-master.volumeSizeLimitMB=16",
        "-master.telemetry=false",
        "-s3.port.iceberg=0",
    ]
    command += [f"-{name}={port}" for name, port in ports.items()]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    keys = {"access_key_id": "made-up", "secret_access_key": TOKEN, "region": "us-east-1", "endpoint": endpoint}

    def accepts_writes(name="ready"):
        try:
            S3Store("bucket", client_options={"allow_http": True}, **keys).put(name, bytes(1 << 16))
        except Exception:
            return False
        return True

    with running(command, folder, ports["s3.port"]), ThreadPoolExecutor() as pool:
        wait_until(accepts_writes)
        # A new server takes one write at once, but holds up the next ones for some 20 s while it makes volumes.
        wait_until(lambda: all(pool.map(accepts_writes, "abcd")))
        yield {"CUBINET_REMOTE": "s3://bucket", **{f"AWS_{name.upper()}": value for name, value in keys.items()}}


@pytest.fixture
def folder(tmp_path):
    return {"CUBINET_REMOTE": str(tmp_path)}


@pytest.fixture
def machine(tmp_path):
    """The environment of a machine with a store of its own."""
    return lambda name, **more: {"CUBINET_CACHE": tmp_path / name, **more}


@pytest.mark.parametrize("kind", ["folder", "nginx", "seaweed"])
def test_machines_share_images(ws, request, machine, kind):
    ws.env = dict(request.getfixturevalue(kind))
    ws.env["CUBINET_REMOTE"] += "/team"
    ws.write({"small.yaml": MANIFEST.replace("[1, 2]", "1"), "kernels.yaml": MANIFEST.replace("sm_80", "8.0+PTX")})
    assert ws.build(env=machine("reader", CUBINET_REMOTE_READONLY=1))["compiled"] == 2
    expected = ws.bundle.read_bytes()
    first = ws.cli("build", "kernels.yaml", "-o", "out.cubinet", env=machine("first"))
    assert "2 images compiled" in first.stdout
    assert "warning" not in first.stderr
    ws.bundle.unlink()
    counts = ws.build(env=machine("second"))
    assert (counts["compiled"], counts["fetched"], ws.bundle.read_bytes()) == (0, 2, expected)
    assert ws.build(env=machine("second"))["fetched"] == 0

    ws.cli("build", "small.yaml", "-o", "small.cubinet", env=machine("first"))
    code = (
        "import cubinet; print(cubinet.open('small.cubinet', jit='on').kernel('scale', T='int', N={}).image(80).origin)"
    )
    assert ws.python(code.format(2), env=machine("server", CUBINET_NVCC="none")).stdout == "store\n"
    for name in "one", "two":  # a runtime never writes
        assert ws.python(code.format(3), env=machine(name)).stdout == "jit\n"


def test_a_warm_machine_fills_a_new_store_and_damage_there_is_repaired(ws, machine, tmp_path):
    ws.build()
    ws.env["CUBINET_REMOTE"] = shared = tmp_path / "shared"
    assert ws.build()["compiled"] == 0
    assert ws.build(env=machine("a"))["fetched"] == 1
    for path in shared.glob("v1/*/*"):
        path.write_bytes(path.read_bytes()[:-1])
    assert ws.build(env=machine("b"))["compiled"] == 1
    assert ws.build(env=machine("c"))["fetched"] == 1


def test_a_wrong_token_is_one_warning_that_keeps_it_secret(ws, nginx):
    env = {**nginx, "CUBINET_REMOTE_TOKEN": "wrong-secret", "CUBINET_DEBUG": "cc,ld,phases"}
    result = ws.cli("build", "kernels.yaml", "-o", "out.cubinet", "--arch", "8.0+PTX", env=env)
    assert result.stderr.count("HTTP 401 for GET; check CUBINET_REMOTE_TOKEN") == 1
    assert "wrong-secret" not in result.stdout + result.stderr


@pytest.mark.parametrize("url", ["http://me:secret@127.0.0.1:{}/x?key=secret", "s3://bucket/x"])
@pytest.mark.parametrize("fault", ["outage", "hang"])
def test_an_outage_or_a_hang_is_a_miss_with_one_warning(ws, url, fault):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        port = server.getsockname()[1]
        if fault == "hang":
            server.listen()
        env = {"CUBINET_REMOTE": url.format(port), "AWS_ENDPOINT": f"http://127.0.0.1:{port}", "AWS_REGION": "x"}
        env |= {"AWS_ACCESS_KEY_ID": "made-up", "AWS_SECRET_ACCESS_KEY": "secret"}
        result = ws.cli("build", "kernels.yaml", "-o", "out.cubinet", "--arch", "8.0+PTX", env=env)
    assert result.stderr.count("warning: cannot use the shared store") == result.stderr.count("warning") == 1
    assert "secret" not in result.stderr
    assert "2 images compiled" in result.stdout


@pytest.mark.parametrize(
    "url",
    [
        "http://ci:secret/x@127.0.0.1:{}/c",
        "http://127.0.0.1:{}/c?sig=a@secret",
        "ci:secret@127.0.0.1:{}",
        "127.0.0.1:{}/c",
        "http://127.0.0.1:{}/c?sig=secret here",
    ],
)
def test_a_garbled_address_is_one_warning_that_quotes_no_secret(url):
    warnings = []
    remote = SharedStore(url.format(*free_ports(1)), True, warnings.append)
    assert (remote.get("0" * 64), remote.put("0" * 64, b"x")) == (None, False)
    [warning] = warnings
    assert "secret" not in warning


def test_images_are_fetched_in_parallel(ws, machine, tmp_path, monkeypatch):
    monkeypatch.setenv("CUBINET_REMOTE", str(tmp_path / "shared"))
    ws.write({"kernels.yaml": MANIFEST.replace("sm_80", "8.0+PTX")}).build(env=machine("first"))
    together = threading.Barrier(2)
    get = backends.FolderBackend.get

    def meet(self, name):
        data = b"".join(get(self, name))
        if b'"fatbin"' in data:
            together.wait(4)
        yield data

    monkeypatch.setattr(backends.FolderBackend, "get", meet)
    cubinet_build.build(ws / "kernels.yaml", ws.bundle)
    assert not together.broken


def test_a_server_that_drips_is_given_up_on(monkeypatch):
    monkeypatch.setattr("cubinet.store.shared.PATIENCE_SECONDS", 0.3)
    done = threading.Event()
    warnings = []

    def drip():
        with server.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n")
            while not done.wait(0.02):
                connection.sendall(b"x")

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=drip, daemon=True).start()
        remote = SharedStore(f"http://127.0.0.1:{server.getsockname()[1]}", True, warnings.append)
        assert [remote.get("0" * 64), remote.get("1" * 64)] == [None, None]
        done.set()
    [warning] = warnings
    assert "did not answer in time" in warning


def test_a_store_that_refuses_writes_is_still_read(ws, machine, tmp_path):
    ws.env["CUBINET_REMOTE"] = shared = tmp_path / "shared"
    ws.build()
    for name in (f"{number:02x}" for number in range(256)):
        if not (shared / "v1" / name).exists():
            (shared / "v1" / name).symlink_to("nowhere")
    arguments = "build", "kernels.yaml", "-o", "out.cubinet", *(f"--arch={arch}" for arch in (80, 86, 89, 90))
    result = ws.cli(*arguments, env=machine("other"))
    assert result.stderr.count("cannot write to the shared store") == 1
    assert "1 of them from the shared store" in result.stdout
