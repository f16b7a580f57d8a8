"""A kernel: one variant, whose image is chosen, loaded and launched on demand."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NoReturn

from . import _debug, drivers
from ._arch import cuda_version, dotted, parse_gpu
from ._archive import Placement
from ._entry import Variant
from ._errors import ArgumentError, DriverError, Error, suggest
from ._image import Image
from ._launch import Loaded
from ._modules import Modules
from ._pointers import addresses
from ._supply import Supply
from ._tokens import canonical
from .drivers import cuda
from .drivers.cuda import context_id


class Handle:
    """Stands for an open file and loaded modules: a copy is the object itself, and it stays in its process."""

    def __copy__(self) -> Handle:
        return self

    def __deepcopy__(self, memo: object) -> Handle:
        return self

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(f"{self!r} cannot be pickled; open the bundle in each process, and send a kernel's key")


class Kernel(Handle):
    """One variant of an entry. Get it from `Bundle.kernel`, `Bundle.by_key` or `cubinet.jit`."""

    __module__ = "cubinet"

    def __init__(self, variant: Variant, placements: list[Placement] | None, supply: Supply, modules: Modules) -> None:
        self.key = variant.key
        self.name = variant.entry.name
        self.params = variant.entry.params(variant.values)
        self._variant, self._placements, self._supply, self._modules = variant, placements, supply, modules
        self._images: dict[int, Image] = {}
        self._compiled: dict[int, Image] = {}
        self._loaded: dict[int, Loaded] = {}  # by context
        self._twins: dict[int, Loaded] = {}  # through libcuda, for the launches that PyCUDA cannot make

    def __repr__(self) -> str:
        return f"<cubinet.Kernel {self._variant}>"

    def image(self, arch: str) -> Image:
        """What a GPU of this architecture would run. Needs no GPU, and falls back to JIT."""
        gpu = parse_gpu(arch)
        if gpu not in self._images:
            image = self._images.setdefault(gpu, next(self._candidates(gpu, None, [])))
            _debug.log("ld", "%s on %s: chose %s from %s", self._variant, dotted(gpu), image.arch, image.origin)
        return self._images[gpu]

    def function(self) -> Any:
        """The kernel in the current context: PyCUDA's `Function`, or the `CUfunction` handle as an int."""
        with cuda.ensure_context() as context:
            return self._load(context).function

    def global_address(self, name: str) -> tuple[int, int]:
        """The address and size of one of the entry's `globals`, in this kernel's own module."""
        listed = match_global(name, set(self._variant.entry.globals), str(self._variant))
        with cuda.ensure_context() as context:
            loaded = self._load(context)
            return loaded.driver.global_address(loaded.module, loaded.image._globals[listed])

    def launch(
        self,
        grid: Any,
        block: Any,
        *args: Any,
        shared: int = 0,
        stream: Any = None,
        cluster: Any = None,
        cooperative: bool = False,
    ) -> None:
        """Checks `args` against the kernel's parameters, and queues it on `stream`."""
        loaded = self._loaded.get(context_id())
        if loaded and cluster is None and not cooperative and loaded.launch(grid, block, args, shared, stream):
            return
        extended = cluster is not None or cooperative
        if extended and self._supply.driver == "pycuda":
            raise ArgumentError("PyCUDA has no cluster or cooperative launch; pass driver='libcuda'")
        with cuda.ensure_context(addresses(args)) as context:
            try:
                loaded = self._load(context)
            except drivers.ForeignContext:  # as when the arrays' context is lent to a new thread
                loaded = self._load(context, through="libcuda")
            if extended:
                loaded = self._through_libcuda(loaded, context)
                loaded.launch(grid, block, args, shared, stream, loaded.extended(cluster, cooperative))
            elif not loaded.launch(grid, block, args, shared, stream):
                self._through_libcuda(loaded, context).launch(grid, block, args, shared, stream)

    def _through_libcuda(self, loaded: Loaded, context: int) -> Loaded:
        """PyCUDA hides its handles, so another library's stream takes a second copy of the module."""
        if loaded.driver.name == "libcuda":
            return loaded
        if loaded.image._globals:
            raise ArgumentError(
                f"{self._variant} has globals and was loaded through PyCUDA, which makes only plain launches on "
                "its own streams; open the bundle with driver='libcuda'"
            )
        return self._twins.get(context) or self._modules.load(
            loaded.label, loaded.image, drivers.choose("libcuda"), context, self._twins
        )

    def _load(
        self, context: int, compile: bool = True, reasons: list[str] | None = None, through: str | None = None
    ) -> Loaded:
        """Tries each image until the driver takes one. Without `compile`, a miss raises `Miss`."""
        if loaded := self._loaded.get(context):
            return loaded
        driver, gpu = drivers.choose(through or self._supply.driver), cuda.capability(cuda.current_device())
        reasons = [] if reasons is None else reasons
        for image in self._candidates(gpu, cuda.driver_version(), reasons, compile):
            try:
                loaded = self._modules.load(str(self._variant), image, driver, context, self._loaded)
            except drivers.Refused as error:
                reasons.append(f"the driver refused {image.arch} from {image.origin} ({error})")
                _debug.log("ld", "%s: %s", self._variant, reasons[-1])
            else:
                _debug.log(
                    "ld", "%s: loaded %s from %s through %s", self._variant, image.arch, image.origin, driver.name
                )
                return loaded
        raise DriverError(
            f"cannot load {self._variant} on a {dotted(gpu)} GPU: {'; '.join(reasons)}. This driver supports CUDA "
            f"{cuda_version(cuda.driver_version())}; if the compiler's major version is newer, upgrade the driver"
        )

    def _candidates(self, gpu: int, driver: int | None, reasons: list[str], compile: bool = True) -> Iterator[Image]:
        if gpu not in self._compiled:
            yield from self._supply.prebuilt(self._variant, self._placements, gpu, driver, reasons)
            if not compile:
                raise Miss
            self._accept(gpu, self._supply.compile([(self._variant, reasons)], gpu)[self.key])
        yield self._compiled[gpu]

    def _accept(self, gpu: int, result: Image | Error) -> None:
        if isinstance(result, Error):
            raise result
        self._compiled.setdefault(gpu, result)


class Miss(Exception):
    """A kernel needs a compile, and its caller wants to gather those."""


def match_global(name: str, listed: set[str], owner: str) -> str:
    """The listed global that `name` means. Its namespace may be left out where that is unambiguous."""
    wanted = canonical(str(name))
    found = {wanted} & listed or {other for other in listed if other.endswith(f"::{wanted}")}
    if len(found) != 1:
        raise ArgumentError(f"{owner} lists no global '{name}'; {suggest(wanted, found or listed)}")
    return found.pop()
