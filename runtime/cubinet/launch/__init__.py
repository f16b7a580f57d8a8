"""Loads kernels and launchers into CUDA contexts, and calls them.

Each kernel has one `KernelLoader`, which keeps a `LoadedKernel` for each context. Each launcher has one
`LauncherLoader`, which keeps a `LoadedLauncher` for each. The loaders of one bundle share its `Modules`.

An ordinary call takes the *native path*, through the C extension in `c/`. `extension` tells whether that is there,
`native` describes functions to it, and `direct` lets a call reach it with no Python frame.
"""

from .direct import DirectLaunch, install_direct_call, install_direct_launch, remove_direct_launches
from .extension import call_back, why_not_native
from .kernel_loader import KernelLoader
from .launcher_loader import LauncherLoader
from .loaded_launcher import caller_params, is_status
from .modules import Modules
from .variables import GlobalValue, match_global

__all__ = [
    "DirectLaunch",
    "GlobalValue",
    "KernelLoader",
    "LauncherLoader",
    "Modules",
    "call_back",
    "caller_params",
    "install_direct_call",
    "install_direct_launch",
    "is_status",
    "match_global",
    "remove_direct_launches",
    "why_not_native",
]
