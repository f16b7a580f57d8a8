"""C++ text as tokens, so that spacing never reaches a key."""

from __future__ import annotations

import functools
import re

from ..base import ArgumentError

LENGTH_LIMIT = 65536

_TOKEN = r"""(?x)
    (?:u8|[uUL])?R"([^\s()\\]{0,16})\([^\n\r]{0,512}?\)\1"\w*
  | (?:u8|[uUL])?(?:"(?:[^"\\\n\r]|\\[^\n\r])*"|'(?:[^'\\\n\r]|\\[^\n\r])+')\w*
  | \.?[0-9](?:[eEpP][+-]|'\w|[\w.])*
  | [\w$]+
  | <=>|<<=|\.\.\.|->\*|::|->|\+\+|--|<<|&&|\|\||\#\#|//|/\*|\.\*|[-+*/%^&|<=!]=|>>=|>=
  | \\["']  # or each would be tried as the start of a string
  | \S
"""
_FORBIDDEN = {
    "//": "a comment",
    "/*": "a comment",
    '"': "an unclosed quote",
    "'": "an unclosed quote",
    **dict.fromkeys(["\\", '\\"', "\\'"], "a backslash outside quotes"),
}


@functools.cache
def _token() -> re.Pattern[str]:
    return re.compile(_TOKEN)


def tokens(text: str) -> list[str]:
    return [match[0] for match in _token().finditer(text)]


def canonical(text: str) -> str:
    """`text` on one line, with a space only where two tokens would otherwise merge."""
    if len(text) > LENGTH_LIMIT:
        raise ArgumentError(f"a value is longer than the limit of {LENGTH_LIMIT:,} characters")
    if text.isidentifier() or text.isdecimal():
        return text
    parts: list[str] = []
    last = ""
    for token in tokens(text):
        if token in _FORBIDDEN or not token.replace("\t", " ").isprintable():
            raise ArgumentError(f"{text!r} holds {_FORBIDDEN.get(token, 'a control character')}")
        if last and (tokens(last + token) != [last, token] or last == token == "."):
            parts.append(" ")
        parts.append(token)
        last = token
    return "".join(parts)
