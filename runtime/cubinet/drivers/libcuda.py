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

_ATTRIBUTE = struct.Struct("<I4x3I52x")  # CUlaunchAttribute: an id, then a union of 64 bytes
_CONFIG = struct.Struct("<7I4xQQI4x")  # CUlaunchConfig: grid, block, shared, stream, attributes, their number
_COOPERATIVE, _CLUSTER_DIMENSION, _PROGRAMMATIC = 2, 4, 6


class Attributes(NamedTuple):
    """What a launch can ask for beyond its grid, block, shared memory and stream."""

    cluster: Extent | None = None
    cooperative: bool = False
    pdl: bool = False


class LibCuda:
    """A `Driver` whose modules and functions are bare handles."""

    name = "libcuda"

    def load(self, image: Image) -> int:
        return _resolve("cuModuleLoadData", image.fatbin)

    def unload(self, module: int) -> None:
        cuda.call("cuModuleUnload", c_void_p(module))

    def keep(self, module: int) -> None:
        pass

    def function(self, module: int, image: Image) -> int:
        return self.find(module, image.symbol)

    def find(self, module: int, symbol: str) -> int:
        """The kernel with this symbol."""
        return _resolve("cuModuleGetFunction", c_void_p(module), symbol.encode())

    def global_address(self, module: int, symbol: str) -> tuple[int, int]:
        address, size = ctypes.c_uint64(), ctypes.c_size_t()
        cuda.call("cuModuleGetGlobal_v2", byref(address), byref(size), c_void_p(module), symbol.encode())
        return address.value, size.value

    def attribute(self, function: int, attribute: int) -> int:
        return cuda.query("cuFuncGetAttribute", attribute, c_void_p(function))

    def set_attribute(self, function: int, attribute: int, value: int) -> None:
        cuda.call("cuFuncSetAttribute", c_void_p(function), attribute, value)

    def stream(self, stream: object, handle: int) -> c_void_p:
        return c_void_p(handle)

    def occupancy(self, function: int, threads: int, shared: int) -> int:
        """The blocks that fit on one multiprocessor."""
        return cuda.query("cuOccupancyMaxActiveBlocksPerMultiprocessor", c_void_p(function), threads, c_size_t(shared))

    def sender(self, function: int, params: tuple[Param, ...], attributes: Attributes | None = None) -> Send:
        """Passes one pointer per argument, which leaves their placing to the driver."""
        packer, offsets = layout(params, exact=False)
        pack, arguments, handle = (
            packer.pack_into,
            ArgumentBuffer(packer.size, offsets),
            c_void_p.from_param(function),
        )
        launch: Callable[..., int] = cuda.library().cuLaunchKernel
        if attributes:
            launch = _extended_launch(*attributes)

        def send(grid: Extent, block: Extent, shared: int, stream: object, values: Sequence[object]) -> None:
            buffer, pointers = arguments.both
            pack(buffer, 0, *values)
            gx, gy, gz = grid
            bx, by, bz = block
            if status := launch(handle, gx, gy, gz, bx, by, bz, shared, stream, pointers, None):
                raise DriverError(cuda.describe(status))

        return send

    def bare_launch(self, function: int) -> int:
        return function

    def launch_error(self, cause: int | BaseException) -> BaseException:
        return DriverError(cuda.describe(cause)) if isinstance(cause, int) else cause


def _extended_launch(cluster: Extent | None, cooperative: bool, pdl: bool) -> Callable[..., int]:
    """A function like cuLaunchKernel that also passes launch attributes."""
    wanted = [(_CLUSTER_DIMENSION, *cluster)] if cluster else []
    wanted += [(_COOPERATIVE, 1, 0, 0)] if cooperative else []
    wanted += [(_PROGRAMMATIC, 1, 0, 0)] if pdl else []
    attributes = ctypes.create_string_buffer(b"".join(_ATTRIBUTE.pack(*attribute) for attribute in wanted))

    def launch(function: object, *args: object) -> int:
        *numbers, stream, pointers, _ = args
        config = _CONFIG.pack(*numbers, getattr(stream, "value", 0) or 0, ctypes.addressof(attributes), len(wanted))
        return int(cuda.library().cuLaunchKernelEx(config, function, pointers, None))

    return launch


def _resolve(name: str, *args: object) -> int:
    handle = c_void_p()
    if status := getattr(cuda.library(), name)(byref(handle), *args):
        raise (Refused if status in cuda.REFUSALS else DriverError)(f"{name} failed: {cuda.describe(status)}")
    return handle.value or 0
