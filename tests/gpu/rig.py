"""A context of one test's own, made by either driver, with the memory and streams in it."""

import contextlib
import threading
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

import numpy as np
import pytest

from .formats import decode, encode
from .machine import describe, last_loaded

FENCE = b"\xa5" * 256
NON_BLOCKING = 1  # CU_STREAM_NON_BLOCKING


class Array:
    """A copy of `host` on the device, between two fences. It is freed with its context.

    `shift` moves it that many elements off the allocation's alignment.
    """

    def __init__(self, gpu, host, shift=0):
        self._gpu = gpu
        self.shape = host.shape
        self.dtype = host.dtype
        self._before = FENCE + FENCE[: shift * host.itemsize]
        content = self._before + host.tobytes() + FENCE
        self._start = c_uint64()
        self._size = len(content)
        gpu.call("cuMemAlloc_v2", byref(self._start), c_size_t(self._size))
        gpu.call("cuMemcpyHtoD_v2", self._start, content, c_size_t(self._size))
        gpu.call("cuCtxSynchronize")  # the copy may still be under way, and side streams would not wait for it
        self.address = self._start.value + len(self._before)
        self.__cuda_array_interface__ = {
            "version": 3,
            "shape": host.shape,
            "typestr": host.dtype.str,
            "data": (self.address, False),
        }

    def get(self):
        """Wait for all launches, check the fences, and return the values as float64."""
        content = read(self._gpu, self._start.value, self._size)
        assert content.startswith(self._before), "a kernel wrote before the start of an array"
        assert content.endswith(FENCE), "a kernel wrote past the end of an array"
        return decode(np.frombuffer(content[len(self._before) : -len(FENCE)], self.dtype).reshape(self.shape))


def read(gpu, address, size):
    """Wait for all launches, and return `size` bytes of device memory."""
    host = np.empty(size, np.uint8)
    gpu.call("cuCtxSynchronize")
    gpu.call("cuMemcpyDtoH_v2", c_void_p(host.ctypes.data), c_uint64(address), c_size_t(size))
    return host.tobytes()


class Rig:
    """What both drivers' rigs share. Each adds `create`, `destroy`, `current` and `stream`."""

    def __init__(self, gpu):
        self.gpu = gpu
        self.compare = gpu.compare
        # In a rehearsal, threads launch in turn, so that each finds its own launch last in the record.
        self._journal = threading.Lock() if gpu.standin else contextlib.nullcontext()

    def array(self, values, element="float", shift=0):
        """Return a device array with these values, as a C++ element type."""
        return Array(self.gpu, encode(values, element), shift)

    def blank(self, shape, element="float", shift=0):
        """Return a device array of NaN, so that an element that no thread wrote cannot pass."""
        return self.array(np.full(shape, np.nan), element, shift)

    def raw_stream(self):
        """Return a new stream, as an integer."""
        handle = c_void_p()
        self.gpu.call("cuStreamCreate", byref(handle), NON_BLOCKING)
        return handle.value

    def constants(self, kernel):
        return kernel.image(self.gpu.arch).constants

    def launch(self, kernel, grid, block, *args, **options):
        """Launch a kernel, and check that it went through this rig's driver."""
        with self._journal:
            kernel.launch(grid, block, *args, **options)
            if self.gpu.standin and not self._is_capturing(options.get("stream") or 0):
                self._check_record(kernel, grid, block, args, options)
        loaded = last_loaded(kernel)
        # A kernel with globals has just one module, and only libcuda can make every kind of launch from it.
        expected = "libcuda" if loaded.image._globals else self.driver
        assert loaded.driver.name == expected, describe(kernel)

    def _is_capturing(self, stream):
        status = c_int()
        self.gpu.call("cuStreamIsCapturing", c_void_p(getattr(stream, "handle", stream)), byref(status))
        return bool(status.value)

    def _check_record(self, kernel, grid, block, args, options):
        """Check that the stand-in's last launch has what was passed."""
        launch = self.gpu.standin.launches.pop()
        image = last_loaded(kernel).image
        stream = options.get("stream") or 0
        assert (launch.symbol, launch.arch) == (image.symbol, image.arch)
        assert (launch.grid, launch.block) == (_three(grid), _three(block))
        assert (launch.shared, launch.stream) == (options.get("shared", 0), getattr(stream, "handle", stream))
        assert launch.cluster == (_three(options["cluster"]) if "cluster" in options else None)
        assert (launch.cooperative, launch.pdl) == (options.get("cooperative", False), options.get("pdl", False))
        assert launch.args == [_bytes(param, value) for param, value in zip(image.params, args, strict=True)]


def _three(extent):
    """Return a grid, block or cluster with all three of its dimensions."""
    return (*np.atleast_1d(extent).tolist(), 1, 1)[:3]


def _bytes(param, value):
    """Return the bytes that the driver should get for an argument."""
    if param.kind == "pointer":
        return np.uint64(value.address).tobytes()
    if param.kind == "struct":
        return value.tobytes()
    if param.kind == "bfloat16":
        return encode([value], "__nv_bfloat16").tobytes()
    return np.array(getattr(value, "value", value), param.kind).tobytes()


class LibCudaRig(Rig):
    driver = "libcuda"

    def create(self):
        self._context = c_void_p()
        self.gpu.call("cuCtxCreate_v2", byref(self._context), 0, 0)

    def destroy(self):
        self.gpu.call("cuCtxDestroy_v2", self._context)

    @contextlib.contextmanager
    def current(self):
        """Make the context current in another thread."""
        self.gpu.call("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            self.gpu.call("cuCtxPopCurrent_v2", byref(c_void_p()))

    def stream(self):
        return self.raw_stream()


class PrimaryRig(LibCudaRig):
    """The context that PyTorch, CuPy and JAX use."""

    def create(self):
        self._context = c_void_p()
        self.gpu.call("cuDevicePrimaryCtxRetain", byref(self._context), 0)
        self.gpu.call("cuCtxPushCurrent_v2", self._context)

    def destroy(self):
        """It is not released, since it takes long to make again."""
        self.gpu.call("cuCtxPopCurrent_v2", byref(c_void_p()))


class PyCudaRig(Rig):
    driver = "pycuda"

    def create(self):
        self._binding = pytest.importorskip("pycuda.driver", reason="needs PyCUDA")
        self._binding.init()
        self._context = self._binding.Device(0).make_context()

    def destroy(self):
        self._context.pop()
        self._context.detach()

    @contextlib.contextmanager
    def current(self):
        self._context.push()
        try:
            yield
        finally:
            self._context.pop()

    def stream(self):
        return self._binding.Stream(NON_BLOCKING)


RIGS = {"primary": PrimaryRig, "libcuda": LibCudaRig, "pycuda": PyCudaRig}
