"""`cubinet scan`: what it writes for sources and for compile_commands.json, and that the result builds and runs."""

import json
import struct
from pathlib import Path

import pytest
import yaml

from workspace import Workspace


def scan(ws, *arguments, output="scanned.yaml"):
    """Run the command, and return the manifest as any YAML reader sees it."""
    ws.cli("scan", *arguments, "-o", output)
    return yaml.safe_load((ws / output).read_text())


def build(ws, *arguments, manifest="scanned.yaml"):
    return ws.cli("build", manifest, "-o", "out.cubinet", *arguments)


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("kinds"), {"kinds.cu": Path(__file__).with_name("kinds.cu").read_bytes()})
    ws.manifest = scan(ws, "kinds.cu", "--arch=compute_80", "--options=--extended-lambda -std=c++17")
    return ws


ENTRIES = {
    "apply": {
        "function": "lib::apply",
        "template": {"T": ["float", "int"], "N": [64, 256], "FAST": True, "OP": ["lib::Op::add", "lib::Op::mul"]},
    },
    "values": {
        "function": "lib::values",
        "template": {
            "SIDE": "lib::right",
            "TAG": "'a'",
            "SHIFT": -3,
            "ANY": "3u",
            "F": "lib::twice",
            "P": "&lib::counter",
        },
    },
    "packed": {"function": "lib::packed", "template": {"W": "lib::Box", "Rest": ["", "int,float"]}},
    "nameless": {"function": "lib::nameless", "template": {"arg1": "const char*", "arg2": 2}},
    "reserved": {"function": "lib::reserved", "template": {"arch_": 1, "SMALL": True}},
    "shaped": {"function": "lib::shaped", "template": {"T": ["lib::Hidden", "lib::Traits<2,lib::Op::mul>"]}},
    "boxed_Box": {"function": "lib::boxed", "signature": "lib::Box<T>*, T", "template": {"T": ["float", "int"]}},
    "boxed": {"function": "lib::boxed", "signature": "T*, T", "template": {"T": ["float", "int"]}},
    "special": {"function": "lib::special", "template": {"T": ["char", "int"]}},
    "anonymous": {"function": "lib::anonymous"},
    "lib_twin": {"function": "lib::twin"},
    "other_inner_twin": {"function": "other::inner::twin"},
    "fill_i32": {},
    "fill_f32": {},
    "internal": {},
    "pick_int": {"function": "pick", "signature": "int*"},
    "pick_Box": {"function": "pick", "signature": "lib::Box<float>*"},
    "wrapped": {"signature": "int*"},
    "unused": {"template": ["T", "N"]},
}


@pytest.mark.parametrize("name", ENTRIES)
def test_each_kind_of_kernel_is_written_as_a_person_would(kinds, name):
    assert kinds.manifest["kernels"][name] == {"source": "kinds.cu", **ENTRIES[name]}


def test_shared_keys_are_at_the_top_and_what_is_left_out_is_named(kinds):
    assert set(kinds.manifest["kernels"]) == set(ENTRIES)
    assert kinds.manifest["archs"] == ["compute_80"]
    assert kinds.manifest["options"] == ["--extended-lambda", "-std=c++17"]
    text = (kinds / "scanned.yaml").read_text()
    assert "# kinds.cu: left out, instantiated with a lambda, which only a launcher can pass: each\n" in text
    assert "\n  fill_i32: {source: kinds.cu}\n" in text


def test_the_manifest_builds_and_each_entry_runs_its_own_function(kinds, driver):
    build(kinds)
    driver.execute(True)
    driver.create_context()
    bundle = kinds.open(jit="off")
    x = driver.alloc(4)

    def after(name, *arguments, code="i", **params):
        """Launch a kernel on `x`, and return what it left there."""
        bundle.kernel(name, **params).launch(1, 1, x, *arguments)
        return struct.unpack(code, driver.read(x, 4))[0]

    assert after("pick_int") == 1
    assert after("apply", T="int", N=256, OP="lib::Op::mul") == 256
    assert after("pick_Box", code="f") == 2
    assert after("boxed", 5, T="int") == -5
    assert after("boxed_Box", 5, T="int") == 5
    assert after("values", code="f") == -6


