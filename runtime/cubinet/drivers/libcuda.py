"""Loads and launches through ctypes, so that a wheel of kernels needs no binding."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from ctypes import byref, c_size_t, c_void_p
from typing import NamedTuple

from ..base import DriverError
from ..model import Image, Param
from . import cuda
from .buffers import ArgumentBuffer, layout
from .protocol import Extent, Refused, Send

# From cuda.h. A CUlaunchAttribute is an id, then a union of 64 bytes, of which three ints are used here.
LAUNCH_ATTRIBUTE = struct.Struct("<I4x3I52x")
# A CUlaunchConfig is the grid, the block, the shared memory, the stream, the attributes and their number.
LAUNCH_CONFIG = struct.Struct("<7I4xQQI4x")
ATTRIBUTE_COOPERATIVE = 2
ATTRIBUTE_CLUSTER = 4
ATTRIBUTE_PROGRAMMATIC = 6


class Attributes(NamedTuple):
    """What a launch can ask for beyond its grid, block, shared memory and stream."""

    cluster: Extent | None = None
    cooperative: bool = False
    pdl: bool = False  # programmatic dependent launch


class LibCuda:
    """A `Driver` whose modules and functions are bare handles."""

    name = "libcuda"

    def load(self, image: Image) -> int:
        """Load `image` as a new module."""
        return _get_handle("cuModuleLoadData", image.fatbin)

    def load_unit(self, image: Image, unit: str) -> int:
        """Load the fatbin that `image` has for one of its linked files, as a new module."""
        fatbin = image._fatbin_of(int(unit)) if unit.isdecimal() and int(unit) < len(image.fatbin) else b""
        if not fatbin:
            raise Refused(f"it has no code for unit {unit}")
        return _get_handle("cuModuleLoadData", fatbin)

    def unload(self, module: int) -> None:
        """Unload a module at once."""
        cuda.call("cuModuleUnload", c_void_p(module))

    def keep(self, module: int) -> None:
        """Do nothing, since a module stays loaded until `unload` is called."""

    def function(self, module: int, image: Image) -> int:
        """Return the image's kernel in its module."""
        return self.find(module, image.symbol)

    def find(self, module: int, symbol: str) -> int:
        """Return the kernel with this symbol."""
        return _get_handle("cuModuleGetFunction", c_void_p(module), symbol.encode())

    def global_address(self, module: int, symbol: str) -> tuple[int, int]:
        """Return the address and the size of a device variable."""
        address = ctypes.c_uint64()
        size = c_size_t()
        cuda.call("cuModuleGetGlobal_v2", byref(address), byref(size), c_void_p(module), symbol.encode())
        return address.value, size.value

    def attribute(self, function: int, attribute: int) -> int:
        """Return an attribute of a kernel."""
        return cuda.query("cuFuncGetAttribute", attribute, c_void_p(function))

    def set_attribute(self, function: int, attribute: int, value: int) -> None:
        """Set an attribute of a kernel."""
        cuda.call("cuFuncSetAttribute", c_void_p(function), attribute, value)

    def stream(self, stream: object, handle: int) -> c_void_p:
        """Return the handle as ctypes passes it. Any library's stream will do."""
        return c_void_p(handle)

    def occupancy(self, function: int, threads: int, shared: int) -> int:
        """Return how many blocks of a kernel fit on one multiprocessor."""
        return cuda.query("cuOccupancyMaxActiveBlocksPerMultiprocessor", c_void_p(function), threads, c_size_t(shared))

    def sender(self, function: int, params: tuple[Param, ...], attributes: Attributes | None = None) -> Send:
        """Return a function that launches a kernel. It passes a pointer to each value, and the driver places them."""
        packer, offsets = layout(params, exact=False)
        arguments = ArgumentBuffer(packer.size, offsets)
        # What each launch would otherwise look up or convert.
        pack = packer.pack_into
        handle = c_void_p.from_param(function)
        launch: Callable[..., int] = cuda.library().cuLaunchKernel
        if attributes:
            launch = _launch_with(attributes)

        def send(grid: Extent, block: Extent, shared: int, stream: object, values: Sequence[object]) -> None:
            """Pack the values, and launch."""
            buffer, pointers = arguments.both
            pack(buffer, 0, *values)
            grid_x, grid_y, grid_z = grid  # faster than `*grid` in the call
            block_x, block_y, block_z = block
            status = launch(handle, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, stream, pointers, None)
            if status:
                raise DriverError(cuda.describe(status))

        return send

    def bare_launch(self, function: int) -> int:
        """Return the `CUfunction`, which the C extension launches by itself."""
        return function

    def launch_error(self, cause: int | BaseException) -> BaseException:
        """Return the error for a launch that gave this status or exception."""
        if isinstance(cause, int):
            return DriverError(cuda.describe(cause))
        return cause


def _launch_with(attributes: Attributes) -> Callable[..., int]:
    """Return a function that is called as `cuLaunchKernel` is, and also passes these attributes."""
    packed = []
    if attributes.cluster:
        packed.append(LAUNCH_ATTRIBUTE.pack(ATTRIBUTE_CLUSTER, *attributes.cluster))
    if attributes.cooperative:
        packed.append(LAUNCH_ATTRIBUTE.pack(ATTRIBUTE_COOPERATIVE, True, 0, 0))
    if attributes.pdl:
        packed.append(LAUNCH_ATTRIBUTE.pack(ATTRIBUTE_PROGRAMMATIC, True, 0, 0))
    array = ctypes.create_string_buffer(b"".join(packed))

    def launch(function: object, *args: object) -> int:
        """Launch with the attributes, and return the status."""
        *grid_block_and_shared, stream, pointers, _ = args
        stream_handle = getattr(stream, "value", 0) or 0  # it is None or a c_void_p, whose value may be None
        config = LAUNCH_CONFIG.pack(*grid_block_and_shared, stream_handle, ctypes.addressof(array), len(packed))
        return int(cuda.library().cuLaunchKernelEx(config, function, pointers, None))

    return launch


def _get_handle(name: str, *args: object) -> int:
    """Call a function whose first parameter receives a handle, and return that. Raise `Refused` for a bad image."""
    handle = c_void_p()
    status = getattr(cuda.library(), name)(byref(handle), *args)
    if status == cuda.SUCCESS:
        return handle.value or 0
    message = f"{name} failed: {cuda.describe(status)}"
    if status in cuda.REFUSALS:
        raise Refused(message)
    raise DriverError(message)
