"""The SCons tool, as an SCons user expects it."""

import functools
import os
import pty
import subprocess
import textwrap

import pytest

import cubinet
import cubinet_build
from workspace import MANIFEST, SCALE, SCONSTRUCT, Workspace

EXPORTING = MANIFEST + "    constants: {value: VALUE}\n"


def test_build_no_op_question_dry_run_and_clean(ws):
    assert "compile scale (4 variants) for sm_80" in ws.scons("-n").stdout
    ws.scons("-q", status=1)
    assert not ws.bundle.exists()
    output = ws.scons().stdout
    assert "[1/1] scale (4 variants) for sm_80: compiled in" in output
    assert "out.cubinet: 4 variants" in output
    assert "1 image compiled, 0 cached" in output
    assert "is up to date" in ws.scons().stdout
    ws.scons("-q")
    ws.scons("-c", env={"CUBINET_NVCC": "none"})
    assert not ws.bundle.exists()
    assert ws.scons("-s").stdout == ""
    built = ws.bundle.read_bytes()
    assert ws.build()["compiled"] == 0
    assert ws.bundle.read_bytes() == built


def test_outputs_are_judged_by_their_content(ws):
    ws.write({"SConstruct": SCONSTRUCT + 'env.KernelWheel("dist", bundle, name="my-k", version="1.0")'}).scons()
    outputs = {path: path.read_bytes() for path in (ws.bundle, ws / "dist/my_k-1.0-py3-none-any.whl")}
    for path, content in outputs.items():
        path.write_bytes(content[:-1] + b"x")
        ws.scons("-q", status=1)
        ws.scons()
        assert path.read_bytes() == content
    ws.scons("-q")
    ws.edit("k.cu", "*=", "+=")
    ws.scons("dist")
    assert all(path.read_bytes() != content for path, content in outputs.items())


def test_explain_names_the_input(ws):
    ws.write({"k.cu": '#include "a.h"\n' + SCALE, "a.h": ""}).scons()
    for name, old, new, reason in [
        ("a.h", "", "// x", "a.h changed"),
        ("kernels.yaml", "[1, 2]", "[1, 2, 3]", "scale<float,3>, scale<int,3> joined its shard"),
        ("kernels.yaml", "kernels:", "options: -O2\nkernels:", "options changed from '' to '-O2'"),
        ("kernels.yaml", "kernels:", "defines: {FAST: 1}\nkernels:", "define FAST changed from unset to '1'"),
        ("kernels.yaml", "[sm_80]", "[sm_80, sm_90]", "the architecture sm_90 is new"),
        ("SConstruct", '.yaml"', '.yaml", mode="lineinfo", archs=[80]', "mode changed from 'release' to 'lineinfo'"),
    ]:
        ws.edit(name, old, new)
        assert f"' because {reason}\n" in ws.scons("--debug=explain").stdout


def test_keep_going_compiles_the_rest(ws):
    ws.write({"bad.cu": "oops", "kernels.yaml": MANIFEST.replace("[1, 2]", "1").replace("[float, int]", "int")})
    ws.edit("kernels.yaml", "kernels:", "kernels:\n  bad: {source: bad.cu, template: {N: [1, 2, 3]}}")
    assert "kernels.yaml:4: cannot compile bad(N=1) for sm_80" in ws.scons(status=2).stderr
    assert "scale (1 variant) for sm_80: compiled" in ws.scons("-k", status=2).stdout
    assert "scale (1 variant) for sm_90: compiled" not in ws.failure("-j1", "--arch=90")
    assert "scale (1 variant) for sm_90: compiled" in ws.failure("-j1", "--arch=90", "-k")
    assert not ws.bundle.exists()


def test_a_bad_manifest_is_one_line_and_stops_neither_help_nor_clean(ws):
    ws.write({"kernels.yaml": "kernls: {}"})
    assert "kernels.yaml:1: unknown key 'kernls'" in ws.scons(status=2).stderr
    ws.scons("-h")
    ws.scons("-c")


@pytest.mark.parametrize("duplicate", [0, 1])
def test_generated_headers_in_a_variant_dir(ws, duplicate):
    ws.write(
        {
            "SConstruct": f"""
                from cubinet_build import generate
                env = Environment(tools=[generate])
                SConscript("src/SConscript", variant_dir="build/deep", duplicate={duplicate}, exports="env")
            """,
            "src/SConscript": """
                Import("env")
                Default(env.KernelBundle("#out.cubinet", Glob("*.yaml")))
                env.Command("outer.h", "outer.in", Copy("$TARGET", "$SOURCE"))
                env.Command("#gen/inner.h", "inner.in", Copy("$TARGET", "$SOURCE"))
            """,
            "src/kernels.yaml": EXPORTING + "    include_dirs: [../gen, ../include]",
            "src/k.cu": '#include "outer.h"\n' + SCALE,
            "src/outer.in": "#include <inner.h>\n#include <fixed.h>",
            "src/inner.in": "#define VALUE (FIXED + 1)",
            "include/fixed.h": "#define FIXED 10",
        }
    )
    ws.scons("-n")
    ws.scons("-j2")
    assert ws.constant() == 11
    ws.scons("-q")
    ws.edit("src/inner.in", "1", "2")
    ws.scons("-q", status=1)
    assert ws.scons("-j2").stdout.count("compiled in") == 1
    assert ws.constant() == 12
    ws.scons("-c")
    assert not (ws / "build/deep/outer.h").exists()


