"""Sizes and tables, as people read and type them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from cubinet._errors import ArgumentError

_PREFIXES = ("", "K", "M", "G", "T")


def show_size(size: float) -> str:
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


def table(header: Sequence[str], rows: Sequence[Sequence[object]], numeric_from: int | None = None) -> str:
    """Aligned columns. Those from `numeric_from` on are aligned to the right."""
    cells = [list(header), *(["-" if cell is None else str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    left = len(header) if numeric_from is None else numeric_from
    return "\n".join(
        "  ".join(
            cell.ljust(widths[at]) if at < left else cell.rjust(widths[at]) for at, cell in enumerate(row)
        ).rstrip()
        for row in cells
    )
