"""How commands show tables and warnings to people, and variants to programs."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Sequence

from cubinet.model import Arch, Variant

from .._terminal import Cells, Heading, Page, Row, Style, Styled, with_severities

__all__ = [
    "Cells",
    "Heading",
    "Row",
    "Styled",
    "describe",
    "grouped_table",
    "page_width",
    "paint",
    "paragraph",
    "table",
    "under_heading",
    "warn",
]


def warn(message: str) -> None:
    """Print a warning, apart from the command's result."""
    print(with_severities(f"cubinet: warning: {message}", sys.stderr), file=sys.stderr)


def page_width() -> int:
    """Return the columns that a result should fit."""
    return Page(sys.stdout).width


def table(header: Sequence[str], rows: Sequence[Row], numeric_from: int | None = None) -> str:
    """Return columns that fit the width, with `-` for None. Those from `numeric_from` on are aligned to the right."""
    return Page(sys.stdout).table(header, rows, numeric_from)


def grouped_table(groups: str, header: Sequence[str], rows: Sequence[Row], numeric_from: int) -> str:
    """Return a table whose rows are indented under headings. `groups` says what those are, above the `header`."""
    indented: list[Row] = []
    for row in rows:
        indented.append(row if isinstance(row, Heading) else (f"  {row[0]}", *row[1:]))
    return f"{paint(groups, 'faint')}\n{table((f'  {header[0]}', *header[1:]), indented, numeric_from)}"


def paragraph(text: str, style: Style | None = None) -> str:
    """Return sentences of a result. A terminal gets them wrapped, and in the colour of `style`."""
    return Page(sys.stdout).paragraph(text, style)


def paint(text: str, style: Style) -> str:
    """Return some words of a result, which a terminal gets in the colour of `style`."""
    return Page(sys.stdout).paint(text, style)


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
