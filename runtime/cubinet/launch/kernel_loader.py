"""One kernel in all its contexts: chooses the context and the driver for each use, and loads it there on demand."""

from __future__ import annotations

import functools
from collections.abc import Callable

from ..arguments import array_addresses
from ..base import ArgumentError, KernelNotFound
from ..drivers import AnyDriver, ForeignContext, choose_driver, cuda
from ..model import Image, Size, Variant
from .copies import SecondCopy
from .extension import declining
from .loaded_kernel import LoadedKernel
from .loader import FindCandidates, Loader
from .modules import Modules, has_state
from .variables import match_global


class KernelLoader(Loader[LoadedKernel]):
    """Loads a kernel where it is used, and does there what `cubinet.Kernel` is asked for."""

    def __init__(self, variant: Variant, driver: str | None, modules: Modules, find: FindCandidates) -> None:
        super().__init__(variant, driver, modules, find)
        self._libcuda_copies: dict[int, LoadedKernel] = {}  # by context, for what PyCUDA cannot do
        # Takes `targets`, and then what `LoadedKernel.launch` takes. It returns None once it has launched, and
        # NotImplemented for whatever Python must see to.
        self.native_launch: Callable[..., object] = declining
        if self.is_native:
            from ._native import launch

            self.native_launch = launch

    def _bind(self, image: Image, driver: AnyDriver, module: object) -> LoadedKernel:
        return LoadedKernel(self._label, image, driver, module)

    def _native_target(self, loaded: LoadedKernel, context: int) -> object:
        """Describe `loaded` to the extension, whose Python side can be imported only where that is built."""
        from .native import kernel_target

        return kernel_target(loaded, context)

    def function(self) -> object:
        """Return the driver's own object for the kernel, in the current context."""
        with cuda.ensure_context() as context:
            loaded = self._loaded.get(context) or self._load(context, choose_driver(self._driver_name).name)
            return loaded.function

    def global_address(self, name: str) -> tuple[int, int]:
        """Return the address and the size of a listed global, in the current context."""
        name = match_global(name, self._entry.globals, self._label)
        with cuda.ensure_context() as context:
            loaded = self._load(context)
            try:
                self._modules.expose_globals(self._variant, loaded.image, loaded.driver, context)
            except SecondCopy as error:
                raise KernelNotFound(f"{name} has no single address: {error}") from None
            return loaded.driver.global_address(loaded.module, loaded.image._globals[name])

    def occupancy(self, block: Size, shared: int) -> int:
        """Return how many such blocks fit on one multiprocessor of the current context's GPU."""
        with cuda.ensure_context() as context:
            loaded = self._load(context)
            return self._on_libcuda(loaded, context).occupancy(block, shared)

    def launch(
        self,
        grid: Size,
        block: Size,
        args: tuple[object, ...],
        shared: int,
        stream: object,
        cluster: Size | None,
        cooperative: bool,
        pdl: bool,
    ) -> None:
        """Make any launch: the first in a context, one from a thread with no context, or one that PyCUDA cannot."""
        has_attributes = cluster is not None or cooperative or pdl
        if has_attributes and self._driver_name == "pycuda":
            raise ArgumentError(
                "PyCUDA has no cluster, cooperative or programmatic dependent launch; pass driver='libcuda'"
            )
        with cuda.ensure_context(array_addresses(args)) as context:
            try:
                loaded = self._load(context)
            except ForeignContext:  # as when the arrays' context is lent to a new thread
                loaded = self._load(context, "libcuda")

            if has_attributes:
                loaded = self._for_libcuda_launch(loaded, context)
                send = loaded.sender_with_attributes(cluster, cooperative, pdl)
                loaded.launch(grid, block, args, shared, stream, send)
                return
            if self.native_launch(self.targets, grid, block, args, shared, stream) is None:
                return
            if loaded.launch(grid, block, args, shared, stream):
                return
            # The stream is another library's, which PyCUDA cannot use.
            self._for_libcuda_launch(loaded, context).launch(grid, block, args, shared, stream)

    def _for_libcuda_launch(self, loaded: LoadedKernel, context: int) -> LoadedKernel:
        """Return the kernel as libcuda has it, unless that is a second copy with variables of its own."""
        if loaded.driver.name != "libcuda" and has_state(loaded.image):
            raise ArgumentError(
                f"{self._label} shares variables with a kernel that function() has loaded through PyCUDA, which "
                "makes only plain launches on its own streams; open the bundle with driver='libcuda'"
            )
        return self._on_libcuda(loaded, context)

    def _on_libcuda(self, loaded: LoadedKernel, context: int) -> LoadedKernel:
        """Return the kernel as libcuda has it. PyCUDA hides its handles, so that can take a second copy."""
        if loaded.driver.name == "libcuda":
            return loaded
        copies = self._libcuda_copies
        if context in copies:
            return copies[context]
        libcuda = choose_driver("libcuda")
        bind = functools.partial(self._bind, loaded.image, libcuda)
        return copies.setdefault(
            context, self._modules.bind_module(self._variant, loaded.image, libcuda, context, bind)
        )
