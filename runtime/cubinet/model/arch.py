"""Compile targets, and NVIDIA's rules for which GPU runs which image.

A GPU is given by its compute capability as one number: 90 stands for 9.0, and 103 for 10.3.
"""

from __future__ import annotations

import functools

from ..base import ArgumentError, NamedTuple

ARCH_SETS = ("native", "all", "all-major")  # names for several targets, which only a driver or a toolkit can list

# The capabilities of Tegra parts, which share machine code with no other part.
_TEGRA = frozenset({53, 62, 72, 87, 101, 110})
# How widely code with each suffix runs: `sm_100a` on one GPU, `sm_100f` on its family, and with none on the most.
_GENERALITY = {"a": 0, "f": 1, "": 2}


class Arch(NamedTuple):
    """A target, such as `sm_90a` or `compute_80`."""

    ptx: bool
    capability: int
    suffix: str = ""
    source: str = ""  # the PTX target that it is assembled from, if that is not its own

    def __str__(self) -> str:
        return f"{self.source}:{self.code}" if self.source else self.code

    @property
    def code(self) -> str:
        """The name of the code that is made, without its `source`: `sm_86` for `compute_80:sm_86`."""
        if self.is_host:
            return "host"
        if self.ptx:
            return f"compute_{self.capability}{self.suffix}"
        return f"sm_{self.capability}{self.suffix}"

    @property
    def is_host(self) -> bool:
        """Whether it stands for an extension's host code, which is for no GPU."""
        return not self.capability

    @property
    def virtual(self) -> Arch:
        """The PTX target from which this one is assembled."""
        if self.source:
            return parse_arch(self.source)
        return self._replace(ptx=True)

    def preference(self) -> tuple[bool, int, int]:
        """Return a key that sorts the best image first: machine code, then the newest and most specific target."""
        return self.ptx, -self.capability, _GENERALITY[self.suffix]

    def provides(self, required: Arch) -> bool:
        """Tell whether code for this target may use every feature that `required` has."""
        compiled_for = self.virtual
        if required.virtual.obstacle(compiled_for.capability):
            return False
        return _GENERALITY[compiled_for.suffix] <= _GENERALITY[required.suffix]

    def obstacle(self, gpu: int) -> str | None:
        """Say why `gpu` cannot run this target, or return None if it can."""
        capability = self.capability
        if gpu == capability or self.is_host:
            return None
        if self.suffix == "a":
            return f"runs only on {dotted(capability)}"
        if gpu < capability:
            return f"needs {dotted(capability)} or newer"
        if self.ptx and not self.suffix:
            return None
        if gpu // 10 != capability // 10:
            return f"runs only on {capability // 10}.x"
        if capability in _TEGRA:
            return f"is for the Tegra part {dotted(capability)} alone"
        if gpu in _TEGRA:
            return f"does not run on the Tegra part {dotted(gpu)}"
        return None


# The target of an extension's library, and of its object files. A CUDA source's has a `source`, whose stubs it holds.
HOST_ARCH = Arch(ptx=False, capability=0)


def obstacle(arch: Arch, least_driver: int, gpu: int, driver_version: int | None) -> str | None:
    """Say why an image for `arch` cannot run on `gpu` under this driver, or return None if it can.

    The version 12080 is CUDA 12.8, and None stands for any driver.
    """
    reason = arch.obstacle(gpu)
    if reason is None and driver_version is not None and driver_version < least_driver:
        return f"needs a driver for CUDA {cuda_version(least_driver)}, not {cuda_version(driver_version)}"
    return reason


@functools.lru_cache(maxsize=256)
def parse_archs(text: str) -> tuple[Arch, ...]:
    """Return the targets that `text` stands for: one, or two for `8.0+PTX`.

    It may be spelled as for nvcc (`sm_90a`), PyTorch (`9.0a`) or CMake (`90a-real`).
    """
    if text.count(":") == 1:
        return (_parse_source_and_target(text),)
    # No regular expression is used, since a hit would have to compile it.
    word = text.strip().lower()
    prefix, word = _split_prefix(word, ("sm_", "sm", "compute_", "compute"))
    word, ending = _split_ending(word, ("+ptx", "-real", "-virtual"))
    number, suffix = _split_ending(word, ("a", "f"))
    major, dot, minor = number.rpartition(".")
    if dot and len(minor) == 1:
        number = major + minor

    is_capability = number.isascii() and number.isdigit() and len(number) in (2, 3) and number[0] != "0"
    says_compute = prefix.startswith("compute")
    if not is_capability or (says_compute and ending):
        raise ArgumentError(f"'{text}' is no architecture; write it like sm_90, sm_90a, compute_80 or 8.0+PTX")
    arch = Arch(says_compute or ending == "-virtual", int(number), suffix)
    if ending == "+ptx":
        return (arch, arch.virtual)
    return (arch,)


def _split_prefix(word: str, prefixes: tuple[str, ...]) -> tuple[str, str]:
    """Return the first of `prefixes` that `word` starts with, or "", and the rest of the word."""
    for prefix in prefixes:
        if word.startswith(prefix):
            return prefix, word.removeprefix(prefix)
    return "", word


def _split_ending(word: str, endings: tuple[str, ...]) -> tuple[str, str]:
    """Return `word` without the first of `endings` that it ends with, and that ending or ""."""
    for ending in endings:
        if word.endswith(ending):
            return word.removesuffix(ending), ending
    return word, ""


def _parse_source_and_target(text: str) -> Arch:
    """Parse a pair such as `compute_80:sm_86`, which is sm_86 code assembled from the PTX of compute_80."""
    source, target = (parse_archs(part)[0] for part in text.split(":"))
    if not source.ptx or target.ptx or "+" in text or source.obstacle(target.capability):
        raise ArgumentError(f"'{text}' is no architecture; name PTX, then a GPU that runs it, as in compute_80:sm_86")
    if source == target.virtual:
        return target
    return target._replace(source=str(source))


def parse_arch(text: str) -> Arch:
    """Return the target that `text` names. For `8.0+PTX`, that is the machine code's."""
    source, _, code = text.rpartition(":")
    if code == "host":  # which only cubinet itself writes
        return HOST_ARCH._replace(source=source)
    return parse_archs(text)[0]


def parse_gpu(gpu: object) -> int:
    """Return the capability named by `"sm_90"`, `"9.0"`, `90` or `(9, 0)`."""
    if isinstance(gpu, tuple):
        gpu = ".".join(map(str, gpu))
    return parse_archs(str(gpu))[0].capability


def dotted(gpu: int) -> str:
    """Spell a capability for people: `9.0` for 90."""
    return f"{gpu // 10}.{gpu % 10}"


def cuda_version(number: int) -> str:
    """Spell a driver's version for people: `12.8` for 12080."""
    return f"{number // 1000}.{number % 1000 // 10}"
