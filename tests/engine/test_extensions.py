"""Extensions in a build: keys, stores, errors and the commands. tests/extensions runs them, which takes PyTorch."""

import re
import shutil
import zipfile

import pytest

import cubinet
from cubinet.compiler import JitRequest, Snapshot, compile_requests
from cubinet.compiler.extension.declared import headers_for
from cubinet.formats import BundleReader
from workspace import Workspace

MANIFEST = """\
archs: [sm_80]
extensions:
  pkg._C:
    sources: [src/*.cpp, src/*.cu, src/*.c]
    options: -O3 -U__CUDA_NO_HALF_OPERATORS__ -DFOR_CUDA
    cxx_options: -O1 -Wall -std=c++14 -DFOR_HOST
"""
KERNEL = """\
#if !defined(FOR_CUDA) || defined(FOR_HOST) || defined(__CUDA_NO_HALF_OPERATORS__)
#error the options of .cu files
#elif !defined(__CUDA_NO_HALF2_OPERATORS__)
#error the options that the builder adds
#endif
namespace { __global__ void fill(int* x) { __shared__ int s[64]; s[threadIdx.x] = 1; __syncthreads(); *x = s[*x]; } }
static struct Start { Start() { if (getenv("FILL")) fill<<<1, 1>>>(nullptr); } } start;
"""
HOST = """\
#include <cublas_v2.h>
#if defined(FOR_CUDA) || !defined(FOR_HOST) || __cplusplus != 201703 || __has_include(<torch/unheard_of.h>)
#error the options of .cpp files
#include <torch/unheard_of.h>
#endif
extern "C" int seven(void);
int undefined();
int never_called() { return undefined(); }
int TORCH_EXTENSION_NAME = seven();
"""
FILES = {"kernels.yaml": MANIFEST, "src/k.cu": KERNEL, "src/h.cpp": HOST, "src/c.c": "int seven(void) { return 7; }\n"}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The project, built into a store of its own."""
    root = tmp_path_factory.mktemp("extension")
    project = Workspace(root / "project", FILES)
    project.env["CUBINET_CACHE"] = root / "store"
    assert project.build()["compiled"] == 3
    return project


@pytest.fixture
def ws(built, tmp_path, store):
    """The same project elsewhere, with a copy of that store."""
    shutil.copytree(built.env["CUBINET_CACHE"], store)
    return Workspace(tmp_path / "elsewhere", FILES)


def test_another_folder_compiles_nothing_and_gives_the_same_bytes(built, ws):
    assert ws.build()["compiled"] == 0
    assert ws.bundle.read_bytes() == built.bundle.read_bytes()


def test_an_edit_compiles_one_file_and_is_explained(built, ws):
    ws.build()
    ws.edit("src/c.c", "7", "8")
    output = ws.scons("--debug=explain")
    assert "src/c.c changed" in output.stdout + output.stderr
    assert "1 image compiled, 2 cached" in output.stdout + output.stderr
    assert ws.json("diff", built.bundle, ws.bundle)["inputs"] == [{"change": "c.c changed", "entries": ["pkg._C:c.c"]}]


def test_the_bundle_has_one_library_and_no_object(built):
    assert sum(name.endswith(".so") for name in zipfile.ZipFile(built.bundle).namelist()) == 1
    listed = {row["name"]: row for row in built.json("list", built.bundle)}
    assert {name: row["archs"] for name, row in listed.items()} == {
        "pkg._C": ["host"],
        "pkg._C:c.c": [],
        "pkg._C:h.cpp": [],
        "pkg._C:k.cu": ["sm_80"],
    }
    assert listed["pkg._C:k.cu"]["images"][0]["shared"] == 256


def flip_a_bit(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)


def test_a_damaged_library_is_never_loaded_and_verify_notices_any_damage(built, tmp_path):
    path = tmp_path / "damaged.cubinet"
    members = zipfile.ZipFile(built.bundle).infolist()
    for member in (member for member in members if member.filename.startswith("images/")):
        shutil.copy(built.bundle, path)
        flip_a_bit(path, member.header_offset + 30 + len(member.filename) + member.compress_size // 2)
        built.cli("verify", path, status=1)
        if member.filename.endswith(".so"):
            with pytest.raises(cubinet.BundleError, match=f"member {member.filename} is damaged"):
                cubinet.open(path).extension("pkg._C")
    assert {member.filename.rpartition(".")[2] for member in members} >= {"so", "fatbin"}


def test_damaged_objects_in_the_store_are_never_linked(built, ws, store):
    """The entries of cubinet's own library are left whole, since they take long to compile."""
    marks = [b"never_called", b"seven", b"4fill"]  # in the names of the three sources' functions
    ours = [entry for entry in store.glob("*/*/*") if any(mark in entry.read_bytes() for mark in marks)]
    for entry in ours:
        flip_a_bit(entry, entry.stat().st_size // 2)
    assert ws.build()["compiled"] == 3
    assert ws.bundle.read_bytes() == built.bundle.read_bytes()


def test_coverage_judges_only_device_code(built):
    rows = built.json("coverage", built.bundle, "--gpu=8.6,9.0", status=1)
    assert [(row["name"], row["runs"]) for row in rows] == [("pkg._C:k.cu", "native"), ("pkg._C:k.cu", "jit")]


@pytest.mark.slow
def test_a_rebuild_gives_the_same_bytes(built):
    assert built.json("verify", built.bundle, "--rebuild")["rebuilt"]


def test_retargeting_compiles_only_cuda_sources(built, ws):
    assert ws.json("build", built.bundle, "-o", "new.cubinet", "--arch=sm_90")["compiled"] == 1
    ws.build("--arch=sm_90")
    assert (ws / "new.cubinet").read_bytes() == ws.bundle.read_bytes()


def test_a_budget_covers_every_kernel(ws):
    ws.write({"kernels.yaml": MANIFEST + "    budget: {shared: 100}\n"})
    assert re.search(r"pkg._C:k.cu is over its budget on sm_80: shared is 256, above 100, in .*fill", ws.failure())


def test_scons_builds_the_same_bundle(built, ws):
    ws.scons()
    assert ws.bundle.read_bytes() == built.bundle.read_bytes()


def test_a_wheel_has_the_library_and_a_module_for_the_import_name(built, ws):
    path = ws / ws.json("wheel", built.bundle, "-o", "dist", "--name=pkg", "--version=1", "--arch=sm_80")["wheel"]
    assert "py3-none-manylinux" in path.name
    wheel = zipfile.ZipFile(path)
    assert b'extension("pkg._C")' in wheel.read("pkg/_C.py")
    assert len(BundleReader(wheel.read("pkg/kernels.cubinet"), "wheel").host_code()) == 1


def test_host_code_alone_needs_no_target(ws):
    ws.write({"kernels.yaml": MANIFEST.replace("archs: [sm_80]\n", "").replace(" src/*.cu,", "")})
    assert ws.build()["compiled"] == 0
    ws.cli("coverage", ws.bundle)


def test_one_error_lists_all_that_is_left_out(ws):
    ws.write(
        {
            "src/a.cpp": "\n#include <ATen/unheard_of.h>\n#if 0\nc10d::Work w;\n#endif\nat::TensorIterator it;\n",
            "src/b.cu": '#include <cublas_v2.h>\nvoid f() { cublasUnheardOf("cudnnText"); }\n',
            "src/d.cpp": "#include <torch/csrc/stable/library.h>\nvoid f(torch::autograd::AutogradContext*);\n",
        }
    )
    message = ws.failure("-k")
    assert message.count("cannot build pkg._C") == 1
    assert "error: " not in message.replace("cubinet: error: ", "")
    assert re.findall(r"(?m)^    (.*)", message) == [
        "AutogradContext, at src/d.cpp:2",
        "TensorIterator, at src/a.cpp:6",
        "cublasUnheardOf, at src/b.cu:2",
        "<ATen/unheard_of.h>, at src/a.cpp:2",
        "<torch/csrc/stable/library.h>, at src/d.cpp:1",
    ]


def test_what_the_bindings_lack_is_named(ws):
    names = ["IValue", "TensorImpl", "torch::nn::Module", "py::bind_vector", "py::array_t", "PYBIND11_OVERRIDE_PURE"]
    ws.write({"src/a.cpp": "".join(f"{name} x;\n" for name in [*names, "std::array", "py::buffered", "MyIValue"])})
    assert sorted(re.findall(r"(?m)^    (.*), at", ws.failure())) == sorted(names)


def test_one_error_lists_all_that_the_link_lacks(ws):
    declarations = 'extern "C" int cublasSgemm_v2(), cudaUnheardOf();\nint missing(int);\n'
    ws.write({"src/a.cpp": declarations + "int x = cublasSgemm_v2() + cudaUnheardOf() + missing(1);\n"})
    assert re.findall(r"(?m)^    (.*)", ws.failure()) == [
        "cudaUnheardOf, at src/a.cpp:1",
        "cublasSgemm, at src/a.cpp",
        "missing(int), at src/a.cpp:2",
    ]


def test_other_errors_are_the_compilers(ws):
    ws.write({"src/a.cpp": "int x = y;\n"})
    assert re.search(r"cannot compile pkg._C:a.cpp for host:\n(.*\n)?src/a.cpp:1:9: error", ws.failure())
    ws.write({"src/a.cpp": 'extern "C" int seven() { return 1; }\n'})
    assert re.search(r"src/c.c: in function .seven.:\n.*multiple definition of 'seven'; src/a.cpp", ws.failure())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pkg._C:", "my-pkg:", "cannot name an extension"),
        ("-O3", "-rdc=true", "asks for -rdc or -dlto"),
        ("src/*.c]", "kernels.yaml]", "cannot be compiled; sources end in"),
        ("src/*.c]", "src/*.cc]", "matches no file"),
        ("archs: [sm_80]", "", "pkg._C has no architectures"),
        ("archs: [sm_80]", "archs: [host]", "is no architecture"),
        ("archs: [sm_80]", "defines: {N: [1, 2]}", "give the define N one value"),
        ("archs: [sm_80]", "extend: {pkg._C: [{}]}", "has no variants to add"),
    ],
)
def test_a_bad_manifest_is_refused(tmp_path, old, new, message):
    project = Workspace(tmp_path, {**FILES, "kernels.yaml": MANIFEST.replace(old, new)})
    assert message in project.cli("plan", "kernels.yaml", status=2).stderr


