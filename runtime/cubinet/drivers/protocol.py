"""What both drivers offer. Modules, functions and streams are each driver's own objects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from ..base import DriverError
from ..model import Image, Param

# The x, y and z of a grid, a block or a cluster.
Extent = tuple[int, int, int]
# Launches with (grid, block, shared, stream, argument values). Packing the values may raise struct.error.
Send = Callable[[Extent, Extent, int, object, Sequence[object]], None]

_Module = TypeVar("_Module")
_Function = TypeVar("_Function")


class Refused(DriverError):
    """The driver cannot use this image, though it may take another."""

    by = "the driver"  # who refused, as a message says it


class ForeignContext(DriverError):
    """PyCUDA cannot load into the current context."""


class Driver(Protocol[_Module, _Function]):
    """A way to load images and launch their kernels. All its calls act on the thread's current context."""

    name: str

    def load(self, image: Image) -> _Module:
        """Load `image` as a new module. Raises `Refused` if the image is at fault."""

    def unload(self, module: _Module) -> None:
        """Give up a module that will not be used."""

    def keep(self, module: _Module) -> None:
        """Keep a module for as long as its context lives: a captured graph or an address may outlive the bundle."""

    def function(self, module: _Module, image: Image) -> _Function:
        """Return the image's kernel in its module. Raises `Refused` if the image is at fault."""

    def global_address(self, module: _Module, symbol: str) -> tuple[int, int]:
        """Return the address and the size of a device variable."""

    def attribute(self, function: _Function, attribute: int) -> int:
        """Return one of a kernel's `cuda.FUNCTION_*` attributes."""

    def set_attribute(self, function: _Function, attribute: int, value: int) -> None:
        """Set one of a kernel's `cuda.FUNCTION_*` attributes."""

    def stream(self, stream: object, handle: int) -> object:
        """Return the caller's `stream` as `Send` takes it, or NotImplemented if this driver cannot use it."""

    def sender(self, function: _Function, params: tuple[Param, ...]) -> Send:
        """Return a function that launches a kernel. It takes one value for each parameter, as `packing_code` says."""

    def bare_launch(self, function: _Function) -> int | Callable[..., object]:
        """Return what the C extension launches.

        That is the `CUfunction`, or else a function that takes (grid, block, packed arguments, shared, stream).
        """

    def launch_error(self, cause: int | BaseException) -> BaseException:
        """Return what `Send` would raise where the bare launch gave this status or exception."""


AnyDriver = Driver[Any, Any]
