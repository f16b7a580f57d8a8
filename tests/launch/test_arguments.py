"""A launch's arguments are checked, and arrive as the kernel expects them."""

import ctypes
import enum
import gc
import struct
import weakref
from fractions import Fraction

import numpy as np
import pytest

import cubinet

from .support import Array, one_path, sent


def test_a_launch_sends_what_the_kernel_expects(bundle, driver):
    bundle.kernel("axpy").launch([3, 2], (np.int32(4),), Array(read_only=True), 1 << 40, 0.1, np.int64(-5))
    [launch] = driver.launches
    assert (launch.symbol, launch.grid, launch.block, launch.stream) == ("_Z4axpyPKfPffi", (3, 2, 1), (4, 1, 1), 0)
    assert launch.args == [
        struct.pack(f"<{code}", value) for code, value in zip("QQfi", (4096, 1 << 40, 0.1, -5), strict=True)
    ]


@pytest.mark.parametrize(
    ("index", "value", "message"),
    [
        (3, 2**31, r"parameter 4 \(int n\): 2147483648 is outside the range -2147483648 to 2147483647"),
        (3, 1.0, r"\(int n\): expected an integer, got float"),
        (3, np.ones(1, "i4"), r"\(int n\): expected an integer, got ndarray"),
        (2, 1e39, r"\(float a\): 1e\+39 is out of range"),
        (2, "1", r"\(float a\): expected a number, got str"),
        (0, Array("<f8"), r"parameter 1 \(const float\* x\): expected float32 elements, got float64"),
        (0, np.ones(4, "f4"), r"\(const float\* x\): this ndarray is in host memory"),
        (0, Array(strides=(4, 8)), "not C-contiguous"),
        (0, Array(">f4"), "big-endian"),
        (0, Array(address=4097), "not a multiple of 4"),
        (0, Array(data=None), "malformed __cuda_array_interface__"),
        (0, -1, "outside the range 0 to"),
        (0, True, "expected a device array"),
        (1, Array(read_only=True), r"\(float\* y\): the array is read-only, but the pointer is not const"),
    ],
)
def test_a_wrong_argument_is_named_and_never_sent(bundle, driver, index, value, message):
    arguments = [Array(), Array(strides=(16, 4)), 1.0, 1]
    bundle.kernel("axpy").launch(1, 1, *arguments)
    arguments[index] = value
    with pytest.raises(cubinet.ArgumentError, match=message):
        bundle.kernel("axpy").launch(1, 1, *arguments)
    assert len(driver.launches) == 1


def test_a_program_that_makes_a_class_for_each_launch_gets_them_freed(bundle, driver):
    wide = bundle.kernel("wide")
    classes = weakref.WeakSet()
    for number in range(900):
        kind = type("Fields", (tuple,), {})
        classes.add(kind)
        wide.launch(1, 1, 0, kind([number]), 0)
    assert driver.launches[-1].args[1][:4] == (899).to_bytes(4, "little")
    gc.collect()
    assert len(classes) < 600


def test_counts_and_geometry(bundle, driver):
    axpy = bundle.kernel("axpy")
    with pytest.raises(TypeError, match=r"takes 4 arguments .*, not 3; parameter 4 \(int n\) is missing"):
        axpy.launch(1, 1, None, None, 1.0)
    with pytest.raises(TypeError, match=r"not 2; parameter 3 \(float a\) is missing"):
        axpy.launch(1, 1, None, None)
    with pytest.raises(TypeError, match="not 2; the grid and the block come before them"):
        axpy.launch(Array(), Array(), 1.0, 1)
    with pytest.raises(TypeError, match="not 1; pass them one by one, not as a tuple"):
        axpy.launch(1, 1, (None, None, 1.0, 1))
    for grid in 0, 1.5, (1, 1, 1, 1), 2**32 + 1, None, (), True, (2, True):
        with pytest.raises(cubinet.ArgumentError, match="grid must be a positive integer"):
            axpy.launch(grid, 1, None, None, 1.0, 1)
    for options in {"shared": -1}, {"shared": 1.0}, {"stream": "main"}:
        with pytest.raises(cubinet.ArgumentError, match=f"{min(options)} must be"):
            axpy.launch(1, 1, None, None, 1.0, 1, **options)
    with pytest.raises(cubinet.DriverError, match="at most 64 threads per block"):
        bundle.kernel("tiled").launch(1, 128, None)
    assert not driver.launches


def test_scalars_are_converted_and_range_checked(bundle, driver):
    mode = enum.Enum("mode", {"a": 0, "b": 1})
    good = [np.True_, 3, 1.5, 1 + 2**-8 + 2**-40, mode.b, ctypes.c_longlong(-(2**63)), 65535]
    bundle.kernel("scalars").launch(1, 1, *good)
    assert sent(driver, "?deHBqH") == (True, 3.0, 1.5, 0x3F81, 1, -(2**63), 65535)  # rounding twice gives 0x3F80
    for index, value in (0, 2), (2, 7e4), (3, 3.4e38), (4, 256), (5, 2**63), (6, -1):
        with pytest.raises(cubinet.ArgumentError, match=f"parameter {index + 1} "):
            bundle.kernel("scalars").launch(1, 1, *good[:index], value, *good[index + 1 :])


