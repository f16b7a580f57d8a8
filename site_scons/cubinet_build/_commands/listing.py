"""`cubinet plan` and `cubinet list`."""

from __future__ import annotations

import functools
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

from cubinet._arch import Arch
from cubinet._archive import Archive, Placement, natural_order
from cubinet._entry import Variant
from cubinet._errors import count

from .._display import show_size, table
from .._plan import load_plan, parse_targets
from . import Result

RESOURCES = ("registers", "shared", "spills", "stack", "code")


def describe(variant: Variant, archs: Iterable[Arch]) -> dict[str, Any]:
    params = variant.entry.params(variant.values)
    return {"name": variant.entry.name, "params": params, "key": variant.key, "archs": list(map(str, archs))}


def plan(arguments: Namespace) -> Result:
    variants = sorted(load_plan(arguments.manifests, parse_targets(arguments.arch)).variants, key=natural_order)

    def text() -> str:
        rows = [(variant, variant.key, " ".join(map(str, variant.archs)) or None) for variant in variants]
        return f"{table(('variant', 'key', 'archs'), rows)}\n\n{count(len(variants), 'variant')}"

    return Result([describe(variant, variant.archs) for variant in variants], text)


def list_(arguments: Namespace) -> Result:
    archive = Archive(arguments.bundle, arguments.bundle)
    size = functools.cache(lambda image: archive.size(archive.fatbin_member(image)))

    def image(placement: Placement) -> dict[str, Any]:
        facts = archive.facts(placement)
        found = {name: getattr(facts, name) for name in ("symbol", *RESOURCES, "constants")}
        return {"arch": str(placement.arch), "size": size(placement.image), **found}

    listed = archive.variants()
    data = [
        {**describe(variant, (one.arch for one in placements)), "images": list(map(image, placements))}
        for variant, placements in listed
    ]

    def text() -> str:
        rows = []
        for (variant, _), item in zip(listed, data, strict=True):
            first: tuple[object, ...] = variant, variant.key[:12]
            for found in item["images"] or [{}]:
                numbers = [found.get(name) for name in RESOURCES]
                rows.append((*first, found.get("arch"), *numbers, show_size(found["size"]) if found else None))
                first = "", ""
        toolchain = f"nvcc {archive.toolchain.get('nvcc')}, {archive.toolchain.get('host compiler')}"
        return (
            f"{table(('variant', 'key', 'arch', *RESOURCES, 'image'), rows, 3)}\n\n"
            f"{count(len(listed), 'variant')} in {show_size(archive.zip.size)}; {archive.mode} mode; "
            f"{'with' if archive.has_sources else 'no'} sources; {toolchain}\n"
            "Shared memory (static), spills, stack and code are in bytes. An image holds a whole shard."
        )

    return Result(data, text)
