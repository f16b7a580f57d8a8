"""Chooses an extension's targets: those that were asked for, its flags', TORCH_CUDA_ARCH_LIST's, or a default."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from cubinet.base import ArgumentError, abbreviate
from cubinet.compiler import parse_options
from cubinet.model import Arch

from .._manifest import parse_targets
from .toolkit import toolchain

ARCH_LIST = "TORCH_CUDA_ARCH_LIST"
TURING = Arch(False, 75)

# Machine code for each family of GPUs, and the same as PTX: for older drivers, the Tegra parts and GPUs to come.
_PORTABLE = "7.5+PTX 8.0+PTX 9.0+PTX 10.0+PTX 12.0+PTX"
_NAMED_GPUS = {
    "kepler": "3.5+PTX",
    "kepler+tesla": "3.7",
    "maxwell": "5.0 5.2+PTX",
    "maxwell+tegra": "5.3",
    "pascal": "6.0 6.1+PTX",
    "volta": "7.0+PTX",
    "volta+tegra": "7.2",
    "turing": "7.5+PTX",
    "ampere": "8.0 8.6+PTX",
    "ampere+tegra": "8.7",
    "ada": "8.9+PTX",
    "hopper": "9.0+PTX",
    "blackwell": "10.0 10.3 12.0 12.1+PTX",
    "blackwell+tegra": "11.0",
    "rubin": "10.7+PTX",
}


class Choice(NamedTuple):
    """An extension's targets, and where they came from."""

    archs: Sequence[Arch]
    origin: str
    is_default: bool = False
    may_drop_turing: bool = False  # if the code does not compile for it


def choose_targets(
    asked: Sequence[Arch], flags: Sequence[str], warn: Callable[[str], None], told_gpus: Sequence[int] = ()
) -> Choice:
    """Return the targets of an extension whose own target options are `flags`. Raise `ArgumentError`.

    `told_gpus` has the capabilities that the script was given when it asked about this machine's GPUs.
    """
    own = _targets_in(flags)
    if asked:
        return Choice([_as_specific_as(arch, own) for arch in asked], "--arch")
    capabilities = {arch.capability for arch in own}
    # A script that builds for the first GPU means "whatever GPU there is", and so has named no target.
    only_repeats = capabilities == set(told_gpus[:1]) and not any(arch.suffix for arch in own)
    if own and not only_repeats:
        kept = _still_supported(own, warn)
        if kept:
            return Choice(kept, "its flags")
    kept = _still_supported(listed_targets(), warn)
    if kept:
        return Choice(kept, ARCH_LIST)
    return Choice(portable_targets(), "the default", is_default=True, may_drop_turing=True)


def listed_targets() -> Sequence[Arch]:
    """Return the targets in TORCH_CUDA_ARCH_LIST. Raise `ArgumentError`."""
    words = os.environ.get(ARCH_LIST, "").replace(";", " ").replace(",", " ").split()
    try:
        return parse_targets([_NAMED_GPUS.get(word.lower(), word) for word in words])
    except ArgumentError as error:
        raise ArgumentError(f"in {ARCH_LIST}, {error}") from None


def portable_targets() -> list[Arch]:
    """Return the default targets that this nvcc has."""
    return [arch for arch in parse_targets(_PORTABLE) if arch.capability in _known_capabilities()]


def as_arch_list(archs: Iterable[Arch]) -> str:
    """Spell targets as TORCH_CUDA_ARCH_LIST does. It has no way to name PTX alone."""
    words: dict[str, str] = {}
    for arch in sorted(archs, key=lambda arch: (arch.capability, arch.ptx)):
        number = f"{arch.capability // 10}.{arch.capability % 10}{arch.suffix}"
        words[number] = f"{number}+PTX" if arch.ptx else number
    return ";".join(words.values())


def as_flags(archs: Iterable[Arch]) -> list[str]:
    """Spell targets as nvcc's options."""
    return sorted(f"-gencode=arch={arch.virtual},code={arch.code}" for arch in archs)


def _targets_in(flags: Sequence[str]) -> Sequence[Arch]:
    """Return the targets that nvcc's options name. `native` is left out, so that no build depends on its machine."""
    return parse_targets([name for name in parse_options(flags).targets.names() if name != "native"])


def _as_specific_as(arch: Arch, own: Sequence[Arch]) -> Arch:
    """Return `sm_90a` for `sm_90`, if the project builds only the first. Its code then needs those features."""
    specific = arch._replace(suffix="a")
    if not arch.suffix and specific in own and arch not in own:
        return specific
    return arch


def _still_supported(archs: Sequence[Arch], warn: Callable[[str], None]) -> list[Arch]:
    """Leave out the targets that nvcc has given up, which old projects list. Their PTX becomes the oldest it has."""
    if not archs:
        return []
    known = _known_capabilities()
    kept = set()
    dropped = []
    for arch in archs:
        if arch.virtual.capability in known or arch.capability > max(known):
            kept.add(arch)
        elif arch.capability in known:
            kept.add(arch._replace(source=""))
        else:
            dropped.append(arch)
    if dropped:
        warn(f"nvcc {toolchain().version} cannot compile for {abbreviate(dropped, 16)}, so the build goes on without")
    if kept and any(arch.ptx for arch in dropped):
        kept.add(Arch(True, min(arch.capability for arch in kept)))
    return sorted(kept)


@functools.cache
def _known_capabilities() -> frozenset[int]:
    """Return the capabilities that nvcc compiles for."""
    return frozenset(arch.capability for arch in toolchain().targets("all"))
