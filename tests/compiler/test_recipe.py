"""What cubinet assumes of nvcc, and what it promises of the code."""

import os
import re
import shutil
import subprocess
import zipfile

import pytest

import cubinet
from cubinet.compiler.probes.cubin import Cubin
from workspace import MANIFEST, ROOT, SCALE, Workspace, real_nvcc

pytestmark = pytest.mark.recipe

ZOO = """\
#include <cassert>
#include <cstdio>
#include <cuda_fp16.h>
#include "inc/pair.h"

namespace ns {
__constant__ float table[8];
static __device__ int counter;
enum class Mode : short { a, b };
struct alignas(64) Wide { int x; };
struct Opaque;
template <class T, int N> struct Tile { T cells[N]; };
template <class T> static __global__ void hidden(T* x) { assert(x); *x = table[1] + counter++; }
namespace { template <class T> __global__ void nameless(T* x) { *x = T{}; } }
template <class T> __global__ void over(const T* in, T* out) { *out = *in; }
template <class T> __global__ void over(T* out, int n) { out[n] = T{}; }
template <int N = 3> __global__ void defaulted(int* x) { *x = N; }
template <class... A> __global__ void pack(A... a) {}
__global__ void typed(char c, Wide w, Mode m, bool b, __half h, const float4* __restrict__ v, Opaque* o) {
  *(int*)o = c + w.x + int(m) + b + int(h) + v->x;
}
}
__global__ void pointed_to() {}
extern "C" __global__ void plain() { printf("%p", pointed_to); }
template <class T> struct Twice { T a, b; };
template <template <class> class BOX> __global__ void boxed() {}
__global__ void unasked_for(int* x) { *x = 1; }
int main() { unasked_for<<<1, 1>>>(nullptr); }
#pragma pack(1)
"""
ZOO_MANIFEST = """\
archs: [sm_80, sm_90, compute_80]
options: -std=c++17
x-source: &zoo {source: k.cu}
kernels:
  hidden: {<<: *zoo, function: ns::hidden, template: {T: float}, globals: [ns::table, ns::counter]}
  nameless: {<<: *zoo, function: ns::nameless, template: {T: [Pair<int, float>, int]}}
  over:
    <<: *zoo
    function: ns::over
    template: {T: [float, int*]}
    signature: const T*, T*
    constants: {size: "sizeof(ns::Tile<T, 4>)", least: -1, most: ~0ull, zero: 0, arch: __CUDA_ARCH__}
  defaulted: {<<: *zoo, function: ns::defaulted, template: []}
  doubled: {<<: *zoo, function: ns::defaulted, template: {N: 2+2}, constants: {twice: N*2}}
  pack: {<<: *zoo, function: ns::pack, template: {A: "int, double"}}
  typed: {<<: *zoo, function: ns::typed}
  boxed: {<<: *zoo, template: {BOX: Twice}, constants: {size: sizeof(BOX<int>)}}
  plain: *zoo
"""
ZOO_FILES = {
    "k.cu": ZOO,
    "kernels.yaml": ZOO_MANIFEST,
    "inc/pair.h": "template <class A, class B> struct Pair { A a; B b; };",
}


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("zoo"), ZOO_FILES)
    ws.build(env={"CUBINET_DEBUG": "asm", "TMPDIR": ws.root})
    return ws


def test_every_kind_of_kernel_builds_and_loads(zoo, driver):
    for gpu in "8.0", "9.0", "12.0":
        driver.configure(gpus=[gpu], driver=99000)
        zoo.open(jit="off", driver="libcuda").preload()
        assert driver.loads == 1
    bundle = zoo.open()
    assert bundle.kernel("plain").image("sm_80").symbol == "plain"
    assert "4PairIifE" in bundle.kernel("nameless", T="Pair<int,float>").image("sm_80").symbol


def test_kernels_nobody_asked_for_and_probes_are_gone(zoo):
    kept = list(zoo.root.glob("cubinet-asm-*/unit.*"))
    assert len(kept) == 5
    for path in kept:
        assert b"_Z11unasked_forPi" not in path.read_bytes()
        assert not re.search(rb"cubinet_probe_(k|s|c|g|type|list)", path.read_bytes())


