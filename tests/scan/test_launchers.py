"""`cubinet scan --launchers`, and the variables that host code sets."""

import json
import struct

import numpy as np
import pytest

from scan.test_scan import build, scan
from workspace import Workspace

SOURCES = {
    "api.h": "void set_gain(const float* gain);\nvoid amplify(float* x, int n);\nint blocks_for(int n);\n",
    "gain.cu": """
        #include "api.h"
        __constant__ float gain_value;
        __global__ void times(float* x) { x[blockIdx.x] *= gain_value; }
        void set_gain(const float* gain) { cudaMemcpyToSymbol(gain_value, gain, sizeof *gain); }
        void amplify(float* x, int n) { times<<<blocks_for(n), 1>>>(x); }
    """,
    "blocks.cpp": '#include "api.h"\nint blocks_for(int n) { return n * SPREAD; }\n',
    "unrelated.cpp": "#include <no_such_header.h>\n",
    "main.cu": """
        #include "api.h"
        extern "C" int other_library(int);
        namespace lib {
        enum class Op { add, mul };
        template <class T> __global__ void put(T* x, T value) { *x = value; }
        template <class T, unsigned N, Op OP> void fill(T* x) { put<<<1, 1>>>(x, T(N)); }
        template <class T> void never_used(T* x) { put<<<1, 1>>>(x, T()); }
        static void store(float* x, const float* from) { put<<<1, 1>>>(x + 1, from[0]); }
        inline void store(int* x) { fill<int, 2, Op::mul>(x); }
        struct Plan {
            static void go(float* x) { fill<float, 2, Op::mul>(x); }
            void run() { go(nullptr); }
        };
        }
        extern "C" void twice(float* x, const float* first) { lib::store(x, first); amplify(x, 2); }
        int no_launch(int n) { return n + 1; }
        void foreign(float* x) { amplify(x, other_library(1)); }
        int main() { lib::Plan().run(); }
    """,
}
COMMANDS = {
    "gain.cu": "nvcc -c gain.cu",
    "main.cu": "nvcc -c main.cu",
    "blocks.cpp": "g++ -DSPREAD=1 -march=native -c blocks.cpp",
    "unrelated.cpp": "g++ -c unrelated.cpp",
}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    database = [{"directory": ".", "file": file, "command": command} for file, command in COMMANDS.items()]
    ws = Workspace(tmp_path_factory.mktemp("launchers"), {**SOURCES, "compile_commands.json": json.dumps(database)})
    ws.manifest = scan(ws, "compile_commands.json", "--launchers", "--arch=compute_80")
    return ws


@pytest.mark.slow
def test_host_functions_that_reach_a_launch_are_listed_with_what_they_link(project):
    common = {"source": "main.cu", "link": ["gain.cu", "blocks.cpp"], "defines": {"SPREAD": 1}}
    expected = {
        "set_gain": {"host": ["gain"]},  # with the source that links its own, so that there is one `gain_value`
        "amplify": {},
        "fill": {"function": "lib::fill", "template": {"T": ["float", "int"], "N": 2, "OP": "lib::Op::mul"}},
        "never_used": {"function": "lib::never_used", "template": ["T"]},
        "store_float": {"function": "lib::store", "signature": "float*, const float*", "host": ["from"]},
        "store_int": {"function": "lib::store", "signature": "int*"},
        "go": {"function": "lib::Plan::go"},
        "twice": {"host": ["first"]},
    }
    assert project.manifest["launchers"] == {name: common | keys for name, keys in expected.items()}


@pytest.mark.slow
def test_each_function_that_is_left_out_has_its_reason(project):
    comments = [line for line in (project / "scanned.yaml").read_text().splitlines() if line.startswith("#")]
    reasons = {line.rpartition(": ")[2]: line for line in comments}
    assert reasons.keys() == {"main", "lib::Plan::run", "foreign"}
    assert "needs an object" in reasons["lib::Plan::run"]
    assert "other_library" in reasons["foreign"]


@pytest.mark.slow
def test_the_manifest_builds_and_its_launchers_share_their_variables(project, driver):
    build(project)
    driver.execute(True)
    driver.create_context()
    bundle = project.open(jit="off")
    x = driver.alloc(8)
    bundle.kernel("put", T="float").launch(1, 1, x, 3.0)
    bundle.launcher("set_gain")(np.array([10.0], np.float32))
    bundle.launcher("twice")(x, np.array([4.0], np.float32))
    assert struct.unpack("2f", driver.read(x, 8)) == (30, 40)


def test_a_kernel_lists_the_variables_that_only_the_host_can_have_set(ws):
    source = """
        namespace ns { __constant__ float blank[4]; static __device__ int st; }
        __constant__ int preset = 2, replaced = 3;
        __constant__ struct { int step; } nameless;
        __device__ int counter;
        __device__ int* table;
        __device__ __noinline__ int helper() { return *table; }
        template <class T> void upload(T& symbol) { cudaMemcpyToSymbol(symbol, "", 1); }
        void prepare() { upload(ns::st); upload(replaced); upload(table); }
        __global__ void all(float* x) { *x = ns::blank[1] + ns::st + preset + replaced + nameless.step + counter++; }
        __global__ void indirect(int* x) { *x = helper(); }
        __global__ void none(int* x) { *x = 1; }
    """
    kernels = scan(ws.write({"v.cu": source}), "v.cu", "--arch=compute_80")["kernels"]
    listed = {name: keys.get("globals") for name, keys in kernels.items()}
    assert listed == {"all": ["nameless", "ns::blank", "ns::st", "replaced"], "indirect": ["table"], "none": None}


@pytest.mark.slow
def test_a_caller_is_left_out_rather_than_given_a_variable_that_nothing_can_set(ws):
    files = {name: SOURCES[name] for name in ("api.h", "gain.cu", "blocks.cpp")}
    files["caller.cu"] = "void amplify(float*, int);\nvoid caller(float* x) { amplify(x, 1); }\n"
    arguments = ["caller.cu", "gain.cu", "blocks.cpp", "--launchers", "--arch=compute_80", "--options=-DSPREAD=1"]
    assert list(scan(ws.write(files), *arguments)["launchers"]) == ["set_gain", "amplify"]
    assert "other copies of its variables" in (ws / "scanned.yaml").read_text()


@pytest.mark.slow
def test_files_that_each_define_a_variable_of_one_name_are_linked_by_launchers_alone(ws):
    table = "__constant__ float c[2];\n"
    own = "__global__ void near(float* x) { *x = c[0]; }\n__global__ void plain(float* x) { *x = 1; }\n"
    ws.write(
        {
            "a.cu": f"{table}{own}__global__ void far(float*);\nvoid cross(float* x) {{ far<<<1, 1>>>(x); }}",
            "b.cu": table + "__global__ void far(float* x) { *x = c[1]; }",
        }
    )
    manifest = scan(ws, "a.cu", "b.cu", "--launchers", "--arch=sm_80")
    assert manifest["launchers"]["cross"]["link"] in ("b.cu", ["b.cu"])
    assert manifest["kernels"].keys() == {"plain", "far"}
    assert "would not share c with the launchers" in (ws / "scanned.yaml").read_text()
    build(ws)
