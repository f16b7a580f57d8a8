"""Wheels: the targets that they keep, and their `jit` extra."""

import zipfile

import pytest

import cubinet
from forgery import Forgery
from workspace import MANIFEST, SCALE


def test_a_wheel_holds_the_same_bundle_or_the_one_that_a_build_for_its_targets_gives(ws):
    def packed(*options):
        wheel = ws.json("wheel", "both.cubinet", "--name=k", "--version=1", "-o", "dist", *options)["wheel"]
        return zipfile.Path(ws / wheel, "k/kernels.cubinet").read_bytes()

    ws.build("--arch=80", "--arch=90")
    both = ws.bundle.rename(ws / "both.cubinet")
    assert packed() == both.read_bytes()
    ws.build("--arch=90")
    assert packed("--arch=90") == ws.bundle.read_bytes()


def test_the_command_says_what_source_it_ships_and_which_driver_it_needs(ws):
    theirs = "/* Copyright (c) 2017 - 2025 Acme Corp. All rights reserved.\n * copyright notice, and so on */\n"
    ws.write({"vendor/acme/a.h": theirs + '#include "b.h"\n', "vendor/acme/b.h": theirs, "vendor/acme/unused.h": "//"})
    ws.write({"k.cu": "#include <acme/a.h>\n" + SCALE, "kernels.yaml": MANIFEST + "include_dirs: [vendor]"})
    command = "wheel", "out.cubinet", "--name=k", "--version=1", "-o", "dist"
    least_driver = ws.build()["least_driver"]
    size = 2 * len(theirs) + len('#include "b.h"\n')
    printed = ws.cli(*command).stdout
    assert f"(CUDA {least_driver}) or newer" in printed
    assert f"it ships 3 source files ({size + (ws / 'k.cu').stat().st_size} B)" in printed
    assert f"2 files ({size} B) from include dirs: acme/\n" in printed
    assert ws.json(*command)["sources"]["by_copyright"] == {"Acme Corp": {"files": 2, "size": size}}
    ws.build("--no-sources")
    assert "it ships no source files\n" in ws.cli(*command).stdout


def install(ws):
    """Unpack the bundle's wheel in `site`, and return its extra's lines."""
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
        forgery = Forgery(ws.bundle)
        forgery.root["toolchain"]["nvcc"] = version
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
