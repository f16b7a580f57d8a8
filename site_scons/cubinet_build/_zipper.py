"""Writes ZIP files whose bytes follow from their members alone, on any version of Python."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Callable, Iterable

_DATE = 1 << 5 | 1  # 1980-01-01
_UNIX_FILE = 0o100644 << 16
_OVERFLOW = 0xFFFFFFFF


def write_zip(write: Callable[[bytes], object], members: Iterable[tuple[str, bytes]], deflate: bool = False) -> None:
    """Members have ASCII names, and are each under 4 GiB."""
    directory, offset = [], 0
    for text, content in members:
        name, data = text.encode("ascii"), content
        if deflate:
            packer = zlib.compressobj(6, wbits=-15)
            data = packer.compress(content) + packer.flush()
        extra = struct.pack("<HHQ", 1, 8, offset) if offset >= _OVERFLOW else b""
        version = 45 if extra else 20
        common = struct.pack(
            "<5H3IH", version, 0, 8 * deflate, 0, _DATE, zlib.crc32(content), len(data), len(content), len(name)
        )
        header = b"PK\3\4" + common + b"\0\0" + name
        write(header)
        write(data)
        tail = struct.pack("<4H2I", len(extra), 0, 0, 0, _UNIX_FILE, min(offset, _OVERFLOW))
        directory.append(b"PK\1\2" + bytes([version, 3]) + common + tail + name + extra)
        offset += len(header) + len(data)
    count, size = len(directory), sum(map(len, directory))
    write(b"".join(directory))
    if count >= 0xFFFF or offset >= _OVERFLOW:
        write(struct.pack("<4sQ2H2I4Q", b"PK\6\6", 44, 45, 45, 0, 0, count, count, size, offset))
        write(struct.pack("<4sIQI", b"PK\6\7", 0, offset + size, 1))
    write(struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, *[min(count, 0xFFFF)] * 2, size, min(offset, _OVERFLOW), 0))
