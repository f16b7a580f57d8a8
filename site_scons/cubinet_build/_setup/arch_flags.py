"""PyTorch's `_get_cuda_arch_flags`, which some scripts call, and others replace to choose their targets."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Sequence

from cubinet.model import Arch

from .description import target_flags
from .run import RUN
from .targets import ARCH_LIST, TURING, Choice, as_flags, choose_targets, portable_targets
from .toolkit import BUILDER


def get_cuda_arch_flags(cflags: Sequence[str] | None = None) -> list[str]:
    """Return the -gencode flags for the targets, or none if `cflags` already names some."""
    if target_flags(cflags or ()):
        return []
    return as_flags(choose_targets(RUN.archs, (), warn=print).archs)


def choose_for_script(
    asked: Sequence[Arch], nvcc_flags: Sequence[str], warn: Callable[[str], None], told_gpus: Sequence[int] = ()
) -> Choice:
    """Do `choose_targets` for a script, whose own `_get_cuda_arch_flags` may add to the targets in `nvcc_flags`."""
    own = target_flags(nvcc_flags)
    replacement = importlib.import_module(BUILDER)._get_cuda_arch_flags
    if replacement is get_cuda_arch_flags:
        return choose_targets(asked, own, warn, told_gpus)

    # Many replacements call the usual function. A default target that they pass on is still none of their choosing.
    added = target_flags(replacement(list(nvcc_flags)))
    if sorted(added) == as_flags(portable_targets()):
        return choose_targets(asked, own, warn, told_gpus)
    choice = choose_targets(asked, [*own, *added], warn, told_gpus)
    has_default_turing = set(as_flags([TURING, TURING.virtual])) <= set(added)
    if has_default_turing and not asked and not os.environ.get(ARCH_LIST):
        return choice._replace(may_drop_turing=True)
    return choice
