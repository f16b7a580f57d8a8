"""Launchers, from the manifest to the call. `drivers/test_host.py` has the CUDA runtime that they run on."""

import ctypes
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import cubinet
import standin
from forgery import Forgery
from launch.support import Array, DeviceArray, launch_path, one_path  # noqa: F401
from workspace import SCONSTRUCT, Workspace

MANIFEST = """\
archs: [compute_80]
kernels:
  biased: {source: k.cu, globals: bias}
launchers:
  add: {source: k.cu, template: {T: [float, int], STEP: [1, 2]}}
  sum: {source: k.cu}
  measure: {source: k.cu, host: [extra, out]}
  same: {source: k.cu, template: {T: [bool, Verdict, double, unsigned long long, short]}}
  pick_one: {source: k.cu, function: pick, signature: int}
  pick_two: {source: k.cu, function: pick, signature: "float, int"}
  area: {source: k.cu, function: Tile<N + 1>::area, template: {N: 2}, host: side}
  look_up: {source: k.cu}
  look_up_too: {source: k.cu, function: look_up}
  first_bytes: {source: k.cu, host: [blob, shape, rows]}
  longest: {source: k.cu}
  refuse: {source: k.cu}
  exported: {source: k.cu, host: dims}
  renamed: {source: k.cu, host: dims}
  compared: {source: k.cu, host: dims}
  bump: {source: k.cu, template: {T: int}, host: dims}
  set_gain: {source: k.cu}
  apply_gain: {source: k.cu, template: {N: 1}}
  second: {source: k.cu}
  fail: {source: k.cu}
  add_bias: {source: k.cu, globals: bias, constants: {two: 1 + 1}}
"""
SOURCE = Path(__file__).with_suffix(".cu").read_text()
SMALL = {
    "k.cu": """\
        #include <cstdio>
        static int initialised = fclose(fopen("initialised", "w"));
        template <int N> __global__ void kernel(int* x) { __shared__ int s[N]; s[*x] = 1; *x = s[x[1]]; }
        template <int N> int run(int* x) { kernel<N><<<1, 1>>>(x); kernel<8><<<1, 1>>>(x); return N; }
        """,
    "kernels.yaml": """\
        archs: [sm_90]
        kernels:
          kernel: {source: k.cu, template: {N: 4}}
        launchers:
          run: {source: k.cu, template: {N: [16, 32]}}
        """,
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("launchers"), {"k.cu": SOURCE, "kernels.yaml": MANIFEST})
    ws.cli("build", "kernels.yaml", "-o", "out.cubinet")
    return ws


@pytest.fixture
def bundle(built, driver, launch_path):  # noqa: F811
    driver.execute(True)
    driver.create_context()
    return built.open(jit="off")


@pytest.fixture(scope="module")
def small_built(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("small"), SMALL)
    ws.build(env={"CUBINET_CACHE": ws / "store"})
    return ws


@pytest.fixture
def small(small_built, ws, store):
    """A copy of the small project, with its bundle and its store."""
    shutil.copytree(small_built / "store", store)
    shutil.copy(small_built.bundle, ws.bundle)
    ws.env["LD_LIBRARY_PATH"] = standin.build().parent
    return ws.write(SMALL)


def test_a_launcher_runs_its_kernel_on_the_calls_stream(bundle, driver):
    x = DeviceArray(driver, np.arange(4, dtype="f4"))
    add = bundle.launcher("add", T=x.dtype, STEP=2)
    assert (add.name, add.params, bundle.by_key(add.key)) == ("add", {"T": "float", "STEP": "2"}, add)
    assert isinstance(add, cubinet.Launcher)
    assert add(x, 1.5, 3) == 0
    add(x, 1, 1, stream=2)
    assert x.get().tolist() == [5, 4, 5, 3]
    assert [launch.stream for launch in driver.launches] == [0, 2]


def test_one_in_the_style_of_nvidias_samples_follows_its_arrays_stream(bundle, driver):
    values = DeviceArray(driver, np.arange(64, dtype="i4"))
    for threads in 64, 32, 4:
        total = DeviceArray(driver, np.zeros(1, "i4"))
        assert bundle.launcher("sum")(threads, values, total) is None
        assert total.get() == sum(range(threads))
    driver.execute(False)
    bundle.launcher("sum")(1, Array("<i4", stream=2), total)
    assert (driver.launches[-1].stream, driver.loads) == (2, 1)


