"""Loads and launches through PyCUDA, so that `Kernel.function` is one of its own."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from ctypes import c_void_p, py_object, pythonapi
from typing import cast

from ..base import DriverError
from ..model import Image, Param
from . import cuda
from .buffers import layout
from .protocol import Extent, ForeignContext, Refused, Send

try:
    import pycuda.driver as binding
except ImportError as error:
    raise DriverError(f"cannot import PyCUDA ({error}); install cubinet's 'pycuda' extra") from None


def owns_context() -> bool:
    """Tell whether PyCUDA made the current context current."""
    context = binding.Context.get_current()
    return context is not None and bool(context.handle == cuda.context_handle())


@contextlib.contextmanager
def _adopted_context() -> Iterator[None]:
    """Have PyCUDA use the current context meanwhile, even if PyTorch or CuPy made it current.

    PyCUDA keeps a stack of its own, and does not see such a context. It can only be given the primary one.
    """
    if owns_context():
        yield
        return
    handle = cuda.context_handle()
    context = binding.Device(cuda.current_device()).retain_primary_context()
    # Collecting this object, even at exit, would detach the context that the other library is using.
    pythonapi.Py_IncRef(py_object(context))
    if context.handle != handle:
        raise ForeignContext("PyCUDA cannot use a context that it did not make current; pass driver='libcuda'")
    context.push()
    try:
        yield
    finally:
        context.pop()
        cuda.call("cuCtxSetCurrent", c_void_p(handle))


@contextlib.contextmanager
def _translated_errors(may_refuse: bool = False) -> Iterator[None]:
    """Raise PyCUDA's errors as `DriverError`. If `may_refuse`, raise one that blames the image as `Refused`."""
    try:
        yield
    except binding.Error as error:
        if may_refuse and _blames_image(str(error)):
            raise Refused(str(error)) from None
        raise DriverError(str(error)) from None


def _blames_image(message: str) -> bool:
    """Tell whether an error of PyCUDA's is a refusal. It has the driver's words, but not its status."""
    for status in cuda.REFUSALS:
        _, _, text = cuda.describe(status).partition(": ")
        if f": {text}" in message:
            return True
    return False


class PyCuda:
    """A `Driver` whose modules, functions and streams are PyCUDA's."""

    name = "pycuda"

    def load(self, image: Image) -> binding.Module:
        """Load `image` as a new module."""
        with _translated_errors(may_refuse=True), _adopted_context():
            return binding.module_from_buffer(image.fatbin)

    def unload(self, module: binding.Module) -> None:
        """Do nothing, since PyCUDA unloads a module when the last reference to it goes."""

    def keep(self, module: binding.Module) -> None:
        """Leak a reference to the module, so that PyCUDA never unloads it."""
        pythonapi.Py_IncRef(py_object(module))

    def function(self, module: binding.Module, image: Image) -> binding.Function:
        """Return the image's kernel in its module."""
        if any(param.offset is None for param in image.params):  # `sender` must know where each value goes
            raise Refused("PyCUDA cannot pass an over-aligned struct to a kernel from PTX")
        with _translated_errors(may_refuse=True):
            return module.get_function(image.symbol)

    def global_address(self, module: binding.Module, symbol: str) -> tuple[int, int]:
        """Return the address and the size of a device variable."""
        with _translated_errors():
            address, size = module.get_global(symbol)
        return int(address), size

    def attribute(self, function: binding.Function, attribute: int) -> int:
        """Return an attribute of a kernel."""
        with _translated_errors():
            return int(function.get_attribute(binding.function_attribute(attribute)))

    def set_attribute(self, function: binding.Function, attribute: int, value: int) -> None:
        """Set an attribute of a kernel."""
        with _translated_errors():
            function.set_attribute(binding.function_attribute(attribute), value)

    def stream(self, stream: object, handle: int) -> object:
        """Return a stream of PyCUDA's as it is, None for the default stream, and NotImplemented for any other."""
        if isinstance(stream, binding.Stream):
            return stream
        if type(stream) is int and not stream:
            return None
        return NotImplemented

    def sender(self, function: binding.Function, params: tuple[Param, ...]) -> Send:
        """Return a function that launches a kernel. It packs the values itself, since PyCUDA misaligns structs."""
        packer, _ = layout(params, exact=True)
        pack = packer.pack
        launch = self.bare_launch(function)

        def send(grid: Extent, block: Extent, shared: int, stream: object, values: Sequence[object]) -> None:
            """Pack the values, and launch."""
            try:
                launch(grid, block, pack(*values), shared, stream)
            except binding.Error as error:
                raise DriverError(str(error)) from None

        return send

    def bare_launch(self, function: binding.Function) -> Callable[..., object]:
        """Return the call beneath `Function.__call__`, which takes the arguments already packed."""
        return cast("Callable[..., object]", function._launch_kernel)

    def launch_error(self, cause: int | BaseException) -> BaseException:
        """Return the error for a launch that gave this status or exception."""
        if isinstance(cause, int | binding.Error):
            return DriverError(str(cause))
        return cause
