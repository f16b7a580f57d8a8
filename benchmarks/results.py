"""A benchmark's figures: how they are judged, printed and kept."""

from __future__ import annotations

import importlib.metadata
import json
import platform
import re
from pathlib import Path
from typing import Any, NamedTuple

from bench import HERE, Bench

FILE = HERE / "results.json"
_PACKAGES = ("cubinet", "distributed", "ninja", "numpy", "nvidia-cutlass", "pycuda", "sccache", "scons")


class Row(NamedTuple):
    """Less is better on both sides. A row has at most one bar."""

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
        if self.faster:
            return self.ours * self.faster <= self.theirs
        if self.times:
            return self.ours <= self.times * self.theirs
        return None if self.limit is None else self.ours <= self.limit

    def cells(self) -> list[str]:
        ratio = bar = ""
        if self.faster:
            ratio, bar = f"{self.theirs / self.ours:.1f}x faster", f">= {self.faster:g}x faster"
        elif self.theirs:
            ratio, bar = f"{self.ours / self.theirs:.2f}x", f"<= {self.times:g}x" if self.times else ""
        elif self.limit is not None:
            bar = f"<= {show(self.limit, self.unit)}"
        theirs = "" if self.theirs is None else show(self.theirs, self.unit)
        verdict = {True: "met", False: "MISSED", None: ""}[self.met]
        return [self.work, show(self.ours, self.unit), self.peer, theirs, ratio, bar, verdict]


Times = tuple[float, float]  # by the clock, and of the processor


def timed_rows(work: str, ours: Times, peer: str, theirs: Times, wall: Any = None, cpu: Any = None) -> list[Row]:
    """A row for each of the two times. `wall` and `cpu` have their other fields."""
    return [
        Row(work, ours[0], peer, theirs[0], **wall or {}),
        Row(f"{work}: processor time", ours[1], peer, theirs[1], **cpu or {}),
    ]


def show(value: float, unit: str = "seconds") -> str:
    if unit == "bytes":
        return f"{value / 2**20:,.0f} MiB" if value >= 10 << 20 else f"{value / 2**10:,.0f} KiB"
    if unit == "count":
        return f"{value:,}"
    scale, name = (1, "s") if abs(value) >= 1 else (1e3, "ms") if abs(value) >= 1e-3 else (1e6, "µs")
    value *= scale
    return f"{value:.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f} {name}"


def table(rows: list[Row]) -> str:
    lines = [["work", "cubinet", "peer", "its figure", "ratio", "bar", ""], *(row.cells() for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    layout = "  ".join(f"{{:{side}{width}}}" for side, width in zip("<><>><<", widths, strict=True))
    return "\n".join(layout.format(*line).rstrip() for line in lines)


def machine(bench: Bench) -> dict[str, Any]:
    model = re.search(r"(?m)^model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": bench.jobs,
        "python": platform.python_version(),
        "nvcc": bench.toolchain["nvcc"]["version"],
        "host compiler": bench.toolchain["host"]["version"],
        **{name: importlib.metadata.version(name) for name in _PACKAGES},
    }


def load() -> dict[str, Any]:
    return json.loads(FILE.read_text("utf-8")) if FILE.exists() else {}


def save(name: str, method: str, measured_on: dict[str, Any], rows: list[Row]) -> None:
    """Replaces one benchmark's record. Each names its machine, since the others may come from another."""

    def record(row: Row) -> dict[str, Any]:
        fields = {**row._asdict(), "met": row.met}
        return {
            key: float(f"{value:.4g}") if isinstance(value, float) else value
            for key, value in fields.items()
            if value not in (None, "")
        }

    results = load() | {name: {"method": method, "machine": measured_on, "rows": list(map(record, rows))}}
    FILE.write_text(json.dumps(dict(sorted(results.items())), indent=1, ensure_ascii=False) + "\n", "utf-8")
