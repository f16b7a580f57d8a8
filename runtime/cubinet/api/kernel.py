"""A kernel: one variant of a `__global__` function, whose image is chosen, loaded and launched on demand.

Its base classes serve bundles and launchers too. They have no module of their own, since every hit would import it.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable

from ..base import TYPE_CHECKING, Any, CompileError, Error, debug
from ..formats import Placement
from ..model import Image, Size, Variant, as_keywords, dotted, parse_gpu
from ..pytorch import CallSignature, compiling, enrol, refuse_tracers, shielded
from .lookup import KernelGroup, Lookup

if TYPE_CHECKING:
    from ..launch import KernelLoader
    from .pickling import Reduction

# What a variant with no targets is compiled for, to learn its declaration. Every toolkit knows the first. The others
# are tried for code that may need one architecture's own features.
_GPUS_TO_ASK = (90, 100, 120)


class InstanceHelp:
    """A class's `__doc__`, which for an instance starts with what that one is. `help` then shows this."""

    def __init__(self, text: str | None) -> None:
        self._text = text

    def __get__(self, handle: Handle | None, owner: type | None = None) -> str | None:
        if handle is None:
            return self._text
        from inspect import cleandoc

        with contextlib.suppress(Error):  # the bundle is damaged
            return "\n\n".join(cleandoc(part) for part in [*handle._help(), self._text] if part)
        return self._text


class Handle:
    """Stands for an open file and loaded modules: a copy is the object itself, and a pickle is a reference."""

    def __init__(self) -> None:
        self._token = enrol(self)

    def _help(self) -> list[str | None]:
        """Return the paragraphs that `help` shows for this object, ahead of its class's."""
        raise NotImplementedError

    def __copy__(self) -> Handle:
        return self

    def __deepcopy__(self, memo: object) -> Handle:
        return self


class VariantHandle(Handle):
    """A kernel or a launcher: one variant of an entry, whose image is chosen and loaded on demand."""

    _kind: str  # "kernel" or "launcher": the word in messages, and the method of `Bundle` that gives it
    _is_pinned = False  # it has been asked for by its key, so its pickle stands for no other sources

    def __init__(
        self,
        variant: Variant,
        placements: list[Placement] | None,
        group: KernelGroup,
        reduce: Callable[[VariantHandle], Reduction],
    ) -> None:
        """`reduce` makes its pickle, which only whoever hands it out can."""
        super().__init__()
        self.key = variant.key
        self.name = variant.entry.name
        self.params = as_keywords(variant.entry.params(variant.values))
        self._variant = variant
        self._placements = placements
        self._group = group
        self._reduce = reduce
        self._images: dict[int, Image] = {}  # by GPU: those that were asked for with no context
        # This takes a GPU and a driver's version. It is no method, since a loader keeps it, and would then keep the
        # handle, and so the bundle's file, until the next collection of cycles.
        self._look_up = functools.partial(Lookup, group, variant, placements)

    def __reduce__(self) -> Reduction:
        return self._reduce(self)

    def __repr__(self) -> str:
        text = f"cubinet.{type(self).__name__} {self._variant}"
        with contextlib.suppress(Error):  # the bundle is damaged
            known = self._declaration(brief=True)
            if known:
                text += f": {known}"
        return f"<{text}>"

    @property
    def signature(self) -> str:
        """The C++ declaration, such as `void scale<float, 2>(float* x, float a)`. It needs no GPU.

        Only the compiler knows it. So a variant that was neither prebuilt nor used yet is compiled, with the errors of
        `Kernel.image`.
        """
        if not self._declaration():
            self._compile_for_any_gpu()
        return self._declaration()

    def _declaration(self, brief: bool = False) -> str:
        """Return the C++ declaration if it is known without a compile, and otherwise ""."""
        from ..model import declaration

        if self._placements and self._group.reader:
            facts = self._group.reader.facts(self._placements[0])
            return declaration(self._variant, facts.params, facts.launcher, brief)
        images = list(self._images.values())
        if "_loader" in vars(self):
            images += [loaded.image for loaded in list(vars(self)["_loader"].loaded.values())]
        if images:
            return declaration(self._variant, images[0].params, images[0]._launcher, brief)
        return ""

    def _compile_for_any_gpu(self) -> None:
        """Get an image for one of the entry's targets, or raise the first error."""
        entry = self._variant.entry
        targets = self._variant.archs or entry.requires or entry.archs
        gpus = [max(target.capability for target in targets)] if targets else _GPUS_TO_ASK
        try:
            self._image(gpus[0])
        except CompileError:
            if not entry.specific:
                raise
            for gpu in gpus[1:]:
                with contextlib.suppress(Error):
                    self._image(gpu)
                    return
            raise

    def _image(self, gpu: int) -> Image:
        """Return the best image for a GPU of this capability, with any driver."""
        if gpu not in self._images:
            best = next(iter(self._look_up(gpu, None)))
            image = self._images.setdefault(gpu, best)  # one for all, if threads race
            debug.log("ld", "%s on %s: chose %s from %s", self._variant, dotted(gpu), image.arch, image.origin)
        return self._images[gpu]

    def _help_with(self, method: str, docstring: str | None) -> list[str | None]:
        """Return the paragraphs of `_help`: the declaration, and then what is said of the `method` that runs it."""
        known = self._declaration() or f"{self._variant} is not compiled yet. Its `signature` gives its parameters."
        return [known, method, docstring]


