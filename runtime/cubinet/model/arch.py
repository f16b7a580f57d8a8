"""Compile targets, and NVIDIA's rules for which GPU runs which image."""

from __future__ import annotations

import functools

from ..base import ArgumentError, NamedTuple

# Compute capabilities of Tegra parts, which share machine code with no other part.
_TEGRA = frozenset({53, 62, 72, 87, 101, 110})
ARCH_SETS = ("native", "all", "all-major")  # which only a driver or a toolkit can list


class Arch(NamedTuple):
    """A target such as `sm_90a` or `compute_80`. A GPU is a bare capability: 90 stands for 9.0."""

    ptx: bool
    capability: int
    suffix: str = ""
    source: str = ""  # the PTX target that it is assembled from, if that is not its own

    def __str__(self) -> str:
        return f"{self.source}:{self.code}" if self.source else self.code

    @property
    def code(self) -> str:
        """The name of what is made, whatever from."""
        return f"{'compute' if self.ptx else 'sm'}_{self.capability}{self.suffix}"

    @property
    def virtual(self) -> Arch:
        """The PTX target from which this one is assembled."""
        return parse_arch(self.source) if self.source else self._replace(ptx=True)

    def preference(self) -> tuple[bool, int, int]:
        """Sorts the best image first: machine code, then the newest and most specific target."""
        return self.ptx, -self.capability, ("a", "f", "").index(self.suffix)

    def provides(self, required: Arch) -> bool:
        """Whether code for this target may use all that `required` has."""
        own, generality = self.virtual, ("a", "f", "").index
        return not required.virtual.obstacle(own.capability) and generality(own.suffix) <= generality(required.suffix)

    def obstacle(self, gpu: int) -> str | None:
        """Why `gpu` cannot run this target, or None if it can."""
        own = self.capability
        if gpu == own:
            return None
        if self.suffix == "a":
            return f"runs only on {dotted(own)}"
        if gpu < own:
            return f"needs {dotted(own)} or newer"
        if self.ptx and not self.suffix:
            return None
        if gpu // 10 != own // 10:
            return f"runs only on {own // 10}.x"
        if own in _TEGRA:
            return f"is for the Tegra part {dotted(own)} alone"
        if gpu in _TEGRA:
            return f"does not run on the Tegra part {dotted(gpu)}"
        return None


def obstacle(arch: Arch, least_driver: int, gpu: int, driver_version: int | None) -> str | None:
    """Why an image cannot run on `gpu` under `driver_version` (12080 is CUDA 12.8; None is any), or None."""
    reason = arch.obstacle(gpu)
    if reason is None and driver_version is not None and driver_version < least_driver:
        return f"needs a driver for CUDA {cuda_version(least_driver)}, not {cuda_version(driver_version)}"
    return reason


@functools.lru_cache(maxsize=256)
def parse_archs(text: str) -> tuple[Arch, ...]:
    """The targets that `text` stands for: one, or two for `8.0+PTX`."""
    if text.count(":") == 1:
        return (_assembled(text),)
    word = text.strip().lower()
    kind = next(filter(word.startswith, ("sm_", "sm", "compute_", "compute")), "")
    tail = next(filter(word.endswith, ("+ptx", "-real", "-virtual")), "")
    suffix = next(filter(word.removesuffix(tail).endswith, "af"), "")
    number = word.removeprefix(kind).removesuffix(suffix + tail)
    number = number[:-2] + number[-1] if number[-2:-1] == "." else number
    ptx = kind.startswith("compute")
    if not (number.isascii() and number.isdigit() and len(number) in (2, 3)) or number[0] == "0" or (ptx and tail):
        raise ArgumentError(f"'{text}' is no architecture; write it like sm_90, sm_90a, compute_80 or 8.0+PTX")
    arch = Arch(ptx or tail == "-virtual", int(number), suffix)
    return (arch, arch.virtual) if tail == "+ptx" else (arch,)


def _assembled(text: str) -> Arch:
    """`compute_80:sm_86` is sm_86 code from compute_80's PTX."""
    source, target = map(parse_arch, text.split(":"))
    if not source.ptx or target.ptx or "+" in text or source.obstacle(target.capability):
        raise ArgumentError(f"'{text}' is no architecture; name PTX, then a GPU that runs it, as in compute_80:sm_86")
    return target if source == target.virtual else target._replace(source=str(source))


def parse_arch(text: str) -> Arch:
    return parse_archs(text)[0]


def parse_gpu(gpu: object) -> int:
    """The capability named by `"sm_90"`, `"9.0"`, `90` or `(9, 0)`."""
    text = ".".join(map(str, gpu)) if isinstance(gpu, tuple) else str(gpu)
    return parse_arch(text).capability


def dotted(gpu: int) -> str:
    """`9.0` for 90."""
    return f"{gpu // 10}.{gpu % 10}"


def cuda_version(number: int) -> str:
    """`12.8` for 12080."""
    return f"{number // 1000}.{number % 1000 // 10}"
