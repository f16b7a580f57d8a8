"""CuPy's arrays and streams. CuPy needs a real GPU, so a module with the little that cubinet asks of it stands in."""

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


def test_the_current_stream_waits_for_another_librarys_array(axpy, driver):
    axpy.launch(1, 1, Array(stream=55), WithInterface(stream=CURRENT_STREAM), 1, 1)
    assert order(driver) == [(CURRENT_STREAM, 55), CURRENT_STREAM]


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
