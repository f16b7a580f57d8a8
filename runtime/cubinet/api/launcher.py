"""A launcher: one variant of a C++ host function that launches kernels."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

from ..base import TYPE_CHECKING, Any
from ..formats import Placement
from ..model import Variant
from ..pytorch import Signature, compiling, shielded
from .handle import VariantHandle
from .lookup import Library

if TYPE_CHECKING:
    from ..launch import LoadedLauncher, ResidentLauncher


class Launcher(VariantHandle):
    """Get it from `Bundle.launcher` or `Bundle.by_key`, and call it."""

    __module__ = "cubinet"

    def __init__(self, variant: Variant, placements: list[Placement] | None, library: Library) -> None:
        super().__init__(variant, placements, library)
        self._loaded: dict[int, LoadedLauncher] = {}  # by context

    @functools.cached_property
    def _resident(self) -> ResidentLauncher:
        from ..drivers import cuda
        from ..launch import ResidentLauncher
        from .direct import direct_launcher

        self._context_id, variant = cuda.context_id, self._variant
        resident = ResidentLauncher(
            str(variant), variant.entry.host, self._library.modules, self._look_up, self._loaded, self._targets
        )
        self._native = resident.native
        if resident.is_native and not self._was_traced and type(self) is Launcher and Launcher.__call__ is _CALL:
            self.__class__ = direct_launcher(Launcher)
        return resident

    def _signature(self, gpu: int) -> Signature:
        """This and `_call` make a launcher a `Target` of `torch.compile`."""
        from ..launch import given_params

        self._was_traced = True
        image, entry = next(iter(self._look_up(gpu, None))), self._variant.entry
        result = image._launcher.result if image._launcher else None
        return Signature(given_params(image, entry.host), bool(entry.globals), result)

    def _call(self, args: Sequence[object], options: Mapping[str, Any]) -> object:
        return self(*args, **options)

    @shielded
    def __call__(self, *args: object, stream: object = None) -> Any:
        """Checks `args` against the function's parameters but for its stream, runs it, and returns its result."""
        if compiling():
            from ..pytorch import record

            return record(self._token, args, {"stream": stream})
        if self._targets and (result := self._native(self._targets, args, stream)) is not NotImplemented:
            return result
        return (self._loaded.get(self._context_id()) or self._resident).call(args, stream)


_CALL = Launcher.__call__  # the extension stands in for this alone, and not for a mock or a wrapper