def test_arguments_are_checked_as_a_kernels_are(bundle):
    add = bundle.launcher("add", T="int", STEP=1)
    for args, message in [
        ((Array("<f4"), 1, 1), r"\(int\* x\).*float32"),
        ((np.zeros(1, "i4"), 1, 1), "host"),
        ((Array("<i4"), 1 << 40, 1), r"\(int by\)"),
        ((Array("<i4"), 0, 1, 1), "takes 3 arguments.*pass it as stream="),
    ]:
        with pytest.raises(cubinet.ArgumentError, match=message):
            add(*args)


def test_references_and_host_pointers_take_host_buffers(bundle):
    measure = bundle.launcher("measure")
    shape = {"dims": [2, 3], "scale": 0.5}
    count = ctypes.c_size_t()
    out = np.zeros(1)
    assert measure(shape, count, np.array([4], "i2"), out) == 5
    assert (count.value, out[0]) == (10, 0.5)
    assert measure(shape, np.zeros(1, "u8"), None, ctypes.c_double()) == 3
    frozen = np.zeros(1)
    frozen.flags.writeable = False
    for args, message in [
        ((-7, None, out), "outside the range"),
        ((None, None, out), "expected an integer"),
        ((ctypes.c_float(), None, out), "float32"),
        ((np.zeros(0, "u8"), None, out), "refers to 8 bytes"),
        ((count, None, Array("<f8")), "points to host memory"),
        ((count, None, 4096), "points to host memory"),
        ((count, None, frozen), "read-only"),
        ((count, None, np.zeros((2, 2))[:, 0]), "contiguous"),
    ]:
        with pytest.raises(cubinet.ArgumentError, match=message):
            measure(shape, *args)


@pytest.mark.parametrize(
    ("type", "value"),
    [("bool", True), ("Verdict", -2), ("double", 0.1), ("unsigned long long", 2**64 - 1), ("short", -7)],
)
def test_a_result_comes_back_as_a_number(bundle, type, value):
    result = bundle.launcher("same", T=type)(value)
    assert (result, result.__class__) == (value, value.__class__)


def test_a_static_member_of_a_class_template_is_a_launcher_too(bundle):
    assert bundle.launcher("area")(ctypes.c_int(5)) == 15


def test_a_second_stream_is_an_argument_that_takes_any_stream(bundle):
    class Stream:
        def __cuda_stream__(self):
            return 0, 4096

    assert [bundle.launcher("second")(stream) for stream in (Stream(), 2, None)] == [4096, 2, 0]


def test_a_signature_picks_an_overload_whatever_it_returns(bundle):
    assert (bundle.launcher("pick_one")(0), bundle.launcher("pick_two")(0, 0)) == (1, 2.5)


@pytest.mark.parametrize(
    ("how", "kind", "message"),
    [
        (1, cubinet.LauncherError, "no such tile"),
        (2, cubinet.LauncherError, r"exit\(3\)"),
        (3, cubinet.DriverError, "ignored a failed launch of .*add_kernel"),
        (4, cubinet.DriverError, "returned CUDA_ERROR_INVALID_VALUE"),
    ],
)
def test_each_way_to_fail_raises_and_the_next_call_works(bundle, how, kind, message):
    with pytest.raises(kind, match=message):
        bundle.launcher("fail")(how)
    assert bundle.launcher("fail")(0) == 0


def test_a_failing_status_raises(bundle):
    with pytest.raises(cubinet.DriverError, match="returned cudaErrorInvalid"):
        bundle.launcher("add", T="int", STEP=1)(None, 0, 4096)


def test_a_bundles_global_reaches_launchers(bundle, driver):
    x = DeviceArray(driver, np.ones(1, "i4"))
    bundle.set_global("bias", 5)
    bundle.launcher("add_bias")(x)
    bundle.kernel("biased").launch(1, 1, x)
    assert x.get() == 11


def test_statics_are_shared_only_as_far_as_device_variables_are(built, bundle, driver, tmp_path):
    bundle, other = (cubinet.open(shutil.copy(built.bundle, tmp_path / name), jit="off") for name in ("a", "b"))
    for opened, name, calls in (bundle, "look_up", 1), (bundle, "look_up_too", 2), (other, "look_up", 1):
        x = DeviceArray(driver, np.zeros(1, "i4"))
        assert (opened.launcher(name)(x), x.get()) == (calls, 7)


