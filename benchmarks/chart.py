"""Draws the README's chart from the saved results. The same results give the same bytes."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from results import show

# Mid tones on no background, so that one file serves light and dark pages.
_INK, _FASTER, _SLOWER = "#768390", "#2a9d6f", "#d0782a"
_STYLE = {"svg.hashsalt": "cubinet", "font.family": "DejaVu Sans", "font.size": 10, "text.color": _INK}


def draw(records: list[dict[str, Any]], path: Path) -> None:
    """One bar for each headline row, from 1x to the ratio, on a logarithmic scale."""
    rows = [row for record in records for row in record["rows"] if row["headline"]]
    if not rows:
        return
    machines = [record["machine"] for record in records if any(row["headline"] for row in record["rows"])]
    caption = "; ".join(sorted({f"{one['cpu']}, {one['cores']} cores, nvcc {one['nvcc']}" for one in machines}))
    ratios = [row["theirs"] / row["ours"] for row in rows]
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        height = 0.6 * len(rows) + 0.45
        figure = Figure(figsize=(9, height))
        axes = figure.add_axes((0.44, 0.4 / height, 0.56, 1 - 0.45 / height), xscale="log")
        low, high = min(1, *ratios), max(2, *ratios)
        axes.set(xlim=(low / 1.05, high * (high / low) ** 0.5), ylim=(len(rows) - 0.5, -0.5))
        axes.set_axis_off()
        axes.axvline(1, color=_INK, linewidth=0.8)
        margin = {"x": -0.77, "transform": axes.get_yaxis_transform()}
        for place, (row, ratio) in enumerate(zip(rows, ratios, strict=True)):
            colour, word, factor = (_FASTER, "faster", ratio) if ratio >= 1 else (_SLOWER, "slower", 1 / ratio)
            axes.barh(place, ratio - 1, left=1, height=0.56, color=colour)
            axes.text(y=place - 0.04, s=row["work"], weight="bold", **margin)
            axes.text(y=place + 0.28, s=f"against {row['peer']}", size=9, **margin)
            end = max(1, ratio) * (high / low) ** 0.02
            verdict = f"{factor:.{0 if factor >= 10 else 1}f}\N{MULTIPLICATION SIGN} {word}"
            axes.text(end, place - 0.04, verdict, color=colour, weight="bold", size=11)
            axes.text(end, place + 0.28, f"{show(row['ours'])} against {show(row['theirs'])}", size=9)
        figure.text(
            0.009, 0.12 / height, f"Logarithmic scale. {caption}. Loads and launches on a stand-in driver.", size=8
        )
        path.parent.mkdir(exist_ok=True)
        figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})
