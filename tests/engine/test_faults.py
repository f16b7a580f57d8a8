"""Builds under kills, full disks, races and awkward names."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from cubinet.compiler.host.programs import host_programs
from cubinet.compiler.toolchain import find_toolchain, work_folder
from cubinet.store import LocalStore
from workspace import MANIFEST, SCALE, Workspace, real_nvcc, wait_until

BUILD = ("-m", "cubinet_build", "build", "kernels.yaml", "-o", "out.cubinet")
# Keeps the front end busy for much longer than any test waits.
ENDLESS = "template <long N, long M> struct Fan : Fan<N - 1, 2 * M>, Fan<N - 1, 2 * M + 1> {};\n"
ENDLESS += "template <long M> struct Fan<0, M> {};\nFan<19, 1> fan;\n"


def compilers(folder):
    """Return the names, by id, of the processes that work under `folder`, which is one test's own TMPDIR."""
    names = {}
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if os.readlink(process / "cwd").startswith(f"{folder}/"):
                names[int(process.name)] = (process / "comm").read_text().strip()
        except OSError:
            continue
    return names


@pytest.fixture
def slow(ws, tmp_path):
    """A built project that has gained an entry whose compile does not end."""
    ws.env["TMPDIR"] = tmp_path / "tmp"
    ws.env["TMPDIR"].mkdir()
    ws.scons()
    ws.old = ws.bundle.read_bytes()
    ws.write({"slow.cu": ENDLESS + "__global__ void slow() {}", "kernels.yaml": MANIFEST + "  slow: {source: slow.cu}"})
    ws.edit("k.cu", "*=", "+=")
    ws.wait = lambda: wait_until(lambda: any((Path(f"/proc/{pid}/cwd") / "0/slow.cu").exists() for pid in cicc(ws)))
    yield ws
    for pid in compilers(ws.env["TMPDIR"]):
        os.kill(pid, signal.SIGKILL)


def cicc(ws):
    return [pid for pid, name in compilers(ws.env["TMPDIR"]).items() if name == "cicc"]


def test_a_killed_compiler_is_explained_and_finished_work_is_kept(slow):
    build = slow.start(*BUILD, "-j1")
    slow.wait()
    os.kill(*cicc(slow), signal.SIGKILL)
    message = build.communicate()[1]
    assert build.returncode == 1
    assert "the compiler was killed, most likely for lack of memory; try fewer jobs (-j)" in message
    assert slow.bundle.read_bytes() == slow.old
    assert slow.write({"kernels.yaml": MANIFEST}).build()["compiled"] == 0


def test_a_killed_shard_is_not_halved(ws):
    compiles = ws.count_compiles("kill -9 $$")
    assert "lack of memory" in ws.failure()
    assert compiles() == 1


@pytest.mark.parametrize(
    ("command", "kill", "number"),
    [
        (BUILD, os.kill, signal.SIGINT),
        (BUILD, os.kill, signal.SIGTERM),
        (BUILD, os.killpg, signal.SIGINT),
        (BUILD, os.kill, signal.SIGKILL),
        (BUILD, os.kill, signal.SIGHUP),
        (("-m", "SCons", "-j1"), os.kill, signal.SIGTERM),
        (("-m", "SCons", "-j2"), os.killpg, signal.SIGINT),
        (("-m", "SCons", "-j2"), os.killpg, signal.SIGKILL),
    ],
    ids=["interrupt", "terminate", "ctrl-c", "kill", "hang-up", "scons-terminate", "scons-ctrl-c", "scons-kill"],
)
def test_an_interrupt_leaves_the_old_bundle_and_no_compiler(slow, command, kill, number):
    def heed_signals():
        """A shell's `&` and `nohup` have their children ignore these."""
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    build = slow.start(*command, start_new_session=True, preexec_fn=heed_signals)
    slow.wait()
    kill(build.pid, number)
    assert "Traceback" not in build.communicate(timeout=30)[1]
    assert build.returncode != 0
    wait_until(lambda: not compilers(slow.env["TMPDIR"]), 5)
    wait_until(lambda: not os.listdir(slow.env["TMPDIR"]))
    assert slow.bundle.read_bytes() == slow.old
    slow.write({"kernels.yaml": MANIFEST}).scons()
    assert slow.bundle.read_bytes() != slow.old
    slow.cli("verify", "out.cubinet")