@pytest.mark.slow
def test_kernels_of_some_targets_get_requires_and_exclude(ws):
    source = """
        template <int N> __global__ void always() {}
        template __global__ void always<1>();
        #if __CUDA_ARCH__ >= 890
        template __global__ void always<2>();
        __global__ void newer() {}
        #else
        __global__ void older() {}
        #endif
        #if __CUDA_ARCH__ >= 800
        __global__ void ampere() {}
        #endif
        #ifdef __CUDA_ARCH_FEAT_SM90_ALL
        __global__ void hopper() {}
        #endif
    """
    entries = scan(ws.write({"k.cu": source}), "k.cu", "--arch=sm_80", "--arch=sm_90")["kernels"]
    for entry in entries.values():
        del entry["source"]
    assert entries == {
        "always": {"template": {"N": [1, 2]}, "exclude": [{"N": 2, "arch": "sm_80"}]},
        "newer": {"requires": "sm_89"},
        "older": {"exclude": [{"arch": "sm_90"}]},
        "ampere": {"requires": "sm_80"},
        "hopper": {"requires": "sm_90a"},
    }
    assert "hopper is not built" in build(ws).stderr


def test_a_target_that_rejects_a_source_or_an_instruction_is_not_asked_to_build_it(ws):
    files = {
        "a.cu": "__global__ void sum(int* x) { *x = __reduce_add_sync(~0u, *x); }\n",
        "b.cu": '__global__ void plain() {}\n__global__ void wait() { asm volatile("cp.async.wait_all;"); }\n',
    }
    entries = scan(ws.write(files), *files, "--arch=sm_75", "--arch=sm_80")["kernels"]
    assert {name: entry.get("requires") for name, entry in entries.items()} == {
        "sum": "sm_80",
        "plain": None,
        "wait": "sm_80",
    }
    assert "a.cu: not listed for sm_75, where it does not compile" in (ws / "scanned.yaml").read_text()
    build(ws)


@pytest.mark.slow
def test_a_librarys_kernels_are_left_to_launchers(ws):
    source = """
        #include <cub/device/device_reduce.cuh>
        #include <cuda/std/array>
        template <class T> __global__ void own(T) {}
        void host(size_t size, int* x) {
          cub::DeviceReduce::Sum(nullptr, size, x, x, 4);
          own<<<1, 1>>>(cuda::std::array<cub::NullType, 2>{});
        }
    """
    entries = scan(ws.write({"k.cu": source}), "k.cu", "--arch=sm_80")["kernels"]
    assert entries == {"own": {"source": "k.cu", "template": {"T": "cuda::std::array<cub::NullType,2ul>"}}}
    assert "a library's own, which a launcher can call: cub::detail::reduce::" in (ws / "scanned.yaml").read_text()


def test_a_database_gives_each_files_options_and_targets(ws):
    kernel = (
        '#include "shared.cuh"\n#include WHICH\nstatic __global__ void k(int* x) { *x = VALUE + EXTRA + FORCED; }\n'
    )
    common = ["-I../my include", "-std=c++17", '-DWHICH="extra.h"', "-include", "../forced.h", "-Xptxas", "-O2,-v"]
    commands = [
        {
            "directory": str(ws / "build"),
            "file": "../src/a.cu",
            "command": "/usr/bin/ccache /opt/cuda/bin/nvcc -forward-unknown-to-host-compiler --options-file a.rsp "
            '-std=c++17 -DWHICH=\\"extra.h\\" -include ../forced.h -Xptxas -O2,-v -DVALUE=1 -I/nowhere -lcublas '
            "--generate-code=arch=compute_80,code=[compute_80] -MD -MF a.d -x cu -c ../src/a.cu -o a.o",
        },
        {
            "directory": str(ws / "build"),
            "file": str(ws / "src/b.cu"),
            "arguments": ["nvcc", *common, "-DVALUE=2", "--use_fast_math", "-arch=compute_90", "-c", "../src/b.cu"],
        },
        {"directory": str(ws / "build"), "file": "main.cpp", "command": "g++ -c main.cpp"},
    ]
    ws.write(
        {
            "src/a.cu": kernel,
            "src/b.cu": kernel,
            "forced.h": "#define FORCED 100\n",
            "my include/extra.h": "#define EXTRA 10\n",
            "my include/shared.cuh": "// no kernels\n",
            "build/a.rsp": '-I"../my include"',
            "build/compile_commands.json": json.dumps(commands).encode("utf-8-sig"),
        }
    )
    assert scan(ws, "build/compile_commands.json", output="gpu/k.yaml") == {
        "version": 1,
        "archs": ["compute_80"],
        "include_dirs": ["../my include"],
        "options": ["-std=c++17", "-Xptxas -O2,-v", "-include ../forced.h"],
        "defines": {"WHICH": '"extra.h"'},
        "headers": ["../my include/extra.h"],
        "kernels": {
            "k_a": {"source": "../src/a.cu", "function": "k", "defines": {"VALUE": 1}},
            "k_b": {
                "source": "../src/b.cu",
                "function": "k",
                "archs": ["compute_90"],
                "options": ["--use_fast_math"],
                "defines": {"VALUE": 2},
            },
        },
    }
    build(ws, manifest="gpu/k.yaml")


