"""`cubinet build --depfile`, and the examples that use it under the real Make, Ninja and CMake."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import cubinet
from manual import blocks
from workspace import MANIFEST, ROOT, SCALE, Workspace, real_nvcc

ALWAYS = "cubinet-checks-every-time"
PATH = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
needs_make = pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")


@pytest.fixture(autouse=True)
def outside_make(monkeypatch):
    """The suite itself may be started by Make."""
    for name in "MAKELEVEL", "MAKEFLAGS":
        monkeypatch.delenv(name, raising=False)


def inputs(ws):
    """Build, and return the words of the rule after its target."""
    ws.build("--depfile", "out.d")
    rule, *empty_rules = (ws / "out.d").read_text().replace(" \\\n  ", "\0").splitlines()
    target, *words = rule.split("\0")
    assert target == "out.cubinet:"
    assert empty_rules == [f"{word}:" for word in words]
    return words


def relative(words):
    return {word for word in words if not word.startswith("/")}


def test_the_rule_has_every_input_whether_or_not_there_was_work(ws):
    manifest = MANIFEST + "    include_dirs: [first, second]\n    headers: ['listed/**/*.h']\n"
    ws.write({"kernels.yaml": manifest, "k.cu": '#include "a b#$.h"\n#include <b.h>\n' + SCALE, "unused.h": ""})
    ws.write({"a b#$.h": "", "first/unused.h": "", "second/b.h": "", "listed/deep/c.h": ""})
    words = inputs(ws)
    files = {"kernels.yaml", "k.cu", r"a\ b\#$$.h", "second/b.h", "listed/deep/c.h"}
    assert relative(words) == files | {"first", "listed", "listed/deep"}
    assert real_nvcc() in words
    assert any(word.endswith("/cuda_runtime.h") for word in words)

    (ws / "out.d").unlink()
    os.utime(ws.bundle, (1, 1))
    assert inputs(ws) == words
    assert ws.bundle.stat().st_mtime_ns >= (ws / "out.d").stat().st_mtime_ns
    assert ws.build("--depfile", "out.d")["compiled"] == 0
    assert inputs(ws) == words


def test_a_name_that_make_would_misread_makes_the_rule_always_run(ws):
    ws.write({"k.cu": '#include "a=b.h"\n' + SCALE, "a=b.h": ""})
    assert relative(inputs(ws)) == {"kernels.yaml", "k.cu", ALWAYS}


def test_a_target_that_make_would_misread_is_refused(ws):
    command = "build", "kernels.yaml", "-o", "arch=80/out.cubinet", "--depfile", "out.d"
    assert "a make rule cannot have arch=80/out.cubinet as its target" in ws.cli(*command, status=2).stderr


def test_the_folder_of_an_optional_header_is_an_input(ws):
    ws.write({"k.cu": '#include "sub/a.h"\n' + SCALE, "sub/a.h": '#if __has_include("local.h")\n#endif\n'})
    assert relative(inputs(ws)) == {"kernels.yaml", "k.cu", "sub/a.h", "sub"}


@needs_make
def test_make_sees_a_new_header_in_the_folder_that_it_writes_to(ws):
    source = '#include "a.h"\n#include "deep/b.h"\n#include "memory"\n#if __has_include("local.h")\n#endif\n'
    ws.write({"k.cu": source + SCALE, "inc/a.h": "", "inc/deep/b.h": "", "inc/memory": "", "memory/unused.h": ""})
    ws.write({"kernels.yaml": MANIFEST + "include_dirs: [inc]\n"})
    rule = "out.cubinet:\n\tcubinet build kernels.yaml -o $@ --depfile out.d\n-include out.d\n"
    (ws / "Makefile").write_text(rule)

    def make(*options):
        return subprocess.run(["make", *options], cwd=ws.root, env={**os.environ, "PATH": PATH}).returncode

    assert make() == 0
    ws.write({"unrelated.h": "", "inc/unrelated.h": ""})
    assert make("--question") == 0
    for name in "a.h", "local.h", "deep/b.h":
        ws.write({name: ""})
        os.utime(ws / name, (1, 1))  # as when it is moved here
        assert make("--question") == 1
        (ws / name).unlink()


def test_a_folder_that_the_build_writes_to_makes_the_rule_always_run(ws):
    ws.write({"k.cu": '#include "a.h"\n' + SCALE, "inc/a.h": "", "kernels.yaml": MANIFEST + "include_dirs: [inc]\n"})
    assert relative(inputs(ws)) == {"kernels.yaml", "k.cu", "inc/a.h", ALWAYS}
    os.utime(ws.bundle, (1, 1))
    inputs(ws)
    assert ws.bundle.stat().st_mtime == 1


def test_a_header_that_appears_during_the_build_is_newer_than_the_bundle(ws):
    ws.write({"k.cu": "#include <a.h>\n" + SCALE, "first/unused.h": "", "second/a.h": ""})
    ws.write({"kernels.yaml": MANIFEST + "include_dirs: [first, second]\n"})
    ws.wrap_nvcc(f"touch {ws / 'first'}")
    inputs(ws)
    assert ws.bundle.stat().st_mtime_ns < (ws / "first").stat().st_mtime_ns


def test_an_edit_during_the_build_is_newer_than_the_bundle(ws):
    ws.wrap_nvcc(f"echo >> {ws / 'k.cu'}")
    inputs(ws)
    assert ws.bundle.stat().st_mtime_ns < (ws / "k.cu").stat().st_mtime_ns


def test_it_replaces_no_other_file(ws):
    assert "will not overwrite kernels.yaml, which is no depfile" in ws.failure("--depfile=kernels.yaml", status=2)
    assert "name another depfile" in ws.failure("--depfile=./out.cubinet", status=2)
    assert (ws / "kernels.yaml").read_text() == MANIFEST


def test_the_manual_shows_the_examples():
    assert blocks("how-to/build.md", "make") == [(ROOT / "examples/make/Makefile").read_text()]
    assert blocks("how-to/build.md", "cmake") == [(ROOT / "examples/cmake/CMakeLists.txt").read_text()]


def run_in(ws, *command):
    done = subprocess.run(command, cwd=ws.root, env={**os.environ, "PATH": PATH}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def value_in(bundle):
    return cubinet.open(bundle).kernel("fill", T="int").image(80).constants["value"]


@pytest.mark.slow
@pytest.mark.parametrize("generator", [pytest.param("Unix Makefiles", marks=needs_make), "Ninja"])
def test_cmake_sees_a_new_header_when_it_builds_among_the_sources(ws, generator):
    shutil.copytree(ROOT / "examples/cmake", ws.root, dirs_exist_ok=True)
    ws.edit("kernels.yaml", "    source:", "    constants: {value: VALUE}\n    include_dirs: [inc]\n    source:")
    ws.edit("index.cuh", "#pragma once\n", '#include "value.h"\n')
    ws.write({"inc/value.h": "#define VALUE 1\n"})
    with open(ws / "CMakeLists.txt", "a") as file:
        file.write('add_custom_command(OUTPUT after COMMAND touch after DEPENDS "${bundle}" COMMENT "what follows")\n')
        file.write("add_custom_target(last ALL DEPENDS after)\nadd_dependencies(last kernels)\n")
    run_in(ws, "cmake", "-G", generator, ".")
    assert "what follows" in run_in(ws, "cmake", "--build", ".")
    assert "what follows" not in run_in(ws, "cmake", "--build", ".")

    ws.write({"value.h": "#define VALUE 2\n"})
    assert "what follows" in run_in(ws, "cmake", "--build", ".")
    assert value_in(ws / "kernels.cubinet") == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "generator", [pytest.param(None, marks=needs_make), pytest.param("Unix Makefiles", marks=needs_make), "Ninja"]
)
def test_the_examples_build_just_when_an_input_changes(tmp_path, generator):
    ws = Workspace(tmp_path / "my prójèct")
    shutil.copytree(ROOT / "examples" / ("cmake" if generator else "make"), ws.root, dirs_exist_ok=True)
    bundle = ws / "build/kernels.cubinet"
    # With the other characters CMake runs the command every time.
    header = {None: "odd/a b#$:é.h", "Unix Makefiles": "odd/a b#$é.h", "Ninja": "odd/a bé.h"}[generator]

    def builds():
        return "variants" in (run_in(ws, "cmake", "--build", "build") if generator else run_in(ws, "make"))

    def changed(name):
        """Make a file newer than the bundle, even where the clock has not ticked since."""
        while (ws / name).stat().st_mtime_ns <= bundle.stat().st_mtime_ns:
            os.utime(ws / name)

    ws.edit("kernels.yaml", "    source:", "    constants: {value: VALUE}\n    headers: [more/*.h]\n    source:")
    ws.write({header: "#define VALUE 1\n", "more/a.h": ""})
    ws.edit("index.cuh", "#pragma once\n", f'#include "{header}"\n')
    if generator:
        run_in(ws, "cmake", "-G", generator, "-B", "build")
    assert builds()
    assert not builds()

    ws.edit(header, "1", "2")
    changed(header)
    assert builds()
    assert value_in(bundle) == 2
    changed("fill.cu")
    assert builds()
    assert not builds()

    ws.write({"more/new.h": "// a new header\n"})
    changed("more")
    assert builds()
    assert b"a new header" in bundle.read_bytes()

    (ws / header).unlink()
    ws.edit("index.cuh", f'#include "{header}"', "#define VALUE 3")
    changed("index.cuh")
    assert builds()
    assert value_in(bundle) == 3
    if not generator:
        (ws / "build/kernels.d").unlink()
        assert builds()
        assert not builds()
