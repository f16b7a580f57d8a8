"""What the miss log records when a JIT fails, and how a damaged or a huge log is read."""

import fcntl
import json
import tracemalloc

import pytest

import cubinet
from cubinet.formats import misses
from workspace import SCALE, Workspace

LINE = b'{"format":1,"gpu":"sm_80","missing":["variant"],"name":"scale","params":{"N":"7","T":"int"}}\n'


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("misses"), {"k.cu": "#include <sys/types.h>\n" + SCALE})
    ws.build()
    return ws


def failures(built, ws, monkeypatch, **params):
    """Ask twice for a variant whose JIT fails. Return whether each record is of a failure."""
    monkeypatch.setenv("CUBINET_MISSES", str(ws / "log"))
    kernel = built.open().kernel("scale", **{"T": "int", "N": 9, **params})
    for _ in range(2):
        with pytest.raises(cubinet.CompileError):
            kernel.image(80)
    return [misses.decode(line).failed for line in misses.lines(ws / "log")]


@pytest.mark.parametrize(
    "fault", ["ulimit -f 200", "ulimit -f 200; trap '' XFSZ", "ulimit -v 60000", "ulimit -n 4", "kill -9 $$", "exit 1"]
)
def test_a_compile_that_could_not_finish_is_not_logged_as_failed(built, ws, monkeypatch, fault):
    ws.wrap_nvcc(fault)
    monkeypatch.setenv("CUBINET_NVCC", ws.env["CUBINET_NVCC"])
    assert failures(built, ws, monkeypatch) == [False]


def test_nor_is_one_that_only_nvrtc_rejects(built, ws, monkeypatch):
    monkeypatch.setenv("CUBINET_NVCC", "none")
    assert failures(built, ws, monkeypatch, T="flaot") == [False]


def test_a_rejection_is_logged_once(built, ws, monkeypatch):
    assert failures(built, ws, monkeypatch, T="flaot") == [False, True]


def test_each_kind_of_damaged_line_is_counted(ws):
    edits = [(b"variant", b"varjant"), (b'"variant"', b""), (b"int", b"i\xfft"), (b"sm_80", b"sm_8O"), (b":1", b":0")]
    bad = [bytes(9) + b"\n", *(LINE.replace(*edit) for edit in edits), b" " * (3 << 20) + LINE]
    result = ws.write({"log": b"".join([*bad, LINE, LINE[:30]])}).cli("misses", "log", "-o", "x.yaml", "--json")
    assert "log: skipped 8 damaged lines: 1, 2, 3, 4 and 4 more" in result.stderr
    report = json.loads(result.stdout)
    assert (report["damaged"], [row["count"] for row in report["variants"]]) == (8, [1])


def test_a_log_whose_only_record_is_cut_short_is_still_a_log(ws):
    misses.append(ws / "whole", misses.Miss("scale", {}, "sm_80", ["arch"], driver=12040, needs=13000))
    ws.write({"log": (ws / "whole").read_bytes()[:30]})
    assert ws.json("misses", "log", "-o", "x.yaml")["damaged"] == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_a_log_that_an_editor_saved(tmp_path, encoding):
    (tmp_path / "log").write_bytes((2 * LINE).decode().replace("\n", "\r\n").encode(encoding))
    assert [misses.decode(line).name for line in misses.lines(tmp_path / "log")] == ["scale"] * 2


def test_a_log_is_never_held_whole(tmp_path):
    (tmp_path / "log").write_bytes(LINE * 50_000 + bytes(20 << 20))
    tracemalloc.start()
    try:
        assert sum(1 for _ in misses.lines(tmp_path / "log")) == 50_001
        assert tracemalloc.get_traced_memory()[1] < 6 << 20
    finally:
        tracemalloc.stop()


def test_a_writer_waits_for_no_suspended_one_and_spoils_no_bundle(built, tmp_path):
    miss = misses.decode(LINE.decode())
    with open(tmp_path / "log", "wb") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        misses.append(tmp_path / "log", miss)
    assert (tmp_path / "log").read_bytes() == LINE.replace(b'"format":1', b'"format":2')
    with pytest.raises(OSError, match="it is a bundle"):
        misses.append(built.bundle, miss)
