"""Reads and writes the ZIP container of bundles and wheels.

    a local header and the content     for each member
    the directory                      a record for each member, with its name, its size and where its header is
    the end record                     where the directory is; past 4 GiB or 65,534 members, ZIP64 records precede it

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
_SEARCHES_BEFORE_INDEX = 32  # that many cost about as much as making the index

# The bytes that start each kind of record.
_LOCAL_MAGIC = b"PK\3\4"
_DIRECTORY_MAGIC = b"PK\1\2"
_END_MAGIC = b"PK\5\6"
_END64_MAGIC = b"PK\6\6"
_LOCATOR_MAGIC = b"PK\6\7"

# Each record as it is read, with the fields that are not skipped.
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # magic, the sizes of the name and of the extra field that follow
_DIRECTORY_RECORD = struct.Struct("<4s6xH12xIHH10xI")  # magic, method, size, those two sizes, the header's offset
_END = struct.Struct("<4s8xII2x")  # magic, the directory's size, its offset
_END64 = struct.Struct("<40xQQ20x")  # the directory's size, its offset; the locator that follows is skipped

# A count or an offset that does not fit its field is written as one of these, and a ZIP64 record has the true value.
_COUNT_OVERFLOW = 0xFFFF
_OFFSET_OVERFLOW = 0xFFFFFFFF

# What is written for every member.
_STORED = 0
_DEFLATED = 8
_VERSION = 20  # of the ZIP specification, 2.0
_ZIP64_VERSION = 45
_ZIP64_FIELD = 1
_MADE_ON_UNIX = 3
_DATE = 1 << 5 | 1  # 1980-01-01, as years since 1980, month and day
_REGULAR_FILE = 0o100644 << 16  # the Unix mode is in the upper half


class ZipReader:
    """An open ZIP file, which does not change if the one on disk is replaced. Threads and forks may share it."""

    _fd = -1  # if it is read from memory, or could not be opened

    def __init__(self, source: str | bytes) -> None:
        """Open `source`, a path or the file's content. Raise `Malformed` or `OSError`."""
        if isinstance(source, bytes):
            self._content = source
            self.size = len(source)
        else:
            self._fd = os.open(source, os.O_RDONLY | os.O_NONBLOCK)  # a pipe must not hang us
            status = os.fstat(self._fd)
            if not stat.S_ISREG(status.st_mode):
                raise Malformed("it is not a regular file")
            self.size = status.st_size
        self._directory = self._read_directory()
        self._searches = 0
        self._index: dict[bytes, int] = {}  # where each name is in the directory

    def __del__(self, close: Callable[[int], None] = os.close) -> None:  # `os` may be gone at exit
        if self._fd >= 0:
            close(self._fd)

    def _read_directory(self) -> bytes:
        """Return the directory's bytes. The end record must be the last thing in the file: there is no comment."""
        end_offset = self.size - _END.size
        if end_offset < 0:
            raise Malformed("it is no ZIP file, or is cut short")
        magic, size, offset = _END.unpack(self.span(end_offset, _END.size))
        if magic != _END_MAGIC:
            raise Malformed("it is no ZIP file, or is cut short")
        if _OFFSET_OVERFLOW in (size, offset):
            size, offset = _END64.unpack(self.span(end_offset - _END64.size, _END64.size))
        if size > _DIRECTORY_LIMIT:
            raise Malformed(f"its ZIP directory is over the limit of {_DIRECTORY_LIMIT >> 20} MiB")
        return self.span(offset, size)

    def span(self, offset: int, size: int) -> bytes:
        """Return `size` bytes of the file itself, from `offset` on."""
        if offset < 0 or offset + size > self.size:
            raise Malformed("it points past the end of the file")
        if self._fd < 0:
            return self._content[offset : offset + size]
        data = os.pread(self._fd, size, offset)
        if len(data) < size:  # the file has been cut short since it was opened
            raise Malformed("it points past the end of the file")
        return data

    def read(self, name: str) -> bytes:
        """Return the content of a member."""
        offset, size = self.locate(name)
        magic, name_size, extra_size = _LOCAL_HEADER.unpack(self.span(offset, _LOCAL_HEADER.size))
        if magic != _LOCAL_MAGIC:
            raise Malformed("its ZIP header is wrong")
        return self.span(offset + _LOCAL_HEADER.size + name_size + extra_size, size)

    def locate(self, name: str) -> tuple[int, int]:
        """Return the offset of a member's header, and the size of its content."""
        wanted = name.encode("ascii", "replace")
        self._searches += 1
        if self._searches > _SEARCHES_BEFORE_INDEX and not self._index:
            self._make_index()
        position = self._index.get(wanted) or self._directory.find(wanted, _DIRECTORY_RECORD.size)
        # These bytes can be part of another name. They are the member's name if its record comes just before them.
        while position >= 0:
            record = _DIRECTORY_RECORD.unpack_from(self._directory, position - _DIRECTORY_RECORD.size)
            magic, method, size, name_size, extra_size, offset = record
            if magic == _DIRECTORY_MAGIC and name_size == len(wanted):
                break
            position = self._directory.find(wanted, position + 1)
        else:
            raise Malformed("it is missing")

        if size > MEMBER_LIMIT:
            raise Malformed(f"it is over the limit of {MEMBER_LIMIT >> 30} GiB")
        if method != _STORED:
            raise Malformed("it is compressed")
        if offset == _OFFSET_OVERFLOW:
            extra_start = position + name_size
            zip64_field = self._directory[extra_start : extra_start + extra_size]
            offset = int.from_bytes(zip64_field[4:12], "little")  # after the field's tag and size
        return offset, size

    def _make_index(self) -> None:
        """Note where each name is. A damaged directory gets no index, since a search can still find its members."""
        with contextlib.suppress(Malformed):
            names = list(self._stored_names())
            self._index = dict(reversed(names))  # of equal names the first wins, as in a search

    def may_have(self, part_of_name: str) -> bool:
        """Tell at once whether a member's name can contain this text. Only the answer False is certain."""
        return part_of_name.encode() in self._directory

    def names(self) -> list[str]:
        """Return the names of the members, in order. Bytes that cannot be printed are escaped."""
        return [name.decode("latin-1").encode("unicode_escape").decode() for name, _ in self._stored_names()]

    def _stored_names(self) -> Iterator[tuple[bytes, int]]:
        """Yield each member's name, and its position in the directory."""
        position = 0
        while position < len(self._directory):
            if position + _DIRECTORY_RECORD.size > len(self._directory):
                raise Malformed("it is cut short")
            _, _, _, name_size, extra_size, _ = _DIRECTORY_RECORD.unpack_from(self._directory, position)
            position += _DIRECTORY_RECORD.size
            yield self._directory[position : position + name_size], position
            position += name_size + extra_size


