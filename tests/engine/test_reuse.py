"""An edit that cannot change an image compiles nothing, and the bundle is what a clean build gives."""

import random

import pytest

import cubinet_build
from cubinet.compiler.nvcc.preprocessed import digest_preprocessed
from workspace import MANIFEST, SCALE

pytestmark = pytest.mark.recipe

HEADER = """\
#pragma once
#define FACTOR 3
struct Pair { int first; float second; };
namespace { __device__ __noinline__ int twice(int x) { static int calls; return 2 * x + calls++; } }
#if __CUDA_ARCH__ >= 900
constexpr int kWidth = 9;
#else
constexpr int kWidth = 8;
#endif
"""
SOURCE = """\
#include <cassert>
#include "a.h"
template <int N> __global__ void k(int* out, Pair pair) {
  __shared__ int tile[kWidth];
  auto add = [&](int x) { return x + pair.first * FACTOR; };
#pragma unroll 1
  for (int i = 0; i < N; ++i) tile[i] = add(twice(out[i]));
  __syncthreads();
  out[0] = tile[out[1]] + sizeof("a b")
    + sizeof(R"(c
d)");
  // PLACE
}
"""
KERNELS = "archs: [sm_80]\nkernels:\n  k: {source: k.cu, template: {N: [2, 4]}}\n"


def is_as_if_clean(ws, monkeypatch, mode=None):
    """Return whether the bundle equals one that is built with a new, empty store."""
    with monkeypatch.context() as patch:
        patch.setenv("CUBINET_CACHE", str(ws / f"store-{len(list(ws.root.glob('store-*')))}"))
        cubinet_build.build([ws / "kernels.yaml"], ws / "clean.cubinet", mode=mode)
    return (ws / "clean.cubinet").read_bytes() == ws.bundle.read_bytes()


def test_a_comment_compiles_nothing_and_a_branch_only_its_target(ws, monkeypatch):
    ws.write({"a.h": HEADER, "k.cu": SOURCE, "kernels.yaml": KERNELS.replace("sm_80", "sm_80, sm_90, compute_90")})
    compiles = ws.count_compiles()
    monkeypatch.setenv("CUBINET_NVCC", ws.env["CUBINET_NVCC"])
    ws.build()
    before = compiles()
    ws.edit("a.h", "struct Pair {", "/* a long" + "\n" * 20 + "comment */\n#define UNUSED 1\nstruct Pair { // of two\n")
    ws.edit("k.cu", "add(twice(", "add(/* doubled */ twice(")
    ws.edit("k.cu", '"a b")', '"a b" // spaced\n)')
    ws.edit("k.cu", "#include <cassert>", "// A licence.\n#include <cassert>\n#define ALSO_UNUSED 0.5f")
    assert (ws.build()["compiled"], compiles()) == (0, before)
    ws.edit("a.h", "kWidth = 8", "kWidth = 16")
    assert ws.build()["compiled"] == 1
    assert is_as_if_clean(ws, monkeypatch)


EDITS = {
    "comment": lambda line: f"/* a\n\n*/\n{line}",
    "indent": lambda line: f"  {line} // b",
    "blank lines": lambda line: "\n" * 12 + line,
    "unused macro": lambda line: f"#define UNUSED\n{line}",
    "dead code": lambda line: f"#if 0\n__global__ void k(int* other, Pair pair);\n#endif\n{line}",
    "number": lambda line: line.replace("3", "31").replace("8", "12").replace("unroll 1", "unroll 2"),
    "space": lambda line: line.replace(" ", "  "),
}


@pytest.mark.parametrize(
    "place",
    ["", "assert(out[2]);", pytest.param("out[2] = __builtin_LINE();", marks=pytest.mark.slow)],
    ids=["anywhere", "assert", "builtin"],
)
def test_random_edits_give_what_a_clean_build_does(ws, monkeypatch, place):
    chance = random.Random(place)
    ws.write({"a.h": HEADER, "k.cu": SOURCE.replace("// PLACE", place), "kernels.yaml": KERNELS}).build()
    compile_counts = set()
    for _ in range(3 if place else 8):
        for name in "a.h", "k.cu":
            lines = (ws / name).read_text().split("\n")
            editable = [index for index, line in enumerate(lines) if line.strip().endswith((";", "3", "1", "(c"))]
            index = chance.choice(editable)
            edit = EDITS[chance.choice(sorted(EDITS))]
            lines[index] = edit(lines[index])
            (ws / name).write_text("\n".join(lines))
        compile_counts.add(ws.build()["compiled"])
        assert is_as_if_clean(ws, monkeypatch)
    assert 1 in compile_counts
    if not place:  # code that knows its line changes with nearly every edit
        assert 0 in compile_counts


