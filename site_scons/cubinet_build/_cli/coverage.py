"""`cubinet coverage`: shows what each GPU would run, by the runtime's own selection."""

from __future__ import annotations

import re
from argparse import Namespace
from collections import Counter
from typing import NamedTuple

from cubinet.base import ArgumentError, abbreviate, count
from cubinet.formats import BundleReader, Placement, driver_needs, select_placements
from cubinet.model import (
    OLDEST_DRIVER,
    Arch,
    Entry,
    cuda_of_release,
    cuda_version,
    dotted,
    driver_for_gpu,
    driver_name,
    host_requirements,
)

from .._manifest import split_targets
from .._terminal import Style
from .display import Cells, Styled, paragraph, table, under_heading
from .result import Result, for_each_bundle

# The products of each compute capability. These are checked unless --gpu is given.
_CURRENT_GPUS = {
    75: ("T4", "RTX 20"),
    80: ("A100", "A30"),
    86: ("A10", "A10G", "A40", "RTX 30"),
    87: ("Jetson Orin",),
    89: ("L4", "L40", "L40S", "RTX 40"),
    90: ("H100", "H200", "GH200"),
    100: ("B200", "GB200"),
    103: ("B300", "GB300"),
    110: ("Jetson Thor",),
    120: ("RTX 50", "RTX PRO 6000"),
    121: ("DGX Spark",),
}
_OLDER_GPUS = {60: ("P100",), 70: ("V100",)}
_RTX_SERIES = r"RTX \d0"  # a name that stands for several products: `RTX 40` for `RTX 4090`
_CUDA_VERSION = r"(?P<major>[1-9][0-9]?)(?:\.(?P<minor>[0-9]{1,2})(?:\.[0-9]+)?)?"  # `13`, `12.8` or `12.8.1`
_RELEASE = r"[rR]?(?P<number>[1-9][0-9]{2})(?:\.[0-9]+){0,2}"  # `580`, `R580` or `580.65.06`

# The ways in which a variant can run, from best to worst: as --json calls them, and as the table does.
_WAYS = {"native": "machine code", "ptx": "PTX", "jit": "JIT"}
_STYLES: dict[str, Style] = {"native": "good", "ptx": "doubtful", "jit": "bad"}

_TargetSets = Counter[tuple[Placement, ...]]  # how many of an entry's variants have each set of targets


class _Outcome(NamedTuple):
    """How one entry fares on one GPU."""

    gpu: int
    name: str
    counts: dict[str, int]  # of its variants, for each of the ways
    archs: list[str]  # of the images that would run
    reasons: list[str]  # why some variants get no machine code
    driver: int  # the oldest that takes the images that would run, or 0 if there are none
    least_driver: int  # the oldest under which each of those variants still has some image

    @property
    def ways(self) -> list[str]:
        """The ways in which its variants run, the worst last. An entry that lists none needs a JIT for any."""
        return [way for way in _WAYS if self.counts[way]] or ["jit"]

    def as_json(self) -> dict[str, object]:
        """Return it as --json shows it."""
        return {
            "gpu": f"sm_{self.gpu}",
            "name": self.name,
            "runs": self.ways[-1],
            **self.counts,
            "archs": self.archs,
            "reasons": self.reasons,
            "driver": cuda_version(self.driver) if self.driver else None,
            "least_driver": cuda_version(self.least_driver) if self.least_driver else None,
        }

    def summary(self) -> str:
        """Return what would run, as in `machine code (sm_80)` or `3 PTX, 1 JIT (compute_90)`."""
        if len(self.ways) == 1:
            text = _WAYS[self.ways[0]]
        else:
            text = ", ".join(f"{self.counts[way]:,} {_WAYS[way]}" for way in self.ways)
        if self.archs:
            text += f" ({', '.join(self.archs)})"
        return text


def coverage(arguments: Namespace) -> Result:
    """Judge each entry on each GPU. Fail if any needs a JIT, or with --native if any would run PTX."""
    gpus = _parse_gpus(arguments.gpu) if arguments.gpu else list(_CURRENT_GPUS)
    driver_version = _parse_driver_version(arguments.driver) if arguments.driver else None
    failing_ways = ("jit", "ptx") if arguments.native else ("jit",)
    return for_each_bundle(arguments.bundle, lambda reader: _judge_bundle(reader, gpus, driver_version, failing_ways))


