"""Says what to install so that this machine can compile a miss: one remedy, which suits its GPU and driver."""

from __future__ import annotations

import os
import re
import shutil
import sys

from ..base import ToolchainError, settings
from ..model import Entry
from .sources.snapshot import Snapshot
from .toolchain import find_toolkits
from .toolchain.discovery import find_host_compiler

_CUDA_13 = 13000
_OLDEST_GPU_OF_CUDA_13 = 75
_JIT_REQUIREMENT = re.compile(r"""cubinet\[(?P<extras>[^\]]*)\].*extra *== *["']jit["']""")


def needs_nvcc(entry: Entry, snapshot: Snapshot) -> bool:
    """Tell whether an entry is beyond NVRTC, because it has host code or files to link."""
    if entry.launcher or entry.extension or snapshot.linked:
        return True
    return any(b"<<<" in snapshot.sources.content(snapshot.files[name].digest) for name in snapshot.mains)


def how_to_get_compiler(wants_nvcc: bool, gpu: int, driver_version: int | None, bundle: str | None) -> str:
    """Return the step that gives this machine a compiler for a miss. `bundle` is the path of the one that missed."""
    is_old_gpu = gpu < _OLDEST_GPU_OF_CUDA_13
    is_old_driver = driver_version is not None and driver_version < _CUDA_13
    if not wants_nvcc:
        return _pip_command("nvrtc-cu12" if is_old_gpu or is_old_driver else "nvrtc", bundle)

    steps = []
    if is_old_gpu:
        steps.append("install a CUDA 12 toolkit, and set CUBINET_NVCC to its nvcc")
    elif not settings.chosen_nvcc() or settings.chosen_nvcc().lower() == "none":
        if settings.chosen_nvcc():
            steps.append("unset CUBINET_NVCC")
        if not any(toolkit.nvcc and shutil.which(toolkit.nvcc) for toolkit in find_toolkits()):
            steps.append(_pip_command("nvcc", bundle))
    try:
        find_host_compiler()
    except ToolchainError:
        steps.append("install g++")
    return ", and ".join(steps)


def _pip_command(extra: str, bundle: str | None) -> str:
    """Return the command that installs one of cubinet's extras, through the bundle's own `jit` if that has it."""
    owner = _distribution_with(extra, os.path.abspath(bundle)) if bundle else None
    if owner:
        return f'pip install "{owner}[jit]"'
    return f'pip install "cubinet[{extra}]"'


def _distribution_with(extra: str, path: str) -> str | None:
    """Return the name of the distribution that installed the file at `path`, if its `jit` extra brings `extra`."""
    from importlib.metadata import distributions

    for site in map(os.path.abspath, sys.path):
        if not path.startswith(site + os.sep):
            continue
        installed_name = path.removeprefix(site + os.sep)
        for distribution in distributions(path=[site]):
            matches = filter(None, map(_JIT_REQUIREMENT.match, distribution.requires or ()))
            has_extra = any(extra in match["extras"].replace(" ", "").split(",") for match in matches)
            if has_extra and installed_name in map(str, distribution.files or ()):
                return distribution.name
    return None
