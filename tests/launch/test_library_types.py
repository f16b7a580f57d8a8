"""Built-in and library types are known for what they are: by value, behind a pointer, and as a dtype."""

import array
import ctypes
import fractions
import math
import struct

import numpy as np
import pytest

import cubinet
from cubinet.model import library_type
from workspace import Workspace

from .support import Array

pytestmark = pytest.mark.recipe

SOURCE = """\
#include <cuComplex.h>
#include <cuda/std/complex>
#include <cuda_bf16.h>
#include <cuda_fp8.h>
#include <cutlass/complex.h>
#include <cutlass/float8.h>
#include <thrust/complex.h>
#include <c10/util/Half.h>
#if CUDART_VERSION < 12080
struct __nv_fp8_e8m0 { unsigned char __x; };
#endif
using real = __half;
namespace my { using index = long; struct half_t { unsigned short storage; }; template <class T> using same = T; }
template <class T> struct Holder { T value; T* pointer; };
template <class T> __global__ void by_value(T a) {}
template <class T> __global__ void pointer(T* p) {}
template <class T> __global__ void held(Holder<T> h) {}
enum class Edge { wrap };
template <class T, Edge E, template <class> class H> __global__ void picked() {}
"""
# PyTorch's own headers are too large to install for this. These are its types' names and members.
C10 = "namespace c10 { struct Half { unsigned short x; }; template <class T> struct complex { T real_, imag_; }; }"


def floats(*values):
    return struct.pack(f"<{len(values)}f", *values)


