"""CuPy's arrays and streams. CuPy needs a real GPU, so a module with the little that cubinet asks of it stands in."""

import ctypes
import sys
from types import SimpleNamespace

import pytest

import cubinet

from .support import Array, order, sent
from .test_dlpack import Producer

CURRENT_STREAM = 44


class CuPyArray:
    device = SimpleNamespace(id=0)


class WithInterface(CuPyArray, Array):
    pass


class WithOnlyDLPack(CuPyArray, Producer):
    """As an array is whose dtype the array interface cannot name."""


@pytest.fixture
def axpy(bundle, monkeypatch):
    cuda = SimpleNamespace(get_current_stream=lambda: SimpleNamespace(ptr=CURRENT_STREAM))
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=CuPyArray, cuda=cuda))
    return bundle.kernel("axpy")


def test_a_launch_is_on_the_current_stream_whether_or_not_the_array_names_it(axpy, driver):
    axpy.launch(1, 1, WithInterface(stream=CURRENT_STREAM), None, 1, 1)
    axpy.launch(1, 1, WithInterface(), None, 1, 1)
    assert order(driver) == [CURRENT_STREAM, CURRENT_STREAM]


def test_the_current_stream_and_that_of_another_librarys_array_wait_for_each_other(axpy, driver):
    axpy.launch(1, 1, Array(stream=55), WithInterface(stream=CURRENT_STREAM), 1, 1)
    assert order(driver) == [(CURRENT_STREAM, 55), CURRENT_STREAM, (55, CURRENT_STREAM)]


def test_a_call_with_no_array_is_on_the_current_stream(axpy, driver):
    axpy.launch(1, 1, None, 4096, 1, 1)
    axpy.launch(1, 1, None, None, 1, 1)
    axpy.launch(1, 1, None, None, 1, 1, stream=0)
    axpy.launch(1, 1, Array(stream=55), None, 1, 1)
    assert order(driver) == [CURRENT_STREAM, CURRENT_STREAM, 0, 55]


@pytest.mark.parametrize("contexts", ["pycuda"], indirect=True)
def test_arrays_of_the_default_stream_stay_in_order_with_it(axpy, driver, pycuda):
    for array in Array(), pycuda.gpuarray.empty(4, "f4"), pycuda.driver.mem_alloc(16):
        for other in None, None, WithInterface():
            axpy.launch(1, 1, array, other, 1, 1)
            assert order(driver) == [(CURRENT_STREAM, 1), CURRENT_STREAM, (1, CURRENT_STREAM)]


def test_the_stream_of_another_context_is_not_taken(axpy, contexts, driver):
    stream = ctypes.c_void_p()
    contexts.make()
    assert ctypes.CDLL("libcuda.so.1").cuStreamCreate(ctypes.byref(stream), 1) == 0
    sys.modules["cupy"].cuda.get_current_stream = lambda: SimpleNamespace(ptr=stream.value)
    axpy.launch(1, 1, None, None, 1, 1)
    contexts.make()
    axpy.launch(1, 1, None, None, 1, 1)
    assert order(driver) == [stream.value, 0]


@pytest.mark.parametrize("name", ["cupy", "torch"])
@pytest.mark.parametrize("module", [None, SimpleNamespace()], ids=["blocked", "half imported"])
def test_a_library_that_cannot_be_asked_is_passed_over(bundle, driver, monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, name, module)
    bundle.kernel("axpy").launch(1, 1, None, None, 1, 1)
    assert order(driver) == [0]


def test_a_given_stream_waits_only_for_a_stream_that_the_array_names(axpy, driver):
    class ExternalStream:
        ptr = 77

    axpy.launch(1, 1, WithInterface(stream=CURRENT_STREAM), None, 1, 1, stream=ExternalStream())
    axpy.launch(1, 1, WithInterface(), None, 1, 1, stream=ExternalStream())
    assert order(driver) == [(77, CURRENT_STREAM), 77, 77]


def test_an_array_that_goes_through_dlpack_is_ordered_with_the_current_stream(axpy, driver):
    array = WithOnlyDLPack()
    axpy.launch(1, 1, array, None, 1, 1)
    assert sent(driver, "QQfi")[0] == array.address
    assert array.streams[-1] == driver.launches[-1].stream == CURRENT_STREAM


def test_an_array_on_another_gpu_is_refused(axpy):
    array = WithInterface()
    array.device = SimpleNamespace(id=1)
    with pytest.raises(cubinet.ArgumentError, match=r"on GPU 1.*use `with cupy\.cuda\.Device\(1\)`"):
        axpy.launch(1, 1, array, None, 1, 1)