def test_killing_nvcc_alone_ends_the_programs_that_it_ran(slow):
    build = slow.start(*BUILD, "-j1")
    slow.wait()
    [nvcc] = [pid for pid, name in compilers(slow.env["TMPDIR"]).items() if name == "nvcc"]
    os.kill(nvcc, signal.SIGKILL)
    assert "the compiler was killed" in build.communicate(timeout=30)[1]
    wait_until(lambda: not compilers(slow.env["TMPDIR"]), 5)


def test_an_application_that_dies_in_a_jit_leaves_nothing_though_it_has_forked(slow):
    code = """
        import cubinet, os, sys, threading
        kernel = cubinet.jit(open("slow.cu").read(), "slow")
        threading.Thread(target=kernel.image, args=[80]).start()
        input()
        if not os.fork():
            sys.stdin.read()
            os._exit(0)
        os.kill(os.getpid(), 15)
    """
    with slow.start("-c", textwrap.dedent(code), stdin=subprocess.PIPE) as application:
        wait_until(lambda: cicc(slow))
        print(file=application.stdin, flush=True)
        assert application.wait(30) == -15
        wait_until(lambda: not compilers(slow.env["TMPDIR"]) and not os.listdir(slow.env["TMPDIR"]), 20)


def test_a_dead_process_folder_is_swept_and_no_other(ws, tmp_path):
    dead = "tmp/cubinet-work-" + "0" * 16
    mine = "tmp/cubinet-work-mine"
    lockless = "tmp/cubinet-work-" + "1" * 16  # whose owner's locks do nothing
    ws.write({f"{dead}/.owner": "\0", f"{dead}/0/k.cu": "", f"{mine}/notes": "", f"{lockless}/.owner": ""})
    code = "from cubinet.compiler.toolchain import work_folder\nwith work_folder('tmp'): pass"
    ws.python("import fcntl; fcntl.flock = lambda *_: None\n" + code)  # where locks do nothing, nobody can tell
    assert (ws / dead).exists()
    with work_folder(str(tmp_path)) as live:
        live = Path(live).rename(ws / "tmp" / Path(live).name)
        ws.python(code)
        assert set((ws / "tmp").iterdir()) == {live, ws / mine, ws / lockless}


def test_a_kill_while_the_bundle_is_written(ws):
    ws.build()
    old = ws.bundle.read_bytes()
    ws.edit("k.cu", "*=", "+=")
    dying = "import os, cubinet_build; os.fsync = lambda _: os.kill(os.getpid(), 9)\n"
    ws.python(dying + "cubinet_build.build('kernels.yaml', 'out.cubinet')", status=-9)
    assert ws.bundle.read_bytes() == old
    [draft] = ws.root.glob(".out.cubinet.*.tmp")
    os.utime(draft, (1e9, 1e9))
    assert ws.build()["compiled"] == 0
    assert ws.bundle.read_bytes() != old
    assert not draft.exists()


