"""Wheels: their `jit` extra, and bundles that a later cubinet wrote."""

import json
import zipfile

import pytest

import cubinet
from forgery import Forgery, digest
from workspace import MANIFEST, SCALE


def grow(forgery):
    """Adds to every kind of object and row, and adds a member."""

    def table(content):
        content["later"] = 1
        content["kernels"][0]["later"] = 2
        content["signatures"][0][0].append(3)

    forgery.edit("images", table)
    forgery.edit("entries", lambda bucket: bucket["scale"].update(later=4))
    forgery.edit("variants", lambda bucket: [row.append(5) for row in bucket.values()])
    forgery.root["later"] = 6
    for row in forgery.root["images"]:
        row.append(7)
    forgery.members[f"later/{digest(b'8')}.bin"] = b"8"


def test_what_this_cubinet_does_not_know_is_passed_over_and_carried_through(ws):
    ws.build("--arch=80", "--arch=90")
    grow(forgery := Forgery(ws.bundle))
    forgery.save(ws.bundle)
    ws.cli("verify", "out.cubinet")
    assert ws.open().kernel("scale", T="int", N=1).image(80).origin == "bundle"

    wheel = ws.json("wheel", "out.cubinet", "--name=k", "--version=1", "-o", "dist", "--arch=90")["wheel"]
    ws.write({"sliced.cubinet": zipfile.Path(ws / wheel, "k/kernels.cubinet").read_bytes()})
    ws.cli("verify", "sliced.cubinet")
    sliced = Forgery(ws / "sliced.cubinet")
    table, entries, variants = (
        json.loads(sliced.members[sliced.find(name)]) for name in ("images", "entries", "variants")
    )
    [[arch, _, _, added]] = sliced.root["images"]
    assert (table["later"], table["kernels"][0]["later"], table["signatures"][0][0][-1]) == (1, 2, 3)
    assert (entries["scale"]["later"], {row[-1] for row in variants.values()}) == (4, {5})
    assert (sliced.root["later"], arch, added, sliced.members[sliced.find("later", "")]) == (6, "sm_90", 7, b"8")


def install(ws):
    """Unpacks the bundle's wheel in `site`, and returns its extra's lines."""
    wheel = ws.json("wheel", "out.cubinet", "--name=my-kernels", "--version=1", "-o", "dist")["wheel"]
    with zipfile.ZipFile(ws / wheel) as archive:
        archive.extractall(ws / "site")
    return [line for line in (ws / "site/my_kernels-1.dist-info/METADATA").read_text().splitlines() if "jit" in line]


def test_the_jit_extra_has_the_compiler_that_the_bundle_needs(ws):
    def extra(names):
        return ["Provides-Extra: jit", f'Requires-Dist: cubinet[{names}]; extra == "jit"']

    ws.build("--no-sources")
    assert install(ws) == []
    ws.build()
    for version, name in ("13.0.88", "nvrtc"), ("12.8.93", "nvrtc-cu12"):
        (forgery := Forgery(ws.bundle)).root["toolchain"]["nvcc"] = version
        forgery.save(ws.bundle)
        assert install(ws) == extra(name)
    ws.write({"k.cu": SCALE + "void go() {}", "kernels.yaml": MANIFEST + "launchers: {go: {source: k.cu}}"}).build()
    assert install(ws) == extra("nvcc,nvrtc")


def test_a_miss_with_no_compiler_names_the_extra(ws, monkeypatch):
    ws.build()
    install(ws)
    monkeypatch.syspath_prepend(ws / "site")
    monkeypatch.setenv("CUBINET_NVCC", "none")
    monkeypatch.setattr("cubinet.compiler.nvrtc.compiler.installs", list)
    with pytest.raises(cubinet.ToolchainError, match=r'pip install "my-kernels\[jit\]"'):
        cubinet.open(ws / "site/my_kernels/kernels.cubinet").kernel("scale", T="int", N=9).image(80)