def test_constants_see_parameters_as_types_and_values(zoo):
    bundle = zoo.open()
    expected = {"size": 32, "least": -1, "most": 2**64 - 1, "zero": 0, "arch": 900}
    assert bundle.kernel("over", T="int *").image("sm_90").constants == expected
    assert bundle.kernel("boxed").image("sm_80").constants == {"size": 8}
    assert bundle.kernel("doubled").image("sm_80").constants == {"twice": 8}
    assert [param.type for param in bundle.kernel("over", T="int*").image("sm_80").params] == ["int*const*", "int**"]


def test_parameters_have_names_types_and_each_architectures_offsets(zoo):
    typed = zoo.open().kernel("typed")
    params = typed.image("sm_80").params
    assert [(param.name, param.type, param.size) for param in params] == [
        ("c", "char", 1), ("w", "ns::Wide", 64), ("m", "ns::Mode", 2), ("b", "bool", 1), ("h", "__half", 2),
        ("v", "const float4*", 8), ("o", "ns::Opaque*", 8),
    ]  # fmt: skip
    assert [typed.image(gpu).params[1].offset for gpu in ("sm_80", "sm_90", "sm_120")] == [32, 48, None]
    assert [(param.name, param.offset) for param in zoo.open().kernel("pack").image("sm_120").params] == [
        (None, 0),
        (None, 8),
    ]


@pytest.mark.parametrize("mode", ["release", "lineinfo", pytest.param("debug", marks=pytest.mark.slow)])
def test_the_same_bytes_from_anywhere(tmp_path, mode):
    entries = re.split(r"(?m)^(?=  \w)", ZOO_MANIFEST.replace("sm_90, ", ""))
    first = Workspace(tmp_path / "first", {**ZOO_FILES, "kernels.yaml": "".join(entries)})
    first.build("--mode", mode, "-j1", env={"PYTHONHASHSEED": 1})
    second = Workspace(tmp_path / "the other/one", {**ZOO_FILES, "kernels.yaml": "".join(entries[:1] + entries[:0:-1])})
    os.utime(second / "k.cu", (1e9, 1e9))
    second.wrap_nvcc(":")
    env = {"PYTHONHASHSEED": 2, "CUBINET_CACHE": tmp_path / "other store", "TMPDIR": second.root}
    second.build("--mode", mode, "--arch", "compute_80", env=env)  # so that the two targets share no front end
    second.cli("build", second / "kernels.yaml", "-o", second.bundle, "--mode", mode, "-j4", env=env, cwd=tmp_path)
    assert first.bundle.read_bytes() == second.bundle.read_bytes()
    assert os.fsencode(tmp_path) not in first.bundle.read_bytes()


def test_images_hold_no_path_of_this_machine(ws):
    ws.write(ZOO_FILES).build("--mode", "debug", "--arch", "sm_80", env={"CUBINET_DEBUG": "asm", "TMPDIR": ws.root})
    [ptx] = ws.root.glob("cubinet-asm-*/unit.ptx")
    files = re.findall(r'\.file\s+\d+ "(.*)"', ptx.read_text())
    assert "0/k.cu" in files
    assert not [name for name in files if name.startswith(("/", "toolkit"))]


def machine_code(path):
    return {name: code for name, code in Cubin(path.read_bytes()).sections.items() if name.startswith(".text.")}


@pytest.mark.parametrize(
    ("name", "arch", "options"),
    [
        ("elementwise", "sm_90", ["--use_fast_math"]),
        pytest.param("reduce", "sm_80", [], marks=pytest.mark.slow),
        ("scan", "sm_80", ["-maxrregcount=24", "--fmad=false"]),
        pytest.param("stencil", "sm_90", ["-Xptxas", "-O2"], marks=pytest.mark.slow),
        pytest.param("transpose", "sm_80", [], marks=pytest.mark.slow),
        pytest.param("gemm", "sm_80", [], marks=pytest.mark.slow),
    ],
)
def test_machine_code_equals_plain_nvccs(ws, name, arch, options):
    shutil.copytree(ROOT / "kernels", ws / "kernels")
    text = (ROOT / "manifests" / f"{name}.yaml").read_text().replace("../kernels", "kernels")
    text = text.replace("UNROLL: [2, 4]", "UNROLL: 4").replace(", UNROLL: 2}", "}")
    ws.write({"kernels.yaml": text.replace("[-std=c++17]", str(["-std=c++17", *options]))})
    ws.build("--arch", arch, env={"CUBINET_DEBUG": "asm", "TMPDIR": ws.root})
    [ours] = ws.root.glob("cubinet-asm-*/unit.cubin")
    uses = []
    for row in ws.json("list", "out.cubinet"):
        values = [value for parameter, value in row["params"].items() if parameter != "UNROLL"]
        uses.append(f"(const void*)&demo::{row['name']}<{','.join(values)}>")
    [source] = set(re.findall(r"source: (\S+)", text))
    ws.write({"plain.cu": f'#include "{source}"\nconst void* uses[] = {{{", ".join(sorted(uses))}}};'})
    command = [real_nvcc(), "-cubin", f"-arch={arch}", "-std=c++17", "-DUNROLL=4", *options, "plain.cu"]
    subprocess.run([*command, "-ccbin", os.environ.get("CUBINET_CXX", "g++")], cwd=ws.root, check=True)
    expected = machine_code(ws / "plain.cubin")
    assert len(expected) >= len(uses) > 20
    assert [symbol for symbol, code in machine_code(ours).items() if expected.pop(symbol) != code] == []
    assert not expected


