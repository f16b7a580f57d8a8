"""The one record of an output's last build: what it decides, what it explains, and what its loss costs."""

import shutil

from cubinet.store import LocalStore
from cubinet_build._engine import BuildRecord, load_record, save_record, why_outdated
from workspace import MANIFEST, SCONSTRUCT

WHEEL = "dist/k-1-py3-none-any.whl"


def records_in(store):
    return [path for path in store.glob("v1/*/*") if b'"output_digest"' in path.read_bytes()]


def identity(path):
    """What changes when a file is replaced, even by the same bytes."""
    status = path.stat()
    return status.st_ino, status.st_mtime_ns


def test_each_output_has_one_record_however_often_it_is_built(ws, store):
    ws.build()
    ws.build("--no-sources")
    assert len(records_in(store)) == 1
    ws.cli("build", "kernels.yaml", "-o", "other.cubinet")
    assert len(records_in(store)) == 2


def test_a_lost_or_damaged_record_costs_no_compile(ws, store):
    ws.build()
    bundle = ws.bundle.read_bytes()
    [record] = records_in(store)
    whole = record.read_bytes()
    for damage in (
        record.unlink,
        lambda: record.write_bytes(whole[: len(whole) // 2]),
        lambda: LocalStore().put(record.name, b'{"inputs": "of another shape"}\n'),
    ):
        damage()
        assert ws.build()["compiled"] == 0
        assert ws.bundle.read_bytes() == bundle
        assert record.read_bytes() == whole


def test_a_record_does_not_vouch_for_another_builds_bundle(ws, store):
    """As when a build is killed after it has replaced the bundle, but before it has saved its record."""
    ws.build()
    bundle = ws.bundle.read_bytes()
    [record] = records_in(store)
    first_record = record.read_bytes()
    ws.build("--no-sources")
    record.write_bytes(first_record)
    ws.build()
    assert ws.bundle.read_bytes() == bundle


def test_a_bundle_that_is_right_is_not_replaced(ws, store):
    ws.build()
    written = identity(ws.bundle)

    ws.write({"kernels.yaml": MANIFEST + "# a comment\n"})
    assert "plan:" in ws.scons("-n", env={"CUBINET_DEBUG": "phases"}).stderr
    for is_planned in True, False:  # the first build records the new manifest, which the dry run did not
        result = ws.cli("build", "kernels.yaml", "-o", "out.cubinet", env={"CUBINET_DEBUG": "phases"})
        assert ("plan:" in result.stderr) == is_planned

    [image] = [path for path in store.glob("v1/*/*") if b'"fatbin"' in path.read_bytes()]
    image.unlink()
    assert ws.build()["compiled"] == 1

    shared = ws / "shared"
    ws.build(env={"CUBINET_REMOTE": shared, "CUBINET_REMOTE_KEY": "a secret of some length"})
    assert list(shared.rglob(image.name))
    assert b"a secret" not in records_in(store)[0].read_bytes()
    assert identity(ws.bundle) == written


def test_explain_says_why_a_bundle_and_a_wheel_are_written(ws):
    def reasons():
        lines = ws.scons("--debug=explain").stdout.splitlines()
        marker = "' is not what its inputs now give: "
        return dict(line.removeprefix("scons: `").split(marker) for line in lines if marker in line)

    ws.write({"SConstruct": SCONSTRUCT + 'env.KernelWheel("dist", bundle, name="k", version="1")'}).scons()
    ws.edit("SConstruct", '.yaml"', '.yaml", ship_sources=False')
    assert reasons() == {"out.cubinet": "its ship_sources changed", WHEEL: "its bundle changed"}
    ws.write({"out.cubinet": b""})
    assert reasons() == {"out.cubinet": "it is not the file that the last build wrote"}


def test_a_record_belongs_to_the_outputs_real_path(ws):
    ws.build()
    (ws / "link.cubinet").symlink_to("out.cubinet")
    shutil.copy(ws.bundle, ws / "copy.cubinet")
    record = load_record(LocalStore(), str(ws / "link.cubinet"))
    assert why_outdated(record, record.inputs, str(ws.bundle)) is None
    assert why_outdated(record, {**record.inputs, "mode": "debug"}, str(ws.bundle)) == "its mode changed"
    assert load_record(LocalStore(), str(ws / "copy.cubinet")) is None


def test_a_record_that_would_fill_the_store_is_not_kept(store, monkeypatch):
    monkeypatch.setenv("CUBINET_CACHE_SIZE", "1K")
    save_record(LocalStore(), "small", BuildRecord({}, "digest"))
    save_record(LocalStore(), "large", BuildRecord({}, "digest", image_fields=b" " * 1024))
    assert load_record(LocalStore(), "small") == BuildRecord({}, "digest")
    assert load_record(LocalStore(), "large") is None
