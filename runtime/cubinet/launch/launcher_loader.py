"""One launcher in all its contexts: chooses the context for each call, and loads it there on demand."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from ..arguments import array_addresses, bind_keywords
from ..drivers import AnyDriver, LibCuda, cuda
from ..model import Image, Variant
from .extension import declining
from .loaded_launcher import LoadedLauncher
from .loader import FindCandidates, Loader
from .modules import Modules


class LauncherLoader(Loader[LoadedLauncher]):
    """Loads a launcher where it is called. Its C++ needs bare handles, so its driver is always libcuda."""

    def __init__(self, variant: Variant, modules: Modules, find: FindCandidates) -> None:
        super().__init__(variant, "libcuda", modules, find)
        # What was loaded since the C++ itself changed the device: by the image's digest, then by context.
        self._in_other_contexts: dict[str, dict[int, LoadedLauncher]] = {}
        # Takes `targets`, and then what `LoadedLauncher.call` takes. It returns the launcher's result, or
        # NotImplemented for whatever Python must see to.
        self.native_call: Callable[..., object] = declining
        if self.is_native:
            from ._native import call

            self.native_call = call

    def _bind(self, image: Image, driver: AnyDriver, module: object) -> LoadedLauncher:
        """Load the host code of `image`, to launch the kernels in `module`."""
        # A static often says that a device variable is filled in, so statics are shared only as far as modules are.
        statics_owner = self if image._globals else self._modules
        return LoadedLauncher(
            self._label, image, driver, module, self._entry.host, self._load_in_other_context, statics_owner
        )

    def _native_target(self, loaded: LoadedLauncher) -> object:
        """Describe `loaded` to the extension, whose Python side can be imported only where that is built."""
        from .native import launcher_target

        return launcher_target(loaded)

    def _load_in_other_context(self, image: Image) -> LoadedLauncher:
        """Load `image` in the context that a running launcher has made current.

        Host code belongs to one target, so only this image will do, even if another suits that GPU better.
        """
        by_context = self._in_other_contexts.setdefault(image._digest, {})
        context = cuda.context_id()
        if context in by_context:
            return by_context[context]
        return self._modules.load(self._label, image, LibCuda(), context, self._bind, by_context.setdefault)

    def call(self, args: tuple[object, ...], stream: object, keywords: Mapping[str, object] | None = None) -> object:
        """Make any call: also the first in a context, or one from a thread with no context."""
        with cuda.ensure_context(array_addresses((*args, *(keywords or {}).values()))) as context:
            loaded = self._load(context)
            if keywords:
                args = bind_keywords(self._label, loaded.params, args, keywords)
            result = self.native_call(self._targets, args, stream)
            if result is NotImplemented:
                return loaded.call(args, stream)
            return result
