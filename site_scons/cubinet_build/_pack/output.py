"""Publishes an output file, and knows whether the one on disk is current.

SCons never looks at an output, and after a kill it can call a wrong one up to date. So the store keeps a
receipt: the digest of the bytes that given inputs made.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from blake3 import blake3

from cubinet.base import BundleError, atomic, file_digest
from cubinet.store import LocalStore

Write = Callable[[bytes], object]


def publish(path: str, produce: Callable[[Write], object]) -> bytes:
    """Replaces `path` with what `produce` writes, or leaves it whole. Returns the receipt."""
    real = os.path.realpath(path)
    folder, name = os.path.split(real)
    if os.path.exists(real) and not os.path.isfile(real):
        raise BundleError(f"cannot write {path}: it is not a regular file")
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
