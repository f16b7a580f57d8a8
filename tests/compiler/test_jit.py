"""Misses: the policy, the stores, racing processes, NVRTC and generated source."""

import logging
import os
import signal
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import cubinet
from workspace import MANIFEST, SCALE, wait_until

MISS = """
import cubinet, hashlib
image = cubinet.open("out.cubinet", jit="on").kernel("scale", T="int", N=9).image("sm_80")
print(image.origin, hashlib.sha256(image.fatbin).hexdigest())
"""


@pytest.fixture
def built(ws):
    ws.build()
    return ws


def miss(ws, n=9, **options):
    return ws.open(**options).kernel("scale", T="int", N=n).image("sm_80")


def test_a_miss_warns_compiles_from_the_bundle_alone_and_is_kept(built):
    (built / "k.cu").unlink()
    with pytest.warns(cubinet.JitWarning, match=r"compiling scale\(T=int, N=9\) for sm_80") as caught:
        assert miss(built, jit=None).origin == "jit"
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert miss(built, jit="warn").origin == "store"
        assert miss(built, jit="off").origin == "store"
        assert miss(built, 10, jit="on").origin == "jit"


def test_off_in_the_environment_always_wins(built, monkeypatch):
    monkeypatch.setenv("CUBINET_JIT", "off")
    with pytest.raises(cubinet.KernelNotFound, match="the bundle does not have this variant; JIT is off"):
        miss(built, jit="on")
    with pytest.raises(cubinet.ArgumentError, match="jit must be 'on', 'warn' or 'off'"):
        built.open(jit=False)


def test_another_builds_images_serve_a_runtime_without_a_compiler(built, monkeypatch):
    built.write({"more.yaml": MANIFEST.replace("[1, 2]", "[8, 9]")}).cli("build", "more.yaml", "-o", "more.cubinet")
    monkeypatch.setenv("CUBINET_NVCC", "none")
    image = miss(built)
    assert (image.origin, image.symbol) == ("store", "_Z5scaleIiLi9EEvPT_S0_i")


def test_a_new_compiler_does_not_take_the_old_ones_results(built):
    assert built.python(MISS).stdout.startswith("jit")
    built.wrap_nvcc(":")
    assert built.python(MISS).stdout.startswith("jit")


def test_racing_processes_compile_once(built):
    compiles = built.count_compiles()
    processes = [built.start("-c", MISS) for _ in range(16)]
    outputs = [process.communicate()[0].split() for process in processes]
    assert sorted(origin for origin, _ in outputs) == ["jit"] + ["store"] * 15
    assert len({digest for _, digest in outputs}) == 1
    assert compiles() == 1


def test_racing_threads_compile_once(built, monkeypatch):
    compiles = built.count_compiles()
    monkeypatch.setenv("CUBINET_NVCC", built.env["CUBINET_NVCC"])
    kernel = built.open().kernel("scale", T="int", N=9)
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(kernel.image, ["sm_80"] * 8))) == 1
    assert compiles() == 1


def test_others_finish_when_the_compiling_process_is_killed(built):
    compiles = built.count_compiles(f"mkdir {built / 'first'} 2>/dev/null && sleep 600")
    first = built.start("-c", MISS, start_new_session=True)
    wait_until((built / "first").exists)
    others = [built.start("-c", MISS) for _ in range(3)]
    os.killpg(first.pid, signal.SIGKILL)
    first.communicate()
    assert len({process.communicate()[0].split()[1] for process in others}) == 1
    assert compiles() == 2


@pytest.mark.parametrize(
    "sabotage",
    [
        "import fcntl; fcntl.flock = lambda *_: None",
        "import fcntl\ndef refuse(*_): raise OSError(37, 'No locks available')\nfcntl.flock = refuse",
        "import os; os.replace = lambda draft, path: os.unlink(draft)",
    ],
    ids=["locks do nothing", "locks fail", "writes cannot be read back"],
)
def test_on_a_poor_file_system(built, sabotage):
    processes = [built.start("-c", sabotage + MISS) for _ in range(3)]
    outputs = [process.communicate() for process in processes]
    assert all(out for out, _ in outputs), outputs
    assert {out.split()[1] for out, _ in outputs} == {built.python(MISS).stdout.split()[1]}


