"""Reads and writes the miss log, which `docs/formats.md` specifies.

Each record is one line of JSON, written by one call to a file opened for appending, so writers do not interleave.
A writer that is killed can leave half a line, which the next one ends.
"""

from __future__ import annotations

import contextlib
import errno
import functools
import io
import json
import os
import re
import time
from collections.abc import Iterator
from typing import NamedTuple

from ..base import Malformed, Maybe, expect, parse_json, to_json

FORMAT = 1
_RECORD = {"name": str, "params": {str: str}, "gpu": str, "missing": [str]}
_LINE_LIMIT = 1 << 20
_LOCK_SECONDS = 1.0


class Miss(NamedTuple):
    """A request that a bundle could not serve."""

    name: str
    params: dict[str, str]
    gpu: str
    missing: list[str]  # "variant", "arch" or both
    failed: bool = False  # with nothing missing: the compile that followed an earlier record was rejected


class NewerFormat(Exception):
    """A record was written by a later cubinet, and this one would misread it."""


def append(path: str, miss: Miss) -> None:
    """Raises `OSError`."""
    fields = {name: value for name, value in miss._asdict().items() if value is not False}
    os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
    fd = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o666)  # a full pipe must not hang us
    try:
        _lock(fd)
        size = os.fstat(fd).st_size
        if size and os.pread(fd, 4, 0) == b"PK\3\4":
            raise OSError(errno.EINVAL, "it is a bundle or another ZIP file, which that would damage")
        torn = size and os.pread(fd, 1, size - 1) != b"\n"
        line = (b"\n" if torn else b"") + to_json({"format": FORMAT, **fields}) + b"\n"
        if os.write(fd, line) < len(line):
            raise OSError(errno.ENOSPC, "there was room for only part of the line")
    finally:
        os.close(fd)


def _lock(fd: int) -> None:
    """NFS cannot append atomically. A holder that is suspended is not waited for."""
    import fcntl

    deadline = time.monotonic() + _LOCK_SECONDS
    with contextlib.suppress(OSError):
        while time.monotonic() < deadline:
            with contextlib.suppress(BlockingIOError):
                return fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(0.002)


def lines(path: str) -> Iterator[str]:
    """Each line in turn, in any encoding that an editor may have saved. One that is too long is cut short."""
    with open(path, "rb") as file:
        start = file.peek(4)[:4]
        marked = start.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff", b"{\0", b"\0{"))
        encoding = json.detect_encoding(start) if marked else "utf-8"
        with io.TextIOWrapper(file, encoding, "replace", newline="\n") as text:
            while line := text.readline(_LINE_LIMIT):
                if len(line) == _LINE_LIMIT and not line.endswith("\n"):
                    while (rest := text.readline(_LINE_LIMIT)) and not rest.endswith("\n"):
                        pass
                    line = line[:64] + "\ufffd"
                yield line


def decode(line: str) -> Miss:
    """Raises `Malformed` or `NewerFormat`."""
    return _decode(line) if len(line) > 1024 else _decode_short(line)


def _decode(line: str) -> Miss:
    if "\ufffd" in line:
        raise Malformed("it is not text")
    fields = parse_json(line.encode(), {"format": int})
    if fields["format"] > FORMAT:
        raise NewerFormat
    expect(fields, _RECORD | {"failed": Maybe(bool)})
    miss = Miss(**{name: fields[name] for name in _RECORD}, failed=bool(fields.get("failed")))
    if not (miss.missing or miss.failed) or not {"variant", "arch"}.issuperset(miss.missing):
        raise Malformed("it does not say what was missing")
    if fields["format"] < 1 or not miss.name or not re.fullmatch(r"sm_\d+[af]?", miss.gpu, re.ASCII):
        raise Malformed("its format, its name or its GPU is wrong")
    return miss


_decode_short = functools.lru_cache(maxsize=4096)(_decode)  # a fleet logs the same few lines over and over
