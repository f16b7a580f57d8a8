"""What becomes of the flags, the libraries and the targets that a script gives to PyTorch's builder."""

import sysconfig

import pytest

from cubinet import ArgumentError
from cubinet_build import cpp_extension
from cubinet_build._manifest import parse_targets
from cubinet_build._setup.description import Description
from cubinet_build._setup.targets import as_arch_list, choose_targets
from cubinet_build._setup.version import TorchVersion

PLAIN = Description("pkg._C", ["k.cu"], [], {}, [], [], [])
DEFAULT = "sm_75 sm_80 sm_90 sm_100 sm_120 compute_75 compute_80 compute_90 compute_100 compute_120"


@pytest.fixture(autouse=True)
def in_workspace(ws, monkeypatch):
    monkeypatch.chdir(ws.root)
    monkeypatch.delenv("TORCH_CUDA_ARCH_LIST", raising=False)


def test_flags_keep_their_meaning_and_lose_what_is_about_linking(ws):
    ws.write({"inc/a.h": "", "b.cpp": ""})
    flags = ["-O3", "-std=c++14", "-I", "inc", "-Igone", "-gencode", "arch=compute_80,code=sm_80", "-arch=sm_90"]
    flags += ["-lcuda", "-lineinfo", "-D_GLIBCXX_USE_CXX11_ABI=0", "-D", "A=1", "-Xcompiler", "-lm", "-Xptxas=-v"]
    description = PLAIN._replace(
        sources=["k.cu", "inc/a.h", "b.cpp", str(ws / "k.cu")],
        include_dirs=["inc", "gone", sysconfig.get_path("include"), *cpp_extension.include_paths("cuda")],
        defines={"N": "4", "Py_LIMITED_API": "0x03090000"},
        nvcc_flags=flags,
        cxx_flags=["-fdiagnostics-color=always", "-include", "inc/a.h", "-lgomp"],
    )
    assert description.manifest_entry() == {
        "sources": [str(ws / "b.cpp"), str(ws / "k.cu")],
        "include_dirs": [str(ws / "inc")],
        "defines": {"N": "4"},
        "options": ["-O3", "-std=c++17", f"-I{ws / 'inc'}", "-lineinfo", "-DA=1", "-Xcompiler", "-lm", "-Xptxas", "-v"],
        "cxx_options": ["-include", str(ws / "inc/a.h")],
    }
    assert description.target_flags == ["-gencode=arch=compute_80,code=sm_80", "-arch=sm_90"]


def test_a_script_can_take_a_flag_out_of_the_common_ones():
    before = list(cpp_extension.COMMON_NVCC_FLAGS)
    try:
        cpp_extension.COMMON_NVCC_FLAGS.remove("-D__CUDA_NO_HALF_OPERATORS__")
        assert PLAIN.manifest_entry()["options"] == ["-U__CUDA_NO_HALF_OPERATORS__"]
    finally:
        cpp_extension.COMMON_NVCC_FLAGS[:] = before


def test_only_a_library_that_would_matter_is_refused():
    needless = ["-ltorch_cpu", "-l", "cuda", "-L", "/x", "-Wl,-rpath,$ORIGIN/lib", "-Wl,-z,now", "-s", "-l:libm.so.6"]
    assert PLAIN._replace(link_flags=needless).manifest_entry() == PLAIN.manifest_entry()
    with pytest.raises(ArgumentError, match=r"linked with -ljpeg, more\.o.* --wrap=malloc, but cubinet links only"):
        PLAIN._replace(link_flags=[*needless, "-ljpeg", "more.o", "-Wl,--wrap=malloc"]).manifest_entry()


@pytest.mark.parametrize(
    ("asked", "flags", "listed", "told", "expected"),
    [
        ("86", "-arch=sm_80", "9.0", [], "sm_86"),
        ("90 80", "-gencode=arch=compute_90a,code=sm_90a", "", [], "sm_80 sm_90a"),
        ("", "-arch=sm_80", "9.0", [], "sm_80 compute_80"),
        ("", "", "8.0 Hopper", [], "sm_80 sm_90 compute_90"),
        ("", "", "Ampere+Tegra;9.0a", [], "sm_87 sm_90a"),
        ("", "", "", [], DEFAULT),
        ("", "-arch=native", "", [], DEFAULT),
        ("", "-arch=sm_80", "8.0;9.0", [80, 90], "sm_80 sm_90"),  # the script only repeats what it was told
        ("", "", "3.7+PTX;7.5", [], "sm_75 compute_75"),
        ("", "-arch=sm_35", "", [], DEFAULT),
    ],
)
def test_where_the_targets_come_from(monkeypatch, asked, flags, listed, told, expected):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", listed)
    warnings = []
    choice = choose_targets(parse_targets(asked), flags.split(), warnings.append, told)
    assert " ".join(map(str, choice.archs)) == expected
    assert bool(warnings) == ("3.7" in listed or "35" in flags)


def test_targets_in_pytorchs_spellings(monkeypatch):
    assert as_arch_list(parse_targets("compute_80 sm_80 sm_90a")) == "8.0+PTX;9.0a"
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "Ada")
    flags = ["-gencode=arch=compute_89,code=compute_89", "-gencode=arch=compute_89,code=sm_89"]
    assert cpp_extension._get_cuda_arch_flags() == flags
    assert cpp_extension._get_cuda_arch_flags(["-arch", "sm_80"]) == []
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "Hoper")
    with pytest.raises(ArgumentError, match="in TORCH_CUDA_ARCH_LIST, 'Hoper' is no architecture"):
        cpp_extension._get_cuda_arch_flags()


def test_the_version_compares_as_a_version():
    version = TorchVersion("2.14.0")
    assert version >= "2.6.0" and version > (2, 9) and version == "2.14" and version < "10" and version != "parrots"


def test_what_load_cannot_do_is_an_error():
    with pytest.raises(ArgumentError, match="cannot build x as a program"):
        cpp_extension.load("x", "k.cu", is_standalone=True)
    with pytest.raises(RuntimeError, match=r"Error building extension 'x': there is no source file gone\.cpp"):
        cpp_extension.load("x", "gone.cpp", build_directory=".")
