"""Loads CUDA kernels that were compiled ahead of time, and compiles those that were not."""

from ._arguments import strided, tensor_map
from ._bundle import Bundle, open
from ._jit import jit
from ._kernel import Kernel
from ._launcher import Launcher
from .base import (
    ArgumentError,
    BundleError,
    CompileError,
    DriverError,
    Error,
    JitWarning,
    KernelNotFound,
    LauncherError,
    ManifestError,
    ToolchainError,
)
from .model import Image

__version__ = "0.2.0"

__all__ = [
    "ArgumentError",
    "Bundle",
    "BundleError",
    "CompileError",
    "DriverError",
    "Error",
    "Image",
    "JitWarning",
    "Kernel",
    "KernelNotFound",
    "Launcher",
    "LauncherError",
    "ManifestError",
    "ToolchainError",
    "jit",
    "open",
    "strided",
    "tensor_map",
]
