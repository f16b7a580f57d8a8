"""What the launch tests share."""

import copy
import ctypes
import struct

import numpy as np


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
    return struct.unpack("<" + format, b"".join(driver.launches[-1].args))


class DeviceArray:
    """A copy of a NumPy array in the stand-in's memory. Indexing it gives a view."""

    def __init__(self, driver, host):
        address = driver.alloc(host.nbytes)
        self._memory = np.frombuffer((ctypes.c_char * host.nbytes).from_address(address), host.dtype).reshape(
            host.shape
        )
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
