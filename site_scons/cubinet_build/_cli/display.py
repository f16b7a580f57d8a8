"""Tables, as people read them."""

from __future__ import annotations

from collections.abc import Sequence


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
