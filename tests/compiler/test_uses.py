"""Kernels that share a source's variables, or each other's registers."""

import subprocess

import numpy as np

from cubinet.compiler import READ_ONLY, plan_shards
from cubinet.compiler.probes.ptx import Ptx
from cubinet.compiler.probes.uses import Uses
from cubinet_build._manifest import load_plan
from launch.support import DeviceArray
from workspace import real_nvcc

SOURCE = """\
namespace lib { static __device__ int counter = 5; }
const __device__ int table[3] = {1, 2, 3};
__device__ __noinline__ void raise(int* x) { atomicAdd(x, 1); }
__global__ void bump() { raise(&lib::counter); }
__global__ void read(int* x) { *x = lib::counter; }
template <int N> __global__ void look(int* x) { *x = table[*x] + N; }
template <int N> __global__ void peek(int* x) { *x = lib::counter + N; }
"""
PLAIN = "  bump: {source: k.cu}\n  read: {source: k.cu, shard: 1}\n"


def build(ws, entries, arch="compute_80"):
    """Returns the warnings."""
    ws.write({"k.cu": SOURCE, "kernels.yaml": f"archs: {arch}\nkernels:\n{entries}"})
    return [line for line in ws.cli("build", "kernels.yaml", "-o", "out.cubinet").stderr.splitlines() if "warn" in line]


def test_plain_kernels_share_a_variable(ws, driver):
    assert build(ws, PLAIN + "  look: {source: k.cu, template: {N: [1, 2]}}") == []
    driver.execute(True)
    driver.create_context()
    bundle, x = ws.open(), DeviceArray(driver, np.zeros(1, "i4"))
    bundle.kernel("bump").launch(1, 1)
    bundle.kernel("read").launch(1, 1, x)
    assert x.get() == 6


def test_after_a_miss_they_are_still_one_module(ws, driver):
    build(ws, PLAIN, "sm_80")
    for origin in "jit", "store":
        bundle = ws.open()
        bundle.kernel("read").launch(1, 1, None)
        bundle.kernel("bump").launch(1, 1)
        assert driver.launches[-1].module == driver.launches[-2].module
        assert bundle.kernel("bump").image("sm_90").origin == origin


def test_however_many_they_are_they_are_compiled_once(ws):
    ws.write({"kernels.yaml": "archs: 80\nkernels:\n" + "".join(f"  k{n}: {{source: k.cu}}\n" for n in range(300))})
    plan = load_plan([str(ws / "kernels.yaml")])
    assert len(plan_shards(plan.variants, plan.snapshots.__getitem__, "release")) == 1


def test_the_build_warns_where_registers_depend_on_neighbours(ws):
    source = """\
        template <int N> __device__ int callee(int x) { return x * N; }
        __device__ int other(int x) { return -x; }
        template <int N> __global__ void k(int* x) { int (*volatile f)(int) = *x ? callee<N> : other; *x = f(*x); }
        """
    ws.write({"k.cu": source, "kernels.yaml": "archs: 80\nkernels: {k: {source: k.cu, template: {N: [2, 3]}}}"})
    assert "calls by pointer give k<2>" in ws.cli("build", "kernels.yaml", "-o", "out.cubinet").stderr
    ws.edit("kernels.yaml", "source", "shard: 1, source")
    assert "warning" not in ws.cli("build", "kernels.yaml", "-o", "out.cubinet").stderr


def test_a_write_is_seen_wherever_the_address_goes(ws):
    source = """\
        __device__ int plain, ored[4], scaled[9], looped[9], held, deep, in_constant, by_assembly, table[4], seen[4];
        __device__ int* holder = &held;
        __device__ int *inner = &deep, **outer = &inner;
        __constant__ int* constant_holder = &in_constant;
        __constant__ int passed;
        __device__ int* tables[] = {table, seen};
        extern "C" __global__ void k(int* x, int* y, int n) {
          plain = 1;
          *(int*)((size_t)ored | n) = 1;
          int* at;
          asm("mad.wide.s32 %0, %1, 4, %2;" : "=l"(at) : "r"(n), "l"(scaled));
          *at = 1;
          _Pragma("unroll 1") for (int* p = y; n--; p = looped + n) *p = 1;
          *holder = **outer = *constant_holder = 1;
          asm volatile("{ .reg .b64 t; mov.b64 t, %0; red.add.u32 [t], 1; }" :: "l"(&by_assembly));
          *(int**)y = &passed;
          *x = tables[*x][*y] + (y == seen) + seen[*y];
        }
        """
    subprocess.run([real_nvcc(), "-ptx", "k.cu"], cwd=ws.write({"k.cu": source}).root, check=True)
    found = Uses([Ptx((ws / "k.ptx").read_text())]).variables([["k"]], {})
    assert {"plain", "ored", "scaled", "looped", "held", "deep", "in_constant", "by_assembly"} <= found.keys()
    assert {READ_ONLY + name for name in ("table", "seen", "tables", "holder", "passed")} <= found.keys()
