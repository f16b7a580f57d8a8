"""Two ways to load and launch, behind one protocol: PyCUDA, and `libcuda` through ctypes."""

from .buffers import packing_code
from .libcuda import Attributes, LibCuda
from .protocol import AnyDriver, Extent, ForeignContext, Refused, Send, choose_driver

__all__ = [
    "AnyDriver",
    "Attributes",
    "Extent",
    "ForeignContext",
    "LibCuda",
    "Refused",
    "Send",
    "choose_driver",
    "cuda",
    "host",
    "packing_code",
]