def test_files_of_one_name_are_told_apart(tmp_path):
    manifest = "extensions: {m: {sources: ['**/*.cpp']}}"
    project = Workspace(tmp_path, {"kernels.yaml": manifest, "a/x.cpp": "", "b/x.cpp": "", "b/y.cpp": ""})
    assert [row["name"] for row in project.json("plan", "kernels.yaml")] == ["m", "m:a/x.cpp", "m:b/x.cpp", "m:y.cpp"]


def test_an_extension_is_no_kernel(built):
    with pytest.raises(cubinet.KernelNotFound, match=r"is an extension; get it with bundle.extension\('pkg._C'\)"):
        built.open().kernel("pkg._C")
    with pytest.raises(cubinet.KernelNotFound, match="is a source of an extension"):
        built.open().extension("pkg._C:k.cu")


def compiled_for(bundle, gpu, driver_version=None):
    """Return the image that a miss on `gpu` gives k.cu, or the error."""
    reader = BundleReader(str(bundle), "bundle")
    [variant] = [variant for variant, _ in reader.variants() if variant.entry.unit == "k.cu"]
    request = JitRequest([variant], lambda digest: Snapshot(*reader.sources(digest)), "release", lambda _: None)
    return compile_requests([request], gpu, driver_version)[0][variant.key]