@pytest.mark.parametrize("damage", [lambda _: b"", lambda data: data[:-9], lambda data: data[:-9] + b"x" + data[-8:]])
def test_damaged_entries_are_repaired(built, store, driver, damage):
    good = miss(built).fatbin
    images = [path for path in store.glob("v1/*/*") if b'"fatbin"' in path.read_bytes()]
    for path in images:
        path.write_bytes(damage(path.read_bytes()))
    driver.configure(gpus=["8.0"], driver=99000)
    built.open().kernel("scale", T="int", N=9).function()
    assert (driver.load_attempts, miss(built).origin, miss(built).fatbin) == (1, "store", good)
    assert built.build()["compiled"] == 1


def test_without_a_usable_home_jit_works_with_one_warning(built):
    env = {"CUBINET_CACHE": None, "XDG_CACHE_HOME": None, "HOME": "/dev/null"}
    result = built.python(MISS + MISS.replace("N=9", "N=8"), env=env)
    assert result.stdout.count("jit") == 2
    assert result.stderr.count("RuntimeWarning: cannot write to the store") == 1


def test_without_any_compiler_the_error_says_what_to_install(built, monkeypatch):
    monkeypatch.setenv("CUBINET_NVCC", "none")
    monkeypatch.setattr("cubinet.compiler.nvrtc.compiler.installs", list)
    assert miss(built, 1).origin == "bundle"
    with pytest.raises(
        cubinet.ToolchainError, match=r'N=9.*\n.*found no NVRTC\nTo fix it: pip install "cubinet\[nvrtc\]"'
    ):
        miss(built)


def test_a_failure_is_never_remembered(built, monkeypatch):
    built.wrap_nvcc(f"[ -e {built / 'fixed'} ] || {{ echo 'k.cu(1): error: not today'; exit 1; }}")
    monkeypatch.setenv("CUBINET_NVCC", built.env["CUBINET_NVCC"])
    bundle = built.open()
    kernel = bundle.kernel("scale", T="int", N=9)
    for _ in range(3):
        with pytest.raises(cubinet.CompileError, match="not today"):
            kernel.image("sm_80")
    built.write({"fixed": ""})
    assert kernel.image("sm_80").origin == "jit"
    with pytest.raises(cubinet.CompileError, match='identifier "flaot" is undefined'):
        bundle.kernel("scale", T="flaot", N=1).image("sm_80")


def test_preload_compiles_misses_together_and_reports_every_failure(ws, driver, monkeypatch):
    ws.write({"k.cu": SCALE.replace("{ if", '{ static_assert(N < 50, "too big"); if')}).build("--arch=90")
    compiles = ws.count_compiles()
    monkeypatch.setenv("CUBINET_NVCC", ws.env["CUBINET_NVCC"])
    bundle = ws.open()
    bundle.preload(bundle.kernel("scale", T="int", N=n) for n in range(1, 20))
    assert (compiles(), driver.loads) == (1, 2)
    with pytest.raises(cubinet.CompileError, match="cannot preload 2 kernels") as caught:
        bundle.preload([bundle.kernel("scale", T="int", N=n) for n in (30, 60, 70)])
    assert all(f"cannot compile scale(T=int, N={n})" in str(caught.value) for n in (60, 70))
    assert driver.loads == 3


NVRTC_SOURCE = """\
#include <cstdint>
#include <float.h>
#include <cmath>
#include <type_traits>
#include <cooperative_groups.h>
#include <cuda_fp16.h>
#include "h.h"
namespace ns {
__constant__ int table[4];
template <class T> static __global__ void k(const T* in, std::uint8_t* out) { *out = table[0] + FACTOR; }
static_assert(std::is_same<std::int32_t, int>::value && FLT_MAX > UINT32_MAX * M_PI);
template <class T> static __global__ void k(T) {}
}
"""
NVRTC_MANIFEST = """\
archs: sm_80
options: [-std=c++17, -O3, --use_fast_math, --expt-relaxed-constexpr,
  -Xptxas, "-O3,-v", -maxrregcount, 32, -Xcompiler=-Wall, -m64, -w]
include_dirs: inc
kernels:
  k:
    source: k.cu
    function: ns::k
    template: {T: float}
    defines: {BASE: 2}
    signature: const T*, std::uint8_t*
    globals: ns::table
    constants: {value: sizeof(T) * FACTOR}
"""


