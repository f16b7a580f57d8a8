"""A kernel as loaded in one context, and its checked launch."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import NoReturn

from ..arguments import Arguments, BadArgument, Streams, call_stream
from ..base import ArgumentError, DriverError, debug
from ..drivers import AnyDriver, Attributes, Extent, LibCuda, Send, cuda
from ..model import Image, Size, is_instance

_SHARED_WITHOUT_OPT_IN = 48 << 10
_CLUSTER_WITHOUT_OPT_IN = 8
_DEEPEST_BLOCK = 64


def extent(size: Size, name: str) -> Extent:
    """The x, y and z of a grid, a block or a cluster."""
    parts = size if isinstance(size, tuple | list) else (size,)
    with contextlib.suppress(TypeError):
        x, y, z = (*map(operator.index, parts), 1, 1, 1)[:3]
        in_range = 0 < x < 1 << 31 and 0 < y < 1 << 31 and 0 < z < 1 << 31
        if in_range and 1 <= len(parts) <= 3 and bool not in map(type, parts):
            return x, y, z
    raise ArgumentError(f"{name} must be a positive integer, or up to three of them, not {_quoted(size)}")


def _quoted(size: object) -> str:
    try:
        return repr(size)
    except ValueError:
        return "a number too long to print"


def _plain_extent(*parts: int) -> Extent:
    """Raises `TypeError` for anything but plain integers: a tensor, for one, can change and still be the same key."""
    if not all(type(part) is int or is_instance(part, "numpy", "integer") for part in parts):
        raise TypeError
    return extent(parts, "")


# Typed, so that (1.0, 2) is not taken for the (1, 2) of an earlier call.
_cached_extent: Callable[..., Extent] = functools.lru_cache(maxsize=4096, typed=True)(_plain_extent)


class _TooMuchShared(ArgumentError):
    """No block with that much shared memory fits on this GPU."""


class LoadedKernel:
    """A function in a module, with what its launches have learnt: argument plans, and the shared memory allowed."""

    def __init__(self, label: str, image: Image, driver: AnyDriver, module: object) -> None:
        self.label, self.image, self.driver, self.module = label, image, driver, module
        self.function = driver.function(module, image)
        self.device = cuda.current_device()
        self.is_traced = "exec" in debug.flags
        self._send = self._traced(driver.sender(self.function, image.params))
        self._extended: dict[Attributes, Send] = {}
        self.arguments = Arguments(label, image.params, self.device)
        self._plans = self.arguments.plans
        self._shared_allowed = 0
        # A size is often a constant, and so the same object in each call.
        self._last_grid: tuple[Size, Extent] = 1, (1, 1, 1)
        self._last_block: tuple[Size, Extent] = self._last_grid
        self._is_hopper_or_later = cuda.capability(self.device) >= 90
        if self._is_hopper_or_later:
            self._allow_cluster(driver.attribute(self.function, axis) for axis in cuda.FUNCTION_CLUSTER_SIZE)

    def launch(
        self, grid: Size, block: Size, args: tuple[object, ...], shared: int, stream: object, send: Send | None = None
    ) -> bool:
        """The hot path. Returns False, with nothing done, if this driver cannot use the stream."""
        if (plan := self._plans.get((*map(type, args),))) is None:
            plan = self.arguments.plan(args)
        values = [*args]
        streams: Streams = [stream]
        try:
            for position, slot, _, read in plan:
                values[position] = read(slot, values[position], streams)
        except BadArgument as reason:
            raise self.arguments.wrong(position, reason) from None
        (last_grid, blocks), (last_block, threads) = self._last_grid, self._last_block
        try:
            if grid is not last_grid:
                blocks = _cached_extent(*grid) if type(grid) is tuple else _cached_extent(grid)
                self._last_grid = grid, blocks
            if block is not last_block:
                threads = _cached_extent(*block) if type(block) is tuple else _cached_extent(block)
                self._last_block = block, threads
        except TypeError:  # a list, another kind of number, or a mistake
            blocks, threads = extent(grid, "grid"), extent(block, "block")
        if type(shared) is not int or not 0 <= shared <= self._shared_allowed:
            shared = self.allow_shared(shared)
        if stream is not None or len(streams) > 1:
            stream = call_stream(streams, self.device, self.driver.stream)
            if stream is NotImplemented:
                return False
        try:
            (send or self._send)(blocks, threads, shared, stream, values)
        except (struct.error, OverflowError):
            raise self.arguments.unpackable(values) from None
        except DriverError as error:
            raise self._refused(error, blocks, threads, shared) from None
        return True

    def extended(self, cluster: Size | None, cooperative: bool, pdl: bool) -> Send:
        """How to launch with attributes, which only libcuda can.

        Before Hopper, kernels cannot overlap as `pdl` allows, and an ordinary launch means the same.
        """
        assert isinstance(self.driver, LibCuda)
        size = None if cluster is None else extent(cluster, "cluster")
        if (
            wanted := Attributes(size, bool(cooperative), bool(pdl) and self._is_hopper_or_later)
        ) not in self._extended:
            if size and self._is_hopper_or_later:
                self._allow_cluster(size)
            self._extended[wanted] = self._traced(self.driver.sender(self.function, self.image.params, wanted))
        return self._extended[wanted]

    def occupancy(self, block: Size, shared: int) -> int:
        """Only libcuda can tell."""
        assert isinstance(self.driver, LibCuda)
        x, y, z = extent(block, "block")
        threads = x * y * z
        try:
            shared = self.allow_shared(shared)
        except _TooMuchShared:
            return 0
        too_many = threads > self.driver.attribute(self.function, cuda.FUNCTION_MAX_THREADS)
        return 0 if too_many or z > _DEEPEST_BLOCK else self.driver.occupancy(self.function, threads, shared)

    def _allow_cluster(self, size: Iterable[int]) -> None:
        if math.prod(size) > _CLUSTER_WITHOUT_OPT_IN:
            self.driver.set_attribute(self.function, cuda.FUNCTION_LARGE_CLUSTERS, 1)

    def allow_shared(self, shared: int) -> int:
        """Checks a launch's dynamic shared memory, and opts in to it if need be."""
        wanted = -1
        with contextlib.suppress(TypeError):
            wanted = operator.index(shared)
        if not 0 <= wanted < 1 << 64:
            raise ArgumentError(f"shared must be a number of bytes, not {_quoted(shared)}")
        if wanted > self._shared_allowed:
            static = self.driver.attribute(self.function, cuda.FUNCTION_STATIC_SHARED)
            allowed = _SHARED_WITHOUT_OPT_IN - static
            if wanted > allowed:
                limit = cuda.device_attribute(self.device, cuda.DEVICE_MAX_SHARED_OPT_IN)
                if static + wanted > limit:
                    raise _TooMuchShared(
                        f"{self.label} asks for {static + wanted} bytes of shared memory ({static} static and "
                        f"{wanted} dynamic), but this GPU allows {limit} per block"
                    )
                allowed = limit - static  # always the same value, so that racing threads cannot lower it
                self.driver.set_attribute(self.function, cuda.FUNCTION_MAX_DYNAMIC_SHARED, allowed)
            self._shared_allowed = max(self._shared_allowed, allowed)
        return wanted

    def fail(self, cause: int | BaseException, grid: Extent, block: Extent, shared: int) -> NoReturn:
        """Raises for a `bare_launch` that gave this status or exception."""
        error = self.driver.launch_error(cause)
        raise (self._refused(error, grid, block, shared) if isinstance(error, DriverError) else error) from None

    def _refused(self, error: DriverError, grid: Extent, block: Extent, shared: int) -> DriverError:
        message = f"cannot launch {self.label} with grid {grid}, block {block} and {shared} shared bytes: {error}"
        if max(grid[1:]) > 65535:
            return DriverError(f"{message}; a grid's y and z are at most 65535")
        if block[2] > _DEEPEST_BLOCK:
            return DriverError(f"{message}; a block's z is at most {_DEEPEST_BLOCK}")
        try:
            most = self.driver.attribute(self.function, cuda.FUNCTION_MAX_THREADS)
        except DriverError:
            return DriverError(message)
        too_many = block[0] * block[1] * block[2] > most
        return DriverError(f"{message}; it allows at most {most} threads per block" if too_many else message)

    def _traced(self, send: Send) -> Send:
        if not self.is_traced:
            return send

        def traced(grid: Extent, block: Extent, shared: int, stream: object, values: Sequence[object]) -> None:
            debug.log(
                "exec",
                "%s grid=%s block=%s shared=%d stream=%s args=%s",
                self.label,
                grid,
                block,
                shared,
                stream,
                values,
            )
            send(grid, block, shared, stream, values)

        return traced
