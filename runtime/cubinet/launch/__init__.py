"""Kernels as loaded in a context, and the checks between a Python call and the driver.

A new kind of argument is a `Source` in `steps`, with its reader in `scalars`, `pointers`, `structs` or `vectors`.
"""

from .loaded import Loaded, Size
from .modules import Modules
from .resident import Resident
from .tensor_maps import encode_tensor_map
from .variables import GlobalValue

__all__ = ["GlobalValue", "Loaded", "Modules", "Resident", "Size", "encode_tensor_map"]
