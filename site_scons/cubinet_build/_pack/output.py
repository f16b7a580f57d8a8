"""Publishes an output file, and knows whether the one on disk is current.

SCons never looks at an output, and after a kill it can call a wrong one up to date. So the store keeps a
receipt: the digest of the bytes that given inputs made.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import NamedTuple

from blake3 import blake3

from cubinet.base import ArgumentError, BundleError, Malformed, atomic, file_digest
from cubinet.formats import ROOT, ZipReader
from cubinet.store import LocalStore

Write = Callable[[bytes], object]


_HEAD = 1024  # bytes by which a file is first judged
_ZIP_HEADER = 30  # the bytes before a member's name


class Kind(NamedTuple):
    """What a command writes. It replaces no other file, but does replace a damaged one of its own."""

    what: str
    recognises: Callable[[str, bytes], bool]  # from a file's path and its first bytes

    def check(self, path: str) -> None:
        """Raises unless `path` is free, empty, or of this kind."""
        if not os.path.basename(path) or os.path.isdir(path):
            raise ArgumentError(f"the output '{path}' is a folder; name a file")
        if not os.path.exists(path):
            return
        if not os.path.isfile(path):
            raise BundleError(f"cannot write {path}: it is not a regular file")
        try:
            with open(path, "rb") as file:
                head = file.read(_HEAD)
            if not head or self.recognises(path, head):
                return
        except OSError as error:
            raise BundleError(f"will not overwrite {path}, which cannot be read: {error.strerror}") from None
        raise ArgumentError(f"will not overwrite {path}, which is no {self.what}; name another output, or delete it")


def _is_bundle(path: str, head: bytes) -> bool:
    """Either end of the file will do. A crash can leave only its first bytes, or zeros."""
    if head[_ZIP_HEADER:].startswith(ROOT.encode() + b'{"digest"'):
        return True
    try:
        return bool(ZipReader(path).locate(ROOT))
    except Malformed:
        stub = len(head) < 2 * _ZIP_HEADER and b"PK\3\4".startswith(head[:4])
        return path.endswith(".cubinet") and (stub or not any(head))


def _is_wheel(path: str, head: bytes) -> bool:
    """A whole one says what wrote it. A damaged one still starts as ours do."""
    import zipfile
    import zlib

    try:
        with zipfile.ZipFile(path) as wheel:
            for name in wheel.namelist():
                if name.endswith(".dist-info/WHEEL"):
                    with wheel.open(name) as member:
                        return b"\nGenerator: cubinet\n" in member.read(_HEAD)
            return False
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError):
        return b"PK\3\4\x14\0\0\0\x08\0\0\0!\0".startswith(head[:14])


BUNDLE = Kind("bundle", _is_bundle)
WHEEL = Kind("wheel that cubinet wrote", _is_wheel)


def publish(path: str, kind: Kind, produce: Callable[[Write], object]) -> bytes:
    """Replaces `path` with what `produce` writes, or leaves it whole. Returns the receipt."""
    kind.check(path)
    real = os.path.realpath(path)
    folder, name = os.path.split(real)
    atomic.sweep(folder, re.escape(name[:64]))
    hasher = blake3()
    try:
        with atomic.replacing(real, durable=True) as file:
            produce(lambda data: (hasher.update(data), file.write(data)))
    except OSError as error:
        raise BundleError(f"cannot write {path}: {error.strerror or error}") from None
    return hasher.hexdigest().encode()


def is_published(store: LocalStore, inputs: str, path: str) -> bool:
    """Whether `path` holds what the key `inputs` last made."""
    receipt = store.get(inputs)
    store.touch(inputs)
    try:
        return receipt is not None and os.path.isfile(path) and receipt == file_digest(path).encode()
    except OSError:
        return False
