"""Two ways to load and launch, behind one protocol: PyCUDA, and `libcuda` through ctypes."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from .._errors import DriverError

if TYPE_CHECKING:
    from .._image import Image, Param

Extent = tuple[int, int, int]
# Launches with (grid, block, shared, stream, argument values). Packing the values may raise struct.error.
Send = Callable[[Extent, Extent, int, Any, "list[Any]"], None]


class Refused(DriverError):
    """The driver cannot use this image, though it may take another."""


class ForeignContext(DriverError):
    """PyCUDA cannot load into the current context."""


class Driver(Protocol):
    """All calls act on the thread's current context."""

    name: str

    def load(self, image: Image) -> Any:
        """A new module."""

    def unload(self, module: Any) -> None: ...

    def keep(self, module: Any) -> None:
        """For as long as its context lives: a captured graph or a global's address may outlive the bundle."""

    def function(self, module: Any, image: Image) -> Any: ...

    def global_address(self, module: Any, symbol: str) -> tuple[int, int]: ...

    def attribute(self, function: Any, attribute: int) -> int: ...

    def set_attribute(self, function: Any, attribute: int, value: int) -> None: ...

    def stream(self, stream: Any) -> Any:
        """The caller's `stream` as `Send` takes it, or NotImplemented if this driver cannot use it."""

    def sender(self, function: Any, params: tuple[Param, ...]) -> Send: ...


def choose(name: str | None) -> Driver:
    """By default, PyCUDA if the current context is one of its own. It is never imported just to ask."""
    if name == "pycuda" or (name is None and "pycuda.driver" in sys.modules):
        from .pycuda import PyCuda, owns_context

        if name or owns_context():
            return PyCuda()
    from .libcuda import LibCuda

    return LibCuda()
