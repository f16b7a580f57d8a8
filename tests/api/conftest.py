"""One bundle for the tests that only read it."""

import pytest

from workspace import Workspace

SOURCE = """\
namespace ns {
template <class T, int N> __global__ void scale(T* x, T a) { x[threadIdx.x] *= a * N; }
}
template <class A, class B> struct Pair { A first; B second; };
struct a_type_with_a_name_that_is_long_enough_to_fill_most_of_a_line {};
using Long = Pair<a_type_with_a_name_that_is_long_enough_to_fill_most_of_a_line, int>;
namespace { struct Hidden { int x; }; }
__global__ void rows(float (*table)[4], const int* __restrict__ n, Hidden) {}
__global__ void lengthy(const Long* pair) {}
template <int... N> __global__ void pack() {}
template <class T> int run(T* x, int (*callback)(int*), cudaStream_t stream, int n = 7) { return n; }
"""
MANIFEST = """\
archs: [compute_80]
kernels:
  scale:
    source: k.cu
    function: ns::scale
    template: {T: [float, int], N: 2}
    variants: [{T: float, N: 16}]
  rows: {source: k.cu}
  lengthy: {source: k.cu}
  "odd name's": {source: k.cu, function: pack, template: {lambda: "1, 2", self: 3, name: [4], __x: 5}}
launchers:
  run: {source: k.cu, template: {T: float}}
"""


@pytest.fixture(scope="package")
def built(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("api"), {"k.cu": SOURCE, "kernels.yaml": MANIFEST})
    ws.build()
    return ws
