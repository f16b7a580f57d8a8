"""Draws the README's chart from the saved results. The same results give the same bytes."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from results import show

# Mid tones on no background, so that one file serves light and dark pages.
_INK = "#768390"
_FASTER = "#2a9d6f"
_SLOWER = "#d0782a"
_STYLE = {"svg.hashsalt": "cubinet", "font.family": "DejaVu Sans", "font.size": 10, "text.color": _INK}

# In inches.
_WIDTH = 9
_ROW_HEIGHT = 0.6
_MARGINS = 0.45  # above and below the bars, together
_BARS_BOTTOM = 0.4
_CAPTION_BOTTOM = 0.12

# A row has two lines of text. These are their distances below the middle of its bar, in rows.
_FIRST_LINE = -0.04
_SECOND_LINE = 0.28


def draw(records: list[dict[str, Any]], path: Path) -> None:
    """Write a chart with one bar for each headline row, best first, from 1x to its ratio, on a logarithmic scale."""
    rows = [row for record in records for row in record["rows"] if row["headline"]]
    if not rows:
        return
    rows.sort(key=_speed_up, reverse=True)
    ratios = [_speed_up(row) for row in rows]
    low = min(1, *ratios)
    high = max(2, *ratios)
    span = high / low  # on a logarithmic scale, a share of the width is a power of this
    height = _ROW_HEIGHT * len(rows) + _MARGINS
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        figure = Figure(figsize=(_WIDTH, height))
        # The names are to the left of the axes, and the figures in the room that is left to the right of the bars.
        axes = figure.add_axes((0.44, _BARS_BOTTOM / height, 0.56, 1 - _MARGINS / height), xscale="log")
        axes.set(xlim=(low / 1.05, high * span**0.5), ylim=(len(rows) - 0.5, -0.5))
        axes.set_axis_off()
        axes.axvline(1, color=_INK, linewidth=0.8)
        for position, row in enumerate(rows):
            _draw_row(axes, position, row, gap=span**0.02)
        figure.text(0.009, _CAPTION_BOTTOM / height, _caption(records), size=8)
        path.parent.mkdir(exist_ok=True)
        figure.savefig(path, transparent=True, metadata={"Date": None, "Creator": None})


def _speed_up(row: dict[str, Any]) -> float:
    """Return how many times faster cubinet is than the row's peer. Below 1, it is slower."""
    return row["theirs"] / row["ours"]


def _draw_row(axes: Axes, position: int, row: dict[str, Any], gap: float) -> None:
    """Draw a row's bar, with its name to the left and its figures to the right, a factor of `gap` past its end."""
    ratio = _speed_up(row)
    if ratio >= 1:
        colour = _FASTER
        verdict = f"{_factor(ratio)} faster"
    else:
        colour = _SLOWER
        verdict = f"{_factor(1 / ratio)} slower"
    axes.barh(position, ratio - 1, left=1, height=0.56, color=colour)

    left_edge = {"x": -0.77, "transform": axes.get_yaxis_transform()}  # in widths of the axes
    axes.text(y=position + _FIRST_LINE, s=row["work"], weight="bold", **left_edge)
    axes.text(y=position + _SECOND_LINE, s=f"against {row['peer']}", size=9, **left_edge)

    past_bar = max(1, ratio) * gap
    axes.text(past_bar, position + _FIRST_LINE, verdict, color=colour, weight="bold", size=11)
    axes.text(past_bar, position + _SECOND_LINE, f"{show(row['ours'])} against {show(row['theirs'])}", size=9)


def _factor(ratio: float) -> str:
    """Return a ratio with a multiplication sign, and with a decimal only if it is below ten."""
    decimals = 0 if ratio >= 10 else 1
    return f"{ratio:.{decimals}f}\N{MULTIPLICATION SIGN}"


def _caption(records: list[dict[str, Any]]) -> str:
    """Return the line under the chart, which names each machine that a headline row was measured on."""
    machines = set()
    for record in records:
        if any(row["headline"] for row in record["rows"]):
            machines.add("{cpu}, {cores} cores, nvcc {nvcc}".format(**record["machine"]))
    return f"Logarithmic scale. {'; '.join(sorted(machines))}. Loads and launches on a stand-in driver."
