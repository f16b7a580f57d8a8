"""The host stage: what it finds, refuses and gives."""

import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from cubinet.base import BundleError, Malformed, to_json
from cubinet.compiler import Rejected, Runner, find_toolchain
from cubinet.compiler.host.programs import host_programs, runtime_digest
from cubinet.compiler.host.runtime_object import RUNTIME_FOLDER, write_whole_runtime
from cubinet.compiler.toolchain import Workspace
from cubinet.model import elf_sections, host_requirements
from cubinet.store import LocalStore
from cubinet_build._pack.manylinux import platform_tag
from hosts import Built

pytestmark = pytest.mark.recipe

SOURCE = Path(__file__).with_suffix(".cu").read_text()
OPTIONS = ["--extended-lambda"]
REACHED = {
    "direct": {"plain", "static", "anonymous", "c"},
    "templated<1>": {"template"},
    "templated<2>": {"template"},
    "with_lambda": {"lambda"},
    "through_table": {"table", "plain"},
    "through_vtable": {"virtual"},
    "through_registry": set(),
    "queries": {"queried"},
    "in_handler": {"caught"},
}


@pytest.fixture(scope="module")
def built():
    return Built(SOURCE, REACHED, OPTIONS)


def check_kernels(built):
    symbols = {name: set(facts.kernels) for name, facts in built.facts.items()}
    reached = {
        name: {re.search(r"k_([a-z]+?)(?:v$|Ev$|I|$)", symbol)[1] for symbol in symbols[name]} for name in REACHED
    }
    assert reached == {name: {*kernels, "initialiser"} for name, kernels in REACHED.items()}
    assert symbols["templated<1>"] != symbols["templated<2>"]


def test_each_launcher_lists_the_kernels_that_it_can_reach(built):
    check_kernels(built)
    assert built.shard.warnings == ""


def test_the_listed_kernels_are_enough(built, driver):
    driver.create_context()
    call = built.open()
    for name in REACHED:
        call(name, 1)
    assert len(driver.launches) == 11
    assert b"k_unused" not in built.image


def test_an_unoptimised_build_gives_the_same_kernels(built):
    other = Built(SOURCE, REACHED, [*OPTIONS, "-Xcompiler", "-O0"])
    check_kernels(other)
    assert other.host != built.host
    for data in built.host, other.host:
        names = [section.name for section in elf_sections(data)]
        assert [name for name in names if re.search("fatbin|symtab|debug", name, re.I)] == []


def test_the_bytes_are_the_same_from_any_folder(built, tmp_path, monkeypatch):
    folder = tmp_path / "some other place"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    assert Built(SOURCE, REACHED, OPTIONS, afresh=True).host == built.host


def test_the_recorded_headers_cover_the_host_pass_the_stubs_and_the_runtime(built):
    recorded = to_json(built.shard.system_headers).decode()
    for name in "vector", "host_runtime.h", "setjmp.h":
        assert f"/{name}" in recorded


def test_what_is_missing_is_named_with_each_launcher_that_needs_it():
    with pytest.raises(Rejected) as caught:
        Built(SOURCE, ["direct", "uses_cublas", "uses_graphs", "uses_managed"], OPTIONS)
    assert (caught.value.instance, caught.value.general) == (1, False)
    faults = caught.value.faults
    assert sorted(faults) == [1, 2, 3]
    assert "uses cublasCreate_v2, which its source does not define; a launcher cannot link another" in faults[1]
    assert "uses cudaGraphLaunch, a CUDA call that cubinet's runtime lacks" in faults[2]
    assert "uses a __managed__ variable" in faults[3]
    assert "uses other::helper(float), which" in caught.value.log


def test_what_a_static_initialiser_lacks_is_the_whole_sources_fault():
    with pytest.raises(Rejected, match=r"uses elsewhere\(\)") as caught:
        Built("int elsewhere(); int value = elsewhere(); void f() {}", ["f"])
    assert caught.value.general


def test_signatures_that_python_cannot_call_are_refused():
    source = """
        struct Owner { ~Owner(); }; struct Other { Other(const Other&); }; struct Plain { int x; };
        void a(Owner) {} void b(Other&) {} Owner& c(); Plain d() { return {}; }
    """
    with pytest.raises(Rejected) as caught:
        Built(source, ["a", "b", "c", "d"])
    assert caught.value.log.count('failed with "each parameter of a launcher must be trivially copyable') == 1
    assert caught.value.log.count("failed with \"what a launcher's parameter refers to must be trivially") == 1
    assert (
        caught.value.log.count('failed with "a launcher must return void, a number, a bool, an enum or a pointer') == 2
    )


def test_the_runtime_compiles_with_warnings_as_errors():
    toolchain = find_toolchain(LocalStore())
    with toolchain.workspace() as folder:
        work = Workspace(toolchain, Runner(), Path(folder))
        write_whole_runtime(work)
        options = ["-Wno-deprecated-gpu-targets", "-O2", "-std=c++17", "-Xcompiler", "-Wall,-Wextra,-Werror"]
        assert work.nvcc("-c", *options, f"{RUNTIME_FOLDER}/all.cc") == (0, "")


