"""A launch waits for the streams that its arrays name."""

import ctypes

import pytest

import cubinet
from cubinet.drivers import cuda

from .support import Array, capture, order


@pytest.fixture
def axpy(bundle):
    return bundle.kernel("axpy")


def test_each_other_stream_is_waited_for_once(axpy, driver):
    axpy.launch(1, 1, Array(stream=55), Array(stream=66), 1, 1, stream=77)
    assert order(driver) == [(77, 55), (77, 66), 77]
    axpy.launch(1, 1, Array(stream=55), cubinet.strided(Array(stream=55)), 1, 1, stream=0)
    assert order(driver) == [(0, 55), 0]
    axpy.launch(1, 1, Array(stream=2), None, 1, 1, stream=77, pdl=True)
    assert order(driver) == [(77, 2), 77]


def test_the_launchs_own_stream_is_not_waited_for(axpy, driver):
    axpy.launch(1, 1, Array(stream=55), Array(stream=None), 1, 1)
    axpy.launch(1, 1, Array(stream=55), Array(), 1, 1, stream=55)
    axpy.launch(1, 1, Array(stream=1), None, 1, 1, stream=0)
    assert order(driver) == [55, 55, 0]


def test_a_capture_waits_for_nothing_and_nothing_joins_it(axpy, driver):
    with capture(77) as replay:
        axpy.launch(1, 1, Array(stream=55), Array(stream=1), 1, 1, stream=77)
        axpy.launch(1, 1, Array(stream=77), None, 1, 1, stream=88)
    replay()
    assert order(driver) == [88, 77]


def test_streams_of_one_capture_wait_for_each_other(axpy, driver, monkeypatch):
    waits = []
    with capture(77), capture(99):
        cuda.wait(88, 77)  # which makes 88 part of that capture
        with monkeypatch.context() as patch:
            patch.setattr(cuda, "wait", lambda *streams: waits.append(streams))
            axpy.launch(1, 1, Array(stream=88), Array(stream=99), 1, 1, stream=77)
        cuda.wait(77, 88)
    assert waits == [(77, 88)]


def test_a_stream_of_another_context_is_waited_for(axpy, contexts, driver):
    stream = ctypes.c_void_p()
    contexts.make()
    assert ctypes.CDLL("libcuda.so.1").cuStreamCreate(ctypes.byref(stream), 1) == 0
    contexts.make()
    axpy.launch(1, 1, Array(stream=stream.value), None, 1, 1, stream=0)
    assert order(driver) == [(0, stream.value), 0]


def test_a_stream_that_is_no_handle_is_refused(axpy, driver):
    with pytest.raises(cubinet.ArgumentError, match="stream must be"):
        axpy.launch(1, 1, Array(stream="main"), None, 1, 1, stream=0)
    assert order(driver) == []
