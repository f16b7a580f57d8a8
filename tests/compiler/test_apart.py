"""A launcher's linked files each have a device module, unless they need device linking."""

import re
import subprocess

import numpy as np
import pytest

from compiler.test_recipe import machine_code
from launch.support import DeviceArray
from workspace import real_nvcc

pytestmark = [pytest.mark.recipe, pytest.mark.slow]

# Both files have `c`, `total` and `add`.
FILES = {
    "a.cu": """\
        __constant__ int c[2] = {1, 2};
        static __device__ int total;
        static __global__ void add(int* x) { *x = total += c[0]; }
        __global__ void far(int* x);
        void add_there(int* x);
        void set_there(int value);
        void run(int* x) { add<<<1, 1>>>(x); add_there(x + 1); far<<<1, 1>>>(x + 2); }
        void set(int value) { set_there(value); }
        """,
    "b.cu": """\
        #include <cstdio>
        __constant__ int c[2] = {10, 20};
        static __device__ int total;
        static __global__ void add(int* x) { *x = total += c[0]; if (*x < 0) printf("negative"); }
        __global__ void far(int* x) { *x = c[1]; }
        void add_there(int* x) { add<<<1, 1>>>(x); }
        void set_there(int value) { cudaMemcpyToSymbol(c, &value, sizeof value); }
        """,
    "kernels.yaml": """\
        archs: [sm_80, compute_80]
        launchers:
          run: {source: a.cu, link: b.cu, globals: c}
          set: {source: a.cu, link: b.cu}
        """,
}


def image_of(ws, gpu):
    return ws.open().launcher("run")._signature(gpu).image


def result_of(driver, launcher, count):
    x = DeviceArray(driver, np.zeros(count, "i4"))
    launcher(x)
    return x.get().tolist()


def test_each_file_has_its_own_variables_and_plain_nvccs_code_and_is_compiled_alone(ws, driver):
    ws.write(FILES).build(env={"CUBINET_DEBUG": "asm", "TMPDIR": ws.root})
    ours = [machine_code(cubin) for cubin in ws.root.glob("cubinet-asm-*/unit.cubin")]
    for name in "a", "b":
        subprocess.run([real_nvcc(), "-arch=sm_80", "-cubin", f"{name}.cu"], cwd=ws.root, check=True)
        assert machine_code(ws / f"{name}.cubin") in ours
    assert "same bytes" in ws.cli("verify", "out.cubinet", "--rebuild").stdout
    image = image_of(ws, 80)
    assert [figures["code"] > 0 for figures in image._launcher.kernels.values()] == [True] * 3
    assert "vprintf" in image._effects.calls

    ws.edit("b.cu", "*x = c[1]", "*x = c[1] + 1")
    log = ws.cli("build", "kernels.yaml", "-o", "out.cubinet", env={"CUBINET_DEBUG": "cc"}).stderr
    compiled = re.findall(r"(?:cicc|cudafe\+\+) .*--orig_src_path_name (\S+)", log)
    assert set(compiled) == {"cubinet_linked0.cu"}
    assert log.count(" -fatbin ") == 2  # one for each target
    assert image_of(ws, 80)._fatbin_of(0) == image._fatbin_of(0) != image.fatbin

    driver.execute(True)
    bundle = ws.open()
    for _ in range(2):
        driver.create_context()
        assert result_of(driver, bundle.launcher("run"), 3) == [1, 10, 21]
        bundle.launcher("set")(100)
        bundle.set_global("c", [5, 6])
        assert result_of(driver, bundle.launcher("run"), 3) == [6, 110, 21]


STORE = "__global__ void store(int* x) { *x = %s; }\nvoid there(int* x) { store<<<1, 1>>>(x); }"
SET = "void there(int*);\nvoid run(int* x) { int n = 7; cudaMemcpyToSymbol(%s, &n, 4); there(x); }"
WEAK = "template <class T> __device__ T v;\n"
NEEDS = {
    "a function": (
        "__device__ int f();\n" + STORE % "f()" + "void run(int* x) { there(x); }",
        "__device__ int f() { return 7; }",
    ),
    "a variable that only host code uses": (
        "extern __device__ int v;\n" + SET % "v",
        "__device__ int v;" + STORE % "v",
    ),
    "an array of unknown size": ("__device__ int v[2];\n" + SET % "v", "extern __device__ int v[];" + STORE % "*v"),
    "a variable template": (WEAK + SET % "v<int>", WEAK + STORE % "v<int>"),
    "a kernel template": (
        "template <int N> __global__ void k(int*);\nvoid run(int* x) { k<7><<<1, 1>>>(x); }",
        "template <int N> __global__ void k(int* x) { *x = N; }\ntemplate __global__ void k<7>(int*);",
    ),
}


@pytest.mark.parametrize("need", NEEDS)
def test_files_that_need_each_other_are_still_linked(ws, driver, need):
    manifest = "archs: compute_80\nlaunchers: {run: {source: a.cu, link: b.cu}}"
    ws.write({"a.cu": NEEDS[need][0], "b.cu": NEEDS[need][1], "kernels.yaml": manifest}).build()
    driver.execute(True)
    driver.create_context()
    assert result_of(driver, ws.open().launcher("run"), 1) == [7]


def test_a_need_on_one_target_links_them_all(ws):
    caller = "__global__ void k(int (**f)()) {\n#if __CUDA_ARCH__ >= 900\n(*f)();\n#endif\n}\n"
    files = {
        "a.cu": caller + "void run(void* f) { k<<<1, 1>>>((int (**)())f); }",
        "b.cu": "__device__ int f() { return 7; }\n__device__ int (*pointer)() = f;",
        "kernels.yaml": "archs: [sm_80, sm_90]\nlaunchers: {run: {source: a.cu, link: b.cu}}",
    }
    ws.write(files).build()
    images = [image_of(ws, gpu) for gpu in (80, 90)]
    assert [image._fatbin_of(0) == image.fatbin for image in images] == [True, True]