def _judge_bundle(
    reader: BundleReader, gpus: list[int], driver_version: int | None, failing_ways: tuple[str, ...]
) -> Result:
    """Judge one bundle. `driver_version` is None for the newest driver."""
    target_sets = _count_target_sets(reader)
    entries = [entry for entry in reader.entries() if not entry.is_for_host]
    outcomes = []
    for gpu in gpus:
        gpus_driver = max(driver_version, driver_for_gpu(gpu)) if driver_version else None
        for entry in entries:
            if not entry.why_unavailable(gpu):
                outcomes.append(_judge(entry.name, target_sets[entry.name], gpu, gpus_driver))
    gaps = [outcome for outcome in outcomes if outcome.ways[-1] in failing_ways]

    def text() -> str:
        rows = [row for gpu in gpus for row in _gpu_rows(gpu, outcomes, len(entries))]
        notes = [
            *_notes_on_drivers(reader, gpus, outcomes, driver_version),
            *_notes_on_requirements(entries, gpus),
            *_notes_on_host_code(reader),
        ]
        verdict = _verdict(gaps, failing_ways, reader.has_sources)
        lines = [table(("GPU", "", "entry", "runs", "why not machine code"), rows), ""]
        lines += map(paragraph, notes)
        lines.append(paragraph(verdict, "bad" if gaps else "good"))
        return "\n".join(lines)

    return Result([outcome.as_json() for outcome in outcomes], text, passed=not gaps)


def _count_target_sets(reader: BundleReader) -> dict[str, _TargetSets]:
    """Group each entry's variants by their targets. Those of a group fare alike, so each group is judged once."""
    target_sets: dict[str, _TargetSets] = {entry.name: Counter() for entry in reader.entries()}
    for variant, placements in reader.variants():
        targets = tuple(placement._replace(image="", slot=0) for placement in placements)
        target_sets[variant.entry.name][targets] += 1
    return target_sets


def _judge(name: str, target_sets: _TargetSets, gpu: int, driver_version: int | None) -> _Outcome:
    """Find what `gpu` would run for each variant of the entry `name`."""
    counts = dict.fromkeys(_WAYS, 0)
    archs = set()
    reasons = []
    driver = least_driver = 0
    if not target_sets:
        reasons.append("the entry lists no variant")
    for placements, variant_count in target_sets.items():
        usable, obstacles = select_placements(placements, gpu, driver_version)
        suiting, other_gpus = select_placements(placements, gpu, None)
        if len(usable) < len(suiting):  # then the driver is the cause, and the targets for other GPUs are beside it
            obstacles = [obstacle for obstacle in obstacles if obstacle not in other_gpus]
        if not usable:
            counts["jit"] += variant_count
            reasons += obstacles or ["exclude or requires leaves no image"]
            continue
        best = usable[0].arch
        archs.add(str(best))
        driver = max(driver, usable[0].least_driver)
        least_driver = max(least_driver, min(placement.least_driver for placement in usable))
        if best.ptx:
            counts["ptx"] += variant_count
            reasons += obstacles or ["only PTX was built"]
        else:
            counts["native"] += variant_count
    return _Outcome(gpu, name, counts, sorted(archs), list(dict.fromkeys(reasons)), driver, least_driver)


def _gpu_rows(gpu: int, outcomes: list[_Outcome], entry_count: int) -> list[Cells]:
    """Return the rows for `gpu`. The most entries that fare alike come last, and share a row if no others are left."""
    names_by_fate: dict[tuple[Styled, str], list[str]] = {}
    for outcome in outcomes:
        if outcome.gpu == gpu:
            fate = Styled(outcome.summary(), _STYLES[outcome.ways[-1]]), "; ".join(outcome.reasons)
            names_by_fate.setdefault(fate, []).append(outcome.name)
    groups = sorted(names_by_fate.items(), key=lambda group: len(group[1]))
    rows: list[Cells] = []
    for (runs, reasons), names in groups:
        if len(names) > 1 and len(rows) + len(names) == entry_count:
            names = [f"the other {len(names)}" if rows else f"all {entry_count}"]
        rows += [(name, runs, "") for name in names[:-1]]
        rows.append((names[-1], runs, reasons))  # once, after all that they explain
    return under_heading((dotted(gpu), ", ".join(_CURRENT_GPUS.get(gpu, ()))), rows)


