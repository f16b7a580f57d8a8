"""A launcher: one variant of a C++ host function that launches kernels."""

from __future__ import annotations

import functools

from ..base import TYPE_CHECKING, Any
from ..pytorch import CallSignature, compiling, refuse_tracers, shielded
from .kernel import InstanceHelp, VariantHandle

if TYPE_CHECKING:
    from ..launch import LauncherLoader


class Launcher(VariantHandle):
    """One variant of a C++ host function that launches kernels. Get it from `Bundle.launcher`, and call it.

    It is loaded on its first call in each CUDA context, and compiled then if it was not prebuilt for that GPU. Threads
    and contexts may share it. A copy is the launcher itself, and a pickle refers to it.

    Attributes:
        name: The name of its entry.
        params: Its template arguments and defines by name, as C++ text. A define that is left undefined is None.
        key: 64 hex digits that identify the variant and its sources, for `Bundle.by_key`.
    """

    __module__ = "cubinet"
    __doc__ = InstanceHelp(__doc__)
    __slots__ = ("_targets",)  # for the C extension: see `launch/direct.py`
    _kind = "launcher"

    def _help(self) -> list[str | None]:
        return self._help_with("launcher(*args, stream=None, **keywords)", _OWN_CALL.__doc__)

    @functools.cached_property
    def _loader(self) -> LauncherLoader:
        """What loads this launcher in each context. It is made on the first call, since it imports the driver."""
        from ..launch import LauncherLoader, install_direct_call
        from ..pytorch import may_go_direct

        new_loader = LauncherLoader(self._variant, self._group.modules, self._look_up)
        loader: LauncherLoader = vars(self).setdefault("_loader", new_loader)  # one for all, if threads race
        # The extension stands in for cubinet's own `__call__` alone, and not for a mock or a wrapper.
        is_patched = type(self) is not Launcher or Launcher.__call__ is not _OWN_CALL
        if may_go_direct(self._token) and loader is new_loader and loader.is_native and not is_patched:
            self._targets = loader.targets
            install_direct_call(self)
        return loader

    def _signature(self, gpu: int) -> CallSignature:
        """Return what a call takes and gives on a GPU of this capability."""
        from ..launch import caller_params

        entry = self._variant.entry
        image = self._image(gpu)
        result = image._launcher.result if image._launcher else None
        return CallSignature(
            caller_params(image, entry.host), has_state=bool(entry.globals), result=result, image=image
        )

    @shielded
    def __call__(self, /, *args: object, stream: object = None, **keywords: object) -> Any:
        """Check `args` against the function's C++ parameters, and run it.

        It runs in the current context. A thread that has none borrows that of the arrays.

        Args:
            *args: One value for each parameter, as for `Kernel.launch`, but none for the first `cudaStream_t`. A
                pointer that the manifest lists under `host` takes host memory. The last ones can be left out if they
                have default arguments.
            stream: Any library's stream, or its handle. The function gets it as its `cudaStream_t`, and its work for
                the null stream goes there too. By default it is the one that the arrays are in use on.
            **keywords: Values for the parameters after those, by name.

        Returns:
            The function's result: None, a bool, a number, or a pointer's address.

        Raises:
            ArgumentError: An argument is wrong. The message names it, and the function was not called.
            DriverError: It returned a failing `cudaError_t` or `CUresult`, ignored a launch that failed, or returned
                an enum that is not 0 after one.
            LauncherError: It threw an exception, called `exit` or `abort`, failed an `assert`, or returned a failing
                `cutlass::Status`.
            Error: It cannot be loaded, as for `Kernel.function`.
        """
        if compiling():
            from ..pytorch import record_call

            return record_call(self._token, args, stream, keywords)
        loader = self._loader
        # `loader.call` could do these too, but the usual call of a loaded launcher cannot afford its steps.
        if loader.targets and not keywords:
            result = loader.native_call(loader.targets, args, stream)
            if result is not NotImplemented:
                return result
        refuse_tracers(self)
        if keywords:
            return loader.call(args, stream, keywords)
        loaded = loader.loaded.get(loader.context_id())
        if loaded:
            return loaded.call(args, stream)
        return loader.call(args, stream)


_OWN_CALL = Launcher.__call__