def test_a_jit_takes_the_gpus_own_target_and_keeps_the_kernels_names(built, ws):
    image = compiled_for(built.bundle, 90)
    [listed] = [row for row in built.json("list", built.bundle) if row["name"] == "pkg._C:k.cu"]
    assert (image.arch, list(image._unit_kernels)) == ("sm_90", list(listed["images"][0]["kernels"]))
    assert compiled_for(built.bundle, 90, 12040).arch == "compute_90"  # that driver takes no machine code of CUDA 13


def test_a_jit_takes_a_listed_target_if_host_code_reads_the_list(ws):
    ws.write({"src/k.cu": KERNEL + "int listed[] = {__CUDA_ARCH_LIST__};\n"})
    ws.build()
    assert compiled_for(ws.bundle, 90).arch == "compute_80:sm_90"
    assert "a 7.5 GPU can run none of compute_80" in str(compiled_for(ws.bundle, 75))


def test_an_older_gpu_gets_no_jit_that_could_leave_a_kernel_empty(ws):
    ws.write({"src/k.cu": KERNEL + "#ifdef __CUDA_ARCH__\n#endif\n"})
    ws.build()
    assert compiled_for(ws.bundle, 75).arch == "sm_75"
    ws.write({"src/k.cu": KERNEL + "#if __CUDA_ARCH__ >= 800\n#endif\n"})
    ws.build()
    assert "its code depends on __CUDA_ARCH__, and a 7.5 GPU can run none" in str(compiled_for(ws.bundle, 75))
    assert compiled_for(ws.bundle, 90).arch == "sm_90"


def test_a_source_gets_the_operators_and_costly_headers_that_it_names():
    def seen_by(source):
        texts = headers_for([source])
        return "logcumsumexp" in texts["cubinet/operators/methods.h"], "complex_math" in texts["torch/extension.h"]

    for _ in "made", "remembered":
        assert seen_by(b"x.logcumsumexp(0)") == (True, False)
        assert seen_by(b"c10::complex<float> z;") == (False, True)


def test_show_gives_an_extensions_sources_kernels_and_code(built):
    shown = built.json("show", "out.cubinet", "pkg._C")
    assert [source["name"] for source in shown["sources"]] == ["pkg._C:c.c", "pkg._C:h.cpp", "pkg._C:k.cu"]
    for entry in "pkg._C", "pkg._C:k.cu":
        assert re.search(r"\nfill\(int\*\)\n  sm_80 +\d+ +256 ", built.cli("show", "out.cubinet", entry).stdout)
        assert "BAR.SYNC" in built.cli("show", "out.cubinet", entry, "--sass").stdout
    assert "has no PTX" in built.cli("show", "out.cubinet", "pkg._C", "--ptx", status=1).stderr
    assert "has no kernel" in built.cli("show", "out.cubinet", "pkg._C:h.cpp", "--sass", status=1).stderr
