"""Splits C++ text into tokens, and joins them in one way, so that spacing never reaches a key."""

from __future__ import annotations

import functools
import re

from ..base import ArgumentError

LENGTH_LIMIT = 65536

# `>>` is two tokens, since it may close two lists of template arguments.
_TOKEN = (
    r"""(?:u8|[uUL])?R"([^\s()\\]{0,16})\([^\n\r]{0,512}?\)\1"\w*"""  # a raw string: R"x(a"b)x"
    r"""|(?:u8|[uUL])?(?:"(?:[^"\\\n\r]|\\[^\n\r])*"|'(?:[^'\\\n\r]|\\[^\n\r])+')\w*"""  # "a\"b" or L'c'
    r"|\.?[0-9](?:[eEpP][+-]|'\w|[\w.])*"  # a number: 1'000u or .5e-3f
    r"|[\w$]+"  # a name
    r"|<=>|<<=|\.\.\.|->\*|::|->|\+\+|--|<<|&&|\|\||##|//|/\*|\.\*|[-+*/%^&|<=!]=|>>=|>="  # a long operator
    r"""|\\["']"""  # an escaped quote outside a string, or each would be tried as the start of one
    r"|\S"
)
# The tokens that could swallow the text which a value is put into.
_FORBIDDEN = {
    "//": "a comment",
    "/*": "a comment",
    '"': "an unclosed quote",
    "'": "an unclosed quote",
    "\\": "a backslash outside quotes",
    '\\"': "a backslash outside quotes",
    "\\'": "a backslash outside quotes",
}


@functools.cache
def _token_pattern() -> re.Pattern[str]:
    """Compile the pattern at its first use. Most bundle hits have only names and numbers, and never need it."""
    return re.compile(_TOKEN)


def tokens(text: str) -> list[str]:
    """Return the tokens of `text`."""
    return [match[0] for match in _token_pattern().finditer(text)]


def canonical(text: str) -> str:
    """Return `text` on one line, with a space only where two tokens would otherwise merge."""
    if len(text) > LENGTH_LIMIT:
        raise ArgumentError(f"a value is longer than the limit of {LENGTH_LIMIT:,} characters")
    if text.isidentifier() or text.isdecimal():
        return text
    parts: list[str] = []
    previous = ""
    for token in tokens(text):
        if token in _FORBIDDEN or not token.replace("\t", " ").isprintable():
            raise ArgumentError(f"{text!r} holds {_FORBIDDEN.get(token, 'a control character')}")
        # Two dots stay apart as they are, but a third would make them `...`.
        if previous and (tokens(previous + token) != [previous, token] or previous == token == "."):
            parts.append(" ")
        parts.append(token)
        previous = token
    return "".join(parts)