def test_defines_precede_cudas_own_headers(ws):
    ws.write({"k.cu": "#include <cassert>\n" + SCALE.replace("if (", "assert(false); if (")})
    ws.write({"kernels.yaml": MANIFEST + "    defines: {NDEBUG: 1}"})
    ws.build(env={"CUBINET_DEBUG": "asm", "TMPDIR": ws.root})
    assert "__assertfail" not in next(ws.root.glob("cubinet-asm-*/unit.ptx")).read_text()


def test_a_define_that_breaks_cudas_headers_gets_a_hint(ws):
    ws.write(
        {
            "k.cu": "__global__ void k(T* x) {}",
            "kernels.yaml": "archs: 80\nkernels: {k: {source: k.cu, defines: {T: float}}}",
        }
    )
    assert "hint: the define T also applies to CUDA's own headers" in ws.failure()


def test_variants_that_clash_are_halved_and_cached_whole(ws):
    ws.write({"k.cu": "template <class T, int N> __global__ void scale(T* x) { extern __shared__ T s[]; *x = s[N]; }"})
    assert ws.build("--arch", "8.0+PTX")["compiled"] == 2
    images = [ws.open().kernel("scale", T=t, N=n).image("sm_80") for t in ("float", "int") for n in (1, 2)]
    assert [image.origin for image in images] == ["bundle"] * 4
    assert len({image.fatbin for image in images}) == 2
    assert ws.build("--arch", "8.0+PTX")["compiled"] == 0


def test_an_error_has_the_compilers_words_the_users_names_and_the_manifest_line(ws):
    ws.write(
        {
            "k.cu": '#include "my lib/rule.h"\n',
            "my lib/rule.h": "\n" + SCALE.replace("{ if", '{ static_assert(N < 5, "too big"); if'),
        }
    )
    ws.build()
    before = ws.bundle.read_bytes()
    ws.write({"kernels.yaml": MANIFEST + "    variants:\n      - {T: int, N: 7}\n"})
    message = ws.failure()
    assert (
        "kernels.yaml:10: cannot compile scale(T=int, N=7) for sm_80:\nmy lib/rule.h(2): error: static assertion"
        in message
    )
    assert "too big" in message
    assert "cubinet_" not in message
    assert ws.bundle.read_bytes() == before


def test_a_syntax_error_costs_one_compile(ws):
    ws.write({"k.cu": SCALE + "oops", "kernels.yaml": MANIFEST.replace("[1, 2]", str(list(range(60))))})
    compiles = ws.count_compiles()
    assert "k.cu" in ws.failure()
    assert compiles() == 1


@pytest.mark.parametrize(
    ("source", "extra", "message"),
    [
        ("__device__ void k(int) {}", "", "k is not a kernel: the source defines no such __global__ function"),
        ("void k(int) {}", "", "must be declared __global__"),
        ("__global__ void j() {}", "", 'identifier "k" is undefined'),
        ("__global__ void k(int) {}\n__global__ void k(float) {}", "", "pick one with 'signature'"),
        ("__global__ void k() {}", "constants: {c: 1.5}", "a constant must be an integer"),
        ("__global__ void k(int* x) { __shared__ int s[99999]; s[*x] = 1; *x = s[x[1]]; }", "", "too much shared data"),
    ],
    ids=range(6),
)
def test_what_is_no_kernel(ws, source, extra, message):
    ws.write({"k.cu": source, "kernels.yaml": f"archs: 80\nkernels:\n  k: {{source: k.cu, {extra}}}"})
    error = ws.failure()
    assert "kernels.yaml:3: " in error
    assert message in error
    assert "cubinet_" not in error


