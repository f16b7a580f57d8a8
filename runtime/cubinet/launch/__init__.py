"""Kernels as loaded in a context, and the checks between a Python call and the driver.

A new kind of argument is a `Source` in `steps`, with its reader in `scalars`, `pointers`, `structs` or `vectors`.
The extension in `c/` calls those readers for all but the few kinds that `native.py` lets it read itself.
"""

from .access import accesses
from .extension import call_back, direct_class, why_not_native
from .hosted import Hosted, ResidentLauncher, given_params, is_status
from .loaded import Loaded
from .modules import Modules
from .resident import ResidentKernel
from .streams import stream_handle
from .tensor_maps import encode_tensor_map
from .variables import GlobalValue

__all__ = [
    "GlobalValue",
    "Hosted",
    "Loaded",
    "Modules",
    "ResidentKernel",
    "ResidentLauncher",
    "accesses",
    "call_back",
    "direct_class",
    "encode_tensor_map",
    "given_params",
    "is_status",
    "stream_handle",
    "why_not_native",
]
