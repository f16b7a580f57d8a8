"""Finds the functions of PyTorch that the extension calls, so that it need not be built against any PyTorch.

DLPack's exchange API gives a tensor's layout, but can neither tell that it is negated nor raise its version. Through
Python, each of those would add a tenth or more to a launch. So the extension calls what PyTorch's C++ library exports.
Where anything here is not as expected, tensors are read in Python.
"""

from __future__ import annotations

import ctypes
import sys
from typing import NamedTuple

# A mangled name has the parameters' types, so a function that has changed is not found.
_SYMBOLS = (
    "_ZN2at6native6is_negERKNS_6TensorE",
    "_ZN5torch8autograd4impl15version_counterERKN2at6TensorE",
    "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE",
    "_ZN5torch3jit6tracer15getTracingStateEv",
)


class TorchFunctions(NamedTuple):
    """What `_native.connect_pytorch` takes. The last four are the addresses of `_SYMBOLS`."""

    exchange: object  # the capsule of DLPack's functions
    is_neg: int
    version_counter: int
    bump_version: int
    tracing_state: int


def torch_functions() -> TorchFunctions | None:
    """Return PyTorch's functions, or None if it has not been imported or lacks one."""
    try:
        torch = sys.modules["torch"]
        exchange = torch.Tensor.__dlpack_c_exchange_api__
        library = ctypes.CDLL(torch._C.__file__)  # a look-up also searches the libraries that it needs
        addresses = [ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in _SYMBOLS]
    except (AttributeError, KeyError, OSError):
        return None
    return TorchFunctions(exchange, *addresses)


def offset_of_cxx_tensor(tensor: object) -> int | None:
    """Return where a tensor's object has its `at::Tensor`, which is one pointer whose value `_cdata` gives.

    It follows the object's header, and in older releases a flag.
    """
    implementation = getattr(tensor, "_cdata", None)
    header = object.__basicsize__
    for offset in header, header + ctypes.sizeof(ctypes.c_void_p):
        if ctypes.c_size_t.from_address(id(tensor) + offset).value == implementation:
            return offset
    return None