@pytest.mark.parametrize(
    "rule",
    [
        'env.Depends(bundle, env.Command("stamp", "v.in", "mkdir -p gen && cp v.in gen/v.h && cp v.in stamp"))',
        'env.AlwaysBuild(env.Command(Dir("gen"), "v.in", "mkdir -p gen && cp v.in gen/v.h"))',
        'VariantDir("build", "gen"); env.Command("build/v.h", "v.in", Copy("$TARGET", "$SOURCE"))',
    ],
    ids=["behind a stamp", "in a generated folder", "in another variant dir"],
)
def test_headers_that_are_generated_less_directly(ws, rule):
    files = {"SConstruct": SCONSTRUCT + rule, "kernels.yaml": EXPORTING + "    include_dirs: gen"}
    ws.write({**files, "k.cu": "#include <v.h>\n" + SCALE})
    for value in 1, 2:
        ws.write({"v.in": f"#define VALUE {value}"}).scons("out.cubinet")
        assert ws.constant() == value


def test_a_repository_supplies_what_the_project_lacks(ws, tmp_path):
    rules = """
        env.Command("gen/made.h", "made.in", Copy("$TARGET", "$SOURCE"))
        env.KernelWheel("dist", bundle, name="k", version="1")
        env.KernelWheel("dist", "given.cubinet", name="given", version="1")
    """
    manifest = EXPORTING.replace("k.cu", "src/k.cu") + "    include_dirs: [inc, gen]\n    headers: [inc/*.inl]"
    source = '#include "../inc/a.h"\n#include <made.h>\n#define NAME "b.inl"\n#include NAME\n' + SCALE
    ws.write({"SConstruct": SCONSTRUCT + textwrap.dedent(rules), "kernels.yaml": manifest, "src/k.cu": source})
    ws.write({"inc/a.h": "#define A 1", "inc/b.inl": "#define VALUE (A + MADE)", "made.in": "#define MADE 10"})
    ws.scons("out.cubinet")
    original = ws.bundle.read_bytes()
    ws.write({"given.cubinet": original})

    local = Workspace(tmp_path / "local")
    for path in list(local.root.iterdir()):
        path.unlink()
    scons = functools.partial(local.run, "-m", "SCons", "-Q", "-Y", ws.root)
    assert "0 images compiled" in scons().stdout
    assert local.bundle.read_bytes() == original
    assert len(os.listdir(local / "dist")) == 2
    scons("-q")
    for tree, name, text, value in [
        (ws, "inc/a.h", "#define A 2", 12),
        (local, "inc/a.h", "#define A 3", 13),
        (local, "made.in", "#define MADE 20", 23),
    ]:
        tree.write({name: text})
        scons()
        assert local.constant() == value
    assert ws.bundle.read_bytes() == original


def test_a_target_has_one_builder(ws):
    ws.write({"SConstruct": SCONSTRUCT + 'env.KernelBundle("out.cubinet", "kernels.yaml", archs=90)'})
    assert "already the target of another builder call" in ws.scons(status=2).stderr


def test_a_generated_manifest_and_source(ws):
    (ws / "kernels.yaml").rename(ws / "kernels.in")
    (ws / "k.cu").rename(ws / "k.in")
    copies = (
        "for name in 'kernels.yaml', 'k.cu': env.Command(name, name.split('.')[0] + '.in', Copy('$TARGET', '$SOURCE'))"
    )
    ws.write({"SConstruct": SCONSTRUCT.replace('.yaml"', '.yaml", ship_sources=False') + copies}).scons("out.cubinet")
    with pytest.raises(cubinet.KernelNotFound, match="the bundle has no sources"):
        ws.open().kernel("scale", T="int", N=9).image("sm_80")


def test_a_terminal_gets_one_live_line_and_each_warning_once(ws):
    ws.write({"k.cu": SCALE + "__global__ void other() { int idle; }", "SConstruct": SCONSTRUCT})
    ws.edit("kernels.yaml", "[sm_80]", "[sm_80, sm_90]")
    master, terminal = pty.openpty()
    plain = {"TERM": "xterm", "NO_COLOR": "1"}
    build = ws.start("-m", "SCons", "-Q", stdout=terminal, stderr=subprocess.STDOUT, env=plain)
    assert build.wait() == 0
    os.close(terminal)
    screen = os.read(master, 1 << 16).decode()
    os.close(master)
    assert "\r\x1b[K[1/2] scale (4 variants) for sm_90" in screen
    assert screen.count('k.cu(2): warning #177-D: variable "idle"') == 1


def test_build_from_a_script(ws):
    for _ in range(2):
        assert cubinet_build.build(ws / "kernels.yaml", ws.bundle, archs="9.0") == ws.bundle
    assert ws.open().kernel("scale", T="int", N=1).image("sm_90").origin == "bundle"
    ws.write({"k.cu": "oops"})
    with pytest.raises(cubinet.CompileError, match=r"k\.cu"):
        cubinet_build.build([ws / "kernels.yaml"], ws.bundle)
