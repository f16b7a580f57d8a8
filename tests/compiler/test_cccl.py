"""A project's own copy of CCCL is used whole, with no `headers` list."""

import shutil
from pathlib import Path

import pytest

from cubinet.compiler import find_toolchain
from cubinet.store import LocalStore

FLAT = dict.fromkeys(["cuda", "nv", "cub", "thrust"], "cccl")
REPOSITORY = {"cuda": "libcudacxx/include", "nv": "libcudacxx/include", "cub": "cub", "thrust": "thrust"}
KERNEL = "__global__ void k(int* x) { *x = 1; }\n"
# A header that only the toolkit's headers or a macro reach, and what leads to it.
HIDDEN = {"cuda/atomic": "cooperative_groups.h", "thrust/system/cpp/detail/execution_policy.h": "thrust/complex.h"}


def manifest(tail):
    return f"archs: [sm_80]\nkernels:\n  k: {{source: k.cu, {tail}}}\n"


def value(ws, gpu=80):
    return ws.open().kernel("k").image(gpu).constants["value"]


@pytest.mark.parametrize("layout", [FLAT, REPOSITORY], ids=["flat", "repository"])
def test_a_copy_of_the_toolkits(ws, layout):
    [toolkit] = [Path(path) for path in find_toolchain(LocalStore()).include_dirs if Path(path, "cub").is_dir()]
    for name, folder in layout.items():
        shutil.copytree(toolkit / name, ws / folder / name)
    for number, name in enumerate(HIDDEN):
        with open(ws / layout[name.partition("/")[0]] / name, "a") as file:
            file.write(f"\n#define OWN{number} {number + 1}\n")
    includes = "".join(f"#include <{name}>\n" for name in [*HIDDEN.values(), "thrust/iterator/iterator_traits.h"])
    tail = f"include_dirs: {sorted(set(layout.values()))}, constants: {{value: OWN0 + OWN1}}"
    ws.write({"k.cu": includes + KERNEL, "kernels.yaml": manifest(tail)}).build()
    assert value(ws) == 3


THRUST = {
    "lib/thrust/pick.h": """\
        #define __THRUST_HOST_SYSTEM_ROOT thrust/system/BACK_END
        #define __THRUST_HOST_SYSTEM_PART(name) <__THRUST_HOST_SYSTEM_ROOT/detail/name>
        #include __THRUST_HOST_SYSTEM_PART(part.h)
    """,
    "lib/thrust/system/cpp/detail/part.h": "#define VALUE 1",
    "lib/thrust/system/omp/detail/part.h": "#define VALUE 2",
    "lib/thrust/unused.h": "",
    "lib/nv/target": "",
}


def test_another_back_end_is_in_the_bundle_for_jit(ws):
    tail = "include_dirs: lib, defines: {BACK_END: [cpp]}, constants: {value: VALUE}"
    ws.write({**THRUST, "k.cu": f"#include <thrust/pick.h>\n{KERNEL}", "kernels.yaml": manifest(tail)}).build()
    shutil.rmtree(ws / "lib")
    for back_end, expected in ("cpp", 1), ("omp", 2):
        assert ws.open().kernel("k", BACK_END=back_end).image(80).constants["value"] == expected


@pytest.mark.parametrize(
    ("header", "tail", "file", "counts"),
    [
        ("thrust/pick.h", "include_dirs: lib", "thrust/system/omp/detail/part.h", True),
        ("thrust/pick.h", "include_dirs: lib", "thrust/unused.h", False),
        ("thrust/pick.h", "include_dirs: lib, headers: lib/*/*/cpp/*/*.h", "thrust/system/omp/detail/part.h", True),
        ("cuda_fp16.h", "include_dirs: lib", "nv/target", True),
        ("cuda_fp16.h", "options: -isystem lib", "nv/target", True),
        ("cuda_runtime.h", "include_dirs: lib", "nv/target", False),
    ],
)
def test_only_what_a_compile_may_need_is_in_the_key(ws, header, tail, file, counts):
    ws.write({**THRUST, "k.cu": f"#include <{header}>\n{KERNEL}", "kernels.yaml": manifest(tail)})
    before = ws.json("plan", "kernels.yaml")[0]["key"]
    after = ws.write({f"lib/{file}": "// edited"}).json("plan", "kernels.yaml")[0]["key"]
    assert (before != after) == counts
