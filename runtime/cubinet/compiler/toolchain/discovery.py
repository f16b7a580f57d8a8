"""Chooses nvcc and its host compiler. Nothing is run."""

from __future__ import annotations

import os
import shutil
from typing import NamedTuple

from ...base import ToolchainError, settings
from .toolkits import find_toolkits

INSTALL_HINT = "install cubinet's 'nvcc' extra and g++, or set CUBINET_NVCC"


class NoCompiler(ToolchainError):
    """There is no nvcc or no host compiler, as opposed to one that is named but broken."""


class Program(NamedTuple):
    """A compiler's absolute path, and how it was found, such as "PATH"."""

    path: str
    found_by: str


def find_nvcc() -> Program:
    """Return the nvcc that `CUBINET_NVCC` names, or else that of the first toolkit that has one."""
    chosen = settings.chosen_nvcc()
    if chosen.lower() == "none":
        raise NoCompiler(f"there is no nvcc, as CUBINET_NVCC is 'none'; {INSTALL_HINT}")
    if chosen:
        return _named_by("CUBINET_NVCC", chosen)
    for toolkit in find_toolkits():
        if toolkit.nvcc and shutil.which(toolkit.nvcc):
            return Program(os.path.abspath(toolkit.nvcc), toolkit.found_by)
    raise NoCompiler(
        f"found no nvcc in this environment's wheels, CUDA_HOME, CUDA_PATH, PATH or /usr/local/cuda; {INSTALL_HINT}"
    )


def find_host_compiler() -> Program:
    """Return the C++ compiler that `CUBINET_CXX` names, or else one on PATH."""
    chosen = settings.chosen_host_compiler()
    if chosen:
        return _named_by("CUBINET_CXX", chosen)
    for name in "g++", "c++", "clang++":
        path = shutil.which(name)
        if path:
            return Program(os.path.abspath(path), "PATH")
    raise NoCompiler("nvcc needs a host compiler, and PATH has no g++; install one, or set CUBINET_CXX")


def _named_by(variable: str, name: str) -> Program:
    """Return the program `name`, which is the value of the environment's `variable`."""
    path = shutil.which(os.path.expanduser(name))
    if not path:
        raise ToolchainError(f"{variable} is '{name}', which is not a program that can be run")
    return Program(os.path.abspath(path), variable)
