"""Device linking: `link`, -rdc, the device runtime and -dlto."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

from compiler.test_recipe import machine_code
from cubinet.compiler import find_toolchain
from cubinet.compiler.nvcc.link import link_files
from cubinet.store import LocalStore
from launch.support import DeviceArray
from workspace import Workspace, real_nvcc

pytestmark = pytest.mark.recipe

FILES = {
    "k.cu": """\
        #include "ops.h"
        template <int N> __global__ void apply(int* x) { *x = square(*x) * N + offset; }
        static __global__ void hidden(int* x) { *x += 1; }
        void both(int* x) { hidden<<<1, 1>>>(x); fill_from_host(x + 1); }
        """,
    "ops.h": """\
        __device__ int square(int);
        extern __device__ int offset;
        __global__ void fill(int* x);
        void fill_from_host(int* x);
        """,
    "lib/ops.cu": """\
        #include "../ops.h"
        __device__ int offset = START;
        static __device__ __noinline__ int times(int a, int b) { return a * b; }
        __device__ int square(int x) { return times(x, x); }
        __global__ void fill(int* x) { *x = offset; }
        static __global__ void hidden(int* x) { *x += 100; }
        void fill_from_host(int* x) { fill<<<1, 1>>>(x); hidden<<<1, 1>>>(x); }
        """,
    "kernels.yaml": """\
        archs: [sm_80]
        defines: {START: 7}
        kernels:
          apply: {source: k.cu, link: lib/ops.cu, template: {N: 2}}
        """,
}
MORE = """\
  fill: {source: k.cu, link: lib/ops.cu, globals: offset}
launchers:
  both: {source: k.cu, link: lib/ops.cu}
"""


def test_linked_kernels_and_launchers_give_the_right_results_prebuilt_or_not(ws, driver):
    ws.write(FILES).write({"kernels.yaml": (ws / "kernels.yaml").read_text() + MORE}).build("--arch=compute_80")
    driver.execute(True)
    driver.create_context()
    bundle, x = ws.open(), DeviceArray(driver, np.array([3, 0], "i4"))
    bundle.kernel("apply").launch(1, 1, x)
    bundle.launcher("both")(x)
    assert x.get().tolist() == [26, 107]
    bundle.set_global("offset", 9)
    bundle.kernel("fill").launch(1, 1, x)
    assert x.get()[0] == 9
    image = bundle.kernel("apply", N=3).image("sm_90")
    assert (image.origin, image.arch, image.params[0].offset) == ("jit", "sm_90", 0)


@pytest.mark.parametrize("options", [[], ["-dlto"]])
def test_the_machine_code_is_plain_nvccs(ws, options):
    ws.write(FILES).edit("kernels.yaml", "kernels:", f"options: {options}\nkernels:")
    ws.build(env={"CUBINET_DEBUG": "asm", "TMPDIR": ws.root})
    ws.write({"plain.cu": '#include "k.cu"\ntemplate __global__ void apply<2>(int*);'})
    (ws / "nvvm/lib64").mkdir(parents=True)
    files = link_files(find_toolchain(LocalStore()))
    (ws / "nvvm/lib64/libnvvm.so").symlink_to(files["libnvvm.so"])
    common = [real_nvcc(), "-gencode", f"arch=compute_80,code={'lto' if options else 'sm'}_80", "-DSTART=7"]
    subprocess.run([*common, "-rdc=true", "-fatbin", "plain.cu", "lib/ops.cu"], cwd=ws.root, check=True)
    nvlink = [Path(real_nvcc()).with_name("nvlink"), "--arch=sm_80", *options, "-nvvmpath=nvvm"]
    inputs = ["plain.fatbin", "ops.fatbin", files["libcudadevrt.a"]]  # 12.4 wants the last for -dlto
    subprocess.run([*nvlink, *inputs, "-o", "plain.cubin"], cwd=ws.root, check=True)
    ours, theirs = machine_code(next(ws.root.glob("cubinet-asm-*/unit.cubin"))), machine_code(ws / "plain.cubin")
    assert ours[name := ".text._Z5applyILi2EEvPi"] == theirs[name]
    assert (".text._Z6squarei" in ours) == (not options)
    assert ".text._Z4fillPi" not in ours


@pytest.mark.parametrize("options", ["-dlto -lineinfo", pytest.param("-G", marks=pytest.mark.slow)])
def test_the_same_bytes_from_any_folder(tmp_path, options):
    made = []
    for name in "one", "and/another":
        ws = Workspace(tmp_path / name, FILES)
        ws.edit("kernels.yaml", "[sm_80]", f"[sm_80, compute_80]\noptions: '{options}'")
        ws.build(env={"CUBINET_CACHE": ws / "store", "TMPDIR": ws.root})
        made.append(ws.bundle.read_bytes())
    assert made[0] == made[1]


def test_the_device_runtime_is_linked_where_it_is_called(ws, driver):
    source = "__global__ void child() {}\n__global__ void parent() { child<<<1, 1>>>(); }"
    manifest = "archs: [90]\noptions: -rdc=true\nkernels: {parent: {source: k.cu}, child: {code: $child}}"
    ws.write({"k.cu": source, "kernels.yaml": manifest.replace("$child", repr(source.splitlines()[0]))}).build()
    parent, child = (ws.open().kernel(name) for name in ("parent", "child"))
    parent.launch(1, 1)
    assert driver.launches[0].symbol == "_Z6parentv"
    assert len(parent.image("sm_90").fatbin) > 5 * len(child.image("sm_90").fatbin)
    assert "is in the device runtime, which cannot be linked with PTX" in ws.failure("--arch=compute_90")
    ws.edit("kernels.yaml", "options: -rdc=true\n", "")
    assert "add -rdc=true" in ws.failure()


@pytest.mark.parametrize("options", ["", "-dc"])
@pytest.mark.parametrize("arch", ["sm_80", "compute_80"])
def test_an_undefined_function_names_itself_and_link(ws, options, arch):
    source = "__device__ int absent(int);\n__global__ void k(int* x) { *x = absent(*x); }"
    ws.write({"k.cu": source, "kernels.yaml": f"archs: {arch}\noptions: '{options}'\nkernels: {{k: {{source: k.cu}}}}"})
    message = ws.failure()
    assert "absent" in message
    assert "under 'link'" in message


def test_an_error_in_a_linked_file_has_its_name(ws):
    ws.write(FILES).edit("lib/ops.cu", "a * b", "oops")
    assert "lib/ops.cu(3): error" in ws.failure()
