"""One launcher in all its contexts: chooses the context for each call, and loads it there on demand.

Host code needs no context. So where CUDA is not in use yet, a call starts without one, and the module is loaded when
the C++ first asks for it.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping
from typing import cast

from ..arguments import array_addresses, bind_keywords
from ..drivers import AnyDriver, LibCuda, Refused, cuda
from ..model import Image, Variant
from .extension import declining
from .loaded_launcher import LoadedLauncher
from .loader import Candidates, FindCandidates, Loader
from .modules import Modules, has_state

_ANY_GPU = 90  # what a launcher with no targets is compiled for, on a machine that has no GPU


class LauncherLoader(Loader[LoadedLauncher]):
    """Loads a launcher where it is called. Its C++ needs bare handles, so its driver is always libcuda."""

    def __init__(self, variant: Variant, modules: Modules, find: FindCandidates) -> None:
        super().__init__(variant, "libcuda", modules, find)
        self.context_id = _context_id_if_loaded
        self._without_context: LoadedLauncher | None = None
        # Takes `targets`, and then what `LoadedLauncher.call` takes. It returns the launcher's result, or
        # NotImplemented for whatever Python must see to.
        self.native_call: Callable[..., object] = declining
        if self.is_native:
            from ._native import call

            self.native_call = call

    def _bind(self, image: Image, driver: AnyDriver, module: object) -> LoadedLauncher:
        """Load the host code of `image`, to launch the kernels in `module`. That is None where there is no context."""
        if not image._launcher:
            raise Refused("it holds a kernel, not a launcher")
        handle = cast("int | None", module)
        if handle is not None:
            self._find_kernels(image, handle)
        code = self._modules.host_code(self._variant, image, functools.partial(self._load_module, image))
        return LoadedLauncher(self._label, image, handle, self._entry.host, code)

    def _native_target(self, loaded: LoadedLauncher, context: int) -> object:
        """Describe `loaded` to the extension, whose Python side can be imported only where that is built."""
        from .native import launcher_target

        return launcher_target(loaded, context)

    def _load_module(self, running: Image, unit: str) -> int:
        """Return the module of `unit` for the host code of `running`, in the context that the C++ has made current.

        Only an image with that very host code will do, even if another suits this GPU better.
        """
        context = cuda.context_id()
        loaded = self._loaded.get(context)
        if loaded and loaded.module and loaded.image._host == running._host:
            return self._module_of(unit, loaded.image, loaded.module)
        candidates = self._find_candidates(cuda.capability(cuda.current_device()), cuda.driver_version())
        for image in itertools.chain(candidates.prebuilt(), [running]):
            if image._host == running._host:
                try:
                    bind = functools.partial(self._find_kernels, image)
                    main = self._modules.load(self._variant, image, LibCuda(), context, bind)
                    return self._module_of(unit, image, main)
                except Refused as error:
                    self._reject(image, error, candidates.reject)
        raise self.all_refused_error(candidates.reasons)

    def _module_of(self, unit: str, image: Image, main: int) -> int:
        """Return the module of `unit` in the current context, where the source's own is `main`."""
        if not unit:
            return main
        return self._modules.unit_module(self._variant, image, cuda.context_id(), unit)

    def _find_kernels(self, image: Image, module: object) -> int:
        """Return `module`, once `image` has shown to be good. Under lazy loading, that takes a kernel of each unit."""
        main = cast("int", module)
        launcher = image._launcher
        if launcher and launcher.kernels:
            for unit, symbol in (launcher.units or {"": next(iter(launcher.kernels))}).items():
                LibCuda().find(self._module_of(unit, image, main), symbol)
        return main

    def call(self, args: tuple[object, ...], stream: object, keywords: Mapping[str, object] | None = None) -> object:
        """Make any call: also the first in a context, or one from a thread with no context."""
        values = (*args, *(keywords or {}).values())
        if self._starts_without_context(values, stream):
            loaded = self._load_without_context()
            if keywords:
                args = bind_keywords(self._label, loaded.params, args, keywords)
            return loaded.call(args, stream)
        with cuda.ensure_context(array_addresses(values)) as context:
            loaded = self._load(context)
            if keywords:
                args = bind_keywords(self._label, loaded.params, args, keywords)
            result = self.native_call(self.targets, args, stream)
            if result is NotImplemented:
                return loaded.call(args, stream)
            return result

    def _starts_without_context(self, args: tuple[object, ...], stream: object) -> bool:
        """Return whether nothing names a context for this call, so that making one can wait for the C++ to need it."""
        if stream is not None or _context_id_if_loaded():
            return False
        if self._is_for_host_alone and not any(array_addresses(arg for arg in args if not isinstance(arg, int))):
            return True
        if not cuda.is_usable():
            return True
        return not cuda.context_id() and not cuda.has_context_to_lend(array_addresses(args))

    @functools.cached_property
    def _is_for_host_alone(self) -> bool:
        """Whether the bundle shows that it neither uses CUDA nor shares anything with a launcher that could."""
        candidates = self._candidates_for_any_gpu()
        if candidates.will_miss():
            return False
        image = next(candidates.prebuilt(), None)
        return bool(image and image._launcher and not image._launcher.uses_cuda and not has_state(image))

    def _candidates_for_any_gpu(self) -> Candidates:
        targets = self._variant.archs or self._entry.requires
        return self._find_candidates(max((arch.capability for arch in targets), default=_ANY_GPU), None)

    def _load_without_context(self) -> LoadedLauncher:
        """Return the launcher with its host code alone: that of the first GPU, on which a context would be made."""
        if self._without_context:
            return self._without_context
        if self._is_for_host_alone or not cuda.is_usable():
            candidates = self._candidates_for_any_gpu()
        else:
            candidates = self._find_candidates(cuda.capability(cuda.query("cuDeviceGet", 0)), cuda.driver_version())
        for image in candidates:
            try:
                self._without_context = self._bind(image, LibCuda(), None)
            except Refused as error:
                self._reject(image, error, candidates.reject)
            else:
                return self._without_context
        raise Refused(f"cannot load {self._label}: {'; '.join(candidates.reasons)}")


def _context_id_if_loaded() -> int:
    """Return the id of the current context, or 0, without starting the driver."""
    return cuda.context_id() if cuda.is_loaded() else 0
