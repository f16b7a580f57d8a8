"""What goes into a bundle: its contents, and the inputs that decide their bytes. Change the two together."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import cubinet
from cubinet.base import digest, to_json
from cubinet.formats import BundleContents, ListedVariant, Placement, listing
from cubinet.model import DTYPE_OF, HOST_ARCH, SPELLINGS, EncodedImage, Entry, Values, Variant

from .._manifest import Plan
from .tasks import ShardImage, Tasks

_NO_SINGLE_DTYPE = ""
# These are laid out as complex numbers are, but mean one only under another name, such as cuComplex.
_PLAIN_VECTORS = ("float2", "double2")


def bundle_contents(
    plan: Plan, tasks: Tasks, mode: str, toolchain: dict[str, str], ship_sources: bool
) -> BundleContents:
    """Return what the bundle is to hold. The code stays in the store until the writer asks for each part."""
    part_locations: dict[str, tuple[ShardImage, int]] = {}  # by the digest of the part's table
    for image in tasks.images:
        for index, part in enumerate(image.parts):
            part_locations[part.table_digest] = image, index

    libraries: dict[str, EncodedImage] = {}  # of the extensions, by the digests of their tables

    def read_part(table_digest: str) -> EncodedImage:
        if table_digest in libraries:
            return libraries[table_digest]
        image, index = part_locations[table_digest]
        return tasks.read_back(image).parts[index]

    def read_sources(snapshot_digest: str) -> listing.Sources:
        return plan.snapshots[snapshot_digest].sources

    entries = _completed_entries(plan, tasks)
    variants = _place_variants(plan.variants, [image for image in tasks.images if not image.arch.is_host])
    for variant, placements in variants:
        if variant.entry.extension == variant.entry.name:
            library = tasks.link(variant)
            libraries[digest(library.table)] = library
            placements.append(Placement(HOST_ARCH, 0, digest(library.table), 0))
    return BundleContents(mode, toolchain, entries, variants, read_part, read_sources if ship_sources else None)


def _place_variants(variants: Sequence[Variant], images: Sequence[ShardImage]) -> list[ListedVariant]:
    """Return each variant with the places of its code: for each target, a slot in one part of an image."""
    placements: dict[str, list[Placement]] = {variant.key: [] for variant in variants}
    for image in images:
        start = 0  # the parts hold the shard's instances in order
        for part in image.parts:
            for slot, variants_of_instance in enumerate(image.shard.variants[start : start + part.size]):
                placement = Placement(image.arch, image.least_driver, part.table_digest, slot, image.shard.lacking)
                for variant in variants_of_instance:
                    placements[variant.key].append(placement)
            start += part.size
    return [ListedVariant(variant, placements[variant.key]) for variant in variants]


def bundle_inputs(
    plan: Plan, images: Sequence[ShardImage], mode: str, toolchain: dict[str, str], ship_sources: bool
) -> dict[str, str]:
    """Return all that decides the bundle's bytes, under the names that `--debug=explain` prints."""
    variants = []
    for variant in plan.variants:
        if variant.skipped:
            variants.append(f"{variant.key} without {' '.join(map(str, variant.skipped))};")
        else:
            variants.append(variant.key)
    # A table holds the digests of its code.
    table_digests = [part.table_digest for image in images for part in image.parts]
    return {
        "cubinet version": cubinet.__version__,
        "mode": mode,
        "ship_sources": str(ship_sources),
        "toolchain": digest(to_json(toolchain)),
        "entries": digest(to_json({entry.name: entry for entry in plan.entries})),
        "variants": digest("".join(sorted(variants)).encode()),
        "dtypes": digest(to_json([image.dtypes for image in images])),
        "images": digest("".join(sorted(table_digests)).encode()),
    }


# Which of an entry's listed values each dtype stands for, so that `T=x.dtype` finds a prebuilt variant.


def _completed_entries(plan: Plan, tasks: Tasks) -> list[Entry]:
    """Return the plan's entries with what only the compiler could tell: their `spellings`, and `uses_variables`."""
    dtypes = _dtypes_by_entry(plan, tasks.images)
    with_variables = tasks.homes.entries_with_variables()
    rows: dict[str, list[Values]] = {entry.name: [] for entry in plan.entries}
    for variant in plan.variants:
        rows[variant.entry.name].append(variant.values)
    entries = []
    for entry in plan.entries:
        spellings = _spellings(entry, rows[entry.name], dtypes[entry.name])
        entries.append(entry._replace(spellings=spellings, uses_variables=entry.name in with_variables))
    return entries


def _dtypes_by_entry(plan: Plan, images: Iterable[ShardImage]) -> dict[str, dict[str, str]]:
    """Return, for each entry, the dtype that the compiler gave each template argument in its shards."""
    dtypes_by_entry: dict[str, dict[str, str]] = {entry.name: {} for entry in plan.entries}
    for image in images:
        if not image.dtypes:
            continue
        for name in image.shard.entries:
            dtypes = dtypes_by_entry[name]
            for value, dtype in image.dtypes.items():
                if value not in dtypes:
                    dtypes[value] = dtype
                elif dtypes[value] != dtype:  # it depends on the target, or on a define
                    dtypes[value] = _NO_SINGLE_DTYPE
    return dtypes_by_entry


def _spellings(entry: Entry, rows: list[Values], compiled_dtypes: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """Return, for each parameter of `entry` that takes types, the listed value that each dtype selects."""
    spellings: dict[str, dict[str, str]] = {}
    for column, name in enumerate(entry.names):
        values = {row[column] for row in rows}
        if name in entry.defaults:
            values.add(entry.defaults[name])
        # A define's value is never shown to the compiler as a type, so it goes by its spelling alone.
        dtype_of = DTYPE_OF if name in entry.defines else {**DTYPE_OF, **compiled_dtypes}
        typed_values = [value for value in values if dtype_of.get(value) and value not in _PLAIN_VECTORS]
        for value in sorted(typed_values, key=_preference):
            spellings.setdefault(name, {}).setdefault(dtype_of[value], value)
    return spellings


def _preference(value: str) -> tuple[int, str]:
    """Rank the values of one dtype: its usual spellings in their order, and then the others by name."""
    usual_spellings = SPELLINGS.get(DTYPE_OF.get(value, ""), ())
    if usual_spellings:
        return usual_spellings.index(value), value
    return len(DTYPE_OF), value