@pytest.mark.parametrize(
    "lacking", [{"CUBINET_NVCC": "none"}, pytest.param({"PATH": "/nowhere", "CUBINET_CXX": ""}, marks=pytest.mark.slow)]
)
def test_nvrtc_is_the_last_resort_and_is_keyed_apart(ws, driver, monkeypatch, lacking):
    ws.write({"k.cu": NVRTC_SOURCE, "inc/h.h": "#define FACTOR (BASE + 1)", "kernels.yaml": NVRTC_MANIFEST}).build()
    with monkeypatch.context() as patch:
        for name, value in lacking.items():
            patch.setenv(name, value)
        kernel = ws.open(jit="warn").kernel("k", T="__half")
        with pytest.warns(cubinet.JitWarning, match="with NVRTC"):
            kernel.launch(1, 1, None, 5)
        by_nvrtc = kernel.image("sm_90")
        assert kernel.global_address("table")[1] == 16
        assert ws.open().kernel("k", T="__half").image("sm_90").origin == "store"
        with pytest.raises(cubinet.CompileError, match="compiled by NVRTC"):
            ws.open().kernel("k", T="nonsense").image("sm_90")
    by_nvcc = ws.open().kernel("k", T="__half").image("sm_90")
    assert (by_nvcc.origin, by_nvcc.params, by_nvrtc.constants) == ("jit", by_nvrtc.params, {"value": 6})


def test_jit_from_generated_text(driver):
    text = '#include "gen/op.h"\nnamespace ns { template <class T, int N> __global__ void f(T* x) { *x = OP(N, K); } }'
    arguments = {"template": ["float", 4], "defines": {"K": 2}, "headers": {"gen/op.h": "#define OP(a, b) a * b"}}
    kernel = cubinet.jit(text, "ns::f", options=["--use_fast_math"], **arguments)
    assert cubinet.jit(text, "ns::f", options="--use_fast_math", **arguments) is kernel
    assert cubinet.jit(text, "ns::f", options=iter(["--use_fast_math"]), **arguments) is kernel
    assert cubinet.jit(text, "ns::f", **arguments).key != kernel.key
    kernel.launch(1, 1, 64)
    assert driver.launches[0].symbol == "_ZN2ns1fIfLi4EEEvPT_"
    images = [cubinet.jit(text, "ns::f", specific=specific, **arguments).image(90) for specific in (False, True)]
    assert [image.arch for image in images] == ["sm_90", "sm_90a"]
    for wrong in {"defines": ["K=1"]}, {"options": 3}, {"template": "int"}, {"headers": {"a.h": b""}}:
        with pytest.raises(cubinet.ArgumentError):
            cubinet.jit(text, "f", **wrong)
    with pytest.raises(cubinet.CompileError, match=r"source\.cu\(1\): error"):
        cubinet.jit("__global__ void f() { oops; }", "f").image("sm_80")
    with pytest.raises(cubinet.ArgumentError, match="must be a relative path"):
        cubinet.jit(text, "f", headers={"../x.h": ""})
    with pytest.raises(cubinet.ArgumentError, match="hands it to a shell"):
        cubinet.jit(text, "f", options=["-std=$(id)"])


