"""PyTorch's `_get_cuda_arch_flags`, which some scripts call, and others replace to choose their targets."""

from __future__ import annotations

import importlib
from collections.abc import Sequence

from .description import target_flags
from .run import RUN
from .targets import as_flags, choose_targets
from .toolkit import BUILDER


def get_cuda_arch_flags(cflags: Sequence[str] | None = None) -> list[str]:
    """Return the -gencode flags for the targets, or none if `cflags` already names some."""
    if target_flags(cflags or ()):
        return []
    return as_flags(choose_targets(RUN.archs, (), warn=print).archs)


def script_target_flags(nvcc_flags: Sequence[str]) -> list[str]:
    """Return the flags by which a script names targets: among `nvcc_flags`, or from its own `_get_cuda_arch_flags`."""
    own = target_flags(nvcc_flags)
    replacement = importlib.import_module(BUILDER)._get_cuda_arch_flags
    if replacement is get_cuda_arch_flags:
        return own
    added = target_flags(replacement(list(nvcc_flags)))
    if sorted(added) == get_cuda_arch_flags(nvcc_flags):  # it only passes the usual answer on
        return own
    return [*own, *added]
