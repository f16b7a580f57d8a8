"""What the newest toolkit builds runs on CUDA 12's drivers too, through PTX, and a miss there names its remedy."""

import ctypes
import platform
import struct
import sys

import pytest

import cubinet
from cubinet.compiler.nvrtc.compiler import Nvrtc
from cubinet.formats import BundleReader, driver_needs
from cubinet.model import cuda_of_release, driver_for_ptx, ptx_of_driver
from workspace import Workspace

# So large a parameter as that of `large` came with PTX 8.1.
MANIFEST = """
archs: [sm_80, compute_80]
kernels:
  put: {source: k.cu, template: {N: [7]}}
  bare: {code: "template <int N> __global__ void bare(int* out) { *out = N; }", template: {N: [8]}, archs: [sm_80]}
  large:
    code: "struct L { int w[2000]; }; template <int N> __global__ void large(L l, int* out) { *out = l.w[N]; }"
    template: {N: [1]}
    archs: [compute_80]
    requires: sm_80
"""
SOURCE = "template <int N> __global__ void put(int* out) { *out = N; }"

# The newest nvcc itself writes such accesses for a volatile variable. The hint is for a load of CUTLASS's kind.
LATE_FEATURES = r"""
__global__ void late(int* out) {
    int cells[2], value;
    size_t address = __cvta_generic_to_local(cells);
    asm volatile("st.volatile.local.u32 [%0+4], %1;" :: "l"(address), "r"(20) : "memory");
    asm volatile("ld.volatile.local.u32 %0, [%1+4];" : "=r"(value) : "l"(address) : "memory");
    volatile int own[2] = {1, 2};
    asm volatile(".pragma \"used_bytes_mask 0xf\"; ld.global.u32 %0, [%1];" : "=r"(cells[0]) : "l"(out));
    *out = value + own[value / 20];
}
"""

# Each call here has a newer version, which CUDA 13's headers choose.
LAUNCHER = """
#include <cuda.h>
#define OK(...) if (__VA_ARGS__) return __LINE__
__global__ void put(int* out, int value) { *out = value; }
template <int N> int run(int* out) {
    void *managed, *found;
    cudaDeviceProp properties;
    cudaStreamCaptureStatus status;
    cudaDriverEntryPointQueryResult result;
    cudaMemLocation gpu = {cudaMemLocationTypeDevice, 0};
    OK(cudaGetDeviceProperties(&properties, 0) || properties.major != 8 || cudaMallocManaged(&managed, 64));
    OK(cudaMemAdvise(managed, 64, cudaMemAdviseSetReadMostly, gpu) || cudaMemPrefetchAsync(managed, 64, gpu, 0));
    OK(cudaStreamGetCaptureInfo(0, &status) || cudaFree(managed));
    OK(cudaGetDriverEntryPointByVersion("cuMemsetD32", &found, 13000, 0, &result) || result);
    OK(reinterpret_cast<decltype(&cuMemsetD32)>(found)(reinterpret_cast<CUdeviceptr>(out + 1), 5, 1));
    // This one got other parameters with CUDA 13, so its older version must not stand in.
    int driver;
    OK(cudaDriverGetVersion(&driver) || cudaGetDriverEntryPointByVersion("cuCtxGetDevice", &found, 13000, 0, &result));
    OK(driver < 13000 ? found || result != cudaDriverEntryPointVersionNotSufficent : !found);
    put<<<1, 1>>>(out, N);
    return cudaDeviceSynchronize();
}
"""
LAUNCHER_MANIFEST = "archs: [sm_80, compute_80]\nlaunchers: {run: {source: k.cu, template: {N: [7]}}}"
VERSION_IN_HEADER = struct.Struct("<40xHH")  # of a fatbin's first entry: the minor, and then the major
ON_CUDA_12 = "sm_80 needs a driver for CUDA 13.0, not 12.4"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("old"), {"k.cu": SOURCE, "kernels.yaml": MANIFEST})
    ws.build()
    return ws


@pytest.fixture(scope="module")
def launcher(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("host"), {"k.cu": LAUNCHER, "kernels.yaml": LAUNCHER_MANIFEST})
    ws.build()
    return ws


