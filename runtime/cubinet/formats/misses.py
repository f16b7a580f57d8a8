"""Reads and writes the miss log, which `docs/reference/formats.md` specifies.

Each record is one line of JSON, written by one call to a file opened for appending, so writers do not interleave.
A writer that is killed can leave half a line, which the next one ends.
"""

from __future__ import annotations

import codecs
import errno
import functools
import io
import json
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..base import ArgumentError, Malformed, Maybe, expect, locks, parse_json, to_json
from ..model import parse_arch

FORMAT = 2  # format 1 lacks `target`, `driver` and `needs`, and is read alike
_OPTIONAL = {"failed": Maybe(bool), "target": Maybe(str), "driver": Maybe(int), "needs": Maybe(int)}
_RECORD = {"name": str, "params": {str: str}, "gpu": str, "missing": [str], **_OPTIONAL}
_GPU = r"sm_\d+[af]?"  # sm_90
_LINE_LIMIT = 1 << 20
_REMEMBERED_LINE_LIMIT = 1024
_KEPT_OF_A_LONG_LINE = 64  # enough to tell that it was meant as a record
_LOCK_SECONDS = 1.0

_ZIP_START = b"PK\3\4"
# How a log starts if an editor has saved it in another encoding: with a byte order mark, or a `{` of two bytes or more.
_ENCODING_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, b"{\0", b"\0{")
_UNREADABLE = "\ufffd"  # stands for bytes that are no text, or for the rest of a long line


class Miss(NamedTuple):
    """A request that a bundle could not serve."""

    name: str
    params: dict[str, str]
    gpu: str
    missing: list[str]  # "variant", "arch" or both
    failed: bool = False  # with nothing missing: the compile that followed an earlier record was rejected
    # Where an architecture is missing:
    target: str | None = None  # a target of the entry's that suits the GPU, and yet did not serve
    driver: int | None = None  # the machine's driver, if that is too old for `target` or the bundle's machine code
    needs: int | None = None  # the oldest that is not


class NewerFormat(Exception):
    """A record was written by a later cubinet, and this one would misread it."""


def append(path: str, miss: Miss) -> None:
    """Add a record to the log at `path`, which is created if need be. Raise `OSError` if that fails."""
    fields = {"format": FORMAT, **miss._asdict()}
    for name in _OPTIONAL:
        if not fields[name]:
            del fields[name]
    line = to_json(fields) + b"\n"

    os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
    fd = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o666)  # a full pipe must not hang us
    try:
        # NFS cannot append atomically. The wait is short, since the holder may be suspended.
        locks.wait_for_lock(fd, _LOCK_SECONDS)
        size = os.fstat(fd).st_size
        if size and os.pread(fd, len(_ZIP_START), 0) == _ZIP_START:
            raise OSError(errno.EINVAL, "it is a bundle or another ZIP file, which that would damage")
        if size and os.pread(fd, 1, size - 1) != b"\n":  # the last writer was killed in mid-line
            line = b"\n" + line
        if os.write(fd, line) < len(line):
            raise OSError(errno.ENOSPC, "there was room for only part of the line")
    finally:
        os.close(fd)


def lines(path: str) -> Iterator[str]:
    """Yield each line of a log, in any encoding that an editor may have saved. One that is too long is cut short."""
    with open(path, "rb") as file:
        start = file.peek(4)[:4]
        encoding = json.detect_encoding(start) if start.startswith(_ENCODING_MARKS) else "utf-8"
        with io.TextIOWrapper(file, encoding, "replace", newline="\n") as text:
            while line := text.readline(_LINE_LIMIT):
                if len(line) == _LINE_LIMIT and not line.endswith("\n"):
                    _skip_rest_of_line(text)
                    line = line[:_KEPT_OF_A_LONG_LINE] + _UNREADABLE
                yield line


def _skip_rest_of_line(text: io.TextIOWrapper) -> None:
    """Read up to the next line, without holding all of this one in memory."""
    while True:
        piece = text.readline(_LINE_LIMIT)
        if not piece or piece.endswith("\n"):
            return


def decode(line: str) -> Miss:
    """Return the record on one line of a log. Raise `Malformed` or `NewerFormat`."""
    if len(line) <= _REMEMBERED_LINE_LIMIT:
        return _decode_and_remember(line)
    return _decode(line)


def _decode(line: str) -> Miss:
    """Do the work of `decode`, with nothing remembered."""
    if _UNREADABLE in line:
        raise Malformed("it is not text")
    fields = parse_json(line.encode(), {"format": int})
    if fields["format"] > FORMAT:
        raise NewerFormat
    expect(fields, _RECORD)
    miss = Miss(fields["name"], fields["params"], fields["gpu"], fields["missing"], bool(fields.get("failed")))
    miss = miss._replace(target=fields.get("target"), driver=fields.get("driver"), needs=fields.get("needs"))
    if miss.target or miss.driver or miss.needs:
        _check_cause(miss)
    if not (miss.missing or miss.failed) or not {"variant", "arch"}.issuperset(miss.missing):
        raise Malformed("it does not say what was missing")
    if fields["format"] < 1 or not miss.name or not re.fullmatch(_GPU, miss.gpu, re.ASCII):
        raise Malformed("its format, its name or its GPU is wrong")
    return miss


def _check_cause(miss: Miss) -> None:
    """Raise `Malformed` unless the fields that say why an architecture is missing make sense."""
    try:
        parse_arch(miss.target or miss.gpu)
    except ArgumentError:
        raise Malformed("its target is wrong") from None
    if bool(miss.driver) != bool(miss.needs):
        raise Malformed("it has only one of the two drivers")


_decode_and_remember = functools.lru_cache(maxsize=4096)(_decode)  # a fleet logs the same few lines over and over
