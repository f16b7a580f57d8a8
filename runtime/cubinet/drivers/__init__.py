"""Two ways to load and launch, behind one protocol: PyCUDA, and `libcuda` through ctypes. Also loads host code.

A new call to the CUDA driver from Python goes in `cuda`, or in `libcuda` if it takes a module or a function.
"""

from .buffers import ArgumentBuffer, layout, packing_code
from .choice import choose_driver
from .host import HostCode, load_host_code
from .libcuda import Attributes, LibCuda
from .protocol import AnyDriver, Extent, ForeignContext, Refused, Send

__all__ = [
    "AnyDriver",
    "ArgumentBuffer",
    "Attributes",
    "Extent",
    "ForeignContext",
    "HostCode",
    "LibCuda",
    "Refused",
    "Send",
    "choose_driver",
    "cuda",
    "layout",
    "load_host_code",
    "packing_code",
]
