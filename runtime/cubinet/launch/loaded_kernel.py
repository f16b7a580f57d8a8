"""A kernel as it is loaded in one context, and its checked launch in Python."""

from __future__ import annotations

import math
import struct
import sys
from collections.abc import Iterable, Sequence, Sized
from typing import NoReturn, cast

from ..arguments import BadArgument, CallConverter, Streams, call_stream, finish_call
from ..base import ArgumentError, DriverError, debug
from ..drivers import AnyDriver, Attributes, Extent, LibCuda, Send, cuda
from ..model import Image, Size
from .sizes import cached_extent, extent, shared_bytes

_HOPPER = 90  # the first capability with clusters and programmatic dependent launches
_SHARED_WITHOUT_OPT_IN = 48 * 1024
_CLUSTER_WITHOUT_OPT_IN = 8
_DEEPEST_BLOCK = 64
_LONGEST_GRID_Y_OR_Z = 65535
_LAUNCH_LOG = "%s grid=%s block=%s shared=%d stream=%s args=%s"


class _TooMuchShared(ArgumentError):
    """No block with that much shared memory fits on this GPU."""


class LoadedKernel:
    """A function in a module, with what its launches have learnt: how to read arguments, and the memory allowed."""

    def __init__(self, label: str, image: Image, driver: AnyDriver, module: object) -> None:
        self.label = label
        self.image = image
        self.driver = driver
        self.module = module
        self.function = driver.function(module, image)
        self.device = cuda.current_device()
        self.logs_calls = "exec" in debug.flags
        self.arguments = CallConverter(label, image.params, self.device, effects=image._effects)
        self._send = self._with_logging(driver.sender(self.function, image.params))
        self._senders_by_attributes: dict[Attributes, Send] = {}
        self._shared_allowed = 0
        # A size is often a constant, and so the same object in each call. Each is kept with its extent in one tuple,
        # so that a thread never sees half of another's update.
        self._last_grid: tuple[Size, Extent] = (1, (1, 1, 1))
        self._last_block: tuple[Size, Extent] = (1, (1, 1, 1))
        self._is_hopper_or_later = cuda.capability(self.device) >= _HOPPER
        if self._is_hopper_or_later:
            # The source may fix a cluster size, with `__cluster_dims__`.
            self._allow_cluster(driver.attribute(self.function, axis) for axis in cuda.FUNCTION_CLUSTER_SIZE)

    def launch(
        self, grid: Size, block: Size, args: tuple[object, ...], shared: int, stream: object, send: Send | None = None
    ) -> bool:
        """Check and queue one launch. Return False, with nothing done, if this driver cannot use the stream.

        `send` is from `sender_with_attributes`, for a launch that has some. Without the extension every launch runs
        this, so its steps are written out where a call of a function would be plainer.
        """
        # Convert the arguments, as `CallConverter.read` does.
        readers = self.arguments.readers_by_types.get((*map(type, args),))
        if readers is None:
            readers = self.arguments.choose_readers(args, _likely_slip(grid, block, args, len(self.image.params)))
        values = [*args]
        streams: Streams = [stream]
        try:
            for position, converter, read in readers:
                values[position] = read(converter, values[position], streams)
        except BadArgument as reason:
            raise self.arguments.argument_error(position, reason) from None

        # Check the sizes, unless they are the objects of the last launch.
        last_grid, blocks = self._last_grid
        last_block, threads = self._last_block
        try:
            if grid is not last_grid:
                blocks = cached_extent(*grid) if type(grid) is tuple else cached_extent(grid)
                self._last_grid = (grid, blocks)
            if block is not last_block:
                threads = cached_extent(*block) if type(block) is tuple else cached_extent(block)
                self._last_block = (block, threads)
        except TypeError:  # a list, another kind of number, or a mistake
            blocks = extent(grid, "grid")
            threads = extent(block, "block")
        if type(shared) is not int or not 0 <= shared <= self._shared_allowed:
            shared = self.allow_shared(shared)

        # Choose the stream, if the caller, an array or a library may have one.
        if stream is not None or len(streams) > 1 or "torch" in sys.modules or "cupy" in sys.modules:
            stream = call_stream(streams, self.device, self.driver.stream)
            if stream is NotImplemented:
                return False

        try:
            (send or self._send)(blocks, threads, shared, stream, values)
        except (struct.error, OverflowError):
            raise self.arguments.range_error(values) from None
        except DriverError as error:
            raise self._launch_error(error, blocks, threads, shared) from None
        if len(streams) > 1:
            finish_call(streams)
        return True

    def sender_with_attributes(self, cluster: Size | None, cooperative: bool, pdl: bool) -> Send:
        """Return the function that queues a launch with these attributes, which only libcuda can."""
        assert isinstance(self.driver, LibCuda)
        cluster_size = None if cluster is None else extent(cluster, "cluster")
        # Before Hopper, kernels cannot overlap as `pdl` allows, and an ordinary launch means the same.
        may_overlap = bool(pdl) and self._is_hopper_or_later
        attributes = Attributes(cluster_size, bool(cooperative), may_overlap)
        if attributes not in self._senders_by_attributes:
            if cluster_size and self._is_hopper_or_later:
                self._allow_cluster(cluster_size)
            send = self.driver.sender(self.function, self.image.params, attributes)
            self._senders_by_attributes[attributes] = self._with_logging(send)
        return self._senders_by_attributes[attributes]

    def occupancy(self, block: Size, shared: int) -> int:
        """Return how many such blocks fit on one multiprocessor, which only libcuda can tell."""
        assert isinstance(self.driver, LibCuda)
        x, y, z = extent(block, "block")
        threads = x * y * z
        try:
            shared = self.allow_shared(shared)
        except _TooMuchShared:
            return 0
        if threads > self.driver.attribute(self.function, cuda.FUNCTION_MAX_THREADS) or z > _DEEPEST_BLOCK:
            return 0
        return self.driver.occupancy(self.function, threads, shared)

    def _allow_cluster(self, size: Iterable[int]) -> None:
        """Opt in to clusters of `size`, if they are larger than every GPU has."""
        if math.prod(size) > _CLUSTER_WITHOUT_OPT_IN:
            self.driver.set_attribute(self.function, cuda.FUNCTION_LARGE_CLUSTERS, 1)

    def allow_shared(self, shared: int) -> int:
        """Check a launch's bytes of dynamic shared memory, opt in to them if need be, and return their number."""
        dynamic = shared_bytes(shared)
        if dynamic <= self._shared_allowed:
            return dynamic
        static = self.driver.attribute(self.function, cuda.FUNCTION_STATIC_SHARED)
        allowed = _SHARED_WITHOUT_OPT_IN - static
        if dynamic > allowed:
            limit = cuda.device_attribute(self.device, cuda.DEVICE_MAX_SHARED_OPT_IN)
            if static + dynamic > limit:
                raise _TooMuchShared(
                    f"{self.label} asks for {static + dynamic} bytes of shared memory ({static} static and "
                    f"{dynamic} dynamic), but this GPU allows {limit} per block"
                )
            allowed = limit - static  # always the same value, so that racing threads cannot lower it
            self.driver.set_attribute(self.function, cuda.FUNCTION_MAX_DYNAMIC_SHARED, allowed)
        self._shared_allowed = max(self._shared_allowed, allowed)
        return dynamic

    def fail(self, cause: int | BaseException, grid: Extent, block: Extent, shared: int) -> NoReturn:
        """Raise the error for a launch by the extension that ended in `cause`: a `CUresult`, or PyCUDA's exception."""
        error = self.driver.launch_error(cause)
        if isinstance(error, DriverError):
            error = self._launch_error(error, grid, block, shared)
        raise error from None

    def _launch_error(self, error: DriverError, grid: Extent, block: Extent, shared: int) -> DriverError:
        """Return the driver's `error` with what was asked for, and the limit that this broke if one is known."""
        message = f"cannot launch {self.label} with grid {grid}, block {block} and {shared} shared bytes: {error}"
        if max(grid[1:]) > _LONGEST_GRID_Y_OR_Z:
            return DriverError(f"{message}; a grid's y and z are at most {_LONGEST_GRID_Y_OR_Z}")
        if block[2] > _DEEPEST_BLOCK:
            return DriverError(f"{message}; a block's z is at most {_DEEPEST_BLOCK}")
        try:
            most_threads = self.driver.attribute(self.function, cuda.FUNCTION_MAX_THREADS)
        except DriverError:  # the context itself has failed
            return DriverError(message)
        if math.prod(block) > most_threads:
            return DriverError(f"{message}; it allows at most {most_threads} threads per block")
        return DriverError(message)

    def _with_logging(self, send: Send) -> Send:
        """Return `send`, made to log each launch if `CUBINET_DEBUG` asks for that."""
        if not self.logs_calls:
            return send

        def log_and_send(grid: Extent, block: Extent, shared: int, stream: object, values: Sequence[object]) -> None:
            debug.log("exec", _LAUNCH_LOG, self.label, grid, block, shared, stream, values)
            send(grid, block, shared, stream, values)

        return log_and_send


def _likely_slip(grid: Size, block: Size, args: tuple[object, ...], wanted: int) -> str | None:
    """Return what the caller has probably done, if that explains why `args` are fewer than `wanted`."""
    if len(args) == 1 < wanted and type(args[0]) in (tuple, list) and len(cast("Sized", args[0])) == wanted:
        return f"pass them one by one, not as a {type(args[0]).__name__}"
    if len(args) + 2 == wanted:
        try:
            extent(grid, "grid")
            extent(block, "block")
        except ArgumentError:
            return "the grid and the block come before them"
    return None
