"""Never stale, and never rebuilt for nothing: snapshots, toolchains and the audit."""

import os
import random
import shutil
import time

import pytest

from workspace import MANIFEST, SCALE, Workspace, copy_toolkit

EXPORTING = MANIFEST + "    constants: {value: VALUE}\n"


def project(ws, top, files, tail=""):
    """Write a project whose source starts with `top`, and whose entry exports VALUE and ends with `tail`."""
    return ws.write({"k.cu": f"{top}\n{SCALE}", "kernels.yaml": EXPORTING + tail, **files})


def edit_unseen(path, old, new):
    """Edit a file, but keep its size and its mtime."""
    before = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def test_content_counts_and_times_do_not(ws):
    project(ws, '#include "a.h"', {"a.h": '#include "deep/b.h"', "deep/b.h": "#define VALUE 1", "unused.h": ""})
    assert ws.build()["compiled"] == 1
    os.utime(ws / "deep/b.h", (2e9, 2e9))
    ws.write({"unused.h": "anything"})
    assert (ws.build()["compiled"], ws.constant()) == (0, 1)
    edit_unseen(ws / "deep/b.h", "1", "2")
    assert (ws.build()["compiled"], ws.constant()) == (1, 2)


def test_conditional_shadowing_and_deleted_headers(ws):
    top = '#if __CUDA_ARCH__ >= 900\n#include "new.h"\n#else\n#include <old.h>\n#endif'
    files = {"new.h": "#define VALUE 9", "first/keep": "", "second/old.h": "#define VALUE 8"}
    project(ws, top, files, "    include_dirs: [first, second]\n    archs: [80, 90]").build()
    ws.write({"new.h": "#define VALUE 99"}).build()
    assert (ws.constant(arch="sm_80"), ws.constant(arch="sm_90")) == (8, 99)
    ws.write({"first/old.h": "#define VALUE 88"}).build()
    assert ws.constant() == 88
    (ws / "new.h").unlink()
    ws.edit("k.cu", '#include "new.h"', "#define VALUE 7")
    ws.build()
    assert ws.constant(arch="sm_90") == 7


def test_has_include_include_next_and_parent_folders(ws):
    files = {
        "src/k.cu": '#include "../common/c.h"\n' + SCALE,
        "common/c.h": '#if __has_include("opt.h")\n#define VALUE 0\n#else\n#include <n.h>\n#endif',
        "one/n.h": "#include_next <n.h>\n#define VALUE (INNER + 1)",
        "two/n.h": "#define INNER 4",
        "kernels.yaml": EXPORTING.replace("k.cu", "src/k.cu") + "    include_dirs: [one, two, one/../one]",
    }
    ws.write(files).build()
    assert ws.constant() == 5
    ws.write({"common/opt.h": ""}).build()
    assert ws.constant() == 0


@pytest.fixture
def toolkit(ws, tmp_path):
    copy = copy_toolkit(tmp_path / "toolkit")
    ws.env["CUBINET_NVCC"] = copy / "bin/nvcc"
    return copy


def test_the_toolkit_changes_in_place(ws, toolkit):
    (toolkit / "include/extra.h").write_text("#define VALUE 1")
    project(ws, "#include <extra.h>", {}).build()
    assert ws.build()["compiled"] == 0
    edit_unseen(toolkit / "include/extra.h", "1", "2")
    assert (ws.build()["compiled"], ws.constant()) == (1, 2)
    with open(toolkit / "bin/nvcc", "ab") as program:
        program.write(b"\0")
    assert ws.build()["compiled"] == 1
    rebuild = ws.cli("verify", "out.cubinet", "--rebuild", env={"CUBINET_NVCC": None}, status=1)
    assert "nvcc programs changed" in rebuild.stderr


