"""`cubinet misses`: turns miss logs into an `extend` manifest."""

from __future__ import annotations

import os
from argparse import Namespace
from collections import Counter
from typing import NamedTuple

from cubinet.base import ArgumentError, Malformed, abbreviate, count
from cubinet.formats import misses as miss_log
from cubinet.model import OLDEST_DRIVER, cuda_version, driver_name, parse_arch

from .._manifest import cxx_text, decode_text, load_yaml
from .._pack import Kind, publish
from .._scan import flow_text
from .display import paragraph, table, warn
from .result import Result

_SIGNATURE = "# Written by `cubinet misses`"  # only a file that starts so is overwritten
_HEADER = f"{_SIGNATURE}, which keeps these rows when it runs again, but no comments."
_MANIFEST = Kind("manifest that `cubinet misses` wrote", lambda _, head: decode_text(head).startswith(_SIGNATURE))
_RECORD_STARTS = ('{"format":', '{"failed":', '{"driver":')  # a line that starts so was a record before its damage
_DAMAGED_LINES_SHOWN = 4

_MissedVariant = tuple[str, tuple[tuple[str, str], ...]]  # an entry's name, and its parameters in sorted order


class _Gap(NamedTuple):
    """Why a kind of machine had no image. The log's format describes the fields, which are empty or 0 if absent."""

    gpu: str
    target: str
    needs: int
    driver: int

    def advice(self, entries: str) -> str:
        """Return a line that says what is wrong for these entries, and what to do."""
        if not self.driver and not self.target:
            return f"missing architecture: no image of {entries} runs on {self.gpu}; add it to archs"
        if not self.driver:
            return (
                f"unused target: {self.target} of {entries} did not serve on {self.gpu}; "
                "either the driver refused it, or 'exclude' leaves the variant out"
            )
        problem = f"old driver: no image of {entries} runs on {self.gpu} under {driver_name(self.driver)}"
        target = parse_arch(self.target or self.gpu)
        if not self.target:
            return f"{problem}; add {target.virtual} to archs"
        upgrade = f"upgrade to {driver_name(self.needs)}"
        if target.ptx or self.driver < OLDEST_DRIVER:
            return f"{problem}; {upgrade}"
        return f"{problem}; add {target.virtual} to archs, or {upgrade}"

    def as_json(self) -> dict[str, str | None]:
        """Return it as --json shows it."""
        return {
            "target": self.target or None,
            "driver": cuda_version(self.driver) if self.driver else None,
            "needs": cuda_version(self.needs) if self.needs else None,
        }


class _Tally:
    """The counts of what some logs hold."""

    def __init__(self) -> None:
        self.variants: Counter[_MissedVariant] = Counter()  # how often each was not in the bundle
        self.failures: Counter[_MissedVariant] = Counter()  # how often each did not compile
        self.entries_by_gpu: dict[str, Counter[str]] = {}  # how often each entry had no image for the GPU
        self.entries_by_gap: dict[_Gap, set[str]] = {}
        self.damaged_lines = 0

    def add_log(self, path: str) -> None:
        """Count the records of one log. A writer that was killed can leave half a line, so that is only a warning."""
        first_damaged: list[int] = []
        damaged = 0
        is_log = False
        try:
            for number, line in enumerate(miss_log.lines(path), 1):
                if not line.strip():
                    continue
                try:
                    self._add(miss_log.decode(line))
                    is_log = True
                except miss_log.NewerFormat:
                    raise ArgumentError(f"{path}:{number}: this record has a newer format; upgrade cubinet") from None
                except Malformed:
                    is_log = is_log or line.startswith(_RECORD_STARTS)
                    damaged += 1
                    if damaged <= _DAMAGED_LINES_SHOWN:
                        first_damaged.append(number)
        except OSError as error:
            raise ArgumentError(f"{path}: cannot read the miss log: {error.strerror}") from None
        if damaged and not is_log:
            raise ArgumentError(f"{path}: not a miss log; the runtime writes one where CUBINET_MISSES points")
        if damaged:
            self.damaged_lines += damaged
            _warn_of_damage(path, damaged, first_damaged)

    def _add(self, miss: miss_log.Miss) -> None:
        """Count one record."""
        variant = miss.name, tuple(sorted(miss.params.items()))
        if miss.failed:
            self.failures[variant] += 1
        if "variant" in miss.missing:
            self.variants[variant] += 1
        if "arch" in miss.missing:
            self.entries_by_gpu.setdefault(miss.gpu, Counter())[miss.name] += 1
            gap = _Gap(miss.gpu, miss.target or "", miss.needs or 0, miss.driver or 0)
            self.entries_by_gap.setdefault(gap, set()).add(miss.name)

    def take_out_failed(self) -> list[_MissedVariant]:
        """Remove and return the variants that failed to compile each time they were missed. They would fail a build."""
        failed = [variant for variant, times in self.failures.items() if 0 < self.variants[variant] <= times]
        for variant in failed:
            del self.variants[variant]
        return failed


