"""Where nvcc, its host compiler and the toolkits are. Nothing is run."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator
from typing import NamedTuple

from ...base import ToolchainError, settings

INSTALL_HINT = "install cubinet's 'nvcc' extra and g++, or set CUBINET_NVCC"


class NoCompiler(ToolchainError):
    """There is no nvcc or no host compiler, as opposed to one that is named but broken."""


class Program(NamedTuple):
    path: str
    found_by: str


def wheel_toolkits() -> Iterator[str]:
    """The folders where NVIDIA's wheels may have put a toolkit, newest first."""
    for entry in filter(None, sys.path):
        with contextlib.suppress(OSError):
            names = [name for name in os.listdir(os.path.join(entry, "nvidia")) if re.fullmatch(r"cu\d+", name)]
            yield from (os.path.join(entry, "nvidia", name) for name in sorted(names, reverse=True))


def toolkits() -> Iterator[tuple[str, str]]:
    """Each folder that may hold a toolkit, in order of preference, and why."""
    yield from ((root, "this environment's toolkit wheels") for root in wheel_toolkits())
    yield from ((os.environ[name], name) for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name))
    if on_path := shutil.which("nvcc"):
        yield os.path.dirname(os.path.dirname(on_path)), "PATH"
    yield "/usr/local/cuda", "the default install"


def find_nvcc() -> Program:
    chosen = settings.chosen_nvcc()
    if chosen and chosen.lower() == "none":
        raise NoCompiler(f"there is no nvcc, as CUBINET_NVCC is 'none'; {INSTALL_HINT}")
    if chosen:
        return _named("CUBINET_NVCC", chosen)
    for root, how in toolkits():
        if path := shutil.which("nvcc" if how == "PATH" else os.path.join(root, "bin", "nvcc")):
            return Program(os.path.abspath(path), how)
    raise NoCompiler(
        f"found no nvcc in this environment's wheels, CUDA_HOME, CUDA_PATH, PATH or /usr/local/cuda; {INSTALL_HINT}"
    )


def find_host_compiler() -> Program:
    if chosen := settings.chosen_host_compiler():
        return _named("CUBINET_CXX", chosen)
    for name in "g++", "c++", "clang++":
        if path := shutil.which(name):
            return Program(os.path.abspath(path), "PATH")
    raise NoCompiler("nvcc needs a host compiler, and PATH has no g++; install one, or set CUBINET_CXX")


def _named(variable: str, name: str) -> Program:
    if path := shutil.which(os.path.expanduser(name)):
        return Program(os.path.abspath(path), variable)
    raise ToolchainError(f"{variable} is '{name}', which is not a program that can be run")