def test_only_the_headers_that_were_read_or_looked_for_count(ws, toolkit):
    top = "#include <iso646.h>\n#if __has_include(<extra.h>)\n#define VALUE 2\n#else\n#define VALUE 1\n#endif"
    project(ws, top, {}).build()
    before = ws.bundle.read_bytes()
    for name in "cublas_v2.h", "crt/unused.h", "cuda_fp4.h":
        (toolkit / "include" / name).write_text("// from another wheel")
    assert (ws.build()["compiled"], ws.bundle.read_bytes()) == (0, before)
    time.sleep(2.1)  # from which age a header's times are trusted
    assert ws.build()["compiled"] == 0
    (toolkit / "include/extra.h").write_text("")
    assert (ws.build()["compiled"], ws.constant()) == (1, 2)
    (toolkit / "include/extra.h").unlink()
    assert (ws.build()["compiled"], ws.constant()) == (1, 1)
    (toolkit / "include/iso646.h").write_text("#error it shadows the system's")
    assert "it shadows the system's" in ws.failure()


@pytest.mark.parametrize("folder", ["wrap", "odd $(name)"])
def test_a_host_compiler_behind_a_wrapper_of_the_same_name(ws, folder):
    ws.env["CUBINET_CXX"] = ws.script(f"{folder}/g++", 'exec g++ -DVALUE=5 "$@"\n')
    project(ws, "", {}).build()
    assert ws.constant() == 5


def test_a_system_header_or_the_host_compiler_changes(ws):
    project(ws, "#include <local.h>", {"system/local.h": "#define VALUE 1"})
    ws.env["CUBINET_CXX"] = ws.script("bin/g++", f'exec {shutil.which("g++")} -isystem {ws / "system"} "$@"\n')
    ws.scons()
    edit_unseen(ws / "system/local.h", "1", "2")
    assert f"because the system header {ws / 'system/local.h'} changed" in ws.scons("--debug=explain").stdout
    assert ws.constant() == 2
    ws.edit("bin/g++", "-isystem", "-DOTHER -isystem")
    assert ws.build()["compiled"] == 1


def test_the_environment_has_no_effect_and_the_user_is_told(ws):
    project(ws, "#ifndef VALUE\n#define VALUE 1\n#endif", {})
    result = ws.cli("build", "kernels.yaml", "-o", "out.cubinet", env={"NVCC_APPEND_FLAGS": "-DVALUE=2"})
    assert "NVCC_APPEND_FLAGS is set, but has no effect" in result.stderr
    assert ws.constant() == 1


def test_an_edit_in_mid_build_never_lands_under_the_old_key(ws):
    project(ws, '#include "v.h"', {"v.h": "#define VALUE 1"}, "    shard: 1")
    ws.wrap_nvcc(f"echo '#define VALUE 2' > {ws / 'v.h'}")
    keys = [row["key"] for row in ws.json("plan", "kernels.yaml")]
    ws.build("-j1")
    assert [ws.open().by_key(key).image("sm_80").constants["value"] for key in keys] == [1] * 4
    ws.build()
    assert ws.constant() == 2


def test_a_system_header_that_changes_in_mid_compile_is_compiled_again(ws):
    project(ws, "#include <local.h>", {"system/local.h": "#define VALUE 1", "next.h": "#define VALUE 2"})
    script = f"""
        g++ -isystem {ws / "system"} "$@" || exit
        case "$*" in *host.rsp*cubinet_unit.cu*) mv {ws / "next.h"} {ws / "system/local.h"} 2>/dev/null;; esac
        exit 0
    """
    ws.env["CUBINET_CXX"] = ws.script("bin/cxx", script)
    ws.build()
    assert ws.constant() == 2


@pytest.mark.recipe
@pytest.mark.parametrize("arch", ["sm_30", "sm_80a", "compute_990"])
def test_a_missing_architecture_is_named(ws, arch):
    message = ws.failure("--arch", "sm_80", "--arch", arch)
    assert f"cannot compile for {arch}; it has " in message
    assert "sm_90" in message
    assert not ws.bundle.exists()


def test_a_computed_include_needs_headers(ws):
    project(ws, '#define WHICH "impl/v.inc"\n#include WHICH', {"impl/v.inc": "#define VALUE 3"})
    assert "list the file in 'headers'" in ws.failure()
    ws.write({"kernels.yaml": EXPORTING + "    headers: '**/*.inc'"}).build()
    assert ws.constant() == 3


def test_reading_outside_the_snapshot_is_an_error(ws, tmp_path):
    (tmp_path / "outside.h").write_text("#define VALUE 1")
    project(ws, f'#include "{tmp_path}/outside.h"', {})
    assert f"the compiler read {tmp_path}/outside.h, which is outside the snapshot" in ws.failure()