@pytest.fixture
def no_compiler(monkeypatch):
    monkeypatch.setenv("CUBINET_NVCC", "none")
    monkeypatch.setattr("cubinet.compiler.nvrtc.compiler.installs", list)


def machine(driver, version, gpu="8.0"):
    """Play a machine, and return the address of some memory on it."""
    driver.configure(gpus=[gpu], driver=version)
    driver.execute(True, skip_machine_code=True)
    driver.create_context()
    return driver.alloc(8)


def outcome(driver, address):
    """Return the target of the last launch, and the number that it wrote."""
    return driver.launches[-1].arch, int.from_bytes(driver.read(address, 4), "little")


def error_of(kind, kernel):
    with pytest.raises(kind) as caught:
        kernel.function()
    return str(caught.value).splitlines()


def test_versions_follow_nvidias_table():
    table = {(8, 0): 12000, (8, 4): 12040, (8, 5): 12050, (8, 6): 12070, (8, 8): 12090, (9, 0): 13000, (9, 5): 13050}
    assert {ptx: driver_for_ptx(*ptx) for ptx in table} == table
    assert [ptx_of_driver(driver) for driver in (*table.values(), 12060)] == [*table, (8, 5)]
    assert [cuda_of_release(release) for release in (440, 535, 540, 550, 580)] == [None, 12020, 12020, 12040, 13000]


def test_the_stand_in_plays_an_older_driver(driver):
    names = ["cuMemAdvise", "cuMemAdvise_v2", "cuStreamGetCaptureInfo_v3", "cuCtxGetDevice_v2"]
    for version, count in (12000, 1), (12020, 2), (12040, 3), (13000, 4):
        driver.configure(driver=version)
        library = ctypes.CDLL("libcuda.so.1")
        assert [name for name in names if hasattr(library, name)] == names[:count]


@pytest.mark.recipe
def test_ptx_has_the_oldest_label_that_it_needs(built):
    images = [built.open().kernel(name, N=n).image(90) for name, n in (("put", 7), ("large", 1))]
    assert [VERSION_IN_HEADER.unpack_from(image.fatbin) for image in images] == [(0, 8), (1, 8)]
    assert driver_needs(BundleReader(str(built.bundle), "out"), gpus=[90]).least == 12010


@pytest.mark.parametrize("version", [12000, 12040, 12090])
def test_a_cuda_12_driver_runs_the_bundles_ptx(built, driver, version):
    address = machine(driver, version)
    built.open(jit="off").kernel("put", N=7).launch(1, 1, address)
    assert (*outcome(driver, address), driver.load_attempts) == ("compute_80", 7, 1)


def test_volatile_locals_and_hints_need_no_later_driver(ws, driver):
    ws.write({"k.cu": LATE_FEATURES, "kernels.yaml": "archs: [compute_80]\nkernels: {late: {source: k.cu}}"}).build()
    address = machine(driver, 12000)
    ws.open(jit="off").kernel("late").launch(1, 1, address)
    assert outcome(driver, address) == ("compute_80", 22)
    shown = ws.cli("show", "out.cubinet", "late", "--ptx").stdout
    assert "st.volatile.u32 [%generic+4]" in shown  # still volatile


@pytest.mark.recipe
def test_ptx_that_no_driver_could_compile_fails_the_build(ws):
    source = '__global__ void copies() { asm volatile("cp.async.commit_group;"); }'
    ws.write({"k.cu": source, "kernels.yaml": "kernels: {copies: {source: k.cu}}"})
    error = ws.cli("build", "kernels.yaml", "-o", "out.cubinet", "--arch", "compute_75", status=1).stderr
    assert "requires .target sm_80" in error and "copies" in error
    ws.build("--arch", "compute_80")