def test_a_number_that_no_double_holds_is_rounded_once(bundle, driver):
    """Each is just past a tie of the narrow type, and the nearest double is that tie."""
    tie = 2**60 + 2**36
    for number in tie + 1, np.int64(tie + 1), np.uint64(tie + 1), Fraction(2 * tie + 1, 2), np.longdouble(tie) + 1:
        bundle.kernel("axpy").launch(1, 1, None, None, number, 1)
        assert sent(driver, "QQfi")[2] == 2**60 + 2**37
    for number, rounded in (tie, 2**60), (-tie - 1, -(2**60 + 2**37)), (tie + 2**37 - 1, 2**60 + 2**37):
        bundle.kernel("axpy").launch(1, 1, None, None, number, 1)
        assert sent(driver, "QQfi")[2] == rounded
    half = 1 + Fraction(1, 2**11) + Fraction(1, 2**80)
    bundle.kernel("scalars").launch(1, 1, 0, 2**53 + 1, half, 2**60 + 2**52 + 1, 0, 0, 0)
    assert sent(driver, "?deHBqH")[1:4] == (2**53, 1 + 2**-10, 0x5D81)


def test_a_masked_element_has_no_value_to_pass(bundle, driver):
    numbers = np.ma.array(np.arange(16, dtype="i4"))
    bundle.kernel("wide").launch(1, 1, 7, numbers, 9)
    assert sent(driver, "b64si")[1] == numbers.data.tobytes()
    numbers[1] = np.ma.masked
    with pytest.raises(cubinet.ArgumentError, match=r"\(Wide w\): the array has masked elements"):
        bundle.kernel("wide").launch(1, 1, 7, numbers, 9)
    with pytest.raises(cubinet.ArgumentError, match="the array has masked elements"):
        bundle.set_global("table", numbers[:4])


def test_an_over_aligned_struct_lands_where_the_kernel_reads_it(bundle, driver):
    data = bytes(range(64))
    for value in data, np.frombuffer(data, [("x", "i4"), ("rest", "V60")])[0], (ctypes.c_char * 64)(*data):
        bundle.kernel("wide").launch(1, 1, 7, value, 9)
        assert sent(driver, "b64si") == (7, data, 9)
    with pytest.raises(cubinet.ArgumentError, match=r"\(Wide w\): expected 64 bytes, got 4"):
        bundle.kernel("wide").launch(1, 1, 7, np.int32(1), 9)


@one_path
def test_an_over_aligned_struct_from_ptx(built, contexts, driver):
    contexts.make(device=1)
    built.open().kernel("wide").launch(1, 1, 7, b"w" * 64, 9)
    assert sent(driver, "b64si") == (7, b"w" * 64, 9)
    assert driver.launches[0].arch == {"libcuda": "compute_80", "pycuda": "sm_86"}[contexts.name]


@pytest.mark.parametrize(
    ("pointee", "fits", "misfits"),
    [
        ("__nv_bfloat16", ["<V2", "<u2"], ["<f2", "<f4"]),
        ("float4", ["<f4", "|V16"], ["<f8", "<i4"]),
        ("__half", ["<f2"], ["<V2", "<u2"]),
        ("float[4]", ["<f4"], ["<f8"]),
        ("int*", ["<i8", "<u8"], ["<i4"]),
        ("void", ["<f8", "|b1"], []),
        ("Wide", ["|V64", "|u1"], ["|V32"]),
        ("int", ["<i4"], ["<u4", "<i8", "<f4"]),
    ],
)
def test_element_types(bundle, driver, pointee, fits, misfits):
    for typestr in fits:
        bundle.kernel("typed", T=pointee).launch(1, 1, Array(typestr))
    for typestr in misfits:
        with pytest.raises(cubinet.ArgumentError, match="elements, got"):
            bundle.kernel("typed", T=pointee).launch(1, 1, Array(typestr))
    assert len(driver.launches) == len(fits)


@pytest.mark.parametrize("name", ["pycuda", "libcuda"])
def test_pycudas_arrays_allocations_and_streams(built, pycuda, driver, name):
    context = pycuda.driver.Device(0).make_context()
    try:
        axpy = built.open(driver=name).kernel("axpy")
        x = pycuda.gpuarray.empty((4, 4), "f4")
        y = pycuda.driver.mem_alloc(64)
        stream = pycuda.driver.Stream()
        axpy.launch(1, 1, x[1:], y, 2, 3, stream=stream)
        assert (sent(driver, "QQfi"), driver.launches[0].stream) == ((x.ptr + 16, int(y), 2, 3), stream.handle)
        for wrong, message in (x.T, "not C-contiguous"), (x.view("i4"), "got int32"):
            with pytest.raises(cubinet.ArgumentError, match=message):
                axpy.launch(1, 1, wrong, y, 2, 3)
    finally:
        context.detach()