def test_pragma_once_keeps_twins_apart_and_aliases_together(ws):
    once = '#pragma once\n#include "own.h"\n'
    ws.write({"a/x.h": once, "a/own.h": "constexpr int a = 1;", "b/x.h": once, "b/own.h": "constexpr int b = 2;"})
    (ws / "alias").symlink_to("a")
    ws.write({"k.cu": '#include "a/x.h"\n#include "b/x.h"\n#include "alias/x.h"\n#include "b/../a/x.h"\n' + SCALE})
    ws.write({"kernels.yaml": MANIFEST + "    constants: {value: a + b}"}).build()
    assert ws.constant() == 3


def test_the_bundle_is_a_plain_zip(zoo):
    with zipfile.ZipFile(zoo.bundle) as archive:
        assert archive.testzip() is None
        assert {(item.compress_type, item.date_time) for item in archive.infolist()} == {(0, (1980, 1, 1, 0, 0, 0))}
    assert cubinet.open(zoo.bundle).kernel("plain").image("sm_80").fatbin[:4] == bytes.fromhex("50ed55ba")


def test_the_compilers_diagnostics_are_neither_added_to_nor_hidden(ws):
    source = "template <int N> __global__ void k(int* x) { int unused; *x = N; }\n"
    ws.write({"k.cu": source, "plain.cu": source + "template __global__ void k<1>(int*);"})
    strict = "-maxrregcount=32 -diag-suppress=177 -Werror=all-warnings"
    for options in strict, f"-G {strict}", "-maxrregcount=900", "-G -maxrregcount=900", "-Xptxas=-v":
        manifest = f"options: {options}\n" + "archs: 80\nkernels: {k: {source: k.cu, template: {N: 1}}}"
        ws.write({"kernels.yaml": manifest})
        ours = ws.cli("build", "kernels.yaml", "-o", "out.cubinet").stderr
        command = [real_nvcc(), "-cubin", "-arch=sm_80", *options.split(), "plain.cu"]
        theirs = subprocess.run(command, cwd=ws.root, capture_output=True, text=True, check=True).stderr
        kinds = r"warning #\d+|Too big maxrregcount|Used \d+ registers"
        assert re.findall(kinds, ours) == re.findall(kinds, theirs)
        assert ("warning" in ours) == ("Werror" not in options)


def test_any_expression_can_be_a_value(ws):
    values = {"-1": -1, "8 >> 1": 4, "2 > 1": 1, "1 < 2": 1, "a < b": 1, "b > a ? 7 : 8": 7, "'>'": 62, "(1, 5)": 5}
    source = "constexpr int a = 1, b = 2; template <int N> __global__ void k() {}"
    entry = f"{{source: k.cu, template: {{N: {list(values)}}}, constants: {{n: N}}}}"
    ws.write({"k.cu": source, "kernels.yaml": f"archs: 80\noptions: -std=c++14\nkernels: {{k: {entry}}}"}).build()
    assert {text: ws.open().kernel("k", N=text).image(80).constants["n"] for text in values} == values


def test_an_enormous_log_is_cut_short_quickly(ws):
    ws.write({"k.cu": b"\1x" * 3000})
    assert "more characters]" in ws.capped("build", "kernels.yaml", "-o", "out.cubinet", status=1).stderr


def test_a_register_limit_that_is_applied_draws_no_warning(ws):
    source = """\
        __global__ void k(float* x) {
          float held[64];
          for (int i = 0; i < 64; ++i) held[i] = x[i * threadIdx.x];
          __syncthreads();
          for (int i = 0; i < 64; ++i) x[i] = held[i] - held[63 - i];
        }
        """
    manifest = "archs: 90\noptions: -maxrregcount=32 -Werror=all-warnings\nkernels: {k: {source: k.cu}}"
    ws.write({"k.cu": source, "kernels.yaml": manifest})
    assert "warning" not in ws.cli("build", "kernels.yaml", "-o", "out.cubinet").stderr
    assert ws.open().kernel("k").image(90).registers == 32


def test_a_variable_is_not_a_function(ws):
    ws.write({"k.cu": "__device__ int m;", "kernels.yaml": "archs: 80\nkernels: {m: {source: k.cu}}"})
    assert "hint: m is not a function" in ws.failure()
