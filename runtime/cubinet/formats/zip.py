"""The ZIP container of bundles and wheels.

`zipfile` makes an object for every member, which would tie start-up time to a bundle's size, and its output differs
between versions of Python. This reader searches the directory's bytes for the one name that it needs, and makes an
index only once it has been asked for many. It checks no CRC: its caller has a digest for every member. The writer's
bytes follow from the members alone.
"""

from __future__ import annotations

import contextlib
import os
import stat
import struct
from collections.abc import Callable, Iterable, Iterator

from ..base import Malformed

MEMBER_LIMIT = 1 << 30
_DIRECTORY_LIMIT = 1 << 28
_SEARCHES = 32  # which cost about as much as an index
_END = struct.Struct("<4s8xII2x")
_END64 = struct.Struct("<4s36xQQ20x")  # with the locator that follows it
_CENTRAL = struct.Struct("<4s6xH8xIIHH10xI")
_LOCAL = struct.Struct("<4s22xHH")
_DATE = 1 << 5 | 1  # 1980-01-01
_UNIX_FILE = 0o100644 << 16
_OVERFLOW = 0xFFFFFFFF


class ZipReader:
    """Holds the file open, so that replacing it on disk changes nothing. Threads and forks may share it."""

    _fd = -1

    def __init__(self, source: str | bytes) -> None:
        """`source` is a path, or the file's content."""
        if isinstance(source, bytes):
            self._content, self.size = source, len(source)
        else:
            self._fd = os.open(source, os.O_RDONLY | os.O_NONBLOCK)  # a pipe must not hang us
            status = os.fstat(self._fd)
            if not stat.S_ISREG(status.st_mode):
                raise Malformed("it is not a regular file")
            self.size = status.st_size
        end = self.size - _END.size
        magic, size, start = _END.unpack(self.span(end, _END.size)) if end >= 0 else (b"", 0, 0)
        if magic != b"PK\5\6":
            raise Malformed("it is no ZIP file, or is cut short")
        if _OVERFLOW in (size, start):
            magic, size, start = _END64.unpack(self.span(end - _END64.size, _END64.size))
        if size > _DIRECTORY_LIMIT:
            raise Malformed(f"its ZIP directory is over the limit of {_DIRECTORY_LIMIT >> 20} MiB")
        self._directory = self.span(start, size)
        self._searches = 0
        self._index: dict[bytes, int] = {}  # where each name is in the directory

    def __del__(self, close: Callable[[int], None] = os.close) -> None:  # `os` may be gone at exit
        if self._fd >= 0:
            close(self._fd)

    def span(self, offset: int, size: int) -> bytes:
        """Bytes of the file itself."""
        if offset >= 0 and offset + size <= self.size:
            data = os.pread(self._fd, size, offset) if self._fd >= 0 else self._content[offset : offset + size]
            if len(data) == size:
                return data
        raise Malformed("it points past the end of the file")

    def locate(self, name: str) -> tuple[int, int]:
        """The offset of a member's header, and the size of its content."""
        wanted = name.encode("ascii", "replace")
        self._searches += 1
        if self._searches > _SEARCHES and not self._index:
            with contextlib.suppress(Malformed):  # a search can still find the members of a damaged directory
                self._index = dict(reversed(list(self._records())))
        at = self._index.get(wanted) or self._directory.find(wanted, _CENTRAL.size)
        while at >= 0:
            magic, method, _, size, name_size, extra_size, offset = _CENTRAL.unpack_from(
                self._directory, at - _CENTRAL.size
            )
            if magic == b"PK\1\2" and name_size == len(wanted):
                if size > MEMBER_LIMIT:
                    raise Malformed(f"it is over the limit of {MEMBER_LIMIT >> 30} GiB")
                if method:
                    raise Malformed("it is compressed")
                if offset == _OVERFLOW:  # past 4 GiB, the offset is in a ZIP64 field
                    extra = self._directory[at + name_size : at + name_size + extra_size]
                    offset = int.from_bytes(extra[4:12], "little")
                return offset, size
            at = self._directory.find(wanted, at + 1)
        raise Malformed("it is missing")

    def names(self) -> list[str]:
        return [name.decode("latin-1").encode("unicode_escape").decode() for name, _ in self._records()]

    def _records(self) -> Iterator[tuple[bytes, int]]:
        at = 0
        while at < len(self._directory):
            if at + _CENTRAL.size > len(self._directory):
                raise Malformed("it is cut short")
            *_, name_size, extra_size, _ = _CENTRAL.unpack_from(self._directory, at)
            at += _CENTRAL.size
            yield self._directory[at : at + name_size], at
            at += name_size + extra_size

    def read(self, name: str) -> bytes:
        offset, size = self.locate(name)
        magic, name_size, extra_size = _LOCAL.unpack(self.span(offset, _LOCAL.size))
        if magic != b"PK\3\4":
            raise Malformed("its ZIP header is wrong")
        return self.span(offset + _LOCAL.size + name_size + extra_size, size)


def write_zip(write: Callable[[bytes], object], members: Iterable[tuple[str, bytes]], deflate: bool = False) -> None:
    """Members have ASCII names, and are each under 4 GiB."""
    import zlib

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
