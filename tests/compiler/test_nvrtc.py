"""JIT on machines without nvcc: the headers, finding NVRTC, the target, and `verify --jit`."""

import logging
import os
import re
import sys
from pathlib import Path

import pytest

import cubinet
from cubinet.compiler import find_compiler
from cubinet.compiler.nvrtc import compiler as nvrtc
from cubinet.compiler.nvrtc import precompiled
from cubinet.compiler.nvrtc.installs import installs
from cubinet.compiler.nvrtc.options import STAND_INS
from cubinet.compiler.toolchain import toolkits
from cubinet.model import elf_sections
from cubinet.store import LocalStore
from workspace import MANIFEST

PARTS = Path(__file__).with_suffix(".cu").read_text()
KERNEL = "__global__ void k(int* x) { *x = 7; }\n"
NVCC = os.environ.get("CUBINET_NVCC", "")
REAL = installs()[0]
HEADERS = Path(REAL.include_dirs[0])


@pytest.fixture(autouse=True)
def no_nvcc(monkeypatch):
    monkeypatch.setenv("CUBINET_NVCC", "none")


@pytest.fixture
def site(tmp_path, monkeypatch):
    """An empty folder of packages, on a machine that has no other NVRTC and no toolkit."""
    others = [path for path in sys.path if not os.path.isdir(f"{path}/nvidia")]
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site"), *others])
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "prefix"))
    monkeypatch.setattr(toolkits, "DEFAULT_INSTALL", str(tmp_path / "toolkit"))
    monkeypatch.setattr(toolkits, "DISTRIBUTION", str(tmp_path / "usr"))
    for variable in "CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX":
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("PATH", "")
    return tmp_path / "site"


def add_library(folder, version):
    """The real library, under the names of another version."""
    folder.mkdir(parents=True)
    (folder / f"libnvrtc.so.{version.partition('.')[0]}").symlink_to(REAL.path)
    (folder / f"libnvrtc-builtins.so.{version}").symlink_to(REAL.builtins)


def add_headers(folder, names):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / Path(name).name).symlink_to(HEADERS / name)


RUNTIME = [path.name for path in HEADERS.iterdir() if path.name not in ("cccl", "crt", "nv")]
CCCL = [f"cccl/{name}" for name in ("cub", "cuda", "nv", "thrust")]


@pytest.fixture
def pytorch(site):
    """What PyTorch's wheels install."""
    add_library(site / "nvidia/cu13/lib", "13.0")
    add_headers(site / "nvidia/cu13/include", RUNTIME)
    return site


def compiled(text, gpu=90, **options):
    """A new text each time, since equal calls give the same kernel."""
    return cubinet.jit(f"{text}\n// {os.environ['PYTEST_CURRENT_TEST']}", "k", **options).image(gpu)


def part(number, *options):
    return compiled(PARTS, defines={"PART": number}, options=["--expt-relaxed-constexpr", *options])


@pytest.mark.parametrize("number", range(1, 8))
def test_device_code_compiles(number):
    assert part(number).registers


@pytest.mark.parametrize("number", range(1, 7))
def test_device_code_compiles_with_pytorchs_wheels_alone(pytorch, number):
    assert part(number).registers


def test_the_standard_library_serves_a_dialect_that_libcudacxx_rejects():
    assert part(3, "-std=c++14").registers


@pytest.mark.parametrize("installed", ["everything", "pytorch"])
def test_each_header_compiles_alone_and_first(request, installed):
    names = sorted(path.name for path in STAND_INS.iterdir() if path.is_file() and "cubinet" not in path.name)
    if installed == "pytorch":
        request.getfixturevalue("pytorch")
        names = [name for name in names if "#" in (STAND_INS / name).read_text()]
    else:  # libcu++ is slow, and each of its headers stands alone
        names = ["cstddef", "math.h", "algorithm", ">\n#include <".join(reversed(names))]
    for name in names:
        assert compiled(f"#include <{name}>\n{KERNEL}").registers


