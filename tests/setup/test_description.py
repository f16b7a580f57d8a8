"""What becomes of the flags, the libraries and the targets that a script gives to PyTorch's builder."""

import functools
import json
import os
import sys
import sysconfig
from types import ModuleType

import pytest

from cubinet import ArgumentError
from cubinet_build import cpp_extension
from cubinet_build._manifest import load_plan, parse_targets
from cubinet_build._setup.arch_flags import choose_for_script
from cubinet_build._setup.bundles import _FilesWithManifest
from cubinet_build._setup.description import Description, target_flags
from cubinet_build._setup.patches import refuse_patched_builder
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
        "options": [*f"-O3 -std=c++17 -I {ws / 'inc'} -lineinfo -DA=1 -Xcompiler -lm -Xptxas -v".split()],
        "cxx_options": ["-include", str(ws / "inc/a.h")],
    }
    assert target_flags(description.nvcc_flags) == ["-gencode=arch=compute_80,code=sm_80", "-arch=sm_90"]


def planned(description):
    """Return the entry of the description's one source, and the names of the files that it can include."""
    entry = {**description.manifest_entry(), "archs": ["sm_80"]}
    os.makedirs("build")
    with open("build/m.yaml", "w") as file:
        json.dump({"extensions": {description.name: entry}}, file)
    files = _FilesWithManifest(os.path.abspath("build/m.yaml"))
    plan = load_plan([files.manifest], (), files)
    assert not plan.warnings
    [entry] = [variant.entry for variant in plan.variants if variant.entry.unit]
    return entry, {os.path.basename(name) for snapshot in plan.basis.scans.values() for name in snapshot.files}


@pytest.mark.parametrize(
    "flags",
    [
        ["-Ia", "-isystem", "b", "--include-path", "c", "-include", "d.h"],
        ["-Xcompiler", "-Ia", "-Ib,c", "-Xcompiler=-include,d.h"],
        ["-arch=sm_80 -Ia", '-I"b"', "-Igone -Ic -include d.h"],
    ],
)
def test_paths_in_flags_start_from_the_scripts_folder_whatever_its_name(ws, monkeypatch, flags):
    folder = "it's a, -b (1);é"
    files = {"k.cu": '#include <a.h>\n#include <b.h>\n#include "c.h"', "a/a.h": "", "b/b.h": "", "c/c.h": "", "d.h": ""}
    ws.write({f"{folder}/{name}": text for name, text in files.items()})
    monkeypatch.chdir(folder)
    _, names = planned(PLAIN._replace(nvcc_flags=flags))
    assert names >= {"a.h", "b.h", "c.h", "d.h"}


def test_the_host_compilers_own_folders_may_have_spaces(ws):
    ws.write({"k.cpp": '#include "a.h"\n#include <b.h>', "my a/a.h": "", "my b/b.h": ""})
    _, names = planned(PLAIN._replace(sources=["k.cpp"], cxx_flags=["-iquote", "my a", "-idirafter", "my b"]))
    assert names >= {"a.h", "b.h"}


def test_an_option_that_shares_a_flag_with_a_target_counts():
    entry, _ = planned(PLAIN._replace(nvcc_flags=["-gencode arch=compute_80,code=sm_80 --use_fast_math", "-DA=1 - 2"]))
    assert "--use_fast_math" in entry.options and entry.defaults["A"].replace(" ", "") == "1-2"


def test_a_script_can_change_the_common_flags_or_replace_them(monkeypatch):
    monkeypatch.setattr(cpp_extension, "COMMON_NVCC_FLAGS", list(cpp_extension.COMMON_NVCC_FLAGS))
    assert "options" not in PLAIN.manifest_entry()
    cpp_extension.COMMON_NVCC_FLAGS.remove("-D__CUDA_NO_HALF_OPERATORS__")
    assert PLAIN.manifest_entry()["options"] == ["-U__CUDA_NO_HALF_OPERATORS__"]
    cpp_extension.COMMON_NVCC_FLAGS = ["--use_fast_math"]
    entry, _ = planned(PLAIN)
    assert "--use_fast_math" in entry.options and not any(name.startswith("__CUDA_NO") for name in entry.defaults)