def test_names_line_tables_and_warnings_follow_the_edit(ws, monkeypatch):
    ws.build()
    ws.write({"k.cu": f"#warning look here\n{SCALE}"})
    messages = ws.cli("build", "kernels.yaml", "-o", "out.cubinet").stderr
    assert "k.cu:1:2: warning: #warning look here" in messages and "found unchanged" in messages
    ws.write({"k.cu": f"#if 0\n{SCALE.replace('int n', 'int count')}#endif\n{SCALE}"}).build()
    assert ws.open().kernel("scale", T="int", N=1).image("sm_80").params[2].name is None
    ws.write({"k.cu": f"#error look here\n{SCALE}"})
    assert "error: #error look here" in ws.failure()
    ws.write({"k.cu": SCALE}).build("--mode", "lineinfo")
    assert ws.write({"k.cu": f"\n{SCALE}"}).build("--mode", "lineinfo")["compiled"] == 1


def test_a_header_that_is_newly_asked_about_is_watched(ws):
    ws.write(
        {"kernels.yaml": MANIFEST + "    constants: {value: VALUE}\n", "k.cu": f"#define VALUE 1\n{SCALE}"}
    ).build()
    ws.write({"k.cu": f'#if __has_include("opt.h")\n#define VALUE 2\n#else\n#define VALUE 1\n#endif\n{SCALE}'}).build()
    ws.write({"opt.h": ""}).build()
    assert ws.constant() == 2


@pytest.mark.slow
def test_halved_shards_linked_files_and_host_code(ws, monkeypatch):
    files = {
        "k.cu": "template <class T> __global__ void k(T* x) { extern __shared__ T tile[]; *x = *tile; }\n",
        "run.cu": "__device__ int far(); __global__ void k(int* x) { *x = far(); }\n"
        "int run(int* x) {\n#ifndef __CUDA_ARCH__\n  k<<<1, 32>>>(x);\n#endif\n  return 0;\n}\n",
        "far.cu": "__device__ int far() { return 5; }\n",
        "kernels.yaml": "archs: [sm_80]\nkernels: {k: {source: k.cu, template: {T: [int, float]}}}\n"
        "launchers: {run: {source: run.cu, link: [far.cu]}}\n",
    }
    ws.write(files).build()
    comment = "/*" + " It reads global memory.\n" * 200 + "*/\n"
    files["run.cu"] = files["run.cu"].replace("int run", f"{comment}int run")
    ws.write({name: comment + text for name, text in files.items() if name.endswith(".cu")})
    assert ws.build()["compiled"] == 0
    assert is_as_if_clean(ws, monkeypatch)
    for name, old, new in ("run.cu", "1, 32", "1, 64"), ("far.cu", "5", "6"):
        ws.edit(name, old, new)
        assert ws.build()["compiled"] == 1


@pytest.mark.parametrize(
    "text, other_text",
    [
        ('f("a b");', 'f("a  b");'),
        ("f(' ', ',');", "f(' ', ', ');"),
        ('L"a"', 'L "a"'),
        ('"a"_x', '"a" _x'),
        ('f("\\" , ");', 'f("\\", ");'),
        ("f(1'0, ' ', \" , \");", "f(1'0, ' ', \", \");"),
        ("a + +b", "a ++b"),
        ("long long", "longlong"),
        ('R"(a\n\nb)"', 'R"(a\nb)"'),
        ('R"x(a\n  )x" " "', 'R"x(a\n  )x" "  "'),
        ('R"(\n# 1 "0/a.h"\n)"', 'R"(\n# 2 "0/a.h"\n)"'),
        ("a;\n#pragma unroll\n2;", "a;\n#pragma unroll 2\n;"),
        ("a;\n#pragma unroll\n", "a; #pragma unroll\n"),
        ('a\n# 1 "0/b.h"\nb', 'a\n# 1 "0/c.h"\nb'),
        ('a\n# 1 "0/b.h" 3\nb', 'a\n# 1 "0/b.h"\nb'),
        ("f(__builtin_COLUMN());", " f(__builtin_COLUMN());"),
    ],
)
def test_what_a_compiler_can_tell_apart_has_another_digest(text, other_text):
    def digest_of(header):
        return digest_preprocessed([f'\n# 1 "0/a.h"\n{header}\n'.encode()])

    assert digest_of(text) != digest_of(other_text)