def on_small_disk(ws, size, script, **env):
    """Run a shell script with `small/` mounted as a file system of `size`, in a namespace of its own."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-Urm", "true"]).returncode:
        pytest.skip("needs user namespaces, to mount a small disk")
    (ws / "small").mkdir(exist_ok=True)
    cubinet = f'cubinet() {{ {shlex.quote(sys.executable)} -m cubinet_build "$@"; }}'
    script = f"mount -t tmpfs -o size={size} none small || exit; {cubinet}; {script}"
    options = {"cwd": ws.root, "env": {**os.environ, **env}, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    output = subprocess.run(["unshare", "-Urm", "sh", "-c", script], text=True, **options).stdout
    assert "Traceback" not in output
    return output


def test_a_full_disk_under_the_bundle_keeps_the_old_one(ws):
    output = on_small_disk(
        ws,
        "64k",
        "cubinet build kernels.yaml -o small/out.cubinet; cp small/out.cubinet old; cat /dev/zero > small/fill;"
        "echo >> k.cu; cubinet build kernels.yaml -o small/out.cubinet; echo status $?;"
        "cmp old small/out.cubinet && ls -A small",
    )
    assert output.endswith("cannot write small/out.cubinet: No space left on device\nstatus 1\nfill\nout.cubinet\n")


def test_a_full_store_costs_one_warning(ws):
    script = "cat /dev/zero > small/fill; cubinet build kernels.yaml -o out.cubinet --arch 80 --arch 90"
    output = on_small_disk(ws, "4k", script, CUBINET_CACHE=str(ws / "small"))
    assert output.count("cannot write to the store") == 1
    built = ws.bundle.read_bytes()
    ws.build("--arch", "80", "--arch", "90")
    assert ws.bundle.read_bytes() == built


@pytest.mark.parametrize("size", ["8k", "256k"])
def test_a_full_temporary_folder_is_named_and_poisons_nothing(ws, size):
    output = on_small_disk(ws, size, "cubinet build kernels.yaml -o out.cubinet", TMPDIR=str(ws / "small"))
    assert "cannot use the temporary folder (set TMPDIR to move it)" in output
    assert "no space left" in output.lower()
    assert ws.build()["compiled"] == 1


def test_builds_in_one_folder_share_the_work(ws):
    compiles = ws.count_compiles()
    ws.scons("-n")
    builds = [ws.start(*command) for command in (BUILD, BUILD, ("-m", "SCons"), ("-m", "SCons"))]
    outputs = [build.communicate() for build in builds]
    assert [build.returncode for build in builds] == [0] * 4, outputs
    assert compiles() == 1
    ws.cli("verify", "out.cubinet")


def test_the_store_can_be_cleared_under_a_running_build(ws):
    ws.write({"kernels.yaml": MANIFEST + "    shard: 2"}).build()
    expected = ws.bundle.read_bytes()
    ws.wrap_nvcc(
        f"CUBINET_CACHE={os.environ['CUBINET_CACHE']} {sys.executable} -m cubinet_build cache clear >/dev/null"
    )
    ws.bundle.unlink()
    ws.build("-j1")
    assert ws.bundle.read_bytes() == expected


@pytest.mark.parametrize("name", ["a b", "x,y", "c$d", "é 测试", "q'\"`r"])
def test_awkward_folders(ws, tmp_path, name):
    files = {"k.cu": "#include <cassert>\n#include <cuda_fp16.h>\n#include <h.h>\n" + SCALE, f"{name}/h.h": ""}
    files["kernels.yaml"] = f"{MANIFEST}    include_dirs:\n      - {name}\n"
    ws.write(files).build("--mode", "lineinfo")
    home = tmp_path / name
    odd = Workspace(home / "project", files)
    real = Path(real_nvcc()).parent.parent
    shutil.copytree(real / "bin", home / "bin", copy_function=os.symlink)
    (home / "bin/nvcc").unlink()
    shutil.copy(real / "bin/nvcc", home / "bin")
    for part in "include", "nvvm":
        (home / part).symlink_to(real / part)
    (home / "bin/g++").symlink_to(shutil.which("g++"))
    odd.env = {
        "TMPDIR": home,
        "CUBINET_CACHE": home,
        "CUBINET_NVCC": home / "bin/nvcc",
        "CUBINET_CXX": home / "bin/g++",
    }
    odd.scons("-h")
    odd.edit("SConstruct", '"kernels.yaml"', 'Glob("*.yaml"), mode="lineinfo"')
    odd.scons()
    assert odd.bundle.read_bytes() == ws.bundle.read_bytes()


def test_compiler_output_that_is_not_utf8(ws):
    ws.write({"k.cu": b"#error caf\xe9 closed\n"})
    assert "closed" in ws.failure(env={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})


def test_text_stays_text(ws):
    trap = ws / "ran"
    text = f"$(touch {trap}) `touch {trap}`; 'a', b"
    quoted = text.replace("'", "''")
    tail = f"""    defines: {{ONE: '"{quoted}"'}}\n    options: ['-DTWO="{quoted}"']\n"""
    tail += "    constants: {value: sizeof(ONE) + sizeof(TWO)}\n"
    ws.write({"kernels.yaml": MANIFEST.replace("[1, 2]", f"""[1, 'sizeof("{quoted}")']""") + tail}).build()
    assert ws.constant() == 2 * (len(text) + 1)
    for option in f"-Xptxas=$(touch {trap})", "-std=`id`", "-Xcudafe=a;b", "-UX|y", "-Xptxas=a\nb":
        ws.write({"kernels.yaml": f"{MANIFEST}    options: [{json.dumps(option)}]"})
        assert "kernels.yaml:9: " in ws.failure(status=2)
    assert not trap.exists()


def test_a_wrapper_that_talks_still_tells_where_the_linker_is(ws, monkeypatch):
    quiet = host_programs(find_toolchain(LocalStore()), LocalStore())
    real = shlex.quote(find_toolchain(LocalStore()).host)
    monkeypatch.setenv("CUBINET_CXX", ws.script("bin/g++", f'echo hello >&2; {real} "$@" && echo done >&2'))
    assert host_programs(find_toolchain(LocalStore()), LocalStore()) == quiet
