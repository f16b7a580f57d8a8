"""Takes the PTX and the cubins out of an image's fatbins.

    a header            the magic number, its own size, and the size of the items that follow
    for each item       a header with its kind, its sizes and its flags; then its content, which may be compressed

nvcc compresses with Zstandard or LZ4. The system's own libraries undo that: its package manager needs them too.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Iterator

from cubinet.base import Malformed, ToolchainError

_MAGIC = b"\x50\xed\x55\xba"
_HEADER = struct.Struct("<4s2xHQ")  # magic, its own size, the size of what follows
_ITEM = struct.Struct("<H2xIQI20xQ8xQ")  # kind, its own size, the content's padded, packed sizes, flags, unpacked size
_PTX = 1
_CUBIN = 2
_LZ4 = 0x2000
_ZSTANDARD = 0x8000
_LARGEST_CONTENT = 1 << 30


def modules_in(code: bytes, is_ptx: bool) -> Iterator[bytes]:
    """Yield each PTX text, or each cubin, of the fatbins that follow each other in `code`. Raise `Malformed`."""
    wanted = _PTX if is_ptx else _CUBIN
    offset = 0
    try:
        while offset < len(code):
            magic, header_size, size = _HEADER.unpack_from(code, offset)
            if magic != _MAGIC or header_size < _HEADER.size:
                raise Malformed("its code is no fatbin")
            offset += header_size
            end = offset + size
            if end > len(code):
                raise Malformed("its fatbin is cut short")
            while offset < end:
                kind, header_size, size, packed_size, flags, unpacked_size = _ITEM.unpack_from(code, offset)
                if header_size < _ITEM.size:
                    raise Malformed("its fatbin has an impossible header")
                content = code[offset + header_size : offset + header_size + size]
                offset += header_size + size
                if kind == wanted and flags & (_LZ4 | _ZSTANDARD):
                    yield _unpacked(content[:packed_size], unpacked_size, bool(flags & _LZ4))
                elif kind == wanted:
                    yield content
    except (struct.error, OverflowError):
        raise Malformed("its fatbin is cut short") from None


def _unpacked(packed: bytes, size: int, is_lz4: bool) -> bytes:
    """Return the `size` bytes that `packed` stands for."""
    if size > _LARGEST_CONTENT:
        raise Malformed("its fatbin has an impossible size")
    buffer = ctypes.create_string_buffer(size)
    if is_lz4:
        written = _library("liblz4.so.1").LZ4_decompress_safe(packed, buffer, len(packed), size)
    else:
        decompress = _library("libzstd.so.1").ZSTD_decompress
        decompress.restype = ctypes.c_size_t
        written = decompress(buffer, ctypes.c_size_t(size), packed, ctypes.c_size_t(len(packed)))
    if written != size:
        raise Malformed("its fatbin cannot be decompressed")
    return buffer.raw


def _library(name: str) -> ctypes.CDLL:
    """Load one of the system's libraries."""
    try:
        return ctypes.CDLL(name)
    except OSError:
        raise ToolchainError(f"the code is compressed, and this system lacks {name}; install its package") from None
