"""Every command that reads a bundle takes a wheel too, whatever packed it and however many bundles it has."""

import zipfile

import pytest

from workspace import ROOT

FROZEN = ROOT / "tests" / "frozen"
FIRST = (FROZEN / "format1.cubinet").read_bytes()
SECOND = (FROZEN / "format2.cubinet").read_bytes()
PROJECT_MEMBERS = {"lib/a.cubinet": FIRST, "lib/data/kernels.bin": SECOND}


def pack(ws, name, members):
    """Write a wheel as a build backend would."""
    with zipfile.ZipFile(ws / name, "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.writestr("lib/", "")
        wheel.writestr("lib/__init__.py", "")
        for member, content in members.items():
            wheel.writestr(member, content)


@pytest.mark.parametrize("wheel", sorted(FROZEN.glob("*.whl")), ids=lambda path: path.name)
def test_a_wheel_gives_what_its_bundle_does(ws, wheel):
    with zipfile.ZipFile(wheel) as archive:
        [member] = [name for name in archive.namelist() if name.endswith(".cubinet")]
        ws.write({"out.cubinet": archive.read(member)})
    key = ws.json("list", wheel)[-1]["key"]
    commands = [["list"], ["verify"], ["coverage", "--gpu=80"], ["show", key]]
    if not wheel.name.startswith("frozen_all"):  # which ships no sources
        commands.append(["plan"])
    for command, *more in commands:
        assert ws.json(command, wheel, *more) == ws.json(command, "out.cubinet", *more)
    assert ws.cli("diff", wheel, "out.cubinet").stdout == "no differences\n"


def test_each_of_several_bundles_is_reported_and_can_be_named(ws):
    pack(ws, "my lib.whl", PROJECT_MEMBERS)
    labels = [f"my lib.whl/{member}" for member in PROJECT_MEMBERS]
    listed = ws.json("list", "my lib.whl")
    assert [row["bundle"] for row in listed] == [labels[0]] * 5 + [labels[1]] * 8
    assert [row["key"] for row in ws.json("list", labels[1])] == [row["key"] for row in listed[5:]]
    assert [(row["bundle"], row["ok"]) for row in ws.json("verify", "my lib.whl")] == [(name, True) for name in labels]
    assert {row["bundle"] for row in ws.json("coverage", "my lib.whl", "--gpu=75", status=1)} == set(labels)
    assert f"\n\n{labels[1]}:\n" in ws.cli("list", "my lib.whl").stdout
    assert ws.json("show", "my lib.whl", "shift")["kind"] == "launcher"
    assert len(ws.json("plan", "my lib.whl")) == 13
    assert "did you mean 'lib/a.cubinet'?" in ws.cli("list", "my lib.whl/lib/b.cubinet", status=2).stderr

    pack(ws, "twice.whl", {"a.cubinet": FIRST, "b.cubinet": FIRST})
    assert "\n  twice.whl/b.cubinet plain\n" in ws.cli("show", "twice.whl", "plain", status=2).stderr


def test_diff_pairs_the_bundles_of_two_wheels_by_their_place(ws):
    pack(ws, "old.whl", PROJECT_MEMBERS)
    pack(ws, "new.whl", {"lib/a.cubinet": SECOND, "lib/b.cubinet": FIRST})
    changed, added, removed = ws.json("diff", "old.whl", "new.whl")
    assert (changed["bundle"], len(changed["added"]), len(changed["removed"])) == ("lib/a.cubinet", 8, 5)
    assert added == {"bundle": "lib/b.cubinet", "only_in": "new.whl"}
    assert removed == {"bundle": "lib/data/kernels.bin", "only_in": "old.whl"}
    message = ws.cli("diff", "old.whl", FROZEN / "format1.cubinet", status=2).stderr
    assert "old.whl holds 2 bundles; name one of them:\n  old.whl/lib/a.cubinet\n" in message


@pytest.mark.slow
def test_a_wheel_is_rebuilt_and_retargeted(ws):
    ws.build()
    pack(ws, "lib.whl", {"lib/k.cubinet": ws.bundle.read_bytes()})
    assert ws.json("verify", "lib.whl", "--rebuild")["rebuilt"]
    ws.cli("build", "lib.whl", "-o", "again.cubinet")
    assert (ws / "again.cubinet").read_bytes() == ws.bundle.read_bytes()


def test_a_wheel_with_no_bundle_or_with_damage_is_an_error(ws):
    pack(ws, "none.whl", {})
    pack(ws, "bad.whl", {"lib/k.cubinet": FIRST[:-9]})
    pack(ws, "whole.whl", PROJECT_MEMBERS)
    whole = (ws / "whole.whl").read_bytes()
    ws.write({"short.whl": whole[:-30], "flipped.whl": whole[:900] + bytes(50) + whole[950:]})
    messages = {
        "none.whl": "none.whl: the wheel holds no cubinet bundle",
        "bad.whl": "bad.whl/lib/k.cubinet: not a cubinet bundle",
        "short.whl": "short.whl: not a wheel, or damaged",
        "flipped.whl": "flipped.whl: not a wheel, or damaged",
        "missing.whl": "missing.whl: cannot read the wheel: No such file",
    }
    for name, message in messages.items():
        for command in "list", "verify", "coverage", "plan":
            assert message in ws.cli(command, name, status=1).stderr