def write_zip(write: Callable[[bytes], object], members: Iterable[tuple[str, bytes]], deflate: bool = False) -> None:
    """Pass the bytes of a ZIP file to `write`. Each member has an ASCII name, and content of under 4 GiB."""
    import zlib  # a hit only reads

    method = _DEFLATED if deflate else _STORED
    directory = []
    offset = 0
    for name, content in members:
        data = content
        if deflate:
            compressor = zlib.compressobj(6, wbits=-15)  # a negative window leaves out zlib's own header
            data = compressor.compress(content) + compressor.flush()
        sums = struct.pack("<3I", zlib.crc32(content), len(data), len(content))
        header, directory_record = _member_records(name.encode("ascii"), method, sums, offset)
        write(header)
        write(data)
        directory.append(directory_record)
        offset += len(header) + len(data)
    _write_directory(write, directory, offset)


def _member_records(name: bytes, method: int, sums: bytes, offset: int) -> tuple[bytes, bytes]:
    """Return the local header and the directory record of a member at `offset`. `sums` has its CRC and its sizes."""
    version = _VERSION
    extra = b""
    if offset >= _OFFSET_OVERFLOW:
        version = _ZIP64_VERSION
        extra = struct.pack("<HHQ", _ZIP64_FIELD, 8, offset)
        offset = _OFFSET_OVERFLOW
    # Both records have these fields. The zeros are the flags and the time of day.
    shared = struct.pack("<5H", version, 0, method, 0, _DATE) + sums + struct.pack("<H", len(name))
    header = _LOCAL_MAGIC + shared + b"\0\0" + name  # with no extra field
    # These zeros are the size of a comment, the disk's number and the internal attributes.
    directory_fields = struct.pack("<4H2I", len(extra), 0, 0, 0, _REGULAR_FILE, offset)
    made_by = bytes([version, _MADE_ON_UNIX])
    return header, _DIRECTORY_MAGIC + made_by + shared + directory_fields + name + extra


def _write_directory(write: Callable[[bytes], object], records: list[bytes], offset: int) -> None:
    """Write the directory, which starts at `offset`, and the records that end the file.

    The zeros are the numbers of disks and the size of a comment. A count is given for this disk, and then for all.
    """
    directory = b"".join(records)
    count = len(records)
    size = len(directory)
    write(directory)
    if count >= _COUNT_OVERFLOW or offset >= _OFFSET_OVERFLOW:
        fields = struct.pack("<2H2I4Q", _ZIP64_VERSION, _ZIP64_VERSION, 0, 0, count, count, size, offset)
        write(_END64_MAGIC + struct.pack("<Q", len(fields)) + fields)
        write(_LOCATOR_MAGIC + struct.pack("<IQI", 0, offset + size, 1))  # where that record is, on the only disk
    count = min(count, _COUNT_OVERFLOW)
    offset = min(offset, _OFFSET_OVERFLOW)
    write(_END_MAGIC + struct.pack("<4H2IH", 0, 0, count, count, size, offset, 0))
