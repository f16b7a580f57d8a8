"""A kernel as loaded in one context, and its checked launch."""

from __future__ import annotations

import functools
import numbers
import operator
import struct
from collections.abc import Callable
from typing import Any

from . import _arguments, _debug
from ._errors import ArgumentError, DriverError, count
from ._image import Image
from ._pointers import Converter, Wrong
from ._streams import stream_finder
from .drivers import Driver, Extent, Send, cuda
from .drivers.libcuda import LibCuda

_SHARED_WITHOUT_OPT_IN = 48 << 10
_Plan = tuple[tuple[tuple[int, Converter], ...], Callable[[tuple[Any, ...]], Any] | None]


@functools.lru_cache(maxsize=4096, typed=True)
def _extent(size: Any) -> Extent:
    sizes = [operator.index(part) for part in (size if isinstance(size, tuple) else (size,))]
    if not 1 <= len(sizes) <= 3 or not all(0 < part < 1 << 31 for part in sizes):
        raise TypeError
    x, y, z = (*sizes, 1, 1)[:3]
    return x, y, z


def extent(size: Any, name: str) -> Extent:
    try:
        return _extent(tuple(size) if isinstance(size, list) else size)
    except TypeError:
        raise ArgumentError(f"{name} must be a positive integer, or up to three of them, not {size!r}") from None


class Loaded:
    def __init__(self, label: str, image: Image, driver: Driver, module: Any) -> None:
        self.label, self.image, self.driver, self.module = label, image, driver, module
        self.function = driver.function(module, image)
        self.device = cuda.current_device()
        self._send = self._traced(driver.sender(self.function, image.params))
        self._extended: dict[tuple[Extent | None, bool], Send] = {}
        self._plans: dict[tuple[type, ...], _Plan] = {}
        self._shared_allowed = 0

    def launch(
        self, grid: Any, block: Any, args: tuple[Any, ...], shared: int, stream: Any, send: Send | None = None
    ) -> bool:
        """The hot path. Returns False, with nothing done, if this driver cannot use the stream."""
        steps, find_stream = self._plans.get((*map(type, args),)) or self._plan(args)
        values = [*args]
        try:
            for index, convert in steps:
                values[index] = convert(values[index])
        except Wrong as reason:
            raise self._wrong(index, reason) from None
        try:
            grid = (grid, 1, 1) if type(grid) is int and 0 < grid < 1 << 31 else _extent(grid)
            block = (block, 1, 1) if type(block) is int and 0 < block < 1 << 31 else _extent(block)
        except TypeError:
            grid, block = extent(grid, "grid"), extent(block, "block")
        if type(shared) is not int or not 0 <= shared <= self._shared_allowed:
            shared = self._allow_shared(shared)
        if stream is None and find_stream:
            stream = find_stream(args)
        if stream is not None and (stream := self.driver.stream(stream)) is NotImplemented:
            return False
        try:
            (send or self._send)(grid, block, shared, stream, values)
        except (struct.error, OverflowError):
            for index, param in enumerate(self.image.params):
                if problem := _arguments.out_of_range(param, values[index]):
                    raise self._wrong(index, problem) from None
            raise
        except DriverError as error:
            raise self._refused(error, grid, block, shared) from None
        return True

    def extended(self, cluster: Any, cooperative: bool) -> Send:
        assert isinstance(self.driver, LibCuda)
        key = None if cluster is None else extent(cluster, "cluster"), bool(cooperative)
        if key not in self._extended:
            self._extended[key] = self._traced(self.driver.sender(self.function, self.image.params, *key))
        return self._extended[key]

    def _plan(self, args: tuple[Any, ...]) -> _Plan:
        params = self.image.params
        if len(args) != len(params):
            listed = ", ".join(f"{param.type} {param.name or ''}".strip() for param in params)
            missing = f"; {self._parameter(len(args))} is missing" if len(args) < len(params) else ""
            raise ArgumentError(
                f"{self.label} takes {count(len(params), 'argument')} ({listed}), not {len(args)}{missing}"
            )
        steps = []
        for index, (param, value) in enumerate(zip(params, args, strict=True)):
            try:
                if convert := _arguments.converter(param, value, self.device):
                    steps.append((index, convert))
            except Wrong as reason:
                raise self._wrong(index, reason) from None
        plan = self._plans[tuple(map(type, args))] = tuple(steps), stream_finder(args, self.device)
        return plan

    def _parameter(self, index: int) -> str:
        param = self.image.params[index]
        return f"parameter {index + 1} ({f'{param.type} {param.name}' if param.name else param.type})"

    def _wrong(self, index: int, reason: object) -> ArgumentError:
        return ArgumentError(f"{self.label}, {self._parameter(index)}: {reason}")

    def _allow_shared(self, shared: Any) -> int:
        if not isinstance(shared, numbers.Integral) or int(shared) < 0:
            raise ArgumentError(f"shared must be a number of bytes, not {shared!r}")
        wanted = int(shared)
        if wanted > self._shared_allowed:
            static = self.driver.attribute(self.function, cuda.FUNCTION_STATIC_SHARED)
            allowed = _SHARED_WITHOUT_OPT_IN - static
            if wanted > allowed:
                limit = cuda.query("cuDeviceGetAttribute", cuda.DEVICE_MAX_SHARED_OPT_IN, self.device)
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
        if "exec" not in _debug.flags:
            return send

        def traced(grid: Extent, block: Extent, shared: int, stream: Any, values: list[Any]) -> None:
            _debug.log(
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
