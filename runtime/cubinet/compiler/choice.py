"""Chooses the compiler and the target for a miss, so that what it makes will run on the GPU and its driver."""

from __future__ import annotations

import contextlib

from ..base import ToolchainError
from ..model import Arch, cuda_version, dotted, obstacle
from ..store import LocalStore
from .local import Nvcc
from .nvrtc.compiler import Nvrtc
from .toolchain import NoCompiler, find_toolchain


def find_compiler(store: LocalStore, gpu: int | None = None, driver_version: int | None = None) -> Nvcc | Nvrtc:
    """Return nvcc, unless there is none, or it cannot serve this GPU and driver and an NVRTC can.

    Raise `ToolchainError`, with the reason for each, if neither will do.
    """
    try:
        nvcc = Nvcc(find_toolchain(store))
    except NoCompiler as no_nvcc:
        try:
            return Nvrtc.find(store, gpu, driver_version)
        except ToolchainError as no_nvrtc:
            raise ToolchainError(f"{no_nvcc}; {no_nvrtc}") from None
    if not gpu:
        return nvcc

    native = Arch(ptx=False, capability=gpu)
    try:
        target_for(nvcc, native, driver_version)
        return nvcc
    except ToolchainError as unfit_nvcc:
        try:
            nvrtc = Nvrtc.find(store, gpu, driver_version)
            target_for(nvrtc, native, driver_version)
            return nvrtc
        except ToolchainError as no_nvrtc:
            raise ToolchainError(f"{unfit_nvcc}; {no_nvrtc}") from None


def target_for(compiler: Nvcc | Nvrtc, wanted: Arch, driver_version: int | None) -> Arch:
    """Return `wanted`, or for a GPU that the compiler does not know, the best older target that runs on it.

    Raise `ToolchainError` if the compiler has none, or the driver is too old for what it would make.
    """
    gpu = wanted.capability
    arch = wanted
    if gpu not in compiler.capabilities():
        arch = _best_older_target(compiler, wanted) or wanted
    compiler.require(arch)
    least_driver = compiler.least_driver(arch)
    if driver_version and obstacle(arch, least_driver, gpu, driver_version):
        raise ToolchainError(
            f"what {compiler} makes for a {dotted(gpu)} GPU needs a driver for CUDA {cuda_version(least_driver)}, "
            f"not {cuda_version(driver_version)}"
        )
    return arch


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