def test_the_stages_programs_are_listed():
    paths = host_programs(find_toolchain(LocalStore()), LocalStore())
    assert all(map(os.path.isfile, paths))
    assert {"cudafe++", "as", "ld.bfd", "libc.so.6"} <= set(map(os.path.basename, paths))
    assert re.fullmatch("[0-9a-f]{64}", runtime_digest())


def test_containers_and_mathematics_need_only_old_libraries(built):
    versions = host_requirements(built.host).versions
    assert versions["GLIBC"] <= (2, 17)
    assert versions["GLIBCXX"] <= (3, 4, 21)


@pytest.mark.parametrize(
    "code",
    [
        "#include <string>\nstd::string f(const std::string& text) { return text + text; }",
        "#include <sys/random.h>\nlong f(void* to) { return getrandom(to, 1, 0); }",
        '#include <filesystem>\nbool f() { return std::filesystem::exists("x"); }',
        "#include <pthread.h>\nint f(pthread_t thread) { return pthread_join(thread, nullptr); }",
    ],
    ids=["string", "getrandom", "filesystem", "threads"],
)
def test_the_platform_tag_is_auditwheels(built, tmp_path, code):
    subprocess.run(["g++", "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "o"], input=code.encode(), check=True)
    objects = [built.host, (tmp_path / "o").read_bytes()]
    files = {f"p/{number}.so": data for number, data in enumerate(objects)}
    files["p-1.dist-info/RECORD"] = "".join(f"{name},,\n" for name in files)
    with zipfile.ZipFile(wheel := tmp_path / f"p-1-py3-none-linux_{os.uname().machine}.whl", "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    shown = subprocess.check_output([sys.executable, "-m", "auditwheel", "show", wheel], text=True)
    assert platform_tag(objects) == re.search(r'platform\s+tag:\s+"(\w+)"', shown)[1]


def test_a_launcher_builds_with_defines_in_debug_mode():
    source = "__global__ void k(Real) {} void f(Real x) { k<<<1, 1>>>(x); }"
    built = Built(source, ["f"], defines={"Real": "float"}, mode="debug")
    assert set(built.facts["f"].kernels) == {"_Z1kf"}
    assert platform_tag([built.host]) == f"manylinux_2_17_{os.uname().machine}"


@pytest.mark.slow
def test_a_define_stops_where_the_source_undefines_it():
    source = """
        int fast() { return 1; }
        constexpr int width = WIDTH;
        #undef pick
        #undef WIDTH
        namespace inner {
        int pick() { return 2; }
        template <int WIDTH> int all() { return 100 * WIDTH + 10 * fast() + pick(); }
        }
        int run() { return inner::all<TWICE(width)>(); }
    """
    defines = {"pick": "fast", "WIDTH": "4", "TWICE(x)": "2 * x", "CUDA_API_PER_THREAD_DEFAULT_STREAM": "1"}
    assert Built(source, ["run"], defines=defines).open()("run") == 812


@pytest.mark.slow
@pytest.mark.parametrize(("file", "directive"), [("k.cu", ".incbin"), ("more.cpp", ".include")])
def test_a_file_that_only_the_assembler_would_read_is_refused(ws, file, directive):
    manifest = "archs: [compute_80]\nlaunchers: {run: {source: k.cu, link: more.cpp}}"
    ws.write({"kernels.yaml": manifest, "k.cu": "void run() {}", "more.cpp": "", "empty": ""})
    ws.write({file: f'\nasm("{directive} \\"{ws / "empty"}\\"");\n{(ws / file).read_text()}'})
    assert f"\n{file}:2: error: {directive} has the assembler read a file" in ws.failure()


@pytest.mark.slow
def test_an_edit_to_a_macro_that_only_a_pragma_uses_compiles_again(ws):
    manifest = "archs: [compute_80]\nlaunchers: {run: {source: k.cu, link: more.cpp}}"
    packed = "#define WIDTH 1\n#pragma pack(WIDTH)\nstruct S { char c; int n; };\nint size() { return sizeof(S); }"
    ws.write({"kernels.yaml": manifest, "k.cu": "int size();\nint run() { return size(); }", "more.cpp": packed})
    ws.cli("build", "kernels.yaml", "-o", "out.cubinet")
    ws.edit("more.cpp", "WIDTH 1", "WIDTH 2")
    log = ws.cli("build", "kernels.yaml", "-o", "out.cubinet", env={"CUBINET_DEBUG": "cc"}).stderr
    assert re.findall(r" -c .* -o (\S+\.o)\b", log) == ["cubinet_linked_host0.o"]  # only clang then gives other code


def test_tags_at_the_edges(built):
    data, machine = built.host, os.uname().machine
    assert platform_tag([]) == "any"
    assert platform_tag([data.replace(b"GLIBC_2.", b"GLIBC_9.")]) == f"linux_{machine}"
    with pytest.raises(BundleError, match="one wheel cannot hold host code for"):
        platform_tag([data, data[:18] + b"\x15" + data[19:]])


def test_an_object_that_is_cut_short_is_malformed(built):
    for size in range(0, len(built.host), 97):
        with pytest.raises(Malformed):
            host_requirements(built.host[:size])
