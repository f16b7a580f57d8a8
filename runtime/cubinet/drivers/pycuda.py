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
    """Whether PyCUDA made the current context current."""
    context = binding.Context.get_current()
    return context is not None and bool(context.handle == cuda.context_handle())


@contextlib.contextmanager
def _adopted_context() -> Iterator[None]:
    """PyCUDA keeps its own stack, and does not see a context that PyTorch or CuPy made current."""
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
def _translated(refusal: type[DriverError] = DriverError) -> Iterator[None]:
    try:
        yield
    except binding.Error as error:  # which has the driver's words, but no code
        texts = (cuda.describe(status).partition(": ")[2] for status in cuda.REFUSALS)
        raise (refusal if any(f": {text}" in str(error) for text in texts) else DriverError)(str(error)) from None


class PyCuda:
    """A `Driver` whose modules, functions and streams are PyCUDA's."""

    name = "pycuda"

    def load(self, image: Image) -> binding.Module:
        with _translated(Refused), _adopted_context():
            return binding.module_from_buffer(image.fatbin)

    def unload(self, module: binding.Module) -> None:
        """PyCUDA unloads a module when the last reference to it goes."""

    def keep(self, module: binding.Module) -> None:
        pythonapi.Py_IncRef(py_object(module))

    def function(self, module: binding.Module, image: Image) -> binding.Function:
        if any(param.offset is None for param in image.params):
            raise Refused("PyCUDA cannot pass an over-aligned struct to a kernel from PTX")
        with _translated(Refused):
            return module.get_function(image.symbol)

    def global_address(self, module: binding.Module, symbol: str) -> tuple[int, int]:
        with _translated():
            address, size = module.get_global(symbol)
        return int(address), size

    def attribute(self, function: binding.Function, attribute: int) -> int:
        with _translated():
            return int(function.get_attribute(binding.function_attribute(attribute)))

    def set_attribute(self, function: binding.Function, attribute: int, value: int) -> None:
        with _translated():
            function.set_attribute(binding.function_attribute(attribute), value)

    def stream(self, stream: object, handle: int) -> object:
        if isinstance(stream, binding.Stream):
            return stream
        return None if type(stream) is int and not stream else NotImplemented

    def sender(self, function: binding.Function, params: tuple[Param, ...]) -> Send:
        """`Function.__call__` misaligns structs, so this packs the buffer and uses the call beneath it."""
        pack, launch = layout(params, exact=True)[0].pack, self.bare_launch(function)

        def send(grid: Extent, block: Extent, shared: int, stream: object, values: Sequence[object]) -> None:
            try:
                launch(grid, block, pack(*values), shared, stream)
            except binding.Error as error:
                raise DriverError(str(error)) from None

        return send

    def bare_launch(self, function: binding.Function) -> Callable[..., object]:
        return cast("Callable[..., object]", function._launch_kernel)

    def launch_error(self, cause: int | BaseException) -> BaseException:
        return DriverError(str(cause)) if isinstance(cause, int | binding.Error) else cause
