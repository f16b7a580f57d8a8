"""An entry's name and bytes, which are the same in every store.

    v1/KK/KEY       "cubinet1", BLAKE3(KEY + payload), payload

A new layout takes a new folder, and so never meets old entries.
"""

from __future__ import annotations

import re

from blake3 import blake3

ENTRY_LIMIT = 1 << 30
KEY_PATTERN = "[0-9a-f]{64}"
_MAGIC = b"cubinet1"
_HEAD = len(_MAGIC) + 32


def entry_name(key: str) -> str:
    if not re.fullmatch(KEY_PATTERN, key):
        raise ValueError(f"not a key: {key!r}")
    return f"v1/{key[:2]}/{key}"


def _head(key: str, payload: bytes | memoryview) -> bytes:
    hasher = blake3(key.encode())
    hasher.update(payload)
    return _MAGIC + hasher.digest()


def seal(key: str, payload: bytes) -> bytes:
    """The entry that holds `payload`."""
    return _head(key, payload) + payload


def unseal(key: str, data: bytes) -> bytes | None:
    """The payload, unless the entry is damaged or belongs to another key."""
    return data[_HEAD:] if data[:_HEAD] == _head(key, memoryview(data)[_HEAD:]) else None
