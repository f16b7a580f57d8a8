"""The real CUDA build of PyTorch, on the stand-ins for the driver and the runtime. `./dev toolchains` runs these.

PyTorch's own kernels do not run there, so tensors are made on the host and copied. cubinet's are interpreted.
"""

import os
import re
import types

import pytest
import torch

import standin
from cubinet.pytorch import shielded
from workspace import ROOT, Workspace

shielded(standin.Standin._interpret)  # a real driver runs no Python for the compiler to find

SOURCE = """\
#include <cuda.h>
template <class T> __global__ void axpy(const T* x, T* y, T a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
template <int N> __global__ void add(float* y) { y[threadIdx.x] += N; }
template <class T> __global__ void take(T* p) {}
template <class T> struct View { T* data; int stride; };
struct Copy { View<const float> from[2]; View<float> to; float scale; };
__global__ void sum(Copy c) {
    int i = threadIdx.x;
    float a = c.from[0].data[i * c.from[0].stride], b = c.from[1].data[i * c.from[1].stride];
    c.to.data[i * c.to.stride] = c.scale * (a + b);
}
__device__ float total;
__global__ void tally(const float* x, float* scratch) { total = 10 * total + *x; }
__global__ void tiles(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b) {}
template <class R> R run(cudaStream_t stream, const float* x, float* y, int n) {
    axpy<<<1, 32, 0, stream>>>(x, y, 1.0f, n);
    return R(n + 1);
}
cudaError_t checked(float* y, int* sizes) {
    add<4><<<1, sizes[0]>>>(y);
    sizes[1] = 7;
    return cudaGetLastError();
}
"""
MANIFEST = """\
archs: [compute_90]
kernels:
  sum: &k {source: k.cu}
  tiles: *k
  axpy: {<<: *k, template: {T: [float, int]}}
  add: {<<: *k, template: {N: [4, 8]}}
  take: {<<: *k, template: {T: [float, float2, unsigned char]}}
  tally: {<<: *k, globals: total}
launchers:
  run: {<<: *k, template: {R: [int, float, bool, void]}}
  checked: {<<: *k, host: [sizes]}
"""


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    """It is configured once, since PyTorch keeps its contexts and its memory."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(tmp_path_factory.mktemp("inductor"))
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    loaded = standin.load()
    loaded.configure(gpus=["9.0", "9.0"])
    loaded.execute(True)
    assert torch.cuda.is_available()
    return loaded


@pytest.fixture(autouse=True)
def driver(machine):
    torch.compiler.reset()
    machine.launches.clear()
    machine.operations.clear()
    return machine


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("pytorch"), {"k.cu": SOURCE, "kernels.yaml": MANIFEST})
    ws.build()
    return ws


@pytest.fixture
def bundle(built):
    return built.open(jit="off")


@pytest.fixture
def axpy(bundle):
    return bundle.kernel("axpy", T="float")


@pytest.fixture(scope="session")
def k(tmp_path_factory):
    """Each kernel and launcher of `tests/compiler/test_effects.cu`, as an attribute."""
    source = ROOT / "tests/compiler/test_effects.cu"
    manifest = source.with_suffix(".yaml").read_text()
    ws = Workspace(tmp_path_factory.mktemp("effects"), {source.name: source.read_text(), "kernels.yaml": manifest})
    ws.build()
    bundle = ws.open(jit="off")
    kernels, launchers = (re.findall(r"(?m)^  (\w+):", part) for part in manifest.split("launchers:"))
    handles = {name: bundle.kernel(name) for name in kernels} | {name: bundle.launcher(name) for name in launchers}
    return types.SimpleNamespace(**handles)
