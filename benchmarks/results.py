"""A benchmark's figures: how they are judged, printed and kept."""

from __future__ import annotations

import importlib.metadata
import json
import platform
import re
from pathlib import Path
from typing import Any, NamedTuple

import cubinet
from bench import HERE, Bench, Times

FILE = HERE / "results.json"
_PACKAGES = ("distributed", "ninja", "numpy", "nvidia-cutlass", "pycuda", "sccache", "scons")
_CPU_MODEL = re.compile(r"^model name\s*: (.*)", re.MULTILINE)  # in /proc/cpuinfo: "model name : AMD EPYC 9R14"
_KIB = 2**10
_MIB = 2**20
_VERDICTS = {True: "met", False: "MISSED", None: ""}
# Each column's heading, and how it is aligned.
_COLUMNS = {
    "work": str.ljust,
    "cubinet": str.rjust,
    "peer": str.ljust,
    "its figure": str.rjust,
    "ratio": str.rjust,
    "bar": str.ljust,
    "": str.ljust,  # the verdict
}


class Measurement(NamedTuple):
    """One row of results: cubinet's figure, perhaps a peer's, and at most one bar. Less is better on both sides."""

    work: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    unit: str = "seconds"  # or "bytes" or "count"
    faster: float | None = None  # the least that theirs / ours may be
    times: float | None = None  # the most that ours / theirs may be
    limit: float | None = None  # the most that ours may be
    headline: bool = False  # whether the chart shows it

    @property
    def met(self) -> bool | None:
        """Whether the bar is met, or None if there is no bar."""
        if self.faster:
            return self.ours * self.faster <= self.theirs
        if self.times:
            return self.ours <= self.times * self.theirs
        if self.limit is not None:
            return self.ours <= self.limit
        return None

    def cells(self) -> list[str]:
        """Return the text of each column of the printed table."""
        ours = show(self.ours, self.unit)
        theirs = "" if self.theirs is None else show(self.theirs, self.unit)
        return [self.work, ours, self.peer, theirs, self._ratio_text(), self._bar_text(), _VERDICTS[self.met]]

    def _ratio_text(self) -> str:
        """Return the ratio of the two figures, the same way round as the bar has it."""
        if self.faster:
            return f"{self.theirs / self.ours:.1f}x faster"
        if self.theirs:
            return f"{self.ours / self.theirs:.2f}x"
        return ""

    def _bar_text(self) -> str:
        """Return the bar as an inequality, or "" if there is none."""
        if self.faster:
            return f">= {self.faster:g}x faster"
        if self.times:
            return f"<= {self.times:g}x"
        if self.limit is not None:
            return f"<= {show(self.limit, self.unit)}"
        return ""


def timed_rows(
    work: str, ours: Times, peer: str, theirs: Times, wall: Any = None, cpu: Any = None
) -> list[Measurement]:
    """Return a row for the wall time and one for the processor time.

    `wall` and `cpu` are dicts with more fields for each, such as its bar.
    """
    return [
        Measurement(work, ours.wall, peer, theirs.wall, **(wall or {})),
        Measurement(f"{work}: processor time", ours.cpu, peer, theirs.cpu, **(cpu or {})),
    ]


def show(value: float, unit: str = "seconds") -> str:
    """Return a figure as people read it, such as "1.25 ms" or "640 KiB"."""
    if unit == "count":
        return f"{value:,}"
    if unit == "bytes":
        if value >= 10 * _MIB:
            return f"{value / _MIB:,.0f} MiB"
        return f"{value / _KIB:,.0f} KiB"
    if abs(value) >= 1:
        return f"{_three_digits(value)} s"
    if abs(value) >= 1e-3:
        return f"{_three_digits(value * 1e3)} ms"
    return f"{_three_digits(value * 1e6)} µs"


def _three_digits(value: float) -> str:
    """Format a number with as many decimals as make three digits: 123, 12.3 or 1.23."""
    if abs(value) >= 100:
        return f"{value:.0f}"
    if abs(value) >= 10:
        return f"{value:.1f}"
    return f"{value:.2f}"


def table(rows: list[Measurement]) -> str:
    """Return the rows as aligned text, under their headings."""
    grid = [list(_COLUMNS), *(row.cells() for row in rows)]
    columns = []
    for align, cells in zip(_COLUMNS.values(), zip(*grid, strict=True), strict=True):
        width = max(len(cell) for cell in cells)
        columns.append([align(cell, width) for cell in cells])
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))


def machine(bench: Bench) -> dict[str, Any]:
    """Describe the processor and the software that the figures are measured with."""
    model = _CPU_MODEL.search(Path("/proc/cpuinfo").read_text())
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": bench.jobs,
        "python": platform.python_version(),
        "nvcc": bench.toolchain["nvcc"]["version"],
        "host compiler": bench.toolchain["host"]["version"],
        "cubinet": cubinet.__version__,  # an editable install's metadata may be older
        **{name: importlib.metadata.version(name) for name in _PACKAGES},
    }


def load() -> dict[str, Any]:
    """Return the saved records, by the benchmark's name."""
    if not FILE.exists():
        return {}
    return json.loads(FILE.read_text("utf-8"))


def save(name: str, method: str, measured_on: dict[str, Any], rows: list[Measurement]) -> None:
    """Replace one benchmark's record. Each names its machine, since the others may come from another."""
    records = load()
    records[name] = {"method": method, "machine": measured_on, "rows": [_saved_fields(row) for row in rows]}
    text = json.dumps(dict(sorted(records.items())), indent=1, ensure_ascii=False)
    FILE.write_text(text + "\n", "utf-8")


def _saved_fields(row: Measurement) -> dict[str, Any]:
    """Return the fields of a row that are set, with its figures rounded to four digits."""
    saved = {}
    for name, value in {**row._asdict(), "met": row.met}.items():
        if isinstance(value, float):
            saved[name] = float(f"{value:.4g}")
        elif value not in (None, ""):
            saved[name] = value
    return saved