def _notes_on_drivers(
    reader: BundleReader, gpus: list[int], outcomes: list[_Outcome], driver_version: int | None
) -> list[str]:
    """Say which driver the table is for, and what older ones get."""
    needs = driver_needs(reader, gpus=gpus)
    assumed = max((outcome.driver for outcome in outcomes), default=0)
    notes = []
    if driver_version:
        notes.append(f"The table is for {driver_name(driver_version)}.")
        later = [dotted(gpu) for gpu in gpus if driver_version < driver_for_gpu(gpu)]
        if later:
            notes.append(
                f"That driver is too old for GPUs of {abbreviate(later, len(later))}. "
                "Each of those is shown under the first driver that knows it."
            )
    elif assumed:
        notes.append(f"The table assumes {driver_name(assumed)} or newer; --driver shows another.")
    if needs.least:
        notes.append(f"The bundle {needs}.")

    # Machine code alone is the usual reason for needing more than the oldest driver.
    without_ptx = set()
    for targets in reader.target_sets():
        for gpu in gpus:
            runnable = [arch for arch, _ in targets if not arch.is_host and not arch.obstacle(gpu)]
            if runnable and not any(arch.ptx for arch in runnable):
                without_ptx.add(min(runnable, key=Arch.preference).virtual)
    if without_ptx and needs.for_machine_code > OLDEST_DRIVER:
        notes.append(
            "Some of it is machine code with no PTX, so older drivers and later kinds of GPU need a JIT. "
            f"To serve those drivers, add {abbreviate(sorted(without_ptx), len(without_ptx))} to archs."
        )
    elif without_ptx:
        notes.append("Some of it is machine code with no PTX, so later kinds of GPU need a JIT.")
    if driver_version and driver_version < OLDEST_DRIVER:
        notes.append(f"No JIT can help, since all that cubinet compiles needs {driver_name(OLDEST_DRIVER)}.")
    elif any("jit" in outcome.ways for outcome in outcomes) and reader.has_sources:
        notes.append("A JIT needs a compiler on that machine.")
    return notes


def _notes_on_requirements(entries: list[Entry], gpus: list[int]) -> list[str]:
    """Say which entries the table leaves out, because their `requires` rules out a GPU."""
    names_by_gpus: dict[str, list[str]] = {}
    for entry in entries:
        lacking = [dotted(gpu) for gpu in gpus if entry.why_unavailable(gpu)]
        if lacking:
            names_by_gpus.setdefault(", ".join(lacking), []).append(entry.name)
    return [f"'requires' rules out {abbreviate(names)} on {lacking}." for lacking, names in names_by_gpus.items()]


def _notes_on_host_code(reader: BundleReader) -> list[str]:
    """Say which processors the host code is for, since the Jetson and Grace parts are Arm's."""
    with reader.reading("with host code"):
        machines = sorted({host_requirements(library).machine for library in reader.host_code()})
    return [f"Its host code runs only on {machine} Linux." for machine in machines]


def _verdict(gaps: list[_Outcome], failing_ways: tuple[str, ...], has_sources: bool) -> str:
    """Return the line under the table."""
    needs = "needs " + " or ".join(_WAYS[way] for way in failing_ways)
    if not gaps:
        return f"nothing {needs}"
    verdict = f"something {needs} on {count(len({gap.gpu for gap in gaps}), 'GPU')}"
    if not has_sources and any("jit" in gap.ways for gap in gaps):
        verdict += ", and this bundle has no sources to compile"
    return verdict


def _parse_gpus(options: list[str]) -> list[int]:
    """Return the compute capabilities that the --gpu options name. Each may be a list with commas."""
    gpus = []
    for text in ",".join(options).split(","):
        gpus += _capabilities_named(text)
    return list(dict.fromkeys(gpus))


def _capabilities_named(text: str) -> list[int]:
    """Parse an architecture, or find a product's name inside `text`, so that nvidia-smi's long names work."""
    products = {name: gpu for gpu, names in (_CURRENT_GPUS | _OLDER_GPUS).items() for name in names}
    for name, gpu in products.items():
        pattern = name.replace(" ", r"\W?")
        if re.fullmatch(_RTX_SERIES, name):
            pattern += r"(\d0)?"
        if re.search(rf"\b{pattern}\b", text, re.IGNORECASE):
            return [gpu]
    try:
        return [arch.capability for arch in split_targets(text)]
    except ArgumentError:
        known = abbreviate(products, len(products))
        raise ArgumentError(f"'{text}' is no compute capability, such as 9.0, and none of {known}") from None


def _parse_driver_version(text: str) -> int:
    """Return a driver's CUDA version as it numbers that: 12080 for `12.8`, and for its own release, `570.86.10`."""
    version = re.fullmatch(_CUDA_VERSION, text)
    if version:
        return int(version["major"]) * 1000 + int(version["minor"] or 0) * 10
    release = re.fullmatch(_RELEASE, text)
    of_release = cuda_of_release(int(release["number"])) if release else None
    if not of_release:
        raise ArgumentError(
            "--driver takes what nvidia-smi shows: the driver's release, from 450 on, such as 570, "
            f"or its CUDA version, such as 12.8; not '{text}'"
        )
    return of_release
