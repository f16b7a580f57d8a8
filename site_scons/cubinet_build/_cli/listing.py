"""`cubinet plan` and `cubinet list`: show the variants of manifests, and of a bundle."""

from __future__ import annotations

import functools
from argparse import Namespace
from collections.abc import Callable

from cubinet.base import count, show_size
from cubinet.formats import BundleReader, ListedVariant, Placement
from cubinet.model import RESOURCES, Variant, natural_order

from .._manifest import load_plan, parse_targets
from .display import Cells, describe, table, under_heading, warn
from .result import Result

_KEY_DIGITS = 12  # that `list` shows

_ImageSize = Callable[[str], int]  # by an image's digest


def plan(arguments: Namespace) -> Result:
    """List the variants that a build of the manifests would compile."""
    planned = load_plan(arguments.manifests, parse_targets(arguments.arch))
    for warning in planned.warnings:
        warn(warning)
    variants = sorted(planned.variants, key=natural_order)
    return Result([describe(variant, variant.archs) for variant in variants], lambda: _plan_text(variants))


def _plan_text(variants: list[Variant]) -> str:
    """Return a table with a row for each variant."""
    rows = [(variant, variant.key, " ".join(map(str, variant.archs)) or None) for variant in variants]
    return f"{table(('variant', 'key', 'archs'), rows)}\n\n{count(len(variants), 'variant')}"


def list_(arguments: Namespace) -> Result:
    """List a bundle's variants, with what each uses on each target."""
    reader = BundleReader(arguments.bundle, arguments.bundle)
    image_size = functools.cache(reader.code_size)  # many variants share an image
    listed = reader.variants()
    data = []
    for variant, placements in listed:
        described = describe(variant, [placement.arch for placement in placements])
        described["images"] = [_describe_image(reader, placement, image_size) for placement in placements]
        data.append(described)
    return Result(data, lambda: f"{_list_table(reader, listed, image_size)}\n\n{_list_footer(reader, len(listed))}")


def _describe_image(reader: BundleReader, placement: Placement, image_size: _ImageSize) -> dict[str, object]:
    """Return one variant's image for one target, as --json shows it."""
    facts = reader.facts(placement)
    described: dict[str, object] = {"arch": str(placement.arch), "size": image_size(placement.image)}
    for name in "symbol", *RESOURCES, "constants":
        described[name] = getattr(facts, name)
    if facts.symbol not in facts.kernels:  # so it is a launcher, or a part of an extension
        described["kernels"] = facts.kernels
    return described


def _list_table(reader: BundleReader, listed: list[ListedVariant], image_size: _ImageSize) -> str:
    """Return a table with a row for each variant and target."""
    image_columns = ("arch", *RESOURCES, "image")
    no_image = [None] * len(image_columns)
    rows: list[Cells] = []
    for variant, placements in listed:
        images: list[Cells] = []
        for placement in placements:
            facts = reader.facts(placement)
            resources = [getattr(facts, name) for name in RESOURCES]
            images.append((placement.arch, *resources, show_size(image_size(placement.image))))
        rows += under_heading((variant, variant.key[:_KEY_DIGITS]), images or [no_image])
    return table(("variant", "key", *image_columns), rows, numeric_from=3)


def _list_footer(reader: BundleReader, variant_count: int) -> str:
    """Return how the bundle was built, and how to read the table."""
    sources = "with sources" if reader.has_sources else "no sources"
    toolchain = f"nvcc {reader.toolchain.get('nvcc')}, {reader.toolchain.get('host compiler')}"
    contents = f"{count(variant_count, 'variant')} in {show_size(reader.zip.size)}"
    lines = [
        f"{contents}; {reader.mode} mode; {sources}; {toolchain}",
        "Shared memory (static), spills, stack and code are in bytes. An image holds a whole shard.",
    ]
    if any(entry.launcher for entry in reader.entries()):
        lines.append("A launcher shows the most that any of its kernels uses.")
    if any(entry.extension for entry in reader.entries()):
        lines.append("An extension shows its library, and for each source, the most that any of its kernels uses.")
    return "\n".join(lines)
