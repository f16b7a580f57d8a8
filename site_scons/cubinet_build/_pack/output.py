"""Replaces an output file in one step, and never a file that holds something else."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable
from typing import NamedTuple

from blake3 import blake3

from cubinet.base import ArgumentError, BundleError, Malformed, atomic
from cubinet.formats import ROOT, ZipReader

Write = Callable[[bytes], object]

_HEAD_SIZE = 1024  # the bytes by which a file is first judged
_ZIP_START = b"PK\3\4"
_ZIP_HEADER_SIZE = 30  # the bytes before a member's name
_WHEEL_START = _ZIP_START + b"\x14\0\0\0\x08\0\0\0!\0"  # version 2.0, no flags, deflated, dated 1980-01-01


class Kind(NamedTuple):
    """A kind of file that a command writes. It may replace a file of that kind, even a damaged one, but no other."""

    what: str  # its name in messages
    recognises: Callable[[str, bytes], bool]  # from a file's path and its first bytes

    def check(self, path: str) -> None:
        """Raise unless `path` is free, or is an empty file or one of this kind."""
        if not os.path.basename(path) or os.path.isdir(path):
            raise ArgumentError(f"the output '{path}' is a folder; name a file")
        if not os.path.exists(path):
            return
        if not os.path.isfile(path):
            raise BundleError(f"cannot write {path}: it is not a regular file")
        try:
            with open(path, "rb") as file:
                head = file.read(_HEAD_SIZE)
            if not head or self.recognises(path, head):
                return
        except OSError as error:
            raise BundleError(f"will not overwrite {path}, which cannot be read: {error.strerror}") from None
        raise ArgumentError(f"will not overwrite {path}, which is no {self.what}; name another output, or delete it")


def _is_bundle(path: str, head: bytes) -> bool:
    """Tell whether a file is a bundle, by its first member or by the ZIP directory at its end."""
    if head[_ZIP_HEADER_SIZE:].startswith(ROOT.encode() + b'{"digest"'):
        return True
    with contextlib.suppress(Malformed):
        ZipReader(path).locate(ROOT)
        return True
    # A crash can leave too few bytes to tell by, or only zeros. Then the file's name decides.
    is_stub = len(head) < 2 * _ZIP_HEADER_SIZE and _starts_like(head, _ZIP_START)
    is_zeros = not any(head)
    return path.endswith(".cubinet") and (is_stub or is_zeros)


def _is_wheel(path: str, head: bytes) -> bool:
    """Tell whether cubinet wrote this wheel. A whole one says what wrote it, and a damaged one starts as ours do."""
    import zipfile  # slow to import, and seldom needed
    import zlib

    try:
        with zipfile.ZipFile(path) as wheel:
            for name in wheel.namelist():
                if name.endswith(".dist-info/WHEEL"):
                    with wheel.open(name) as member:
                        return b"\nGenerator: cubinet\n" in member.read(_HEAD_SIZE)
            return False
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError):
        return _starts_like(head, _WHEEL_START)


def _starts_like(head: bytes, start: bytes) -> bool:
    """Tell whether `head` begins with `start`, or with as much of it as it has room for."""
    return head.startswith(start) or start.startswith(head)


BUNDLE = Kind("bundle", _is_bundle)
WHEEL = Kind("wheel that cubinet wrote", _is_wheel)


def publish(path: str, kind: Kind, produce: Callable[[Write], object]) -> str:
    """Replace `path` with what `produce` writes, or else leave it whole. Return the digest of the new content."""
    kind.check(path)
    real_path = os.path.realpath(path)  # a link stays a link
    folder, name = os.path.split(real_path)
    atomic.sweep(folder, re.escape(name[:64]))  # what killed writers left; their files are named by these characters
    hasher = blake3()
    try:
        with atomic.replacing(real_path, durable=True) as file:

            def write(data: bytes) -> None:
                hasher.update(data)
                file.write(data)

            produce(write)
    except OSError as error:
        raise BundleError(f"cannot write {path}: {error.strerror or error}") from None
    return hasher.hexdigest()
