"""A unit's gist: a digest of its preprocessed text, without what cannot change its code."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator

from ...base import digest

_MARKER = re.compile(rb'\n# \d+ (".*")([ \d]*)(?=\n)')
_OWN_FILE = re.compile(rb'"(\./)?\d+/')  # as a snapshot names them
_ASKS_FOR_PLACE = re.compile(rb"__builtin_(?:LINE|COLUMN|source_location)")  # which the preprocessor leaves alone
_RAW_STRING = re.compile(rb'R"(?=(([^\s()\\]{0,16})\((?s:.*?)\)\2".*))')  # and the rest of its last line
_LITERAL = re.compile(rb"""("(?:[^"\\\n]|\\.)*"\w*|'.*|\n#.*)""")  # or pragma. A ' may be a digit separator
_PUNCTUATION = [bytes([byte]) for byte in b"(){}[];,\0"]


def digest_preprocessed(texts: Iterable[bytes]) -> str:
    """Equal for two units only if the compiler would make the same code of them, given that it writes no line table."""
    return digest(b"".join(digest(b"\0".join(_essence(text))).encode() for text in texts))


def _essence(text: bytes) -> Iterator[bytes]:
    if _ASKS_FOR_PLACE.search(text):
        yield text
        return
    yield from (match[1] for match in _RAW_STRING.finditer(text))
    first, *rest = _MARKER.split(text)
    yield first
    # A marker's file shows in __builtin_FILE, and its flag 3 silences warnings. Its line number is dropped.
    pieces, own = zip(rest[::3], rest[1::3], rest[2::3], strict=True), []
    for (file, is_system), run in itertools.groupby(pieces, lambda piece: (piece[0], b"3" in piece[1])):
        body = b"".join([b"\n#", file, b" 3" * is_system, *(piece[2] for piece in run)])
        if _OWN_FILE.match(file):
            own.append(body)
        yield file if _OWN_FILE.match(file) else body
    yield from _squeezed(b"".join(own))


def _squeezed(text: bytes) -> Iterator[bytes]:
    """Without the spaces and line ends that a comment leaves, wherever they plainly join no two tokens."""
    parts = _LITERAL.split(text.replace(b"\n#", b"\n\0\n#"))
    yield from map(bytes.rstrip, parts[1::2])
    code = b" ".join(b'"\0'.join(parts[::2]).split())
    for mark in _PUNCTUATION:
        code = code.replace(b" " + mark, mark).replace(mark + b" ", mark)
    yield code
