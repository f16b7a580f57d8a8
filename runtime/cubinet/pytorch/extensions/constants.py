"""PyTorch's dtypes, devices, layouts and memory formats, and the numbers that C++ has for them."""

from __future__ import annotations

import functools

import torch

from .shields import shield

# The `cubinet_kind` of each.
_DTYPE = 8
_DEVICE = 9
_LAYOUT = 10
_MEMORY_FORMAT = 11
_QSCHEME = 12

# Python's names, in the order of the C++ enums. An older PyTorch lacks some.
_NAMES = {
    _DTYPE: (
        "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool qint8 quint8 qint32 "
        "bfloat16 quint4x2 quint2x4 bits1x8 bits2x4 bits4x2 bits8 bits16 float8_e5m2 float8_e4m3fn float8_e5m2fnuz "
        "float8_e4m3fnuz uint16 uint32 uint64 uint1 uint2 uint3 uint4 uint5 uint6 uint7 int1 int2 int3 int4 int5 int6 "
        "int7 float8_e8m0fnu float4_e2m1fn_x2 bcomplex32"
    ),
    _LAYOUT: "strided sparse_coo sparse_csr _mkldnn sparse_csc sparse_bsr sparse_bsc jagged",
    _MEMORY_FORMAT: "contiguous_format preserve_format channels_last channels_last_3d",
    _QSCHEME: (
        "per_tensor_affine per_channel_affine per_tensor_symmetric per_channel_symmetric "
        "per_channel_affine_float_qparams"
    ),
    _DEVICE: (
        "cpu cuda mkldnn opengl opencl ideep hip fpga maia xla vulkan metal xpu mps meta hpu ve lazy ipu mtia "
        "privateuseone"
    ),
}
_DEVICE_TYPES = _NAMES[_DEVICE].split()
_KINDS = {torch.dtype: _DTYPE, torch.layout: _LAYOUT, torch.memory_format: _MEMORY_FORMAT, torch.qscheme: _QSCHEME}

TYPES = (*_KINDS, torch.device)
# Of every constant but the devices.
NUMBERS = {
    getattr(torch, name): number
    for kind in _KINDS.values()
    for number, name in enumerate(_NAMES[kind].split())
    if hasattr(torch, name)
}


def number_of(constant: object) -> int:
    """Return the number of a dtype, a layout, a memory format or a quantisation scheme."""
    if constant not in NUMBERS:
        raise TypeError(f"cubinet does not know {constant}, so an extension cannot use it")
    return NUMBERS[constant]


@functools.cache
def device_numbers(device: torch.device) -> tuple[int, int]:
    """Return a device's type and its index, which is -1 for none."""
    # The last type is for a vendor's own backend, which gives it another name.
    name = device.type if device.type in _DEVICE_TYPES else _DEVICE_TYPES[-1]
    return _DEVICE_TYPES.index(name), -1 if device.index is None else device.index


def key_of(constant: object) -> int:
    """Return a constant's key: its kind, its number and its index + 1, in 16 bits each."""
    if isinstance(constant, torch.device):
        number, index = device_numbers(constant)
        return _DEVICE << 32 | number << 16 | index + 1
    return _KINDS[type(constant)] << 32 | number_of(constant) << 16


class _ByKey(dict[int, object]):
    """The constants that have been asked for."""

    @shield
    def __missing__(self, key: int) -> object:
        kind, number, index = key >> 32, key >> 16 & 0xFFFF, (key & 0xFFFF) - 1
        names = _NAMES[kind].split()
        if number >= len(names):
            raise ValueError(f"the extension used number {number} of the enum that starts with {names[0]}")
        name = names[number]
        if kind == _DEVICE:
            with torch._C.DisableTorchFunction():
                self[key] = torch.device(name if index < 0 else f"{name}:{index}")
        elif hasattr(torch, name):
            self[key] = getattr(torch, name)
        else:
            raise TypeError(f"the extension uses torch.{name}, which PyTorch {torch.__version__} lacks")
        return self[key]


BY_KEY = _ByKey()
