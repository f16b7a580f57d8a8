"""Reads parameter offsets from a cubin. They differ between architectures, and do not follow C's rules."""

from __future__ import annotations

import struct

from ...base import CompileError

_PARAMETER_RECORDS = (0x17, 0x45)  # the second is for parameter lists over 4 KiB
_SIZED = 4  # the format of a record that has a length and a body


def sections(cubin: bytes) -> dict[str, bytes]:
    """The content of each ELF section, by name."""
    try:
        magic, table, entry_size, count, names_index = struct.unpack_from("<4s36xQ10xHHH", cubin)
        if magic != b"\x7fELF" or entry_size != 64:
            raise ValueError("it is no 64-bit ELF file")
        wide_count, wide_index = struct.unpack_from("<32xQI", cubin, table)  # where they need over 16 bits
        count, names_index = count or wide_count, wide_index if names_index == 0xFFFF else names_index
        headers = [struct.unpack_from("<II16xQQ24x", cubin, table + 64 * index) for index in range(count)]
        _, _, names, _ = headers[names_index]
        return {
            cubin[names + name : cubin.index(b"\0", names + name)].decode(): cubin[start : start + size]
            for name, kind, start, size in headers
            if kind != 8  # which takes no room in the file
        }
    except (struct.error, ValueError, IndexError, OverflowError) as error:
        raise CompileError(f"cannot read the compiler's cubin: {error}") from None


def offsets(found: dict[str, bytes], kernel: str) -> list[int | None]:
    """`found` is the cubin's `sections`."""
    if (info := found.get(f".nv.info.{kernel}")) is None:
        raise CompileError(f"the compiler's cubin lacks {kernel}")
    by_ordinal = {}
    at = 0
    try:
        while at < len(info):
            form, attribute, length = struct.unpack_from("<BBH", info, at)
            if form == _SIZED and attribute in _PARAMETER_RECORDS:
                ordinal, offset = struct.unpack_from("<4xHH", info, at + 4)
                by_ordinal[ordinal] = offset
            at += 4 + (length if form == _SIZED else 0)
        return [by_ordinal[ordinal] for ordinal in range(len(by_ordinal))]
    except (struct.error, KeyError):
        raise CompileError(f"cannot read the parameters of {kernel} in the compiler's cubin") from None
