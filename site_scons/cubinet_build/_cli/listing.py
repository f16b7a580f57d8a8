"""`cubinet plan` and `cubinet list`."""

from __future__ import annotations

import functools
import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence

from cubinet.base import count, show_size
from cubinet.formats import BundleReader, Placement
from cubinet.model import RESOURCES, Arch, Variant, natural_order

from .._manifest import load_plan, parse_targets
from .display import table
from .result import Result


def describe(variant: Variant, archs: Iterable[Arch]) -> dict[str, object]:
    """A variant, for --json."""
    params = variant.entry.params(variant.values)
    kind = {"launcher": True} if variant.entry.launcher else {}
    return {"name": variant.entry.name, "params": params, "key": variant.key, "archs": list(map(str, archs)), **kind}


def plan(arguments: Namespace) -> Result:
    planned = load_plan(arguments.manifests, parse_targets(arguments.arch))
    for warning in planned.warnings:
        print(f"cubinet: warning: {warning}", file=sys.stderr)
    variants = sorted(planned.variants, key=natural_order)

    def text() -> str:
        rows = [(variant, variant.key, " ".join(map(str, variant.archs)) or None) for variant in variants]
        return f"{table(('variant', 'key', 'archs'), rows)}\n\n{count(len(variants), 'variant')}"

    return Result([describe(variant, variant.archs) for variant in variants], text)


def list_(arguments: Namespace) -> Result:
    reader = BundleReader(arguments.bundle, arguments.bundle)
    size = functools.cache(reader.code_size)

    def image(placement: Placement) -> dict[str, object]:
        facts = reader.facts(placement)
        found = {name: getattr(facts, name) for name in ("symbol", *RESOURCES, "constants")}
        found |= {"kernels": facts.launcher.kernels} if facts.launcher else {}
        return {"arch": str(placement.arch), "size": size(placement.image), **found}

    def cells_of(placement: Placement) -> Sequence[object]:
        facts = reader.facts(placement)
        return [placement.arch, *(getattr(facts, name) for name in RESOURCES), show_size(size(placement.image))]

    listed = reader.variants()
    data = [
        {**describe(variant, (one.arch for one in placements)), "images": list(map(image, placements))}
        for variant, placements in listed
    ]

    def text() -> str:
        rows = []
        for variant, placements in listed:
            first: tuple[object, ...] = variant, variant.key[:12]
            for cells in [cells_of(placement) for placement in placements] or [[None] * (len(RESOURCES) + 2)]:
                rows.append((*first, *cells))
                first = "", ""
        toolchain = f"nvcc {reader.toolchain.get('nvcc')}, {reader.toolchain.get('host compiler')}"
        return (
            f"{table(('variant', 'key', 'arch', *RESOURCES, 'image'), rows, 3)}\n\n"
            f"{count(len(listed), 'variant')} in {show_size(reader.zip.size)}; {reader.mode} mode; "
            f"{'with' if reader.has_sources else 'no'} sources; {toolchain}\n"
            "Shared memory (static), spills, stack and code are in bytes. An image holds a whole shard."
            + "\nA launcher shows the most that any of its kernels uses."
            * any(one.launcher for one in reader.entries())
        )

    return Result(data, text)
