"""One bundle, and a context from each driver in turn, on each launch path: all keep the same contract."""

import pytest

import standin
from workspace import Workspace

from .support import launch_path  # noqa: F401

SOURCE = """\
#include <cuda_bf16.h>
#include <cuda_fp16.h>
enum class Mode : unsigned char { a, b };
struct alignas(64) Wide { int x; };
__constant__ float table[4];
__global__ void axpy(const float* x, float* y, float a, int n) { y[n] += a * *x; }
__global__ void scalars(bool b, double d, __half h, __nv_bfloat16 f, Mode m, long long l, unsigned short s) {}
__global__ void wide(char c, Wide w, int after) {}
template <class T> __global__ void typed(T* p) {}
template <int N> __global__ void lookup(float* y) { *y = table[N]; }
__global__ void __launch_bounds__(64) tiled(int* x) { __shared__ int s[1024]; s[*x] = 1; *x = s[x[1]]; }
#if __CUDA_ARCH__ >= 900
__cluster_dims__(16, 1, 1)
#endif
__global__ void clustered() {}
"""


MANIFEST = """\
archs: [sm_90, compute_80]
kernels:
  axpy: &k {source: k.cu}
  scalars: *k
  wide: *k
  tiled: *k
  clustered: *k
  typed: {<<: *k, template: {T: [__nv_bfloat16, __half, float4, void, Wide, int, "float[4]", int*]}}
  lookup: {<<: *k, template: {N: [0, 1]}, globals: table}
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("launch"), {"k.cu": SOURCE, "kernels.yaml": MANIFEST})
    ws.env["LD_LIBRARY_PATH"] = standin.build().parent
    ws.build()
    return ws


@pytest.fixture
def driver(driver, launch_path):  # noqa: F811
    return driver


@pytest.fixture
def pycuda(driver):
    import pycuda.driver
    import pycuda.gpuarray

    pycuda.driver.init()
    return pycuda


class Contexts:
    """A stack of contexts, made through PyCUDA or straight through the driver, as `name` says."""

    def __init__(self, name, pycuda, driver):
        self.name = name
        self._pycuda = pycuda.driver
        self._driver = driver
        self._stack = []

    def make(self, device=0):
        if self.name == "pycuda":
            self._stack.append(self._pycuda.Device(device).make_context())
        else:
            self._stack.append(self._driver.create_context(device))

    def destroy(self):
        context = self._stack.pop()
        if self.name == "pycuda":
            context.detach()
        else:
            self._driver.destroy_context(context)

    def close(self):
        while self._stack:
            self.destroy()


@pytest.fixture(params=["pycuda", "libcuda"])
def contexts(request, pycuda, driver):
    driver.configure(gpus=["9.0", "8.6"])
    stack = Contexts(request.param, pycuda, driver)
    stack.make()
    yield stack
    stack.close()


@pytest.fixture
def bundle(built, contexts):
    """The driver is not named: it follows from whose context is current."""
    return built.open(jit="off")
