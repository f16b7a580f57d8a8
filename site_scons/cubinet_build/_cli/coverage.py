"""`cubinet coverage`: what each GPU would run, by the runtime's own selection."""

from __future__ import annotations

import re
from argparse import Namespace
from collections import Counter
from typing import TypedDict

from cubinet.base import ArgumentError, abbreviate, count
from cubinet.formats import BundleReader, Placement, select_placements
from cubinet.model import dotted

from .._manifest import split_targets
from .display import table
from .result import Result

GPUS = {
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
_OLDER = {60: ("P100",), 70: ("V100",)}
_WAYS = {"native": "machine code", "ptx": "PTX", "jit": "JIT"}  # from best to worst


class _Row(TypedDict):
    """How one entry fares on one GPU. `native`, `ptx` and `jit` count its variants."""

    gpu: str
    name: str
    runs: str  # the worst of the ways
    native: int
    ptx: int
    jit: int
    archs: list[str]
    reasons: list[str]


def coverage(arguments: Namespace) -> Result:
    reader = BundleReader(arguments.bundle, arguments.bundle)
    gpus = (
        list(dict.fromkeys(gpu for text in ",".join(arguments.gpu).split(",") for gpu in _gpus(text)))
        if arguments.gpu
        else list(GPUS)
    )
    driver_version = _driver_version(arguments.driver) if arguments.driver else None
    # Variants with the same targets fare alike, so each such set is judged once.
    kinds: dict[str, Counter[tuple[Placement, ...]]] = {entry.name: Counter() for entry in reader.entries()}
    for variant, placements in reader.variants():
        targets = tuple(Placement(one.arch, one.least_driver, "", 0) for one in placements)
        kinds[variant.entry.name][targets] += 1
    present = [(gpu, entry.name) for gpu in gpus for entry in reader.entries() if not entry.why_unavailable(gpu)]
    data = [_judge(name, kinds[name], gpu, driver_version) for gpu, name in present]
    gaps = [row for row in data if row["runs"] == "jit" or (arguments.native and row["ptx"])]

    def text() -> str:
        rows = []
        for gpu in gpus:
            outcomes: dict[tuple[str, str], list[str]] = {}
            for row in data:
                if row["gpu"] == f"sm_{gpu}":
                    outcomes.setdefault((_runs(row), "; ".join(row["reasons"])), []).append(row["name"])
            first = dotted(gpu), ", ".join(GPUS.get(gpu, ()))
            for (runs, why), names in outcomes.items():
                for name in [f"all {len(names)}"] if len(names) == len(kinds) > 1 else names:
                    rows.append((*first, name, runs, why))
                    first = "", ""
        needs = "needs JIT or PTX" if arguments.native else "needs JIT"
        verdict = (
            f"something {needs} on {count(len({row['gpu'] for row in gaps}), 'GPU')}" if gaps else f"nothing {needs}"
        )
        impossible = (
            ", and this bundle has no sources to compile"
            if any(r["runs"] == "jit" for r in gaps) and not reader.has_sources
            else ""
        )
        return f"{table(('GPU', '', 'entry', 'runs', 'why not machine code'), rows)}\n\n{verdict}{impossible}"

    return Result(data, text, not gaps)


def _judge(name: str, kinds: Counter[tuple[Placement, ...]], gpu: int, driver_version: int | None) -> _Row:
    counts = dict.fromkeys(_WAYS, 0)
    archs: set[str] = set()
    reasons = [] if kinds else ["the entry lists no variant"]
    for placements, variants in kinds.items():
        usable, why = select_placements(placements, gpu, driver_version)
        way = "jit" if not usable else "ptx" if usable[0].arch.ptx else "native"
        counts[way] += variants
        archs.update(str(one.arch) for one in usable[:1])
        if way != "native":
            reasons += why or ["only PTX was built" if usable else "exclude or requires leaves no image"]
    worst = [way for way in _WAYS if counts[way] or not kinds][-1]
    return {
        "gpu": f"sm_{gpu}",
        "name": name,
        "runs": worst,
        "native": counts["native"],
        "ptx": counts["ptx"],
        "jit": counts["jit"],
        "archs": sorted(archs),
        "reasons": list(dict.fromkeys(reasons)),
    }


def _runs(row: _Row) -> str:
    counts = {"native": row["native"], "ptx": row["ptx"], "jit": row["jit"]}
    ways = [way for way in _WAYS if counts[way]]
    text = ", ".join(f"{counts[way]:,} {_WAYS[way]}" for way in ways) if len(ways) > 1 else _WAYS[row["runs"]]
    return f"{text} ({', '.join(row['archs'])})" if row["archs"] else text


def _gpus(text: str) -> list[int]:
    """Finds a known name inside `text`, so that nvidia-smi's names work."""
    names = {name: gpu for gpu, names in (GPUS | _OLDER).items() for name in names}
    for name, gpu in names.items():
        pattern = name.replace(" ", r"\W?") + (r"(\d0)?" if re.fullmatch(r"RTX \d0", name) else "")
        if re.search(rf"\b{pattern}\b", text, re.IGNORECASE):
            return [gpu]
    try:
        return [arch.capability for arch in split_targets(text)]
    except ArgumentError:
        known = abbreviate(names, len(names))
        raise ArgumentError(f"'{text}' is no compute capability, such as 9.0, and none of {known}") from None


def _driver_version(text: str) -> int:
    if not (match := re.fullmatch(r"([1-9][0-9]?)(?:\.([0-9]{1,2})(?:\.[0-9]+)?)?", text)):
        raise ArgumentError(f"--driver takes the CUDA version that nvidia-smi shows, such as 12.8, not '{text}'")
    return int(match[1]) * 1000 + int(match[2] or 0) * 10
