"""Checks the Python values of a call against a function's C++ parameters, and packs them for the driver.

A new kind of argument is a `Source` in `steps`, with its reader in `scalars`, `pointers`, `structs` or `vectors`.
"""

from .access import accesses
from .plan import Arguments, Slot, addresses
from .scalars import is_bits, limits
from .steps import TORCH, BadArgument, Source, Streams
from .streams import call_stream, stream_handle
from .structs import dataclass_fields, is_device_array
from .tensor_maps import encode_tensor_map

__all__ = [
    "TORCH",
    "Arguments",
    "BadArgument",
    "Slot",
    "Source",
    "Streams",
    "accesses",
    "addresses",
    "call_stream",
    "dataclass_fields",
    "encode_tensor_map",
    "is_bits",
    "is_device_array",
    "limits",
    "stream_handle",
]