def test_a_header_that_would_shadow_the_toolkits_is_noticed_even_on_a_hit(ws):
    project(ws, "#ifndef VALUE\n#define VALUE 1\n#endif", {"vendor/keep": ""}, "    include_dirs: vendor\n").build()
    ws.write({"vendor/features.h": "#include_next <features.h>\n#define VALUE 2"})
    assert "copy of vendor/features.h, since no plain #include in the project names it" in ws.failure()
    ws.edit("kernels.yaml", "include_dirs:", "headers: vendor/*.h\n    include_dirs:")
    ws.build()
    assert ws.constant() == 2


def test_sources_as_people_save_them(ws):
    clean = '#include "a.h"\n// Größe\n' + SCALE
    ws.write({"k.cu": clean, "a.h": "#define VALUE 1\n", "kernels.yaml": EXPORTING}).build()
    before = ws.bundle.read_bytes()
    code = ws.open().kernel("scale", T="int", N=1).image("sm_80").fatbin
    for saved in clean.encode("utf-8-sig"), clean.replace("\n", "\r\n").encode(), clean.encode("utf-16"):
        assert ws.write({"k.cu": saved}).build()["compiled"] == 0
        assert ws.bundle.read_bytes() == before
    spellings = [
        '  #  include\t"{}"',
        '/* x */ # /* y\n */ include /**/"{}" // z',
        '#inc\\\nlude \\\n"{}"',
        '#include"{}"',
    ]
    top = "".join(line.format(f"linked/{index}.h") + "\n" for index, line in enumerate(spellings))
    ws.write({f"real/{index}.h": f"// {index}" for index in range(len(spellings))})
    (ws / "linked").symlink_to("real")
    ws.write({"k.cu": (top + clean).encode("latin-1")}).build()
    assert ws.open().kernel("scale", T="int", N=1).image("sm_80").fatbin == code


def test_climbing_out_of_a_symlinked_folder_is_refused(ws):
    project(ws, '#include "link/a.h"', {"deep/real/a.h": '#include "../b.h"', "deep/b.h": ""})
    (ws / "link").symlink_to("deep/real")
    assert "climbs out of a symlinked folder" in ws.failure(status=2)


def test_a_new_variant_disturbs_one_shard(ws):
    ws.write({"kernels.yaml": MANIFEST.replace("[1, 2]", str(list(range(12)))) + "    shard: 8\n"})
    shards = ws.build()["compiled"]
    ws.edit("kernels.yaml", "shard: 8", "shard: 8\n    variants: [{T: char, N: 0}]")
    counts = ws.build()
    assert shards >= 3
    assert counts["cached"] == shards - 1


def test_after_any_edits_an_incremental_build_equals_a_clean_one(ws, tmp_path):
    chance = random.Random(7)
    state = {"low": 1, "high": None, "values": [1, 2], "archs": "80", "options": "-O3"}
    choices = {
        "low": [1, 2],
        "high": [None, 3],
        "values": [[1, 2], [2, 3, 4]],
        "archs": ["80", "8.0+PTX"],
        "options": ["-O3", "--use_fast_math"],
    }

    def lay_out(where):
        tail = "    include_dirs: [high, low]\n    shard: 4\n"
        tail += f"    options: {state['options']}\n    archs: {state['archs']}\n"
        project(where, "#include <v.h>", {"low/v.h": f"#define VALUE {state['low']}", "high/keep": ""}, tail)
        where.edit("kernels.yaml", "[1, 2]", str(state["values"]))
        (where / "high/v.h").unlink(missing_ok=True)
        if state["high"]:
            where.write({"high/v.h": f"#define VALUE {state['high']}"})
        return where

    for step in range(8):
        for name in chance.sample(sorted(choices), 2):
            state[name] = chance.choice([value for value in choices[name] if value != state[name]])
        lay_out(ws).scons("-j2")
        clean = lay_out(Workspace(tmp_path / f"clean{step}"))
        clean.build(env={"CUBINET_CACHE": clean / "store"})
        assert ws.bundle.read_bytes() == clean.bundle.read_bytes(), state
