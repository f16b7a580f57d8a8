"""Finds functions in PyTorch's C++ library, so that the extension can call them and be built against no PyTorch.

DLPack's exchange API gives a tensor's layout, but can neither tell that it is negated nor raise its version. Through
Python, each of those would add a tenth or more to a launch. So the extension calls what PyTorch's C++ library exports.
Where anything here is not as expected, tensors are read in Python.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from ctypes import c_void_p
from typing import NamedTuple

# A mangled name has the parameters' types, so a function that has changed is not found.
_IS_NEG = "_ZN2at6native6is_negERKNS_6TensorE"
_VERSION_COUNTER = "_ZN5torch8autograd4impl15version_counterERKN2at6TensorE"
_BUMP_VERSION = "_ZN5torch8autograd4impl12bump_versionERKN2at6TensorE"
_TRACING_STATE = "_ZN5torch3jit6tracer15getTracingStateEv"
_SYMBOLS = _IS_NEG, _VERSION_COUNTER, _BUMP_VERSION, _TRACING_STATE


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
        addresses = [_address_of(torch._C.__file__, name) for name in _SYMBOLS]
        return TorchFunctions(torch.Tensor.__dlpack_c_exchange_api__, *addresses)
    except (AttributeError, KeyError, OSError):
        return None


@functools.cache
def _address_of(library: str, name: str) -> int:
    """Return the address of a function of `library`, or of one of the libraries that it needs."""
    return ctypes.cast(ctypes.CDLL(library)[name], c_void_p).value or 0


def raise_exported_version(managed: ctypes.Structure) -> None:
    """Raise the version of the tensor behind the struct of a DLPack capsule, if PyTorch exported that.

    PyTorch's struct directly follows the `at::Tensor` that owns its memory, and has that as its `manager_ctx`.
    """
    tensor = managed.manager_ctx
    if tensor != ctypes.addressof(managed) - ctypes.sizeof(c_void_p):
        return
    try:
        library = sys.modules["torch"]._C.__file__
        version_counter = _address_of(library, _VERSION_COUNTER)
        bump_version = _address_of(library, _BUMP_VERSION)
    except (AttributeError, KeyError, OSError):
        return
    if _library_at(managed.deleter) != _library_at(bump_version):
        return
    counter = ctypes.PYFUNCTYPE(ctypes.POINTER(c_void_p), c_void_p)(version_counter)(tensor)
    if counter[0]:  # a tensor that was made in inference mode has none
        ctypes.PYFUNCTYPE(None, c_void_p)(bump_version)(tensor)


@functools.cache
def _library_at(address: int | None) -> int | None:
    """Return where the library that has this address is loaded, or None if it is in none."""
    info = (c_void_p * 4)()  # a Dl_info, whose second member that is
    found = ctypes.CDLL(None).dladdr(c_void_p(address), info)
    return info[1] if found else None


def offset_of_cxx_tensor(tensor: object) -> int | None:
    """Return where a tensor's object has its `at::Tensor`, which is one pointer whose value `_cdata` gives.

    It follows the object's header, and in older releases a flag.
    """
    implementation = getattr(tensor, "_cdata", None)
    header = object.__basicsize__
    for offset in header, header + ctypes.sizeof(c_void_p):
        if ctypes.c_size_t.from_address(id(tensor) + offset).value == implementation:
            return offset
    return None
