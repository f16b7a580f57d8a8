"""Chooses the compiler and the target for a miss, so that what it makes will run on the GPU and its driver."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from ..base import ToolchainError
from ..model import OLDEST_DRIVER, Arch, driver_name
from ..store import LocalStore
from .local import Nvcc
from .toolchain import NoCompiler, find_toolchain

if TYPE_CHECKING:
    from .nvrtc.compiler import Nvrtc


class NothingCompiles(ToolchainError):
    """This machine has no compiler for a miss. `causes` says so of each, with no advice."""

    def __init__(self, *causes: str) -> None:
        super().__init__("; ".join(causes))
        self.causes = causes


class DriverTooOld(ToolchainError):
    """What the compiler makes of a miss needs the driver `needs`, or a newer one."""

    def __init__(self, what: str, needs: int) -> None:
        super().__init__(f"{what} needs {driver_name(needs)}")
        self.needs = needs


def find_compiler(store: LocalStore, gpu: int | None = None, driver_version: int | None = None) -> Nvcc | Nvrtc:
    """Return nvcc, unless there is none, or it cannot serve this GPU and an NVRTC can.

    Raise `ToolchainError` if neither will do.
    """
    if driver_version and driver_version < OLDEST_DRIVER:
        raise DriverTooOld("all that cubinet compiles", OLDEST_DRIVER)
    try:
        nvcc = Nvcc(find_toolchain(store))
    except NoCompiler as error:
        no_nvcc, _, _advice = str(error).partition("; ")
    else:
        unfit = _why_unfit(nvcc, gpu)
        if not unfit:
            return nvcc
        no_nvcc = unfit

    from .nvrtc.compiler import NoNvrtc, Nvrtc  # with all the probes, which a hit in the store does without

    try:
        nvrtc = Nvrtc.find(store, gpu, driver_version)
    except NoNvrtc as error:
        raise NothingCompiles(no_nvcc, *error.causes) from None
    unfit = _why_unfit(nvrtc, gpu)
    if unfit:
        raise NothingCompiles(no_nvcc, unfit)
    return nvrtc


def target_for(compiler: Nvcc | Nvrtc, wanted: Arch, driver_version: int | None) -> Arch:
    """Return `wanted`, or for a GPU that the compiler does not know, the best older target that runs on it.

    A driver that is too old for the compiler's machine code gets that target's PTX. Raise `ToolchainError` if the
    compiler has no target for the GPU.
    """
    arch = wanted
    if wanted.capability not in compiler.capabilities():
        arch = _best_older_target(compiler, wanted) or wanted
    if driver_version and driver_version < compiler.least_driver(arch):
        arch = arch.virtual
    compiler.require(arch)
    return arch


def _why_unfit(compiler: Nvcc | Nvrtc, gpu: int | None) -> str | None:
    """Say why `compiler` has no target for `gpu`, or return None if it has one. Any older GPU's PTX would do."""
    if gpu and all(gpu < known for known in compiler.capabilities()):
        return f"{compiler} cannot compile for sm_{gpu}"
    return None


def _best_older_target(compiler: Nvcc | Nvrtc, wanted: Arch) -> Arch | None:
    """Return the newest target of the compiler's that runs on `wanted`'s GPU, preferring machine code to PTX.

    An entry that wants its GPU's own features, as in `sm_121a`, gets those of the family if it can.
    """
    suffixes = ("f", "") if wanted.suffix else ("",)
    newest_first = list(reversed(compiler.capabilities()))
    for is_ptx in False, True:
        for suffix in suffixes:
            for capability in newest_first:
                arch = Arch(is_ptx, capability, suffix)
                if not arch.obstacle(wanted.capability):
                    with contextlib.suppress(ToolchainError):
                        compiler.require(arch)
                        return arch
    return None
