"""Kernels as loaded in a context, and the checks between a Python call and the driver.

A new kind of argument is a `Source` in `steps`, with its reader in `scalars`, `pointers` or `structs`.
"""

from .loaded import Loaded, Size
from .modules import Modules
from .resident import Resident

__all__ = ["Loaded", "Modules", "Resident", "Size"]