def test_the_names_that_scripts_import_describe_cuda_on_linux(ws, monkeypatch):
    builder = cpp_extension
    assert builder.IS_WINDOWS is builder.IS_HIP_EXTENSION is False
    assert builder.HIP_HOME is builder.ROCM_HOME is builder.ROCM_VERSION is builder.SYCL_HOME is None
    assert builder.LIB_EXT == ".so" and "é".encode().decode(*builder.SUBPROCESS_DECODE_ARGS) == "é"
    assert [builder.TORCH_LIB_PATH] == builder.library_paths() == [f"{builder._TORCH_PATH}/lib"]
    assert builder.include_paths() == [f"{builder._TORCH_PATH}/include"]
    assert builder._find_cuda_home() == builder.CUDA_HOME
    assert os.access(builder._join_cuda_home("bin", "nvcc"), os.X_OK)
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(ws.root))
    assert builder._get_build_directory("x", False) == str(ws / "cubinet/x")


def test_a_change_to_a_real_pytorchs_ninja_writer_is_not_ignored(monkeypatch):
    real = ModuleType("torch.utils.cpp_extension")
    exec("def _write_ninja_file(): pass", vars(real))
    monkeypatch.setitem(sys.modules, real.__name__, real)
    real._check_cuda_version = lambda: None  # which changes no command
    refuse_patched_builder()
    real._write_ninja_file = functools.wraps(real._write_ninja_file)(lambda: None)
    with pytest.raises(ArgumentError, match="replaces _write_ninja_file"):
        refuse_patched_builder()


def test_every_constant_is_listed():
    names = {name for name in vars(cpp_extension) if name.isupper() and name[0] != "_"}
    assert names - {"TYPE_CHECKING"} <= set(cpp_extension.__all__)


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


def choice_with(monkeypatch, replacement, *flags):
    monkeypatch.setattr(cpp_extension, "_get_cuda_arch_flags", replacement)
    return choose_for_script((), flags, warn=pytest.fail)


def test_a_script_can_replace_the_function_that_names_the_targets(monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "Hoper")  # which is then never read
    choice = choice_with(monkeypatch, lambda cflags: ["-gencode", "arch=compute_90a,code=sm_90a"], "-arch=sm_75")
    assert " ".join(map(str, choice.archs)) == "sm_75 sm_90a compute_75"
    assert not choice.may_drop_turing


def test_default_targets_that_a_replacement_passes_on_stay_defaults(monkeypatch):
    usual = cpp_extension._get_cuda_arch_flags
    assert choice_with(monkeypatch, lambda cflags: usual(cflags)[::-1]).is_default
    named = choice_with(monkeypatch, lambda cflags: usual(), "-arch=sm_80")
    assert " ".join(map(str, named.archs)) == "sm_80 compute_80"
    edited = choice_with(monkeypatch, lambda cflags: [flag.replace("_90", "_90a") for flag in usual(cflags)])
    assert "sm_90a" in map(str, edited.archs)
    assert edited.may_drop_turing and not edited.is_default


def test_the_version_compares_as_a_version():
    version = TorchVersion("2.14.0")
    assert version >= "2.6.0" and version > (2, 9) and version == "2.14" and version < "10" and version != "parrots"


def test_what_load_cannot_do_is_an_error():
    with pytest.raises(ArgumentError, match="cannot build x as a program"):
        cpp_extension.load("x", "k.cu", is_standalone=True)
    with pytest.raises(RuntimeError, match=r"Error building extension 'x': there is no source file gone\.cpp"):
        cpp_extension.load("x", "gone.cpp", build_directory=".")
