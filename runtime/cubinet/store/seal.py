"""An entry's name and bytes, which are the same in every store.

    v1/KK/KEY       "cubinet2", the payload's size in 8 bytes, BLAKE3(KEY + payload), a signature, the payload

The signature is a keyed BLAKE3 of KEY and all that precedes it, or zeros. So the head alone says how much to read, and
whether the writer had the secret. An entry with another first word is a miss.
"""

from __future__ import annotations

import hmac
import os
import re
import struct

from blake3 import blake3

ENTRY_LIMIT = 1 << 30
KEY_PATTERN = "[0-9a-f]{64}"
_MAGIC = b"cubinet2"
_SIGNED = struct.Struct("<8sQ32s")
HEAD = _SIGNED.size + 32


def entry_name(key: str) -> str:
    if not re.fullmatch(KEY_PATTERN, key):
        raise ValueError(f"not a key: {key!r}")
    return f"v1/{key[:2]}/{key}"


def _summary(key: str, payload: bytes | memoryview) -> bytes:
    hasher = blake3(key.encode())
    hasher.update(payload)
    return _SIGNED.pack(_MAGIC, len(payload), hasher.digest())


def _signature(key: str, summary: bytes, secret: str) -> bytes:
    derived = blake3(os.fsencode(secret), derive_key_context="cubinet shared store 1").digest()
    return blake3(key.encode() + summary, key=derived).digest()


def seal(key: str, payload: bytes, secret: str = "") -> bytes:
    """The entry that holds `payload`."""
    summary = _summary(key, payload)
    return summary + (_signature(key, summary, secret) if secret else bytes(32)) + payload


def entry_size(head: bytes) -> int | None:
    """The size of the entry that starts with these `HEAD` bytes, if one can."""
    magic, size, _ = _SIGNED.unpack_from(head)
    return HEAD + size if magic == _MAGIC and HEAD + size <= ENTRY_LIMIT else None


def is_signed(key: str, head: bytes, secret: str) -> bool:
    """Whether the entry's writer had `secret`."""
    return hmac.compare_digest(head[_SIGNED.size : HEAD], _signature(key, head[: _SIGNED.size], secret))


def unseal(key: str, data: bytes) -> bytes | None:
    """The payload, unless the entry is damaged or belongs to another key."""
    return data[HEAD:] if len(data) >= HEAD and data.startswith(_summary(key, memoryview(data)[HEAD:])) else None