def test_a_host_buffer_is_neither_an_address_nor_part_of_an_element(bundle):
    first_bytes = bundle.launcher("first_bytes")
    text = ctypes.create_string_buffer(b"\x05")
    assert first_bytes(text, np.array((1, 20, 0), "i4,i4,f4"), (ctypes.POINTER(ctypes.c_char) * 1)(text)) == 30
    assert first_bytes(None, None, ctypes.c_char_p(b"\x06")) == 6
    for args, message in [
        ((ctypes.c_void_p(ctypes.addressof(text)), None), "holds an address"),
        ((ctypes.c_char_p(b"a"), None), "holds an address"),
        ((b"a", None), "create_string_buffer"),
        ((None, np.zeros(4, "u1")), "points to 12 bytes, but the buffer has 4"),
    ]:
        with pytest.raises(cubinet.ArgumentError, match=message):
            first_bytes(*args, None)


def test_rare_results_come_back_and_leave_other_launchers_their_structs(bundle):
    assert bundle.launcher("longest")(np.array([1, 2, 3], "i4")) == 3.5
    assert bundle.launcher("measure")({"dims": [2, 2], "scale": 1}, ctypes.c_size_t(), None, np.zeros(1)) == 4
    with pytest.raises(cubinet.DriverError, match="returned cudaErrorInvalidValue"):
        bundle.launcher("refuse")()


def test_host_finds_a_parameter_however_the_function_is_declared(bundle):
    dims = ctypes.c_int(4)
    bundle.launcher("bump")(dims)
    assert bundle.launcher("exported")(dims) == bundle.launcher("renamed")(dims) == 5
    assert bundle.launcher("compared")(dims, True) == 5


def test_each_context_loads_the_module(bundle, driver):
    add = bundle.launcher("add", T="int", STEP=1)
    for _ in range(2):
        driver.create_context()
        x = DeviceArray(driver, np.zeros(1, "i4"))
        add(x, 1, 1)
        add(x, 1, 1)
        assert x.get() == 2
    assert driver.loads == 2


@one_path
def test_kernels_and_launchers_are_not_mistaken_for_each_other(bundle, ws):
    with pytest.raises(cubinet.KernelNotFound, match=r"is a launcher; get it with bundle\.launcher"):
        bundle.kernel("sum")
    with pytest.raises(cubinet.KernelNotFound, match="is a kernel"):
        bundle.launcher("biased")
    ws.write({"k.cu": SOURCE, "kernels.yaml": "archs: [80]\nlaunchers: {biased: {source: k.cu}}"})
    assert "under 'kernels'" in ws.failure()
    ws.write({"kernels.yaml": "archs: [80]\nkernels: {sum: {source: k.cu}}"})
    assert "under 'launchers'" in ws.failure()
    ws.write({"kernels.yaml": "archs: [80]\nkernels: {sum: {source: k.cu}}\nlaunchers: {sum: {source: k.cu}}"})
    assert "kernels.yaml:3: the entry sum is already at" in ws.failure(status=2)


def test_what_an_entry_asks_for_is_checked(small):
    small.edit("kernels.yaml", "[16, 32]}", "[16, 32]}, budget: {shared: 64}")
    [line] = [line for line in small.failure().splitlines() if "shared" in line]
    assert "run(N=32)" in line
    assert "_Z6kernelILi32EEvPi" in line
    small.edit("kernels.yaml", "budget: {shared: 64}", "host: y")
    assert "'host' lists y, but run(N=16) has no such pointer" in small.failure(status=2)


def test_the_commands_know_launchers_and_never_load_them(small):
    assert [row["name"] for row in small.json("plan", "kernels.yaml")] == ["kernel", "run", "run"]
    assert [row["name"] for row in small.json("list", "out.cubinet")] == ["kernel", "run", "run"]
    small.cli("coverage", "out.cubinet", "--gpu", "9.0")
    assert "all 2  JIT" in small.cli("coverage", "out.cubinet", "--gpu", "8.0", status=1).stdout
    small.cli("verify", "out.cubinet", "--rebuild")
    small.cli("build", "out.cubinet", "--arch", "sm_80", "-o", "other.cubinet")
    assert "to 'sm_80' (in kernel, run)" in small.cli("diff", "out.cubinet", "other.cubinet").stdout
    code = """
        import cubinet, re
        bundle = cubinet.open("out.cubinet")
        for step in lambda: bundle.launcher("run", N=16), bundle.preload:
            step()
            print(bool(re.search(r"cubinet-[0-9a-f]{16}", open("/proc/self/maps").read())))
    """
    assert small.python(code).stdout == "False\nTrue\n"
    assert not (small / "initialised").exists()
    small.run("-c", CALL, 16)
    assert (small / "initialised").exists()