def test_debug_flags_trace_through_logging(built, driver, monkeypatch, caplog, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    caplog.set_level(logging.DEBUG)
    built.open().kernel("scale", T="int", N=1).image("sm_80")
    assert not caplog.records
    monkeypatch.setenv("CUBINET_DEBUG", "cc,ld, asm,exec,phases")
    built.open().kernel("scale", T="int", N=1).launch(2, 3, None, 1, 1)
    logged = {
        flag: "\n".join(record.message for record in caplog.records if record.name == f"cubinet.{flag}")
        for flag in ("cc", "ld", "asm", "exec", "phases")
    }
    assert "-gencode arch=compute_90,code=sm_90" in logged["cc"]
    assert "on 9.0: sm_80 runs only on 8.x" in logged["ld"]
    assert "loaded sm_90 from jit through libcuda" in logged["ld"]
    assert os.path.exists(logged["asm"].removeprefix("kept in ") + "/unit.cubin")
    assert "grid=(2, 1, 1) block=(3, 1, 1)" in logged["exec"]
    assert "front end" in logged["phases"]


def test_force_recomp_and_flush_cache(built):
    twice = "import cubinet\nk = cubinet.open('out.cubinet', jit='on').kernel('scale', T='int', N=1)\n"
    twice += "print(k.image(80).origin, k.image(80).origin)"
    compiles = built.count_compiles()
    assert built.python(twice, env={"CUBINET_DEBUG": "force-recomp"}).stdout == "jit jit\n"
    assert compiles() == 1
    built.python(MISS)
    assert built.python(MISS * 2, env={"CUBINET_DEBUG": "flush-cache"}).stdout.split()[::2] == ["jit", "store"]


def test_a_plain_toolchain_is_asked_once_in_a_process(built):
    code = """
        import sys, cubinet
        commands = []
        sys.addaudithook(lambda event, details: event == "subprocess.Popen" and commands.append(details[1]))
        def ask(n):
            commands.clear()
            origin = cubinet.open("out.cubinet", jit="on").kernel("scale", T="int", N=n).image(80).origin
            print(origin, any("probe.cu" in command for command in commands), bool(commands))
        ask(8), ask(9), ask(9)
    """
    assert built.python(code).stdout.splitlines() == ["jit True True", "jit False True", "store False False"]


def test_a_wrapper_that_changes_is_noticed_within_a_process(built):
    built.wrap_nvcc(":")
    code = """
        import cubinet
        def origin(n):
            return cubinet.open("out.cubinet", jit="on").kernel("scale", T="int", N=n).image(80).origin
        print(origin(9), origin(9))
        open("bin/nvcc", "a").write("# another")
        print(origin(9))
    """
    assert built.python(code).stdout == "jit store\njit\n"


def test_a_store_hit_still_sees_headers_that_change_within_a_process(ws):
    ws.write({"system/v.h": "struct S { char bytes[1]; };", "inc/other.h": ""})
    ws.env["CUBINET_CXX"] = ws.script("bin/cxx", f'exec g++ -isystem {ws / "system"} "$@"')
    code = """
        import cubinet
        def ask(n, *options):
            text = "#include <v.h>\\ntemplate <int N> __global__ void k(S) {}"
            image = cubinet.jit(text, "k", [n], options=options).image(80)
            print(image.origin, image.params[0].size)
        ask(1), ask(2), ask(3), ask(1, "-Iinc")
    """
    ws.python(code)
    wait_until(lambda: time.time() - (ws / "bin/cxx").stat().st_ctime > 2)  # only then does a process keep it
    edits = """ask(2), ask(1, "-Iinc")
        open("inc/v.h", "w").write("struct S { char bytes[2]; };"), ask(1, "-Iinc")
        open("system/v.h", "w").write("struct S { char bytes[3]; };"), ask(3)
    """
    answers = ws.python(code.replace('ask(2), ask(3), ask(1, "-Iinc")', edits)).stdout.splitlines()
    assert answers == ["store 1", "store 1", "store 1", "jit 2", "jit 3"]


def test_a_long_wait_for_another_process_is_announced(built, monkeypatch):
    monkeypatch.setattr("cubinet.store.local._LOCK_NOTICE_SECONDS", 0)
    built.count_compiles(f"touch {built / 'held'}; until [ -e {built / 'go'} ]; do sleep 0.05; done")
    monkeypatch.setenv("CUBINET_NVCC", built.env["CUBINET_NVCC"])
    holder = built.start("-c", MISS)
    wait_until((built / "held").exists)
    shown = []

    def show_and_release_holder(message, category, filename, *_):
        shown.append((str(message), filename))
        (built / "go").touch()

    with warnings.catch_warnings():
        warnings.simplefilter("always")
        warnings.showwarning = show_and_release_holder
        assert miss(built).origin == "store"
    holder.communicate()
    assert shown == [("cubinet is waiting for another process to compile scale(T=int, N=9) for sm_80", __file__)]
