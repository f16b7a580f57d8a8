"""Reads and writes the miss log, which `docs/formats.md` specifies.

Each record is one line of JSON, written by one call to a file opened for appending, so writers do not interleave.
A writer that is killed can leave half a line, which the next one ends.
"""

from __future__ import annotations

import contextlib
import os
from typing import NamedTuple

from ..base import expect, parse_json, to_json

FORMAT = 1
_RECORD = {"name": str, "params": {str: str}, "gpu": str, "missing": [str]}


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
    import fcntl

    fields = {name: value for name, value in miss._asdict().items() if value is not False}
    os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
    with open(path, "a+b", buffering=0) as file:
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)  # NFS cannot append atomically
        size = os.fstat(file.fileno()).st_size
        torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
        file.write((b"\n" if torn else b"") + to_json({"format": FORMAT, **fields}) + b"\n")


def decode(line: str) -> Miss:
    """Raises `Malformed` or `NewerFormat`."""
    fields = parse_json(line.encode(), {"format": int})
    if fields["format"] > FORMAT:
        raise NewerFormat
    expect(fields, _RECORD)
    return Miss(**{name: fields[name] for name in _RECORD}, failed=bool(fields.get("failed")))
