"""Keys: BLAKE3 over a record that can also be printed.

A record is a title line with a version, then one `label length:value` line per field, in UTF-8.
The lengths keep any two records apart, whatever their values hold.
"""

from __future__ import annotations

import json
from collections.abc import Iterable

from blake3 import blake3

Fields = Iterable[tuple[str, str]]  # labels and values

_BLOCK_BYTES = 1 << 17  # small enough to stay in the processor's cache


def record_lines(fields: Fields) -> bytes:
    """Return the lines of a record that follow its title."""
    text = "".join([f"{label} {len(value)}:{value}\n" for label, value in fields])
    return text.encode("utf-8", "surrogatepass")


def record(title: str, fields: Fields) -> bytes:
    """Return the bytes that a key is the digest of. `title` ends with a version, as in "catalogue 2"."""
    return f"cubinet {title}\n".encode() + record_lines(fields)


def record_key(title: str, fields: Fields) -> str:
    """Return the digest of a record."""
    return digest(record(title, fields))


def digest(data: bytes | memoryview) -> str:
    """Return the BLAKE3 digest of `data`, in 64 hex digits."""
    return blake3(data).hexdigest()


def file_digest(path: str) -> str:
    """Return the `digest` of a file's content, without holding all of it in memory."""
    hasher = blake3()
    with open(path, "rb", buffering=0) as file:
        while block := file.read(_BLOCK_BYTES):
            hasher.update(block)
    return hasher.hexdigest()


def to_json(value: object) -> bytes:
    """Return the one spelling of `value` that is hashed and stored."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
