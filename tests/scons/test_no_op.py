"""A build with nothing to do makes no plan, and whatever the last one depended on ends that."""

import io
import os
import subprocess
import sys
import threading
import time

import pytest

from cubinet.compiler import Nvcc, ProjectFiles
from cubinet_build._engine import BuildRequest, BuildSettings, Progress
from cubinet_build._manifest import parse_targets
from workspace import MANIFEST, SCALE, SCONSTRUCT, copy_toolkit

MORE = """\
    include_dirs: [first, linked, {package: vendor, path: include}]
    options: [-Ilater, -include, forced.h]
    headers: [inl/*.inl]
    constants: {value: VALUE}
    code: "// more"
"""


def request(archs=None, messages=None, **settings):
    progress = Progress(messages or io.StringIO())
    return BuildRequest(["kernels.yaml"], parse_targets(archs), "out.cubinet", BuildSettings(**settings), progress)


def is_unchanged(**settings):
    return request(**settings).unchanged(ProjectFiles()) is not None


def relink(path, target):
    path.unlink()
    path.symlink_to(target)


def lay_out_project(ws, monkeypatch):
    """Write a project that depends on the machine in every way that a plan can, and work in its folder."""
    source = "#include <v.h>\n#include <system.h>\n" + SCALE
    ws.write({"kernels.yaml": MANIFEST + MORE, "k.cu": source, "first/a.h": "", "inl/a.inl": "", "system/system.h": ""})
    ws.write({"one/v.h": "#define VALUE 1", "one/forced.h": "", "two/v.h": "#define VALUE 2", "two/forced.h": ""})
    ws.write({"site/vendor/include/p.h": "", "site2/vendor/include/p.h": "", "site2/vendor/__init__.py": ""})
    (ws / "linked").symlink_to("one")
    monkeypatch.chdir(ws.root)
    monkeypatch.syspath_prepend(ws / "site")
    monkeypatch.setenv("CUBINET_CXX", ws.script("bin/cxx", f'exec g++ -isystem {ws / "system"} "$@"'))


def test_each_thing_that_a_build_depended_on_is_checked(ws, store, monkeypatch):
    lay_out_project(ws, monkeypatch)
    assert not is_unchanged()
    built = request().run(1)

    os.utime(ws / "k.cu")
    messages = io.StringIO()
    summary = request(messages=messages).unchanged(ProjectFiles())
    assert summary == built._replace(compiled=0, cached=1, seconds=summary.seconds)
    assert "an include option has no effect" in messages.getvalue()

    [image] = [path for path in store.glob("v1/*/*") if b'"fatbin"' in path.read_bytes()]
    edited = ["kernels.yaml", "k.cu", "one/v.h", "inl/a.inl", "system/system.h", "bin/cxx", "out.cubinet", image]
    for path in map(ws.root.joinpath, edited):
        content = path.read_bytes()
        status = path.stat()
        path.write_bytes(content[:-1] + b" ")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
        assert not is_unchanged(), path
        path.write_bytes(content)
        assert is_unchanged(), path

    for name in "first/v.h", "first/system.h", "first/stdlib.h", "system/stdlib.h", "forced.h", "inl/b.inl", "later/x":
        ws.write({name: ""})
        assert not is_unchanged(), name
        (ws / name).unlink()
    (ws / "later").rename(ws / "laters")  # which the warning would now suggest
    assert not is_unchanged()
    (ws / "laters").rmdir()
    relink(ws / "linked", "two")
    assert not is_unchanged()
    relink(ws / "linked", "one")

    for settings in {"archs": "90"}, {"mode": "debug"}, {"ship_sources": False}, {"use_store": False}:
        assert not is_unchanged(**settings), settings
    for change in [
        lambda patch: patch.setattr(sys, "path", [str(ws / "site2"), *sys.path]),
        lambda patch: patch.setattr("cubinet.__version__", "another"),
        lambda patch: patch.setattr("cubinet.__file__", str(ws / "site2/vendor/__init__.py")),
        lambda patch: patch.setenv("CUBINET_REMOTE", str(ws / "shared")),
        lambda patch: patch.setenv("CUBINET_NVCC", "none"),
        lambda patch: patch.setenv("CPATH", "x"),
    ]:
        with monkeypatch.context() as patch:
            change(patch)
            assert not is_unchanged()
    assert is_unchanged()
    ws.bundle.unlink()
    assert not is_unchanged()


