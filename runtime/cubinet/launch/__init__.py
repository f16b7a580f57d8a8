"""Kernels as loaded in a context, and the checks between a Python call and the driver.

A new kind of argument is a `Source` in `steps`, with its reader in `scalars`, `pointers`, `structs` or `vectors`.
"""

from .hosted import Hosted, ResidentLauncher
from .loaded import Loaded, Size
from .modules import Modules
from .resident import ResidentKernel
from .tensor_maps import encode_tensor_map
from .variables import GlobalValue

__all__ = [
    "GlobalValue",
    "Hosted",
    "Loaded",
    "Modules",
    "ResidentKernel",
    "ResidentLauncher",
    "Size",
    "encode_tensor_map",
]