def test_a_chosen_compression_counts_towards_the_least_driver(ws, driver):
    ws.write({"k.cu": SOURCE, "kernels.yaml": "kernels: {put: {source: k.cu, template: {N: [7]}}}\n"})
    ws.edit("kernels.yaml", "kernels:", "options: [--compress-mode=size]\nkernels:")
    ws.build("--arch", "compute_80")
    kernel = ws.open(jit="off").kernel("put", N=7)
    machine(driver, 12020)
    assert error_of(cubinet.KernelNotFound, kernel)[-1] == "To fix it: upgrade to driver 550 (CUDA 12.4) or newer"
    module = ctypes.c_void_p()
    assert ctypes.CDLL("libcuda.so.1").cuModuleLoadData(ctypes.byref(module), kernel.image(80).fatbin) == 200


@pytest.mark.parametrize("compiler", ["nvcc", "nvrtc"])
def test_a_miss_on_a_cuda_12_driver_is_compiled_to_ptx(built, driver, monkeypatch, compiler):
    if compiler == "nvrtc":
        monkeypatch.setenv("CUBINET_NVCC", "none")
    address = machine(driver, 12040, "8.6")
    number = len(compiler)  # another variant for each, since a process keeps what a bundle has loaded
    built.open().kernel("put", N=number).launch(1, 1, address)
    assert (*outcome(driver, address), driver.load_attempts) == ("compute_86", number, 1)

    address = machine(driver, 12040, "8.6")
    built.open(jit="off").kernel("put", N=number).launch(1, 1, address)  # from the store
    assert outcome(driver, address) == ("compute_86", number)


def test_ptx_that_needs_a_newer_driver_goes_to_an_older_nvrtc_or_says_so(built, driver, monkeypatch):
    machine(driver, 12000)
    lines = error_of(cubinet.ToolchainError, built.open().kernel("large", N=1))
    assert lines[1].startswith("  compute_80 needs a driver for CUDA 12.1, not 12.0")
    assert lines[-1] == "To fix it: upgrade to driver 530 (CUDA 12.1) or newer"

    # CUDA 13's NVRTC plays CUDA 12's here, so the driver refuses its machine code.
    monkeypatch.setattr(Nvrtc, "least_driver", lambda *_: 12000)
    monkeypatch.setattr("cubinet.compiler.nvrtc.installs.Install.least_driver", lambda *_: 12000)
    assert "refused sm_80 from jit" in " ".join(error_of(cubinet.DriverError, built.open().kernel("large", N=1)))


def test_a_refusal_of_nvrtcs_ptx_names_the_nvrtc_that_suits_the_driver(built, driver, monkeypatch):
    monkeypatch.setenv("CUBINET_NVCC", "none")
    # A real driver refuses a feature that the label lacks. The stand-in reads only the label.
    monkeypatch.setattr("cubinet.compiler.nvrtc.compilation.labelled", lambda ptx, _: ptx)
    machine(driver, 12000)
    *_, refusal, advice = error_of(cubinet.DriverError, built.open().kernel("large", N=2))
    assert "refused compute_80 from jit" in refusal
    assert advice.endswith('upgrade the driver, or for a compile by NVRTC, pip install "cubinet[nvrtc-cu12]"')


def test_the_remedy_is_no_later_driver_than_machine_code_needs(built, driver, monkeypatch):
    monkeypatch.setattr("cubinet.compiler.nvcc.stages.least_driver_for", lambda *_: 13010)  # as for PTX 9.1
    monkeypatch.setattr("cubinet.compiler.nvrtc.compiler.installs", list)
    machine(driver, 12040)
    lines = error_of(cubinet.ToolchainError, built.open().kernel("put", N=91))
    assert lines[-1] == "To fix it: upgrade to driver 580 (CUDA 13.0) or newer"


@pytest.mark.slow
@pytest.mark.parametrize("version", [12000, 12040, 13000])
def test_a_launcher_asks_the_driver_only_for_what_it_has(launcher, driver, version):
    address = machine(driver, version)
    line = launcher.open(jit="off").launcher("run", N=7)(address)
    assert line == 0, LAUNCHER.splitlines()[line - 1]
    assert outcome(driver, address) == (("sm_80", 0) if version == 13000 else ("compute_80", 7))
    assert driver.read(address + 4, 4) == b"\5\0\0\0"


