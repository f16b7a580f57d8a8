"""What the launch tests share."""

import contextlib
import copy
import ctypes
import struct

import numpy as np
import pytest


@pytest.fixture(params=["default", "python"])
def launch_path(request, monkeypatch):
    """What is loaded goes through the extension, unless the whole run has it off, and then through Python alone."""
    if request.param == "python":
        monkeypatch.setenv("CUBINET_NATIVE", "off")


one_path = pytest.mark.parametrize("launch_path", ["default"], indirect=True)  # for a test that mostly compiles


class Array:
    """The least that has the CUDA array interface."""

    def __init__(self, typestr="<f4", address=4096, read_only=False, **more):
        self.__cuda_array_interface__ = {
            "shape": (2, 4),
            "typestr": typestr,
            "data": (address, read_only),
            "version": 3,
            **more,
        }


def sent(driver, format):
    """Unpack the arguments of the last launch, which have this `struct` format."""
    return struct.unpack("<" + format, b"".join(driver.launches[-1].args))


class DeviceArray:
    """A copy of a NumPy array in the stand-in's memory. Indexing it gives a view."""

    def __init__(self, driver, host):
        address = driver.alloc(host.nbytes)
        buffer = (ctypes.c_char * host.nbytes).from_address(address)
        self._memory = np.frombuffer(buffer, host.dtype).reshape(host.shape)
        self._memory[...] = host

    def __getitem__(self, index):
        view = copy.copy(self)
        view._memory = self._memory[index]
        return view

    def __getattr__(self, name):
        if name not in ("shape", "strides", "dtype"):
            raise AttributeError(name)
        return getattr(self._memory, name)

    @property
    def __cuda_array_interface__(self):
        return self._memory.__array_interface__

    def get(self):
        return self._memory.copy()


def order(driver):
    """Return what happened since the last call: a launch as its stream, and a wait as (waiter, waited for)."""
    events = []
    for operation in driver.operations:
        if operation.kind == "launch":
            events.append(operation.stream)
        elif operation.kind != "record":
            events.append((operation.stream, operation.recorded_on))
    driver.operations.clear()
    return events


@contextlib.contextmanager
def capture(stream):
    """Yield a function that replays what was captured on `stream`."""
    cuda = ctypes.CDLL("libcuda.so.1")
    stream = ctypes.c_void_p(stream)
    graph = ctypes.c_void_p()
    ready = ctypes.c_void_p()
    assert cuda.cuStreamBeginCapture_v2(stream, 0) == 0
    yield lambda: cuda.cuGraphLaunch(ready, stream)
    assert cuda.cuStreamEndCapture(stream, ctypes.byref(graph)) == 0
    assert cuda.cuGraphInstantiateWithFlags(ctypes.byref(ready), graph, ctypes.c_uint64(0)) == 0
