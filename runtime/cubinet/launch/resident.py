"""A kernel or launcher in all its contexts: choosing a context and a driver, and loading on demand."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Generic, Protocol, TypeVar

from ..arguments import addresses
from ..base import ArgumentError, DriverError, debug
from ..drivers import AnyDriver, ForeignContext, Refused, choose_driver, cuda
from ..model import Image, Size, cuda_version, dotted
from .extension import why_not_native
from .loaded import LoadedKernel
from .modules import InModule, Modules


class Candidates(Protocol):
    """The images that might suit one GPU, best first."""

    reasons: list[str]  # why each that was passed over will not do

    def __iter__(self) -> Iterator[Image]: ...

    def reject(self, reason: str) -> None:
        """Notes why the last image will not do."""


_Loaded = TypeVar("_Loaded", bound=InModule)


class Resident(Generic[_Loaded]):
    """`loaded` is filled by context, and `targets` with what the extension makes of it.

    `look_up` takes a GPU's capability and the driver's version.
    """

    def __init__(
        self,
        label: str,
        driver: str | None,
        modules: Modules,
        look_up: Callable[[int, int], Candidates],
        loaded: dict[int, _Loaded],
        targets: dict[int, object],
    ) -> None:
        self._label, self._driver, self._modules, self._look_up, self._loaded = label, driver, modules, look_up, loaded
        self._targets, self.is_native = targets, not why_not_native()

    def _make(self, image: Image, driver: AnyDriver, module: object) -> _Loaded:
        """Raises `Refused` if the image turns out not to do."""
        raise NotImplementedError

    def _target(self, loaded: _Loaded) -> object:
        """What the extension makes of it, or None."""
        raise NotImplementedError

    def _load(self, context: int, through: str | None = None) -> _Loaded:
        if loaded := self._loaded.get(context):
            return loaded
        candidates = self._look_up(cuda.capability(cuda.current_device()), cuda.driver_version())
        if loaded := self.load_first(context, candidates, candidates.reject, through):
            return loaded
        raise self.all_refused(candidates.reasons)

    def load_first(
        self, context: int, images: Iterable[Image], reject: Callable[[str], None], through: str | None = None
    ) -> _Loaded | None:
        """Tries each image until the driver takes one."""
        driver = choose_driver(through or self._driver)
        for image in images:
            try:
                loaded = self._modules.load(self._label, image, driver, context, self._loaded, self._make)
            except Refused as error:
                reject(f"{error.by} refused {image.arch} from {image.origin} ({error})")
            else:
                debug.log("ld", "%s: loaded %s from %s through %s", self._label, image.arch, image.origin, driver.name)
                if self.is_native and (target := self._target(loaded)):
                    self._targets.setdefault(context, target)
                return loaded
        return None

    def all_refused(self, reasons: list[str]) -> DriverError:
        """The error for when the driver has refused even what was just compiled."""
        return DriverError(
            f"cannot load {self._label} on a {dotted(cuda.capability(cuda.current_device()))} GPU: "
            f"{'; '.join(reasons)}. This driver supports CUDA {cuda_version(cuda.driver_version())}; "
            "if the compiler's major version is newer, upgrade the driver"
        )


class ResidentKernel(Resident[LoadedKernel]):
    """Adds the ways to use a kernel."""

    @functools.cached_property
    def _twins(self) -> dict[int, LoadedKernel]:
        """By context, for the launches that PyCUDA cannot make."""
        return {}

    def _make(self, image: Image, driver: AnyDriver, module: object) -> LoadedKernel:
        return LoadedKernel(self._label, image, driver, module)

    def _target(self, loaded: LoadedKernel) -> object:
        from .native import kernel_target

        return kernel_target(loaded)

    @functools.cached_property
    def native(self) -> Callable[[dict[int, object], Size, Size, tuple[object, ...], int, object], object]:
        """Takes the targets, and launches as `LoadedKernel` does. Gives NotImplemented for what Python must see to."""
        if not self.is_native:
            return lambda *_: NotImplemented
        from ._native import launch

        return launch

    def function(self) -> object:
        with cuda.ensure_context() as context:
            return self._load(context).function

    def global_address(self, name: str) -> tuple[int, int]:
        with cuda.ensure_context() as context:
            loaded = self._load(context)
            return loaded.driver.global_address(loaded.module, loaded.image._globals[name])

    def occupancy(self, block: Size, shared: int) -> int:
        with cuda.ensure_context() as context:
            return self._twin(self._load(context), context).occupancy(block, shared)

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
        """Any launch: the first in a context, one from a thread with no context, or one that PyCUDA cannot make."""
        extended = cluster is not None or cooperative or pdl
        if extended and self._driver == "pycuda":
            raise ArgumentError(
                "PyCUDA has no cluster, cooperative or programmatic dependent launch; pass driver='libcuda'"
            )
        with cuda.ensure_context(addresses(args)) as context:
            try:
                loaded = self._load(context)
            except ForeignContext:  # as when the arrays' context is lent to a new thread
                loaded = self._load(context, "libcuda")
            if extended:
                loaded = self._through_libcuda(loaded, context)
                loaded.launch(grid, block, args, shared, stream, loaded.extended(cluster, cooperative, pdl))
            elif not (
                self.native(self._targets, grid, block, args, shared, stream) is None
                or loaded.launch(grid, block, args, shared, stream)
            ):
                self._through_libcuda(loaded, context).launch(grid, block, args, shared, stream)

    def _through_libcuda(self, loaded: LoadedKernel, context: int) -> LoadedKernel:
        if loaded.driver.name != "libcuda" and loaded.image._globals:
            raise ArgumentError(
                f"{self._label} has globals and was loaded through PyCUDA, which makes only plain launches on "
                "its own streams; open the bundle with driver='libcuda'"
            )
        return self._twin(loaded, context)

    def _twin(self, loaded: LoadedKernel, context: int) -> LoadedKernel:
        """PyCUDA hides its handles, so what it cannot do takes a second copy of the module."""
        if loaded.driver.name == "libcuda":
            return loaded
        return self._twins.get(context) or self._modules.load(
            self._label, loaded.image, choose_driver("libcuda"), context, self._twins, self._make
        )
