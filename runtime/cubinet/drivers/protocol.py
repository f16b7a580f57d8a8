"""What both drivers offer, and which one to use. Modules, functions and streams are each driver's own objects."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from ..base import DriverError
from ..model import Image, Param

Extent = tuple[int, int, int]
# Launches with (grid, block, shared, stream, argument values). Packing the values may raise struct.error.
Send = Callable[[Extent, Extent, int, object, Sequence[object]], None]

_Module = TypeVar("_Module")
_Function = TypeVar("_Function")


class Refused(DriverError):
    """The driver cannot use this image, though it may take another."""

    by = "the driver"


class ForeignContext(DriverError):
    """PyCUDA cannot load into the current context."""


class Driver(Protocol[_Module, _Function]):
    """All calls act on the thread's current context."""

    name: str

    def load(self, image: Image) -> _Module:
        """A new module."""

    def unload(self, module: _Module) -> None: ...

    def keep(self, module: _Module) -> None:
        """For as long as its context lives: a captured graph or a global's address may outlive the bundle."""

    def function(self, module: _Module, image: Image) -> _Function: ...

    def global_address(self, module: _Module, symbol: str) -> tuple[int, int]: ...

    def attribute(self, function: _Function, attribute: int) -> int: ...

    def set_attribute(self, function: _Function, attribute: int, value: int) -> None: ...

    def stream(self, stream: object, handle: int) -> object:
        """The caller's `stream` as `Send` takes it, or NotImplemented if this driver cannot use it."""

    def sender(self, function: _Function, params: tuple[Param, ...]) -> Send:
        """How to launch `function`. It takes one value for each parameter, as `packing_code` says."""

    def bare_launch(self, function: _Function) -> int | Callable[..., object]:
        """For C: the `CUfunction`, or else a call that takes (grid, block, packed arguments, shared, stream)."""

    def launch_error(self, cause: int | BaseException) -> BaseException:
        """What `Send` raises where the bare launch gives this status or exception."""


AnyDriver = Driver[Any, Any]


def choose_driver(name: str | None) -> AnyDriver:
    """By default, PyCUDA if the current context is one of its own. It is never imported just to ask."""
    if name == "pycuda" or (name is None and "pycuda.driver" in sys.modules):
        from .pycuda import PyCuda, owns_context

        if name or owns_context():
            return PyCuda()
    from .libcuda import LibCuda

    return LibCuda()
