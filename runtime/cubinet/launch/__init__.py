"""Kernels and launchers as they are loaded in a context, and the native path that calls them from `c/`."""

from .extension import call_back, direct_class, why_not_native
from .hosted import LoadedLauncher, ResidentLauncher, given_params, is_status
from .loaded import LoadedKernel
from .modules import Modules
from .resident import ResidentKernel
from .variables import GlobalValue

__all__ = [
    "GlobalValue",
    "LoadedKernel",
    "LoadedLauncher",
    "Modules",
    "ResidentKernel",
    "ResidentLauncher",
    "call_back",
    "direct_class",
    "given_params",
    "is_status",
    "why_not_native",
]
