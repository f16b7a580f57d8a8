"""`cubinet plan` and `cubinet list`: show the variants of manifests, and of a bundle."""

from __future__ import annotations

import functools
from argparse import Namespace
from collections.abc import Callable

from cubinet.base import count, show_size
from cubinet.formats import BundleReader, ListedVariant, Placement
from cubinet.model import RESOURCES, Variant, natural_order

from .._manifest import load_plan, parse_targets
from .display import Heading, Row, Styled, describe, grouped_table, paragraph, table, warn
from .result import Result, for_each_bundle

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
    """Return each variant with its targets, and its key under them."""
    rows: list[Row] = []
    for variant in variants:
        rows.append(Heading(str(variant), " ".join(map(str, variant.archs))))
        rows.append((Styled(f"  {variant.key}", "faint"),))
    return f"{table((), rows)}\n\n{count(len(variants), 'variant')}".lstrip()


def list_(arguments: Namespace) -> Result:
    """List the variants of a bundle, or of each in a wheel."""
    return for_each_bundle(arguments.bundle, _list_bundle)


def _list_bundle(reader: BundleReader) -> Result:
    """List a bundle's variants, with what each uses on each target."""
    image_size = functools.cache(reader.code_size)  # many variants share an image
    listed = reader.variants()
    data = []
    for variant, placements in listed:
        described = describe(variant, [placement.arch for placement in placements])
        described["images"] = [describe_image(reader, placement, image_size) for placement in placements]
        data.append(described)
    return Result(data, lambda: f"{_list_table(reader, listed, image_size)}\n\n{_list_footer(reader, len(listed))}")


def describe_image(reader: BundleReader, placement: Placement, image_size: _ImageSize) -> dict[str, object]:
    """Return one variant's image for one target, as --json shows it."""
    facts = reader.facts(placement)
    described: dict[str, object] = {"arch": str(placement.arch), "size": image_size(placement.image)}
    for name in "symbol", *RESOURCES, "constants":
        described[name] = getattr(facts, name)
    if facts.symbol not in facts.kernels:  # so it is a launcher, or a part of an extension
        described["kernels"] = facts.kernels
    return described


def _list_table(reader: BundleReader, listed: list[ListedVariant], image_size: _ImageSize) -> str:
    """Return a table with each variant and its key, and under it a row for each target."""
    rows: list[Row] = []
    for variant, placements in listed:
        rows.append(Heading(str(variant), variant.key[:_KEY_DIGITS]))
        for placement in placements:
            facts = reader.facts(placement)
            resources = [getattr(facts, name) for name in RESOURCES]
            rows.append((placement.arch, *resources, show_size(image_size(placement.image))))
    return grouped_table("variant  key", ("arch", *RESOURCES, "image"), rows, numeric_from=1)


def _list_footer(reader: BundleReader, variant_count: int) -> str:
    """Return how the bundle was built, and how to read the table."""
    sources = "with sources" if reader.has_sources else "no sources"
    toolchain = f"nvcc {reader.toolchain.get('nvcc')}, {reader.toolchain.get('host compiler')}"
    contents = f"{count(variant_count, 'variant')} in {show_size(reader.zip.size)}"
    notes = ["Shared memory (static), spills, stack and code are in bytes.", "An image holds a whole shard."]
    if any(entry.launcher for entry in reader.entries()):
        notes.append("A launcher shows the most that any of its kernels uses.")
    if any(entry.extension for entry in reader.entries()):
        notes.append("An extension's source shows the most that any of its kernels uses.")
    summary = paragraph(f"{contents}; {reader.mode} mode; {sources}; {toolchain}")
    return "\n".join([summary, *(paragraph(note, "faint") for note in notes)])
