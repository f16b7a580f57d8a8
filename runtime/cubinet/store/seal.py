"""An entry's name and bytes, which are the same in every store.

    v1/KK/KEY       "cubinet2", the payload's size in 8 bytes, BLAKE3(KEY + payload), a signature, the payload

The signature is a keyed BLAKE3 of KEY and all that precedes it, or zeros. So the head alone says how much to read, and
whether the writer had the secret. An entry with another first word is a miss.
"""

from __future__ import annotations

import os
import re
import struct

from blake3 import blake3

ENTRY_LIMIT = 1 << 30  # bytes
KEY_PATTERN = "[0-9a-f]{64}"

_MAGIC = b"cubinet2"
_SUMMARY = struct.Struct("<8sQ32s")  # the magic, the payload's size, and the digest
_SIGNATURE_BYTES = 32
HEAD = _SUMMARY.size + _SIGNATURE_BYTES  # the bytes that precede the payload


def entry_name(key: str) -> str:
    """Return the path of an entry within a store. Only a real key is taken, so that no name can lead outside."""
    if not re.fullmatch(KEY_PATTERN, key):
        raise ValueError(f"not a key: {key!r}")
    return f"v1/{key[:2]}/{key}"


def _summary(key: str, payload: bytes | memoryview) -> bytes:
    """Return the part of an entry that precedes its signature."""
    hasher = blake3(key.encode())
    hasher.update(payload)
    return _SUMMARY.pack(_MAGIC, len(payload), hasher.digest())


def _signature(key: str, summary: bytes, secret: str) -> bytes:
    """Return the signature of an entry. A keyed BLAKE3 needs 32 bytes, so they are first derived from `secret`."""
    signing_key = blake3(os.fsencode(secret), derive_key_context="cubinet shared store 1").digest()
    return blake3(key.encode() + summary, key=signing_key).digest()


def seal(key: str, payload: bytes, secret: str = "") -> bytes:
    """Return the entry that holds `payload`, signed if there is a `secret`."""
    summary = _summary(key, payload)
    signature = _signature(key, summary, secret) if secret else bytes(_SIGNATURE_BYTES)
    return summary + signature + payload


def entry_size(head: bytes) -> int | None:
    """Return the size of the entry that starts with `head`, or None if no entry can."""
    if len(head) < HEAD:
        return None
    magic, payload_size, _ = _SUMMARY.unpack_from(head)
    size: int = HEAD + payload_size
    if magic != _MAGIC or size > ENTRY_LIMIT:
        return None
    return size


def is_signed(key: str, head: bytes, secret: str) -> bool:
    """Return whether the writer of the entry that starts with `head` had `secret`."""
    import hmac  # which loads OpenSSL, and only a shared store needs

    summary = head[: _SUMMARY.size]
    signature = head[_SUMMARY.size : HEAD]
    return hmac.compare_digest(signature, _signature(key, summary, secret))


def unseal(key: str, data: bytes) -> bytes | None:
    """Return an entry's payload, or None if it is damaged or belongs to another key. Its signature is not checked."""
    if len(data) < HEAD or not data.startswith(_summary(key, memoryview(data)[HEAD:])):
        return None
    return data[HEAD:]