@pytest.mark.slow
def test_a_launchers_miss_on_a_cuda_12_driver(launcher, driver, monkeypatch):
    address = machine(driver, 12040)
    with monkeypatch.context() as patch:
        patch.setenv("CUBINET_NVCC", "none")
        with pytest.raises(cubinet.ToolchainError, match=r"has host code.*\nTo fix it: unset CUBINET_NVCC$"):
            launcher.open().launcher("run", N=9)(address)
        patch.delenv("CUBINET_NVCC")
        patch.setattr("cubinet.compiler.toolchain.discovery.find_toolkits", list)
        patch.setattr("cubinet.compiler.remedies.find_toolkits", list)
        patch.setenv("PATH", "")
        with pytest.raises(cubinet.ToolchainError, match=r'fix it: pip install "cubinet\[nvcc\]", and install g\+\+$'):
            launcher.open().launcher("run", N=9)(address)
    assert launcher.open().launcher("run", N=9)(address) == 0
    assert outcome(driver, address) == ("compute_80", 9)


@pytest.mark.slow
def test_a_miss_that_calls_the_device_runtime_needs_the_newer_driver(ws, driver):
    source = "__global__ void child() {}\ntemplate <int N> __global__ void put(int*) { child<<<N, 1>>>(); }"
    manifest = "archs: [sm_80]\nkernels: {put: {source: k.cu, options: [-rdc=true], template: {N: [7]}}}"
    ws.write({"k.cu": source, "kernels.yaml": manifest}).build()
    machine(driver, 12040)
    lines = error_of(cubinet.ToolchainError, ws.open().kernel("put", N=7))
    assert "the device runtime" in lines[-2]
    assert lines[-1] == "To fix it: upgrade to driver 580 (CUDA 13.0) or newer"


@pytest.mark.slow
def test_coverage_states_the_processor_of_host_code(launcher):
    text = launcher.cli("coverage", "out.cubinet", "--gpu", "GH200").stdout
    assert f"Its host code runs only on {platform.machine()} Linux." in text
    assert "needs driver 525 (CUDA 12.0) or newer" in text
    assert "no PTX" not in text


@pytest.mark.parametrize(
    ("gpu", "version", "name", "number", "remedy"),
    [
        ("8.0", 12040, "bare", 8, "upgrade to driver 580 (CUDA 13.0) or newer"),
        ("8.0", 12040, "bare", 3, "build the bundle again with this variant and the target compute_80"),
        ("8.0", 12040, "put", 3, "build the bundle again with this variant"),
        ("7.5", 12040, "put", 7, "build the bundle again with the target compute_75"),
        ("7.5", 13000, "put", 7, "build the bundle again with the target sm_75"),
    ],
)
def test_the_remedy_with_jit_off(built, driver, gpu, version, name, number, remedy):
    machine(driver, version, gpu)
    lines = error_of(cubinet.KernelNotFound, built.open(jit="off").kernel(name, N=number))
    assert lines[2:] == [f"To fix it: {remedy}"]


@pytest.mark.parametrize(
    ("gpu", "version", "remedy"),
    [
        ("8.0", 13000, 'pip install "old-kernels[jit]"'),
        ("8.0", 12040, 'pip install "cubinet[nvrtc-cu12]"'),
        ("7.0", 13000, 'pip install "cubinet[nvrtc-cu12]"'),
        ("8.0", 11080, "upgrade to driver 525 (CUDA 12.0) or newer"),
    ],
)
def test_the_remedy_with_no_compiler(built, driver, no_compiler, monkeypatch, tmp_path, gpu, version, remedy):
    wheel = built.json("wheel", "out.cubinet", "--name", "old-kernels", "--version", "1", "-o", tmp_path)["wheel"]
    built.run("-m", "zipfile", "-e", wheel, tmp_path / "site")
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site"), *sys.path])
    machine(driver, version, gpu)
    kernel = cubinet.open(tmp_path / "site/old_kernels/kernels.cubinet", jit="on").kernel("bare", N=3)
    lines = error_of(cubinet.ToolchainError, kernel)
    assert lines[-1] == f"To fix it: {remedy}"
    assert len(lines) <= 4
    assert max(map(len, lines)) <= 100


