"""What a script may ask about the compilers, and about the PyTorch that cubinet's headers stand in for."""

from __future__ import annotations

import os

from cubinet.base import ToolchainError
from cubinet.compiler import Toolchain, find_toolchain
from cubinet.store import LocalStore

BUILDER = "cubinet_build.cpp_extension"  # which imports this layer, and so is only named
TORCH_VERSION = "2.14.0"  # as the headers' TORCH_VERSION gives it
OLDEST_TORCH = "2.6"  # that a built extension runs on
# Scripts are told that PyTorch's headers are here. There is no such folder: every build has cubinet's own.
TORCH_HEADERS = os.path.join(os.path.dirname(__file__), "torch", "include")


def toolchain() -> Toolchain:
    """Return the toolchain that builds use. Raise `ToolchainError`."""
    return find_toolchain(LocalStore())


def cuda_home() -> str | None:
    """Return the folder that has that toolchain's `bin/nvcc`, or None if there is no toolchain."""
    try:
        return os.path.dirname(os.path.normpath(toolchain().programs_folder))
    except ToolchainError:
        return None


def cuda_version() -> str:
    """Return that toolchain's version as PyTorch would give it, such as `13.0`."""
    return ".".join(toolchain().version.split(".")[:2])