def test_a_kernel_of_a_shared_header_is_listed_once(ws):
    files = {"h.cuh": "static __global__ void k() {}\n", "a.cu": '#include "h.cuh"\n', "b.cu": '#include "h.cuh"\n'}
    result = ws.write(files).json("scan", "a.cu", "b.cu", "-o", "scanned.yaml")
    assert result == {"manifest": "scanned.yaml", "entries": 1, "variants": 1, "warnings": []}
    assert yaml.safe_load((ws / "scanned.yaml").read_text())["archs"] == ["sm_80", "sm_90", "compute_80"]


@pytest.mark.parametrize(
    ("files", "arguments", "status", "message"),
    [
        ({}, ["missing.cu"], 2, "cannot scan missing.cu: it is no file"),
        ({}, ["."], 2, "it is a folder"),
        ({}, ["k.cu", "--options=-ccbin=false"], 2, "chooses a program"),
        ({}, ["k.cu", "--arch=sm_50"], 1, "cannot compile for sm_50"),
        ({"k.cu": "int f();\n"}, ["k.cu"], 2, "found no kernel to list in k.cu"),
        (
            {"k.cu": "\n__global__ void k() { oops(); }\n"},
            ["k.cu", "--arch=80"],
            1,
            'k.cu(2): error: identifier "oops"',
        ),
        ({"c.json": "[{"}, ["c.json"], 2, "c.json is not JSON"),
        ({"c.json": "{}"}, ["c.json"], 2, "which is a list of commands"),
        ({"c.json": '[{"file": "k.cu"}]'}, ["c.json"], 2, "c.json, item 1: it needs text"),
        ({"c.json": '[{"file": "k.cu", "command": "clang++ k.cu"}]'}, ["c.json"], 2, "no command in which nvcc"),
        ({"c.json": '[{"file": "x.cu", "command": "nvcc x.cu"}]'}, ["c.json"], 2, "item 1: there is no file"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(ws, files, arguments, status, message):
    assert message in ws.write(files).cli("scan", *arguments, "-o", "scanned.yaml", status=status).stderr
    assert not (ws / "scanned.yaml").exists()


def test_a_manifest_that_exists_is_kept(ws):
    before = (ws / "kernels.yaml").read_text()
    assert "will not overwrite kernels.yaml" in ws.cli("scan", "k.cu", "-o", "kernels.yaml", status=2).stderr
    assert (ws / "kernels.yaml").read_text() == before


def test_relocatable_code_is_linked_with_the_files_that_define_what_it_uses(ws):
    files = {
        "k.cu": "__device__ int outer(int);\n__global__ void k(int* x) { *x = outer(*x); }\n",
        "outer.cu": "extern __device__ int base;\n__device__ int outer(int x) { return x + base; }\n",
        "base.cu": "__device__ int base = 3;\n__global__ void alone() {}\n",
    }
    entries = scan(ws.write(files), *files, "--arch=sm_80", "--options=-dc")["kernels"]
    assert entries == {"k": {"source": "k.cu", "link": ["outer.cu", "base.cu"]}, "alone": {"source": "base.cu"}}
    build(ws)


def test_a_header_that_sources_configure_differently_is_listed_for_each(ws):
    header = """
        static __global__ void step(int* x) { if (*x) *x += STEP; }
        static __global__ void typed(real*) {}
        static __global__ void same(int* x) { if (*x) printf("%d", *x); }
    """
    files = {
        "h.cuh": "#include <stdio.h>\n" + header,
        "a.cu": 'using real = float;\nconstexpr int STEP = 1;\n#include "h.cuh"\n',
        "b.cu": 'using real = double;\nconstexpr int STEP = 2;\n#include "h.cuh"\n'
        '__global__ void own(int* x) { if (*x) printf("own"); }\n',
    }
    entries = scan(ws.write(files), "a.cu", "b.cu", "--arch=sm_80", "--options=-lineinfo")["kernels"]
    assert set(entries) == {"step_a", "step_b", "typed_a", "typed_b", "same", "own"}


def test_a_template_has_an_empty_entry_only_if_no_source_instantiates_it(ws):
    files = {
        "h.cuh": "template <class T> __global__ void k(T*) {}\n",
        "a.cu": """
            #include "h.cuh"
            template <class T> __global__ void two(T*) {}
            template <class T> __global__ void two(T*, int) {}
            void host(float* x) { k<<<1, 1>>>(x); two<<<1, 1>>>(x); }
        """,
    }
    entries = scan(ws.write(files), *files, "--arch=sm_80")["kernels"]
    assert {name: entry["template"] for name, entry in entries.items()} == {
        "k": {"T": "float"},
        "two": {"T": "float"},
        "two_int": ["T"],
    }


def test_linked_files_bring_their_kernels_templates_and_settings(ws):
    files = {
        "k.cu": "template <class T> __device__ T f(T);\n__global__ void child();\n"
        "__global__ void k(int* x) { *x = f(BOTH); child<<<1, 1>>>(); }\n",
        "f.cu": '#include "only.h"\ntemplate <class T> __device__ T f(T x) { return x + ONLY + MINE + BOTH; }\n'
        "template __device__ int f(int);\n",
        "child.cu": "__global__ void child() {}\n",
        "inc/only.h": "#define ONLY 1\n",
    }
    flags = {"k.cu": "-DBOTH=1", "f.cu": "-Iinc -DMINE=2 -DBOTH=1 -DUNUSED", "child.cu": ""}
    commands = [{"file": name, "command": f"nvcc -dc {options} {name}"} for name, options in flags.items()]
    entries = scan(ws.write({**files, "c.json": json.dumps(commands)}), "c.json", "--arch=sm_80")["kernels"]
    assert entries["k"] == {
        "source": "k.cu",
        "link": ["f.cu", "child.cu"],
        "include_dirs": ["inc"],
        "defines": {"BOTH": 1, "MINE": 2},
    }
    build(ws)


@pytest.mark.parametrize("flag", ["-DSTEP=2", "--use_fast_math"])
def test_a_kernel_is_left_out_if_a_file_that_it_calls_would_be_compiled_otherwise(ws, flag):
    files = {
        "k.cu": "__device__ int f();\n__global__ void k(int* x) { *x = f() + STEP; }\n__global__ void alone() {}\n",
        "f.cu": "__device__ int f() { return STEP; }\n",
    }
    commands = [{"file": name, "command": f"nvcc -dc -DSTEP=1 {name}"} for name in files]
    commands[1]["command"] += f" {flag}"
    entries = scan(ws.write({**files, "c.json": json.dumps(commands)}), "c.json", "--arch=sm_80")["kernels"]
    assert list(entries) == ["alone"]
    assert "since f.cu would be linked with settings that differ from its own in " in (ws / "scanned.yaml").read_text()


def test_device_code_that_no_scanned_file_defines_draws_a_warning(ws):
    ws.write({"k.cu": "__device__ int f();\n__global__ void k(int* x) { *x = f(); }\n"})
    result = ws.cli("scan", "k.cu", "--arch=sm_80", "--options=-dc", "-o", "scanned.yaml")
    assert "k.cu: it uses device code of another file, so it will not build; scan both together\n" in result.stderr


def test_a_register_limit_under_werror_fails_a_scan_no_more_than_it_does_nvcc(ws):
    ws.write({"k.cu": "__global__ void k(int* x) { *x = 1; }"})
    options = "--options=-maxrregcount=32 -Werror all-warnings"
    assert ws.json("scan", "k.cu", "-o", "new.yaml", "--arch", "sm_90", options)["warnings"] == []


def test_the_commands_options_override_those_of_the_database(ws):
    commands = [{"file": "k.cu", "command": "nvcc -rdc=true --use_fast_math k.cu"}]
    ws.write({"c.json": json.dumps(commands)})
    assert scan(ws, "c.json", "--arch=sm_80", "--options=-rdc=false")["options"] == ["--use_fast_math"]
