"""JAX's arrays. Its GPU build needs a real GPU, so a class that offers the same two protocols stands in."""

import sys
import threading
import weakref
from types import SimpleNamespace

import pytest

import cubinet
from cubinet.drivers import cuda

from .support import Array, capture
from .test_dlpack import Producer


class OldInterface(Producer):
    """Its array interface is of version 2, which names no stream and waits for nothing."""

    @property
    def __cuda_array_interface__(self):
        return {"shape": (8,), "typestr": "<f4", "data": (self.address, True), "version": 2}


class JaxArray(OldInterface):
    def __dlpack__(self, *, stream=None, **options):
        assert stream != -1, "JAX would take this for a stream's handle"
        return super().__dlpack__(stream=stream)


@pytest.fixture
def axpy(bundle, monkeypatch):
    """Each test ends once its arrays are released, since the next resets the driver."""
    monkeypatch.setitem(sys.modules, "jax", SimpleNamespace(Array=JaxArray))
    kernel = bundle.kernel("axpy")
    kernel.function()
    yield kernel
    last = JaxArray()
    released = when_released(last)
    kernel.launch(1, 1, last, None, 1, 1)
    del last
    assert released.wait(60)


def when_released(array):
    """Return an event that is set once nothing refers to `array`."""
    released = threading.Event()
    weakref.finalize(array, released.set)
    return released


def asked(kernel, x, y=None, **options):
    """Launch, and return the streams that the producer of `x` was told to make wait. None is for the host."""
    kernel.launch(1, 1, x, y, 1, 1, **options)
    return list(dict.fromkeys(x.streams))  # a launch that PyCUDA cannot make reads its arguments again


def test_the_launchs_stream_waits_for_jax_and_the_host_does_not(axpy):
    assert asked(axpy, JaxArray()) == [1]
    assert asked(axpy, JaxArray(), stream=77) == [77]
    assert asked(axpy, JaxArray(), Array(stream=55)) == [1, 55]


def test_any_array_with_an_old_interface_is_waited_for_through_dlpack(axpy):
    assert asked(axpy, OldInterface(), stream=77) == [77]


def test_the_host_waits_where_a_stream_cannot(axpy):
    with capture(77):
        assert asked(axpy, JaxArray(), stream=77) == [None]
    tiled = JaxArray()
    cubinet.tensor_map(tiled, 4)
    assert tiled.streams == [None]


def test_an_array_is_never_written(axpy):
    with pytest.raises(cubinet.ArgumentError, match="read-only"):
        axpy.launch(1, 1, None, JaxArray(), 1, 1)


def test_an_array_lives_until_the_gpu_has_passed_the_launch(axpy, driver, monkeypatch):
    is_waiting = threading.Event()
    gpu_is_done = threading.Event()
    synchronize = cuda.library().cuEventSynchronize

    def synchronize_late(event):
        is_waiting.set()
        gpu_is_done.wait(60)
        return synchronize(event)

    monkeypatch.setattr(cuda.library(), "cuEventSynchronize", synchronize_late)
    x = JaxArray()
    released = when_released(x)
    axpy.launch(1, 1, x, None, 1, 1, stream=77)
    del x
    assert is_waiting.wait(60)
    was_held = not released.is_set()
    gpu_is_done.set()
    assert was_held
    assert released.wait(60)
    steps = [(step.kind, step.stream) for step in driver.operations]
    assert steps == [("launch", 77), ("record", 77), ("event_synchronize", None)]