def test_a_source_may_declare_the_standard_names_for_nvrtc():
    assert compiled("typedef long int64_t;\nstruct uint {};\n__global__ void k(int64_t, uint) {}").params[0].size == 8


def test_the_toolkits_cccl_is_not_mixed_into_another(ws):
    ws.write({"cccl/cuda/std/__cccl/version.h": "#ifdef SEEN\n#error mixed\n#endif\n#define SEEN"})
    text = "#include <cuda/std/__cccl/version.h>\n#include <array>\n__global__ void k(std::array<int, 3>) {}"
    assert compiled(text, options=f"-I{ws / 'cccl'}").params[0].size == 12


def test_an_error_names_the_limit_and_what_to_install(pytorch):
    with pytest.raises(cubinet.CompileError, match="NVRTC's limit: install cubinet's 'nvcc' extra"):
        compiled(f"#include <vector>\nstd::vector<int> v;\n{KERNEL}")
    with pytest.raises(cubinet.CompileError, match=r"lacks the toolkit's cccl and crt headers .*'nvrtc' extra has"):
        compiled(f"#include <cub/cub.cuh>\n{KERNEL}")


def test_missing_headers_come_from_triton_or_a_toolkit_of_the_same_version(pytorch, tmp_path):
    add_headers(pytorch / "triton/backends/nvidia/include", [*RUNTIME, "crt"])
    assert installs()[0].lacking == ("cccl",)
    assert compiled(f"#include <mma.h>\nusing nvcuda::wmma::fragment;\n{KERNEL}").registers
    toolkit = tmp_path / "toolkit/include"
    add_headers(toolkit, ["cccl"])
    for version, lacking in (12080, ("cccl",)), (13000, ()):
        (toolkit / "cuda_runtime_api.h").write_text(f"#define CUDART_VERSION {version}")
        assert installs()[0].lacking == lacking


@pytest.mark.parametrize(
    ("library", "runtime", "crt", "cccl"),
    [
        [f"site/nvidia/cuda_{name}" for name in ("nvrtc/lib", "runtime/include", "nvcc/include", "cccl/include")],
        ["toolkit/lib64", *["toolkit/include"] * 3],
        ["toolkit/lib", *["toolkit/targets/x86_64-linux/include"] * 3],
        [f"usr/lib/{os.uname().machine}-linux-gnu", *["usr/include"] * 3],
    ],
    ids=["CUDA 12's wheels", "a toolkit", "conda", "a distribution"],
)
def test_where_nvrtc_is_found(site, tmp_path, library, runtime, crt, cccl):
    add_library(tmp_path / library, "12.9")
    for folder, names in (runtime, RUNTIME), (crt, ["crt"]), (cccl, CCCL):
        add_headers(tmp_path / folder, names)
    assert [(install.version, install.lacking) for install in installs()] == [((12, 9), ())]
    assert compiled(f"#include <cuda_fp16.h>\n#include <nv/target>\n{KERNEL}").registers


def test_one_that_the_driver_can_run_is_picked(pytorch, driver):
    driver.configure(driver=12040)
    kernel = cubinet.jit(f"{KERNEL}// for an old driver", "k")
    kernel.launch(1, 1, None)
    assert driver.launches[0].arch == "compute_90"  # since this driver takes none of CUDA 13's machine code
    add_library(pytorch / "nvidia/cuda_nvrtc/lib", "12.9")
    assert [str(find_compiler(LocalStore(), 90, version)) for version in (12040, 13000)] == ["NVRTC 12.9", "NVRTC 13.0"]


def test_the_oldest_version_is_named(site):
    add_library(site / "nvidia/cuda_nvrtc/lib", "12.1")
    with pytest.raises(cubinet.ToolchainError, match=r"NVRTC 12\.1 is older than 12\.2, the oldest that cubinet"):
        compiled(KERNEL)


