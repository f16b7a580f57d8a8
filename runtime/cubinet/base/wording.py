"""Names, lists, paths and sizes, as people read and type them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from .errors import ArgumentError

_PREFIXES = ("", "K", "M", "G", "T")
_SIZE_PATTERN = r"([0-9]{1,15}(?:\.[0-9]+)?) ?([KMGT]?)(?:I?B)?"  # 500, 500M, 10GB or 1.5 GIB
_COMPARED_LENGTH = 200  # of an unknown word, since comparing a huge one is slow
_LISTED_CHOICES = 16
_LINE_WIDTH = 100


def show_size(size: float) -> str:
    """Return a number of bytes with a unit, such as `1.5 KiB` for 1536."""
    for prefix in _PREFIXES:
        if abs(size) < 1024 or prefix == _PREFIXES[-1]:
            break
        size /= 1024
    if not prefix:
        return f"{size:.0f} B"
    return f"{size:.1f} {prefix}iB"


def parse_size(text: str, what: str) -> int:
    """Return the bytes in a size, which an error calls `what`. Every prefix is binary: 1G, 1GB and 1GiB are equal."""
    match = re.fullmatch(_SIZE_PATTERN, text.strip().upper())
    if not match:
        raise ArgumentError(f"{what} must be a size such as 500M or 10G, not '{text}'")
    number, prefix = match.groups()
    return int(float(number) * 1024 ** _PREFIXES.index(prefix))


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return the end of a message about an unknown `word`: its likely spelling, or else the `choices`."""
    import difflib

    known = sorted(choices)
    if not known:
        return "there are none"
    by_lower_case = {choice.lower(): choice for choice in known}
    closest = difflib.get_close_matches(word[:_COMPARED_LENGTH].lower(), by_lower_case, n=1)
    if closest:
        return f"did you mean '{by_lower_case[closest[0]]}'?"
    return f"expected one of: {abbreviate(known, _LISTED_CHOICES)}"


def abbreviate(items: Iterable[object], limit: int = 4) -> str:
    """List the first `limit` of `items`, and count the rest, as in `a, b, c, d and 3 more`."""
    texts = [str(item) for item in items]
    listed = ", ".join(texts[:limit])
    if len(texts) > limit:
        return f"{listed} and {len(texts) - limit} more"
    return listed


def with_reasons(heading: str, reasons: Iterable[str], remedy: str | None = None) -> str:
    """Return an error's text: the heading, the reasons on as few short lines as will hold them, and any remedy."""
    lines: list[str] = []
    for reason in dict.fromkeys(reasons):
        if lines and len(f"{lines[-1]}; {reason}") <= _LINE_WIDTH:
            lines[-1] += f"; {reason}"
        else:
            lines.append(f"  {reason}")
    if remedy:
        lines.append(f"To fix it: {remedy}")
    return "\n".join([f"{heading}:", *lines])


def count(number: int, noun: str) -> str:
    """Return a number with its noun, such as `1 kernel` or `2,000 kernels`."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {noun}s"


def show_path(path: str) -> str:
    """Return `path` as a message gives it: relative if it is below the working folder."""
    try:
        relative = os.path.relpath(path)
    except (OSError, ValueError):  # the working folder has been deleted, or the path is empty
        return path
    return path if relative.startswith("..") else relative
