"""A kernel as loaded in one context, and its checked launch."""

from __future__ import annotations

import functools
import numbers
import operator
import struct
from collections.abc import Sequence

from ..base import ArgumentError, DriverError, count, debug
from ..drivers import AnyDriver, Extent, LibCuda, Send, cuda
from ..model import Image
from .plan import Planned, plan_argument
from .scalars import out_of_range
from .steps import Streams, Wrong
from .streams import implied_stream, stream_handle

Size = int | tuple[int, ...] | list[int]
_SHARED_WITHOUT_OPT_IN = 48 << 10


@functools.lru_cache(maxsize=4096, typed=True)
def _extent(size: int | tuple[int, ...]) -> Extent:
    sizes = [operator.index(part) for part in (size if isinstance(size, tuple) else (size,))]
    if not 1 <= len(sizes) <= 3 or not all(0 < part < 1 << 31 for part in sizes):
        raise TypeError
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z


def extent(size: Size, name: str) -> Extent:
    """The x, y and z of a grid, a block or a cluster."""
    try:
        return _extent(tuple(size) if isinstance(size, list) else size)
    except TypeError:
        raise ArgumentError(f"{name} must be a positive integer, or up to three of them, not {size!r}") from None


class Loaded:
    """A function in a module, with what its launches have learnt: argument plans, and the shared memory allowed."""

    def __init__(self, label: str, image: Image, driver: AnyDriver, module: object) -> None:
        self.label, self.image, self.driver, self.module = label, image, driver, module
        self.function = driver.function(module, image)
        self.device = cuda.current_device()
        self._send = self._traced(driver.sender(self.function, image.params))
        self._extended: dict[tuple[Extent | None, bool], Send] = {}
        self._plans: dict[tuple[type, ...], tuple[Planned, ...]] = {}
        self._shared_allowed = 0

    def launch(
        self, grid: Size, block: Size, args: tuple[object, ...], shared: int, stream: object, send: Send | None = None
    ) -> bool:
        """The hot path. Returns False, with nothing done, if this driver cannot use the stream."""
        if (plan := self._plans.get((*map(type, args),))) is None:
            plan = self._plan(args)
        values = [*args]
        streams: Streams = []
        try:
            for index, step, read in plan:
                values[index] = read(step, values[index], streams)
        except Wrong as reason:
            raise self._wrong(index, reason) from None
        try:
            grid = (grid, 1, 1) if type(grid) is int and 0 < grid < 1 << 31 else _extent(grid)  # type: ignore[arg-type]
            block = (block, 1, 1) if type(block) is int and 0 < block < 1 << 31 else _extent(block)  # type: ignore[arg-type]
        except TypeError:
            grid, block = extent(grid, "grid"), extent(block, "block")
        if type(shared) is not int or not 0 <= shared <= self._shared_allowed:
            shared = self._allow_shared(shared)
        if stream is None and streams:
            stream = implied_stream(streams, self.device)
        if stream is not None and (stream := self.driver.stream(stream, stream_handle(stream))) is NotImplemented:
            return False
        try:
            (send or self._send)(grid, block, shared, stream, values)
        except (struct.error, OverflowError):
            for index, param in enumerate(self.image.params):
                if problem := out_of_range(param, values[index]):
                    raise self._wrong(index, problem) from None
            raise
        except DriverError as error:
            raise self._refused(error, grid, block, shared) from None
        return True

    def extended(self, cluster: Size | None, cooperative: bool) -> Send:
        """How to launch with attributes, which only libcuda can."""
        assert isinstance(self.driver, LibCuda)
        key = None if cluster is None else extent(cluster, "cluster"), bool(cooperative)
        if key not in self._extended:
            self._extended[key] = self._traced(self.driver.sender(self.function, self.image.params, *key))
        return self._extended[key]

    def _plan(self, args: tuple[object, ...]) -> tuple[Planned, ...]:
        params = self.image.params
        if len(args) != len(params):
            listed = ", ".join(f"{param.type} {param.name or ''}".strip() for param in params)
            missing = f"; {self._parameter(len(args))} is missing" if len(args) < len(params) else ""
            raise ArgumentError(
                f"{self.label} takes {count(len(params), 'argument')} ({listed}), not {len(args)}{missing}"
            )
        plan = []
        for index, (param, value) in enumerate(zip(params, args, strict=True)):
            try:
                plan.append(plan_argument(index, param, value, self.device))
            except Wrong as reason:
                raise self._wrong(index, reason) from None
        return self._plans.setdefault(tuple(map(type, args)), tuple(filter(None, plan)))

    def _parameter(self, index: int) -> str:
        param = self.image.params[index]
        return f"parameter {index + 1} ({f'{param.type} {param.name}' if param.name else param.type})"

    def _wrong(self, index: int, reason: object) -> ArgumentError:
        return ArgumentError(f"{self.label}, {self._parameter(index)}: {reason}")

    def _allow_shared(self, shared: object) -> int:
        if not isinstance(shared, numbers.Integral) or int(shared) < 0:
            raise ArgumentError(f"shared must be a number of bytes, not {shared!r}")
        wanted = int(shared)
        if wanted > self._shared_allowed:
            static = self.driver.attribute(self.function, cuda.FUNCTION_STATIC_SHARED)
            allowed = _SHARED_WITHOUT_OPT_IN - static
            if wanted > allowed:
                limit = cuda.device_attribute(self.device, cuda.DEVICE_MAX_SHARED_OPT_IN)
                if static + wanted > limit:
                    raise ArgumentError(
                        f"{self.label} asks for {static + wanted} bytes of shared memory ({static} static and "
                        f"{wanted} dynamic), but this GPU allows {limit} per block"
                    )
                allowed = limit - static  # always the same value, so that racing threads cannot lower it
                self.driver.set_attribute(self.function, cuda.FUNCTION_MAX_DYNAMIC_SHARED, allowed)
            self._shared_allowed = max(self._shared_allowed, allowed)
        return wanted

    def _refused(self, error: DriverError, grid: Extent, block: Extent, shared: int) -> DriverError:
        message = f"cannot launch {self.label} with grid {grid}, block {block} and {shared} shared bytes: {error}"
        if max(grid[1:]) > 65535:
            return DriverError(f"{message}; a grid's y and z are at most 65535")
        try:
            most = self.driver.attribute(self.function, cuda.FUNCTION_MAX_THREADS)
        except DriverError:
            return DriverError(message)
        too_many = block[0] * block[1] * block[2] > most
        return DriverError(f"{message}; it allows at most {most} threads per block" if too_many else message)

    def _traced(self, send: Send) -> Send:
        if "exec" not in debug.flags:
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