CALL = "import cubinet, sys; print(cubinet.open('out.cubinet').launcher('run', N=int(sys.argv[1]))(None))"


def test_a_miss_is_compiled_kept_logged_and_fed_back(small):
    small.env |= {"CUBINET_MISSES": "misses.jsonl"}
    assert small.run("-c", CALL, 64).stdout == "64\n"
    assert small.run("-c", CALL, 64, env={"CUBINET_NVCC": "none"}).stdout == "64\n"
    small.cli("misses", "misses.jsonl", "-o", "more.yaml")
    small.cli("build", "kernels.yaml", "more.yaml", "-o", "out.cubinet")
    traced = small.run("-c", CALL, 64, env={"CUBINET_JIT": "off", "CUBINET_DEBUG": "exec"})
    assert traced.stdout == "64\n"
    assert "run(N=64) stream=0" in traced.stderr
    process = small.start("-c", CALL, 128, env={"CUBINET_NVCC": "none"})
    assert "host code" in process.communicate()[1]


@pytest.mark.slow
def test_one_process_builds_several_units_to_the_bytes_that_each_has_alone(small):
    small.edit("kernels.yaml", "run: {", "run: {archs: [sm_80, sm_90], ")
    assert small.build()["compiled"] == 1
    alone = small.bundle.read_bytes()
    assert small.build("-j1", env={"CUBINET_CACHE": small / "empty"})["compiled"] == 3
    assert small.bundle.read_bytes() == alone


def test_the_bytes_are_the_same_from_any_folder_and_store(small, tmp_path):
    other = Workspace(tmp_path / "some where/else", SMALL)
    shared = {"CUBINET_REMOTE": str(tmp_path / "shared")}
    assert other.build(env={"CUBINET_CACHE": tmp_path / "second", **shared})["compiled"] == 2
    assert other.bundle.read_bytes() == small.bundle.read_bytes()
    assert other.build(env={"CUBINET_CACHE": tmp_path / "third", **shared})["compiled"] == 0
    assert other.bundle.read_bytes() == small.bundle.read_bytes()


@pytest.mark.slow
def test_a_header_that_only_host_code_reads_is_a_dependency(small):
    small.edit("k.cu", "return N;", '\n#ifndef __CUDA_ARCH__\n#include "end.h"\n#endif\n')
    for result in 1, 2:
        small.write({"end.h": f"return {result};"}).build()
        assert small.run("-c", CALL, 16).stdout == f"{result}\n"


def test_damaged_host_code_is_never_loaded(small):
    with zipfile.ZipFile(small.bundle) as archive:
        [host] = [archive.read(name) for name in archive.namelist() if name.endswith(".so")]
    data = bytearray(small.bundle.read_bytes())
    data[data.index(host) + len(host) - 1] ^= 1
    small.bundle.write_bytes(data)
    assert "damaged" in small.start("-c", CALL, 16, env={"CUBINET_JIT": "off"}).communicate()[1]
    assert not (small / "initialised").exists()
    small.cli("verify", "out.cubinet", status=1)


def test_where_host_code_cannot_load_a_launcher_is_a_miss_and_kernels_work(small, driver, store):
    shutil.rmtree(store)
    forgery = Forgery(small.bundle)
    name = forgery.find("", ".so")
    forgery.replace(name, forgery.members[name].replace(b"libc.so.6", b"libq.so.6"))
    bundle = cubinet.open(forgery.save(small / "foreign.cubinet"), jit="off")
    bundle.kernel("kernel").launch(1, 1, None)
    with pytest.raises(cubinet.KernelNotFound, match=r"libq\.so\.6"):
        bundle.launcher("run", N=16)(None)
    assert len(driver.launches) == 1


def test_a_wheel_has_its_platforms_tag_from_the_command_and_from_scons(small):
    small.cli("wheel", "out.cubinet", "--name", "k", "--version", "1", "-o", "by-hand")
    [wheel] = (small / "by-hand").iterdir()
    assert wheel.name.startswith("k-1-py3-none-manylinux_2_17_")
    small.bundle.unlink()
    small.write({"SConstruct": SCONSTRUCT + 'env.KernelWheel("dist", bundle, name="k", version="1")'}).scons()
    assert [(path.name, path.read_bytes()) for path in (small / "dist").iterdir()] == [(wheel.name, wheel.read_bytes())]
    assert "is up to date" in small.scons().stdout
    small.scons("-c")
    assert not list((small / "dist").iterdir())