def test_the_driver_is_left_alone(ws):
    code = f"""
        import ctypes, cubinet, standin
        standin.load()
        cubinet.jit({KERNEL!r}, "k").image(90)
        print(ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.byref(ctypes.c_int())))
    """
    paths = os.pathsep.join([str(Path(__file__).parent.parent), *sys.path])
    status = ws.python(code, env={"PYTHONPATH": paths, "CUDA_CACHE_PATH": ws / "cache"}).stdout
    assert status == "3\n"  # CUDA_ERROR_NOT_INITIALIZED
    assert not (ws / "cache").exists()


@pytest.mark.parametrize("compiler", ["nvcc", "nvrtc"])
def test_a_gpu_newer_than_the_compiler(monkeypatch, driver, compiler):
    if compiler == "nvcc":
        monkeypatch.setenv("CUBINET_NVCC", NVCC)
    family = [compiled(KERNEL, 129, specific=specific).arch for specific in (False, True)]
    assert family == ["sm_121", "sm_121f"]
    kernel = cubinet.jit(f"{KERNEL}// {compiler}", "k")
    driver.configure(gpus=["20.0"], driver=99000)
    driver.execute(True)
    driver.create_context()
    address = driver.alloc(4)
    kernel.launch(1, 1, address)
    assert (kernel.image(200).arch, driver.read(address, 4)) == ("compute_121", b"\7\0\0\0")


def test_a_quote_folder(ws):
    ws.write({"quoted/n.h": "struct S { char bytes[24]; };", "plain/n.h": "struct S {};"})
    options = f"-I{ws / 'plain'} -Xcompiler -iquote,{ws / 'quoted'}"
    assert compiled('#include "n.h"\n__global__ void k(S) {}', options=options).params[0].size == 24
    with pytest.raises(cubinet.CompileError, match=r"-iquote folders for <n\.h> too"):
        compiled(f'#include "n.h"\n#include <n.h>\n{KERNEL}', options=options)


TEMPLATE = """\
#include <cuda_fp16.h>
#include "s.h"
namespace { __device__ __noinline__ int twice(int x) { return 2 * x; } }
template <int N> __global__ void k(int* x, S) { static_assert(N < 9, "too big"); *x = twice(*x) + N + __LINE__; }
"""


def header_use(command):
    """What an NVRTC command does about a precompiled header: "create", "use" or "plain"."""
    option = re.search(r"--(\w+)-pch=/", command)
    return option[1] if option else "plain"


@pytest.fixture
def miss(monkeypatch, caplog, tmp_path):
    """Gives a variant's image, and what each compile did about precompiled headers."""
    monkeypatch.setattr(precompiled, "cache", precompiled.PrecompiledHeaders())
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "tmp"))
    monkeypatch.setenv("CUBINET_DEBUG", "cc,force-recomp")
    caplog.set_level(logging.DEBUG)

    def ask(n, size=4, gpu=90, **options):
        caplog.clear()
        monkeypatch.setattr("cubinet.api.jit._kernels", {})
        headers = {"s.h": f"struct S {{ char bytes[{size}]; }};"}
        image = cubinet.jit(TEMPLATE, "k", [n], headers=headers, **options).image(gpu)
        assert (image.params[1].size, os.listdir(tmp_path / "tmp")) == (size, [])
        return image, " ".join(map(header_use, caplog.messages))

    yield ask
    for descriptor in precompiled.cache.descriptors.values():
        os.close(descriptor)


@pytest.mark.parametrize("options", ["", "-lineinfo -include cuda_bf16.h"])
def test_precompiled_headers_give_the_same_code(miss, monkeypatch, options):
    def code(image):
        sections = elf_sections(image.fatbin)
        texts = {section.name: section.data for section in sections if section.name.startswith(".text")}
        assert texts
        return image.symbol, image.params, image.registers, texts

    images, uses = zip(*(miss(n, options=options) for n in (1, 2, 1)), strict=True)
    assert uses == ("create create", "use use", "use use")  # the second compile is for the struct's layout
    monkeypatch.setattr(nvrtc, "SINCE", (99, 0))
    plain, uses = zip(*(miss(n, options=options) for n in (1, 2, 1)), strict=True)
    assert set(uses) == {"plain plain"}
    assert list(map(code, images)) == list(map(code, plain))
    assert code(images[0])[-1] != code(images[1])[-1]