def test_the_programs_of_an_optional_stage_are_checked(ws, monkeypatch):
    monkeypatch.chdir(ws.write({"kernels.yaml": f"{MANIFEST}    link: other.cu", "other.cu": ""}).root)
    request().run(1)
    assert is_unchanged()
    monkeypatch.setattr(Nvcc, "stage_fields", lambda _, stage: [(stage, "a later one")])
    assert not is_unchanged()


def test_the_toolkits_folder_is_checked_since_a_warning_depends_on_it(ws, monkeypatch):
    monkeypatch.chdir(ws.root)
    monkeypatch.setenv("CUBINET_NVCC", str(copy_toolkit(ws / "cuda") / "bin/nvcc"))
    ws.write({"kernels.yaml": f"{MANIFEST}    include_dirs: [cuda/include]"})
    request().run(1)
    assert is_unchanged()
    monkeypatch.setenv("CUBINET_NVCC", str(copy_toolkit(ws / "other") / "bin/nvcc"))
    messages = io.StringIO()
    request(messages=messages).run(1)
    assert "belongs to another CUDA toolkit" in messages.getvalue()


def test_a_process_does_not_vouch_for_a_cubinet_that_was_edited_under_it(ws, monkeypatch):
    monkeypatch.chdir(ws.write({"package/__init__.py": ""}).root)
    monkeypatch.setattr("cubinet.__file__", str(ws / "package/__init__.py"))
    monkeypatch.setattr("cubinet.store.memo._LONGEST_TICK_SECONDS", 0)
    request().run(1)
    monkeypatch.setattr("cubinet.base.debug.STARTED", time.time())  # as in a later process
    assert not is_unchanged()
    request().run(1)
    assert is_unchanged()


def test_a_manifest_from_a_pipe_is_read_once(ws, monkeypatch):
    monkeypatch.chdir(ws.root)
    pipe = ws / "kernels.yaml"
    pipe.unlink()
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_text, args=[MANIFEST], daemon=True).start()
    request().run(1)
    monkeypatch.setattr("cubinet_build._manifest.basis.read_manifest", lambda *_: pytest.fail("it drained the pipe"))
    assert not is_unchanged()


@pytest.mark.parametrize(
    "line",
    ["archs: [native]", "archs: [sm_90]\n    requires: [native]", "archs: [80, 90]\n    exclude: [{arch: native}]"],
)
def test_a_plan_that_depends_on_the_gpus_is_made_each_time(ws, driver, monkeypatch, line):
    monkeypatch.chdir(ws.write({"kernels.yaml": f"{MANIFEST}    {line}"}).root)
    request().run(1)
    assert not is_unchanged()


def test_each_interactive_build_looks_again(ws):
    ws.write({"kernels.yaml": MANIFEST + "    constants: {value: V}", "k.cu": "#define V 1\n" + SCALE}).scons()
    scons = ws.start("-u", "-m", "SCons", "--interactive", stdin=subprocess.PIPE, stderr=subprocess.STDOUT)
    with scons:
        for value in 1, 2, 3:
            ws.write({"k.cu": f"#define V {value}\n{SCALE}"})
            print("build out.cubinet", file=scons.stdin, flush=True)
            assert any("done clearing" in line for line in scons.stdout)
            assert ws.constant() == value
        scons.communicate("exit\n")


def test_scons_and_the_command_make_no_plan(ws):
    rule = 'env.Command("v.h", "v.in", Copy("$TARGET", "$SOURCE"))'
    ws.write({"SConstruct": SCONSTRUCT + rule, "k.cu": '#include "v.h"\n' + SCALE, "v.in": ""})
    ws.env["CUBINET_DEBUG"] = "phases"
    assert "plan:" in ws.scons().stderr
    phases_and_imports = ws.scons(env={"PYTHONPROFILEIMPORTTIME": 1}).stderr
    assert "sources.scanner" in phases_and_imports
    for unwanted in "plan:", " yaml", "nvcc.stages", "_engine.build", "cubinet_build._pack":
        assert unwanted not in phases_and_imports
    (ws / ".sconsign.dblite").unlink()
    again = ws.scons()
    assert "0 images compiled, 1 cached" in again.stdout
    assert "plan:" not in again.stderr + ws.cli("build", "kernels.yaml", "-o", "out.cubinet").stderr
