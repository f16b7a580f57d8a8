"""What the loaders of kernels and of launchers share: trying images until the driver takes one, once in a context."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Generic, Protocol, TypeVar

from ..base import DriverError, KernelNotFound, debug, with_reasons
from ..drivers import AnyDriver, Refused, choose_driver, cuda
from ..model import Image, Variant, cuda_version, dotted
from .copies import SecondCopy
from .extension import why_not_native
from .modules import Modules, has_state


class Candidates(Protocol):
    """The images that might suit one GPU, best first."""

    reasons: list[str]  # why each that was passed over will not do

    def __iter__(self) -> Iterator[Image]: ...

    def prebuilt(self) -> Iterator[Image]:
        """Yield those that need no compile."""

    def will_miss(self) -> bool:
        """Return whether the bundle has none."""

    def reject(self, reason: str) -> None:
        """Note why the last image will not do."""


# Takes a GPU's capability and the driver's version, or None for any driver.
FindCandidates = Callable[[int, int | None], Candidates]
_Loaded = TypeVar("_Loaded")


class Loader(Generic[_Loaded]):
    """Loads one variant in each context where it is used, and keeps what it has loaded.

    Others may read `loaded` and `targets`, as a launch does to save a call. Only the loader changes them.
    """

    def __init__(self, variant: Variant, driver: str | None, modules: Modules, find: FindCandidates) -> None:
        self._variant = variant
        self._label = str(variant)
        self._entry = variant.entry
        self._driver_name = driver
        self._modules = modules
        self._find_candidates = find
        self._loaded: dict[int, _Loaded] = {}  # by context
        self.loaded: Mapping[int, _Loaded] = self._loaded
        self.targets: list[object] = []  # the same, as the C extension calls it; each knows its context
        # Gives the key of `loaded`, to a caller that has imported no driver.
        self.context_id: Callable[[], int] = cuda.context_id
        self.is_native = why_not_native() is None

    def _bind(self, image: Image, driver: AnyDriver, module: object) -> _Loaded:
        """Find the variant in `module`. Raise `Refused` if the image turns out not to do."""
        raise NotImplementedError

    def _native_target(self, loaded: _Loaded, context: int) -> object:
        """Describe `loaded` to the extension. Return None if its calls must all be made in Python."""
        raise NotImplementedError

    def _load(self, context: int, driver_name: str | None = None) -> _Loaded:
        """Return the variant as it is loaded in `context`, which is current. The first call loads it."""
        loaded = self._loaded.get(context)
        if loaded:
            return loaded
        candidates = self._find_candidates(cuda.capability(cuda.current_device()), cuda.driver_version())
        loaded = self.load_first(context, candidates, candidates.reject, driver_name)
        if not loaded:
            raise self.all_refused_error(candidates.reasons)
        return loaded

    def load_first(
        self, context: int, images: Iterable[Image], reject: Callable[[str], None], driver_name: str | None = None
    ) -> _Loaded | None:
        """Load the first of `images` that the driver takes, or return None. `reject` is told of each refusal."""
        preferred = choose_driver(driver_name or self._driver_name)
        for image in images:
            driver = self._driver_for(image, preferred, context, is_insisted=driver_name is not None)
            bind = functools.partial(self._bind, image, driver)
            try:
                loaded = self._modules.load(self._variant, image, driver, context, bind)
            except Refused as error:
                self._reject(image, error, reject)
                continue
            if self._loaded.setdefault(context, loaded) is not loaded:  # one for all, if threads race
                return self._loaded[context]
            debug.log("ld", "%s: loaded %s from %s through %s", self._label, image.arch, image.origin, driver.name)
            if self.is_native:
                target = self._native_target(loaded, context)
                if target:
                    self.targets.append(target)
            return loaded
        return None

    def _driver_for(self, image: Image, preferred: AnyDriver, context: int, is_insisted: bool) -> AnyDriver:
        """Return the driver that is to load `image`.

        PyCUDA hides its handles, and makes only plain launches on its own streams. So a module with variables that can
        change, of which there must be only one, is libcuda's unless it was PyCUDA's own function that was asked for.
        """
        if not has_state(image):
            return preferred
        in_use = self._modules.driver_with_state(self._variant, image, context)
        if in_use:
            return choose_driver(in_use)
        if is_insisted and not image._host:
            return preferred
        return choose_driver("libcuda")

    def _reject(self, image: Image, error: Refused, reject: Callable[[str], None]) -> None:
        """Tell `reject` why `image` will not do, or raise if no later candidate could do better."""
        if isinstance(error, SecondCopy) and image.origin != "bundle":
            raise KernelNotFound(f"cannot load {self._label}: {error}") from None
        reject(f"{error.by} refused {image.arch} from {image.origin} ({error})")

    def all_refused_error(self, reasons: list[str]) -> DriverError:
        """Return the error for when the driver has refused even what was just compiled."""
        heading = f"cannot load {self._label} on a {dotted(cuda.capability(cuda.current_device()))} GPU"
        version = cuda.driver_version()
        advice = f"this driver supports CUDA {cuda_version(version)}; if the compiler is newer, upgrade the driver"
        if version < 13000 and not self._entry.launcher:  # CUDA 13's NVRTC cannot tell whether it will take the PTX
            advice += ', or for a compile by NVRTC, pip install "cubinet[nvrtc-cu12]"'
        return DriverError(with_reasons(heading, [*reasons, advice]))
