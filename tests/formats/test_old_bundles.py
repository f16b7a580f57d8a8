"""Bundles of formats 1 and 2 give today's records, and work in every command. `test_frozen.py` launches from them."""

import json
import zipfile

import pytest

import cubinet
from cubinet.formats import BundleReader
from forgery import Forgery
from workspace import ROOT

FORMAT_1 = ROOT / "tests/frozen/format1.cubinet"
FORMAT_2 = ROOT / "tests/frozen/format2.cubinet"
each_sample = pytest.mark.parametrize("sample", [FORMAT_1, FORMAT_2], ids=["format 1", "format 2"])


def opened(path):
    return BundleReader(str(path), path.name)


def images(reader):
    """Return all that is known of each variant for each target, with its code."""
    known = {}
    for variant, placements in reader.variants():
        for placement in placements:
            code = [reader.member(name) for name in reader.code_members(placement.image)]
            known[variant.key, str(placement.arch)] = (placement.least_driver, reader.facts(placement), code)
    return known


def packed(ws, bundle, *options):
    """Make a wheel of `bundle`, and return its name and the path of the bundle that it holds."""
    wheel = ws.json("wheel", bundle, "--name=k", "--version=1", "-o", "dist", *options)["wheel"]
    ws.write({"packed.cubinet": zipfile.Path(ws / wheel, "k/kernels.cubinet").read_bytes()})
    return wheel, ws / "packed.cubinet"


def test_old_entries_have_todays_fields():
    scale = opened(FORMAT_1).entry("scale")
    assert (scale.shard, scale.launcher, scale.host, scale.requires, scale.fixed_defines) == (16, False, (), (), {})
    reader = opened(FORMAT_2)
    assert {entry.shard for entry in reader.entries()} == {0}
    assert (reader.entry("shift").launcher, reader.entry("shift").host) == (True, ("total",))
    assert list(map(str, reader.entry("count").requires)) == ["sm_90"]


def test_the_defines_that_format_2_calls_steady_are_fixed(tmp_path):
    forgery = Forgery(FORMAT_2)
    forgery.edit("entries", lambda entries: entries["fill"].update(steady={"WIDE": "1"}))
    assert opened(forgery.save(tmp_path / "steady.cubinet")).entry("fill").fixed_defines == {"WIDE": "1"}


@each_sample
def test_a_wheel_holds_the_same_facts_and_code_in_the_newest_format(ws, sample):
    _, path = packed(ws, sample)
    old = opened(sample)
    new = opened(path)
    assert new.format == 3
    assert (new.mode, new.toolchain, new.entries()) == (old.mode, old.toolchain, old.entries())
    assert images(new) == images(old)
    ws.cli("verify", path)
    assert ws.json("list", path) == ws.json("list", sample)
    differences = ws.json("diff", sample, path)
    assert [differences[kind] for kind in ("inputs", "added", "removed", "changed")] == [[], [], [], []]
    converted = path.read_bytes()
    assert packed(ws, path)[1].read_bytes() == converted


@pytest.mark.parametrize(
    ("sample", "archs", "platform"),
    [(FORMAT_1, ["compute_80"], "any"), (FORMAT_2, ["sm_80", "compute_90:sm_100"], "manylinux_2_17_x86_64")],
)
def test_a_wheel_can_keep_only_some_targets(ws, sample, archs, platform):
    wheel, path = packed(ws, sample, *(f"--arch={arch}" for arch in archs))
    assert wheel == f"dist/k-1-py3-none-{platform}.whl"
    ws.cli("verify", path)
    wanted = {(key, arch): image for (key, arch), image in images(opened(sample)).items() if arch in archs}
    assert images(opened(path)) == wanted


@each_sample
def test_a_rebuild_says_that_another_recipe_built_it(ws, sample):
    message = ws.cli("verify", "--rebuild", sample, status=1).stderr
    assert "was built with another toolchain, so a rebuild proves nothing" in message
    assert "recipe changed from" in message


def test_a_format_2_bundle_can_be_extended(ws):
    ws.write({"more.yaml": "extend: {fill: [{W: 3, WIDE: 1}]}"})
    ws.cli("build", FORMAT_2, "more.yaml", "-o", "out.cubinet")
    new = opened(ws.bundle)
    assert new.format == 3
    assert images(new).keys() > images(opened(FORMAT_2)).keys()
    assert ws.open(jit="off").kernel("fill", W=3, WIDE=1).image(80).origin == "bundle"


def test_a_large_old_table_is_read_a_slot_at_a_time(tmp_path):
    """Format 2 put each slot on its own line if there were over 128."""
    forgery = Forgery(FORMAT_2)
    for name in [name for name in forgery.members if name.startswith("images") and name.endswith(".json")]:
        table = json.loads(forgery.members[name])
        lines = [json.dumps(slot) for slot in table["kernels"]] + ["damaged"] * 128
        slots = '"kernels":[\n' + ",\n".join(lines) + "\n]"
        forgery.replace(name, json.dumps(table | {"kernels": []}).replace('"kernels": []', slots).encode())
    assert images(opened(forgery.save(tmp_path / "large.cubinet"))) == images(opened(FORMAT_2))


def test_an_old_parameter_that_does_not_match_its_layout_is_refused(tmp_path):
    def shrink_structs(table):
        for signature in table["signatures"]:
            for row in signature:
                if row[4] == "struct":
                    row[2] -= 1

    forgery = Forgery(FORMAT_2)
    forgery.edit("images", shrink_structs)
    kernel = cubinet.open(forgery.save(tmp_path / "forged.cubinet"), jit="off").kernel("fill", W=2, WIDE=None)
    with pytest.raises(cubinet.BundleError, match="is damaged: a parameter does not match its layout"):
        kernel.image(80)
