"""Names, lists, paths and sizes, as people read and type them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from .errors import ArgumentError

_PREFIXES = ("", "K", "M", "G", "T")


def show_size(size: float) -> str:
    """`1.5 KiB` for 1536."""
    for prefix in _PREFIXES:
        if abs(size) < 1024 or prefix == _PREFIXES[-1]:
            break
        size /= 1024
    return f"{size:.1f} {prefix}iB" if prefix else f"{size:.0f} B"


def parse_size(text: str, what: str) -> int:
    """Every prefix is binary: 1G, 1GB and 1GiB are the same."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?([KMGT]?)(?:I?B)?", text.strip().upper())
    if not match:
        raise ArgumentError(f"{what} must be a size such as 500M or 10G, not '{text}'")
    return int(float(match[1]) * 1024 ** _PREFIXES.index(match[2]))


def suggest(word: str, choices: Iterable[str]) -> str:
    """The tail of a message about an unknown `word`: its likely spelling, else what exists."""
    import difflib

    known = sorted(choices)
    folded = {choice.lower(): choice for choice in known}
    if close := difflib.get_close_matches(word[:200].lower(), folded, n=1):
        return f"did you mean '{folded[close[0]]}'?"
    return f"expected one of: {abbreviate(known, 16)}" if known else "there are none"


def abbreviate(items: Iterable[object], limit: int = 4) -> str:
    """The first few of `items`, and a count of the rest."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def count(number: int, noun: str) -> str:
    """`1 kernel`, or `2,000 kernels`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def show_path(path: str) -> str:
    """`path` as a message gives it: relative if it is below the working folder."""
    try:
        relative = os.path.relpath(path)
    except (OSError, ValueError):
        return path
    return path if relative.startswith("..") else relative