def misses(arguments: Namespace) -> Result:
    """Add a row to the manifest for each variant that the logs miss, and report the missing architectures."""
    path = arguments.output
    _MANIFEST.check(path)
    tally = _Tally()
    for log in arguments.logs:
        tally.add_log(log)
    failed = tally.take_out_failed()
    earlier = _existing_rows(path)  # once a row is built it is no longer missed, so these must be kept
    rows = earlier | tally.variants.keys()
    publish(path, _MANIFEST, lambda write: write(_manifest_text(rows).encode()))
    new_count = len(rows) - len(earlier)
    last_line = f"{path}: {count(len(rows), 'row')}, {new_count:,} new; build it with your other manifests"
    return Result(_as_json(path, tally, failed), lambda: "\n".join([*_report_lines(tally, failed), last_line]))


def _warn_of_damage(path: str, damaged: int, first_numbers: list[int]) -> None:
    """Say how many lines of a log were skipped, and where the first are."""
    where = abbreviate(first_numbers)
    if damaged > len(first_numbers):
        where += f" and {damaged - len(first_numbers):,} more"
    warn(f"{path}: skipped {count(damaged, 'damaged line')}: {where}")


def _as_json(path: str, tally: _Tally, failed: list[_MissedVariant]) -> dict[str, object]:
    """Return what the logs hold, as --json shows it."""
    variants = []
    for (name, params), times in tally.variants.most_common():
        variants.append({"name": name, "params": dict(params), "count": times})
    archs = []
    for gpu, entries in sorted(tally.entries_by_gpu.items()):
        arch = {"arch": gpu, "entries": sorted(entries), "count": entries.total()}
        causes = [
            gap.as_json() for gap in sorted(tally.entries_by_gap) if gap.gpu == gpu and (gap.target or gap.driver)
        ]
        if causes:
            arch["causes"] = causes
        archs.append(arch)
    return {
        "manifest": path,
        "variants": variants,
        "failed": [{"name": name, "params": dict(params)} for name, params in failed],
        "damaged": tally.damaged_lines,
        "archs": archs,
    }


def _report_lines(tally: _Tally, failed: list[_MissedVariant]) -> list[str]:
    """Return what the logs hold, for people."""
    lines = []
    if tally.variants:
        rows = [(_label(variant), times) for variant, times in tally.variants.most_common()]
        lines += [table(("variant", "misses"), rows, numeric_from=1), ""]
    for gap, entries in sorted(tally.entries_by_gap.items()):
        lines.append(paragraph(gap.advice(abbreviate(sorted(entries)))))
    lines += [f"left out, as it did not compile: {_label(variant)}" for variant in failed]
    return lines


def _label(variant: _MissedVariant) -> str:
    """Return a variant as in `scale(N=1, T=int)`."""
    name, params = variant
    assignments = [f"{key}={value}" for key, value in params]
    return f"{name}({', '.join(assignments)})"


def _existing_rows(path: str) -> set[_MissedVariant]:
    """Return the rows that an earlier run wrote to `path`."""
    if not os.path.exists(path) or not os.path.getsize(path):
        return set()
    fields = load_yaml(path, path).fields("the manifest", ("version", "extend"))
    if "extend" not in fields:
        return set()
    existing = set()
    for name, rows in fields["extend"].pairs("extend"):
        for row in rows.items():
            params = [(key.value, cxx_text(value, key.value, may_be_empty=True)) for key, value in row.pairs("a row")]
            existing.add((name.value, tuple(sorted(params))))
    return existing


def _manifest_text(rows: set[_MissedVariant]) -> str:
    """Return an `extend` manifest with a line for each row, in sorted order."""
    lines = [_HEADER, "version: 1", "extend:" if rows else "extend: {}"]
    previous_name = None
    for name, params in sorted(rows):
        if name != previous_name:
            lines.append(f"  {flow_text(name)}:")
            previous_name = name
        lines.append(f"    - {flow_text(dict(params))}")
    return "\n".join(lines) + "\n"