CONVERTED = {
    "float3": [
        ((1, 2.0, 3), floats(1, 2, 3)),
        (np.int32([1, 2, 3]), floats(1, 2, 3)),
        (floats(4, 5, 6), floats(4, 5, 6)),
    ],
    "float2": [
        ({"y": 2, "x": 1}, floats(1, 2)),
        ((ctypes.c_int * 2)(1, 2), floats(1, 2)),
        (array.array("d", [1, 2]), floats(1, 2)),
    ],
    "cuFloatComplex": [(1 + 2j, floats(1, 2)), (np.complex128(2j), floats(0, 2))],
    "uchar4": [([1, 2, 3, 4], b"\1\2\3\4"), (np.uint32(0x04030201), b"\1\2\3\4")],
    "dim3": [(7, struct.pack("<3I", 7, 1, 1)), ((7, 8), struct.pack("<3I", 7, 8, 1))],
    "__half2": [((1.5, 2), struct.pack("<2e", 1.5, 2)), (np.uint32(0x3C00), struct.pack("<2e", 1, 0))],
    "__nv_bfloat162": [(np.float64([1, -2]), b"\x80\x3f\x00\xc0"), (np.uint16([1, 2]), b"\1\0\2\0")],
    "__nv_fp8_e4m3": [
        (1, b"\x38"),
        (np.int8(1), b"\x38"),
        (np.uint8(1), b"\1"),
        (-448.0, b"\xfe"),
        (2**-9, b"\1"),
        (b"x", b"x"),
    ],
    "__nv_fp8x2_e5m2": [((1, math.inf), b"\x3c\x7c")],
    "__nv_fp8_e8m0": [(0.5, b"\x7e")],
    "cutlass::float_e5m2_t": [(57344, b"\x7b")],
    "cutlass::half_t": [(fractions.Fraction(1, 2), b"\x00\x38"), (b"ab", b"ab")],
    "c10::Half": [(1, b"\x00\x3c")],
    "thrust::complex<float>": [(1 + 2j, floats(1, 2)), (np.float64(2), floats(2, 0)), ((3, 4), floats(3, 4))],
    "cuda::std::complex<double>": [(np.complex64(1j), struct.pack("<2d", 0, 1)), (3, struct.pack("<2d", 3, 0))],
    "cutlass::complex<cutlass::half_t>": [(1 + 2j, struct.pack("<2e", 1, 2))],
    "c10::complex<float>": [(2j, floats(0, 2))],
    "__int128": [(-1, b"\xff" * 16), (np.uint64([1, 2]), struct.pack("<2Q", 1, 2))],
    "unsigned __int128": [(2**127, bytes(15) + b"\x80")],
    "wchar_t": [(65, b"A\0\0\0")],
    "my::half_t": [({"storage": 1}, b"\1\0")],
}
REFUSED = {
    "float3": [1.0, (1, 2), np.zeros(4), np.zeros((3, 1)), "abc", (1, 2, 1e39), None],
    "float2": [np.float64(2), np.uint64(1)],
    "uchar4": [np.int32(1), np.float32([1, 2, 3, 4]), (1, 2, 3, 256)],
    "dim3": [(), 1.0, -1, (1, 2, 3, 4)],
    "__half2": [np.float32(1.5), (1, 7e4), 1j],
    "__nv_fp8_e4m3": [465, math.inf, 1j, b"xy"],
    "__nv_fp8_e8m0": [3.0, -1, 0],
    "cutlass::half_t": [np.longdouble("1e4000"), 10**400, fractions.Fraction(10**400)],
    "thrust::complex<float>": [1e39j, "1"],
    "__int128": [2**127, 1.0, 10**5000],
    "unsigned __int128": [-1],
    "my::half_t": [1.5],
}
POINTERS = {
    "thrust::complex<float>": (["<c8", "<f4", "|u1", "|V8"], ["<c16", "<f8", "<i4", "<f2"]),
    "cuda::std::complex<double>": (["<c16", "<f8"], ["<c8", "<f4"]),
    "cuFloatComplex": (["<c8", "<f4"], ["<c16"]),
    "c10::complex<float>": (["<c8"], ["<f8"]),
    "__nv_fp8x2_e5m2": (["|u1", "<u2"], ["<f2"]),
    "cutlass::half_t": (["<f2"], ["<f4"]),
    "__int128": (["<i8", "|V16"], ["<f8"]),
    "dim3": (["<u4", "<i4"], ["<f4"]),
}
MANIFEST = f"""\
archs: sm_90
options: -std=c++17
include_dirs: [., {{package: cutlass_library, path: source/include}}]
kernels:
  by_value: {{source: k.cu, template: {{T: {list(CONVERTED)}}}}}
  pointer: {{source: k.cu, template: {{T: {list(POINTERS)}}}}}
  held: {{source: k.cu, template: {{T: {list(CONVERTED)}}}}}
  picked:
    source: k.cu
    template:
      T: [real, my::index, my::half_t, my::same<cuDoubleComplex>, float2, thrust::complex<float>]
      E: Edge::wrap
      H: Holder
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    files = {"k.cu": SOURCE, "c10/util/Half.h": C10, "kernels.yaml": MANIFEST}
    ws = Workspace(tmp_path_factory.mktemp("types"), files)
    ws.build()
    return ws


@pytest.fixture
def bundle(built, driver):
    driver.create_context()
    return built.open(jit="off", driver="libcuda")


@pytest.mark.parametrize("name", CONVERTED)
def test_values_convert_alike_as_a_parameter_and_as_a_field(bundle, driver, name):
    for value, expected in CONVERTED[name]:
        bundle.kernel("by_value", T=name).launch(1, 1, value)
        bundle.kernel("held", T=name).launch(1, 1, (value, None))
        assert [launch.args[0][: len(expected)] for launch in driver.launches[-2:]] == [expected] * 2, value


@pytest.mark.parametrize("name", REFUSED)
def test_nothing_is_reinterpreted_or_becomes_infinity(bundle, driver, name):
    for value in REFUSED[name]:
        with pytest.raises(cubinet.ArgumentError, match=r"parameter 1 \(.* a\): "):
            bundle.kernel("by_value", T=name).launch(1, 1, value)
        with pytest.raises(cubinet.ArgumentError, match=r": h\.value"):
            bundle.kernel("held", T=name).launch(1, 1, (value, None))
    assert not driver.launches


@pytest.mark.parametrize("name", POINTERS)
def test_pointers_take_only_arrays_that_could_be_meant(bundle, name):
    fits, misfits = POINTERS[name]
    for launch in (
        lambda array: bundle.kernel("pointer", T=name).launch(1, 1, array),
        lambda array: bundle.kernel("held", T=name).launch(1, 1, {"pointer": array, ...: 0}),
    ):
        for typestr in fits:
            launch(Array(typestr))
        for typestr in misfits:
            with pytest.raises(cubinet.ArgumentError, match="elements, got"):
                launch(Array(typestr))


def test_every_fp8_value_and_every_tie_rounds_as_ieee_says(bundle, driver):
    """e5m2 is the upper byte of a half."""
    halves = np.arange(0x7B00 + 1, dtype="u2")[::0x40]
    for half in halves.view("f2"):
        bundle.kernel("by_value", T="cutlass::float_e5m2_t").launch(1, 1, -float(half))
    assert [launch.args[0][0] for launch in driver.launches] == [0x80 | round(bits / 256) for bits in halves.tolist()]


def test_a_dtype_picks_the_listed_value_that_the_compiler_says_is_that_type(bundle):
    picks = {"f2": "real", "i8": "my::index", "c16": "my::same<cuDoubleComplex>", "c8": "thrust::complex<float>"}
    for dtype, value in picks.items():
        kernel = bundle.kernel("picked", T=np.dtype(dtype))
        assert (kernel.params["T"], kernel.image(90).origin) == (value, "bundle")
    assert bundle.kernel("picked", T=np.uint16).params["T"] == "unsigned short"


@pytest.mark.parametrize("inline", ["THRUST_200302_520_NS", "THRUST_300001_SM_900_NS", "_V_300500_SM_900"])
def test_thrusts_types_are_known_in_each_toolkits_inline_namespace(inline):
    assert library_type(f"thrust::{inline}::complex<float>")[:3] == ("complex", "float32", 2)
