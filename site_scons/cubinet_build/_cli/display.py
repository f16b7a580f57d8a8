"""How commands show tables and warnings to people, and variants to programs."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence

from cubinet.model import Arch, Variant

Cells = Sequence[object]  # one row of a table


def warn(message: str) -> None:
    """Print a warning, apart from the command's result."""
    print(f"cubinet: warning: {message}", file=sys.stderr)


def table(header: Sequence[str], rows: Sequence[Cells], numeric_from: int | None = None) -> str:
    """Return aligned columns, with `-` for None. Those from `numeric_from` on are aligned to the right."""
    texts = [list(header)]
    for row in rows:
        texts.append(["-" if cell is None else str(cell) for cell in row])
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    aligners = [str.ljust for _ in header[:numeric_from]]
    aligners += [str.rjust for _ in header[len(aligners) :]]
    lines = []
    for row_texts in texts:
        cells = [align(text, width) for align, text, width in zip(aligners, row_texts, widths, strict=True)]
        lines.append("  ".join(cells).rstrip())
    return "\n".join(lines)


def under_heading(heading: Cells, rows: Iterable[Cells]) -> list[Cells]:
    """Return `rows` with the cells of `heading` before the first, and as many empty ones before each of the others."""
    headed: list[Cells] = []
    for row in rows:
        headed.append((*heading, *row))
        heading = [""] * len(heading)
    return headed


def describe(variant: Variant, archs: Iterable[Arch]) -> dict[str, object]:
    """Return a variant and its targets as --json shows them."""
    described: dict[str, object] = {
        "name": variant.entry.name,
        "params": variant.entry.params(variant.values),
        "key": variant.key,
        "archs": list(map(str, archs)),
    }
    if variant.entry.launcher:
        described["launcher"] = True
    if variant.entry.extension:
        described["extension"] = variant.entry.extension
    return described