def test_a_precompiled_header_serves_only_what_it_was_made_for(miss):
    miss(1)
    miss(2)
    for other in {"size": 8}, {"gpu": 80}, {"defines": {"X": 1}}:
        assert (miss(1, **other)[1], miss(2, **other)[1]) == ("create create", "use use")
    with pytest.raises(cubinet.CompileError, match=r'k\(#0=9\)(.|\n)*source\.cu\(4\): error: .*"too big"'):
        miss(9)
    assert miss(3)[1] == "use use"


def test_a_precompiled_header_does_not_outlive_the_toolkits_headers(pytorch, miss):
    miss(1)
    miss(2)
    header = pytorch / "nvidia/cu13/include/cuda_fp16.h"
    header.unlink()
    header.write_text("#error another toolkit")
    with pytest.raises(cubinet.CompileError, match="another toolkit"):
        miss(3)


def test_precompiled_headers_are_bounded_and_not_made_in_vain(miss):
    assert [miss(1, size)[1] for size in (1, 2, 2)] == ["create create", "plain plain", "create create"]
    sizes = [os.fstat(descriptor).st_size for descriptor in precompiled.cache.descriptors.values()]
    precompiled.cache.max_bytes = 5 * max(sizes) // 2  # room for two
    miss(1, 3)
    miss(1, 3)
    assert [miss(2, size)[1] for size in (3, 1)] == ["use use", "create create"]
    assert len(precompiled.cache.descriptors) == 2


def test_a_spoilt_precompiled_header_is_made_again(miss):
    miss(1)
    for descriptor in precompiled.cache.descriptors.values():
        os.truncate(f"/proc/self/fd/{descriptor}", 0)
    assert [miss(n)[1] for n in (2, 3, 4)] == ["use use", "create create", "use use"]


def test_no_room_for_a_precompiled_header(ws):
    code = f"""
        import resource, cubinet
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        for n in 1, 2:
            print(cubinet.jit({TEMPLATE!r}, "k", [n], headers={{"s.h": "using S = int;"}}).image(90).origin)
    """
    assert ws.python(code).stdout == "jit\njit\n"


def test_an_older_nvrtc_is_not_asked_to_precompile(site, miss):
    add_library(site / "nvidia/cuda_nvrtc/lib", "12.6")
    add_headers(site / "nvidia/cuda_runtime/include", [*RUNTIME, "crt", "cccl/nv"])
    assert [miss(n)[1] for n in (1, 2)] == ["plain plain"] * 2


@pytest.mark.slow
def test_verify_names_the_entries_that_nvrtc_cannot_compile(ws):
    ws.env["CUBINET_NVCC"] = NVCC
    ws.build()
    assert "compiles 1 of its 1 entries" in ws.cli("verify", "out.cubinet", "--jit", "nvrtc").stdout
    host = '#include <cstdlib>\n__global__ void k() {}\nvoid go() { k<<<atoi(getenv("N")), 1>>>(); }\n'
    more = "  k: {source: host.cu}\nlaunchers:\n  go: {source: host.cu}\n"
    ws.write({"host.cu": host, "kernels.yaml": MANIFEST + more}).build()
    report = ws.json("verify", "out.cubinet", "--jit=nvrtc", status=1)
    assert (report["ok"], list(report["jit"]["failed"])) == (False, ["go", "k"])
    assert "a launcher has host code" in report["jit"]["failed"]["go"]
    assert '"getenv" is undefined' in report["jit"]["failed"]["k"]
    ws.write({"kernels.yaml": MANIFEST}).build("--no-sources")
    output = ws.cli("verify", "out.cubinet", "--jit=nvrtc", status=1).stdout
    assert "scale cannot be compiled: the bundle has no sources" in output
