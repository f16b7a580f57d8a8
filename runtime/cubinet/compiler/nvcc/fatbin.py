"""Reads from a fatbin's headers which drivers can load it.

A fatbin is a header of 16 bytes and then its entries, of which cubinet's have one. An entry's header has its kind, its
compression, and for PTX a copy of the version in its label.
"""

from __future__ import annotations

import struct

from ...model import OLDEST_DRIVER, driver_for_ptx, fatbin_size
from ..toolchain import Toolchain

_FIRST_ENTRY = struct.Struct("<16xH22xHH12xQ")  # its kind, minor and major version, and flags
_PTX = 1
_ZSTANDARD = 0x8000  # a flag. The other compression is LZ4, which every driver reads
_ZSTANDARD_DRIVER = 12040


def least_driver_for(fatbins: bytes, toolchain: Toolchain) -> int:
    """Return the oldest driver that can load each of `fatbins`, which `toolchain` made and which follow each other."""
    for_machine_code = toolchain.cuda // 1000 * 1000  # any driver of the toolkit's major version
    least = OLDEST_DRIVER
    start = 0
    while start < len(fatbins):
        kind, minor, major, flags = _FIRST_ENTRY.unpack_from(fatbins, start)
        least = max(least, driver_for_ptx(major, minor) if kind == _PTX else for_machine_code)
        if flags & _ZSTANDARD:
            least = max(least, _ZSTANDARD_DRIVER)
        start += fatbin_size(fatbins, start)
    return least