class _Patchable(type):
    """A loaded kernel has a direct `launch` of its own, which must not hide a mock or a wrapper set on the class."""

    def __setattr__(cls, name: str, value: object) -> None:
        """Set an attribute of the class, and if that is `launch`, let every kernel see it."""
        super().__setattr__(name, value)
        if name == "launch":
            from ..launch import remove_direct_launches

            remove_direct_launches()


class Kernel(VariantHandle, metaclass=_Patchable):
    """One variant of a CUDA kernel. Get it from `Bundle.kernel`, `Bundle.by_key` or `cubinet.jit`.

    It is loaded on its first use in each CUDA context, and compiled then if it was not prebuilt for that GPU. Threads
    and contexts may share it. A copy is the kernel itself, and a pickle refers to it.

    Attributes:
        name: The name of its entry.
        params: Its template arguments and defines by name, as C++ text. A define that is left undefined is None.
        key: 64 hex digits that identify the variant and its sources, for `Bundle.by_key`.
    """

    __module__ = "cubinet"
    __doc__ = InstanceHelp(__doc__)
    _kind = "kernel"

    def _help(self) -> list[str | None]:
        usage = "launch(grid, block, *args, shared=0, stream=None, cluster=None, cooperative=False, pdl=False)"
        return self._help_with(usage, _OWN_LAUNCH.__doc__)

    @functools.cached_property
    def _loader(self) -> KernelLoader:
        """What loads this kernel in each context. It is made on the first use of a GPU, since it imports the driver."""
        from ..launch import KernelLoader, install_direct_launch
        from ..pytorch import may_go_direct

        new_loader = KernelLoader(self._variant, self._group.driver, self._group.modules, self._look_up)
        loader: KernelLoader = vars(self).setdefault("_loader", new_loader)  # one for all, if threads race
        # The extension stands in for cubinet's own `launch` alone, and not for a mock or a wrapper.
        is_patched = type(self).launch is not _OWN_LAUNCH or "launch" in vars(self)
        if may_go_direct(self._token) and loader is new_loader and loader.is_native and not is_patched:
            install_direct_launch(self.launch, loader.targets)
        return loader

    def image(self, arch: str) -> Image:
        """Return what a GPU of this architecture would run. It needs no GPU, and compiles what is not prebuilt.

        Args:
            arch: The GPU's architecture, such as "sm_90" or "9.0".

        Returns:
            The best `Image` for that GPU, from the bundle, else from the stores, else from a compiler.

        Raises:
            ArgumentError: `arch` is no architecture.
            KernelNotFound: No image suits that GPU, and none may be compiled. The message gives each image's reason.
            ToolchainError: It must be compiled, and there is no compiler for that GPU.
            CompileError: The compiler rejected it.
            BundleError: The bundle is damaged.
        """
        return self._image(parse_gpu(arch))

    def function(self) -> Any:
        """Load the kernel in the current context, and return the driver's own object for it.

        Returns:
            PyCUDA's `Function` if the kernel is loaded through PyCUDA, and otherwise the `CUfunction` as an int.

        Raises:
            DriverError: There is no driver or no usable context, or the driver refused every image.
            Error: There is no image for this GPU. `Kernel.image` lists the kinds.
        """
        return self._loader.function()

    def global_address(self, name: str) -> tuple[int, int]:
        """Load the kernel in the current context, and return where one of its entry's `globals` is.

        Args:
            name: The variable's C++ name. Its namespace may be left out where that is unambiguous.

        Returns:
            Its device address and its size in bytes. All that share the variable get the same.

        Raises:
            ArgumentError: The entry lists no such global.
            Error: The kernel cannot be loaded, as for `Kernel.function`.
        """
        return self._loader.global_address(name)

    def occupancy(self, block: Size, shared: int = 0) -> int:
        """Return how many blocks of this kernel fit on one multiprocessor of the current GPU.

        Args:
            block: The threads in a block, as an integer or up to three.
            shared: The bytes of dynamic shared memory for each block.

        Returns:
            The number of blocks, which is 0 if even one is too large.

        Raises:
            ArgumentError: `block` or `shared` is no valid size.
            Error: The kernel cannot be loaded, as for `Kernel.function`.
        """
        return self._loader.occupancy(block, shared)

    def _signature(self, gpu: int) -> CallSignature:
        """Return what a launch takes on a GPU of this capability."""
        image = self._image(gpu)
        return CallSignature(image.params, has_state=bool(self._variant.entry.globals), image=image)

    @shielded
    def launch(
        self,
        grid: Size,
        block: Size,
        *args: object,
        shared: int = 0,
        stream: object = None,
        cluster: Size | None = None,
        cooperative: bool = False,
        pdl: bool = False,
    ) -> None:
        """Check `args` against the kernel's C++ parameters, and queue it. It returns without waiting for the GPU.

        It runs in the current context. A thread that has none borrows that of the arrays.

        Args:
            grid: The blocks in the grid, as an integer or up to three.
            block: The threads in a block, likewise.
            *args: One value for each parameter. A pointer takes any library's device array, an address or None. A
                struct takes a dict, a tuple, a dataclass or its bytes.
            shared: The bytes of dynamic shared memory for each block. More than 48 KiB is opted into.
            stream: Any library's stream, or its handle. By default it is the one that the arrays are in use on.
            cluster: The blocks in a cluster, as an integer or up to three. More than 8 is opted into.
            cooperative: Whether all blocks must be resident at once, so that the grid can synchronise.
            pdl: Whether the kernel may start before the last one on its stream ends (programmatic dependent launch).
                It must then call `cudaGridDependencySynchronize()`. Before Hopper this is an ordinary launch.

        Raises:
            ArgumentError: An argument or an option is wrong. The message names it, and nothing was launched.
            DriverError: The driver refused the launch.
            Error: The kernel cannot be loaded, as for `Kernel.function`.
        """
        if compiling():
            from ..pytorch import record_launch

            options = {"shared": shared, "stream": stream, "cluster": cluster, "cooperative": cooperative, "pdl": pdl}
            record_launch(self._token, args, {"grid": grid, "block": block, **options})
            return
        loader = self._loader
        is_plain = cluster is None and not cooperative and not pdl
        # `loader.launch` could do these too, but the usual launch of a loaded kernel cannot afford its steps.
        targets = loader.targets
        if is_plain and targets and loader.native_launch(targets, grid, block, args, shared, stream) is None:
            return
        refuse_tracers(self)  # the extension declines a launch that may be traced
        if is_plain:
            loaded = loader.loaded.get(loader.context_id())
            if loaded and loaded.launch(grid, block, args, shared, stream):
                return
        loader.launch(grid, block, args, shared, stream, cluster, cooperative, pdl)


_OWN_LAUNCH = Kernel.launch
