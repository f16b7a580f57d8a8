"""Checks the Python values of a call against a function's C++ parameters, and packs them for the driver.

A *reader* is a function that checks one kind of Python value and returns what `struct` packs for it. Which reader a
value needs follows from its type and its parameter's, so that is decided once, and a launch only checks what can vary.

To accept a new type of argument:

1. Write its reader, `read_x(converter, value, streams)`, which raises `BadArgument` if the value does not fit. For an
   object of an array library it goes in that library's file in `libraries/`. Otherwise it goes in `scalars`,
   `pointers`, `structs`, `vectors` or `host_memory`.
2. Return that reader for values of the type in `accepted_types`.

The C extension needs no change, since it asks Python to pack any value whose reader it does not know.
"""

from ..base import TYPE_CHECKING, on_demand
from .calls import CallConverter, pack_value
from .converter import ParamConverter, Reader, Streams
from .errors import BadArgument, integer_range
from .find_arrays import array_addresses, memory_accesses
from .keywords import bind_keywords
from .libraries.afterwards import Afterwards, finish_call
from .libraries.current_streams import DEFAULT_STREAM, TORCH_STREAM
from .libraries.pycuda import read_allocation, read_gpu_array
from .libraries.pytorch import read_tensor
from .libraries.torch_library import offset_of_cxx_tensor, torch_functions
from .pointers import read_null, read_strided
from .scalars import is_bits, read_bool, read_integer, read_wide_integer
from .streams import call_stream, stream_handle
from .structs import dataclass_fields, is_device_array, read_dataclass, read_mapping, read_sequence

if TYPE_CHECKING:
    from .tensor_maps import encode_tensor_map
else:
    __getattr__ = on_demand(__name__, encode_tensor_map="tensor_maps")

__all__ = [
    "DEFAULT_STREAM",
    "TORCH_STREAM",
    "Afterwards",
    "BadArgument",
    "CallConverter",
    "ParamConverter",
    "Reader",
    "Streams",
    "array_addresses",
    "bind_keywords",
    "call_stream",
    "dataclass_fields",
    "encode_tensor_map",
    "finish_call",
    "integer_range",
    "is_bits",
    "is_device_array",
    "memory_accesses",
    "offset_of_cxx_tensor",
    "pack_value",
    "read_allocation",
    "read_bool",
    "read_dataclass",
    "read_gpu_array",
    "read_integer",
    "read_mapping",
    "read_null",
    "read_sequence",
    "read_strided",
    "read_tensor",
    "read_wide_integer",
    "stream_handle",
    "torch_functions",
]