def test_misses_tells_an_old_driver_from_a_missing_target(built, driver, monkeypatch, tmp_path):
    monkeypatch.setenv("CUBINET_MISSES", str(tmp_path / "log"))
    for gpu, version, name, number in [
        ("8.0", 12040, "bare", 8),
        ("8.6", 12000, "large", 1),
        ("7.5", 12040, "put", 7),
        ("7.5", 13000, "bare", 8),
        ("9.0", 13000, "put", 7),
    ]:
        machine(driver, version, gpu)
        driver.refuse_loads(1, 218)
        error_of(cubinet.KernelNotFound, built.open(jit="off").kernel(name, N=number))
    assert built.cli("misses", tmp_path / "log", "-o", tmp_path / "more.yaml").stdout.splitlines()[:-1] == [
        "missing architecture: no image of bare runs on sm_75; add it to archs",
        "old driver: no image of put runs on sm_75 under driver 550 (CUDA 12.4); add compute_75 to archs",
        "old driver: no image of bare runs on sm_80 under driver 550 (CUDA 12.4); "
        "add compute_80 to archs, or upgrade to driver 580 (CUDA 13.0)",
        "old driver: no image of large runs on sm_86 under driver 525 (CUDA 12.0); upgrade to driver 530 (CUDA 12.1)",
        "unused target: compute_80 of put did not serve on sm_90; "
        "either the driver refused it, or 'exclude' leaves the variant out",
    ]


def test_coverage_states_the_driver(built):
    text = built.cli("coverage", "out.cubinet", "--gpu", "A100").stdout
    assert "The table assumes driver 580 (CUDA 13.0) or newer" in text
    assert "machine code with no PTX, so older drivers" in text
    assert "add compute_80 to archs" in text
    assert "'requires' rules out large on 7.5." in built.cli("coverage", "out.cubinet", "--gpu", "T4", status=1).stdout

    by_release = built.json("coverage", "out.cubinet", "--gpu", "A100", "--driver", "550.54.14", status=1)
    assert by_release == built.json("coverage", "out.cubinet", "--gpu", "A100", "--driver", "12.4", status=1)
    assert [(row["name"], row["runs"], row["driver"], row["reasons"]) for row in by_release] == [
        ("bare", "jit", None, [ON_CUDA_12]),
        ("large", "ptx", "12.1", ["only PTX was built"]),
        ("put", "ptx", "12.0", [ON_CUDA_12]),
    ]


def test_coverage_plays_no_driver_that_is_older_than_the_gpu(built):
    command = ["coverage", "out.cubinet", "--gpu", "H100,B200", "--driver", "525"]
    rows = built.json(*command, status=1)
    assert [(row["gpu"], row["runs"]) for row in rows if row["name"] == "large"] == [
        ("sm_90", "jit"),
        ("sm_100", "ptx"),
    ]
    assert "That driver is too old for GPUs of 10.0." in built.cli(*command, status=1).stdout


def test_coverage_offers_no_jit_under_cuda_11(built):
    text = built.cli("coverage", "out.cubinet", "--gpu", "A100", "--driver", "470", status=1).stdout
    assert "No JIT can help" in text
    assert "needs a compiler" not in text


def test_the_least_driver_is_put_in_words(built):
    reader = BundleReader(str(built.bundle), "out")
    assert str(driver_needs(reader)) == "needs driver 580 (CUDA 13.0) or newer"
    assert str(driver_needs(reader, gpus=[80, 90])) == (
        "needs driver 580 (CUDA 13.0) or newer; on GPUs of 9.0, driver 530 (CUDA 12.1) will do"
    )


def test_nvrtcs_errors_name_no_header_of_the_toolkits(monkeypatch):
    monkeypatch.setenv("CUBINET_NVCC", "none")
    with pytest.raises(cubinet.CompileError, match=r"^cannot compile f for sm_80:\nsource.cu\(1\): error") as caught:
        cubinet.jit("__global__ void f() { oops; }", "f").image("sm_80")
    assert "host_defines.h" not in str(caught.value)
