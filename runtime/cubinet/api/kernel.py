"""A kernel: one variant, whose image is chosen, loaded and launched on demand."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

from ..base import TYPE_CHECKING, Any, ArgumentError, debug, suggest
from ..cxx import canonical
from ..formats import Placement
from ..model import Image, Size, Variant, dotted, parse_gpu
from ..pytorch import Signature, compiling, enrolled, shielded
from .handle import VariantHandle
from .lookup import Library

if TYPE_CHECKING:
    from ..launch import LoadedKernel, ResidentKernel


class _Patchable(type):
    """A loaded kernel has a direct `launch` of its own, which must not hide a mock or a wrapper set on the class."""

    def __setattr__(cls, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "launch":
            for reference in enrolled.valuerefs():
                kernel = reference()
                if isinstance(kernel, Kernel) and kernel._direct and vars(kernel).get("launch") is kernel._direct:
                    del kernel.launch


class Kernel(VariantHandle, metaclass=_Patchable):
    """One variant of an entry. Get it from `Bundle.kernel`, `Bundle.by_key` or `cubinet.jit`."""

    __module__ = "cubinet"
    _direct: object = None

    def __init__(self, variant: Variant, placements: list[Placement] | None, library: Library) -> None:
        super().__init__(variant, placements, library)
        self._images: dict[int, Image] = {}  # by GPU
        self._loaded: dict[int, LoadedKernel] = {}  # by context

    @functools.cached_property
    def _resident(self) -> ResidentKernel:
        from ..drivers import cuda
        from ..launch import ResidentKernel
        from .direct import direct_launch

        self._context_id, library = cuda.context_id, self._library
        resident = ResidentKernel(
            str(self._variant), library.driver, library.modules, self._look_up, self._loaded, self._targets
        )
        self._native = resident.native
        if resident.is_native and not self._was_traced and type(self).launch is _LAUNCH and "launch" not in vars(self):
            self._direct = vars(self)["launch"] = direct_launch(self.launch, self._targets)
        return resident

    def image(self, arch: str) -> Image:
        """What a GPU of this architecture would run. Needs no GPU, and falls back to JIT."""
        gpu = parse_gpu(arch)
        if gpu not in self._images:
            image = self._images.setdefault(gpu, next(iter(self._look_up(gpu, None))))
            debug.log("ld", "%s on %s: chose %s from %s", self._variant, dotted(gpu), image.arch, image.origin)
        return self._images[gpu]

    def function(self) -> Any:
        """The kernel in the current context: PyCUDA's `Function`, or the `CUfunction` handle as an int."""
        return self._resident.function()

    def global_address(self, name: str) -> tuple[int, int]:
        """The address and size of one of the entry's `globals`, in this kernel's own module."""
        return self._resident.global_address(match_global(name, set(self._variant.entry.globals), str(self._variant)))

    def occupancy(self, block: Size, shared: int = 0) -> int:
        """How many blocks of this size, each with `shared` dynamic bytes, fit on one multiprocessor."""
        return self._resident.occupancy(block, shared)

    def _signature(self, gpu: int) -> Signature:
        """This and `_call` make a kernel a `Target` of `torch.compile`."""
        self._was_traced = True
        return Signature(self.image(dotted(gpu)).params, bool(self._variant.entry.globals))

    def _call(self, args: Sequence[object], options: Mapping[str, Any]) -> None:
        rest = dict(options)
        Kernel.launch(self, rest.pop("grid"), rest.pop("block"), *args, **rest)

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
        """Checks `args` against the kernel's parameters, and queues it on `stream`."""
        if compiling():
            from ..pytorch import record

            options = {"shared": shared, "stream": stream, "cluster": cluster, "cooperative": cooperative, "pdl": pdl}
            record(self._token, args, {"grid": grid, "block": block, **options})
            return
        if cluster is None and not cooperative and not pdl:
            if self._targets and self._native(self._targets, grid, block, args, shared, stream) is None:
                return
            loaded = self._loaded.get(self._context_id())
            if loaded and loaded.launch(grid, block, args, shared, stream):
                return
        self._resident.launch(grid, block, args, shared, stream, cluster, cooperative, pdl)


_LAUNCH = Kernel.launch


def match_global(name: str, listed: set[str], owner: str) -> str:
    """The listed global that `name` means. Its namespace may be left out where that is unambiguous."""
    wanted = canonical(str(name))
    found = {wanted} & listed or {other for other in listed if other.endswith(f"::{wanted}")}
    if len(found) != 1:
        raise ArgumentError(f"{owner} lists no global '{name}'; {suggest(wanted, found or listed)}")
    return found.pop()
