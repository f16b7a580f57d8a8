"""Two ways to load and launch, behind one protocol: PyCUDA, and `libcuda` through ctypes."""

from .buffers import ArgumentBuffer, layout, packing_code
from .host import HostCode
from .libcuda import Attributes, LibCuda
from .protocol import AnyDriver, Extent, ForeignContext, Refused, Send, choose_driver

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
    "packing_code",
]
