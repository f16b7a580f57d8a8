"""Restores the letters beyond ASCII in the names that nvcc's front end gives. It spells `größe` as `gr_u00f6_u00dfe`.

A name such as `mask_u1024` only looks like those, so a name is restored only if the sources have it.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable

_ESCAPE = re.compile(r"[_\\](?:u[0-9a-f]{4}|U[0-9a-f]{8})")
_ESCAPE_IN_SOURCE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|U(00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}))")
_IDENTIFIER = re.compile(r"(?:[\w$]|[^\0-\x7f])+")
_ESCAPED_IDENTIFIER = re.compile(r"[\w$\\]+")


class Identifiers:
    """The identifiers of some sources, which are read only if a name looks escaped."""

    def __init__(self, read_sources: Callable[[], Iterable[bytes]] = tuple) -> None:
        self._read_sources = read_sources

    def restored(self, text: str) -> str:
        """Return a name, or the spelling of a type, as the sources have it."""
        if not _ESCAPE.search(text):
            return text
        return _ESCAPED_IDENTIFIER.sub(lambda word: self._by_escaped.get(word[0].replace("\\", "_"), word[0]), text)

    @functools.cached_property
    def _by_escaped(self) -> dict[str, str]:
        words: set[str] = set()
        for source in self._read_sources():
            text = _ESCAPE_IN_SOURCE.sub(_letter, source.decode("utf-8", "replace"))
            words.update(_IDENTIFIER.findall(text))
        names = {"".join(map(_escaped, word)): word for word in sorted(words) if not word.isascii()}
        return {escaped: word for escaped, word in names.items() if escaped not in words}


def _letter(escape: re.Match[str]) -> str:
    return chr(int(escape[1] or escape[2], 16))


def _escaped(letter: str) -> str:
    if letter.isascii():
        return letter
    code = ord(letter)
    return f"_u{code:04x}" if code <= 0xFFFF else f"_U{code:08x}"
