"""Writes the bundle, always in the newest format. `bundle_reader.py` describes its members.

The same contents give the same bytes, whatever the order of their entries and variants.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from ..base import BundleError, digest, to_json
from ..model import Arch, EncodedImage, Entry
from .bundle_reader import FORMAT, ROOT, ROOT_PREFIX, BundleReader, ListedVariant, bucket_index, entry_key, table_member
from .zip import MEMBER_LIMIT, write_zip

if TYPE_CHECKING:
    from .listing import Sources

# About how many items a bucket gets. A look-up parses one whole bucket of each kind.
_ENTRIES_PER_BUCKET = 32
_VARIANTS_PER_BUCKET = 128


class BundleContents(NamedTuple):
    """All that a bundle holds. Code and sources are fetched one at a time, as they are written."""

    mode: str
    toolchain: Mapping[str, str]
    entries: list[Entry]
    variants: list[ListedVariant]
    image: Callable[[str], EncodedImage]  # by the digest of its table
    sources: Callable[[str], Sources] | None  # by the digest of a snapshot's listing; None if they are not shipped


def read_contents(reader: BundleReader) -> BundleContents:
    """Return all that an open bundle holds, so that it can be changed and written again."""
    variants = reader.variants()
    images = {placement.image for listed in variants for placement in listed.placements}
    tables = {image: reader.encoded_table(image) for image in sorted(images)}
    # An image is known by the digest of its table, which is a new one if the table had to be converted.
    new_digests = {image: digest(table) for image, table in tables.items()}
    stored_digests = {new: stored for stored, new in new_digests.items()}
    if stored_digests.keys() != images:
        for _, placements in variants:
            placements[:] = [placement._replace(image=new_digests[placement.image]) for placement in placements]

    def read_image(image: str) -> EncodedImage:
        stored = stored_digests[image]
        return EncodedImage(tables[stored], *map(reader.member, reader.code_members(stored)))

    sources = reader.sources if reader.has_sources else None
    return BundleContents(reader.mode, reader.toolchain, reader.entries(), variants, read_image, sources)


def write_bundle(write: Callable[[bytes], object], contents: BundleContents) -> None:
    """Pass the bytes of a bundle with these contents to `write`, a piece at a time."""
    write_zip(write, _distinct_members(contents))


def _distinct_members(contents: BundleContents) -> Iterator[tuple[str, bytes]]:
    """Yield each member once, though images can share code and snapshots can share files."""
    written = set()
    for name, data in _members(contents):
        if len(data) > MEMBER_LIMIT:
            raise BundleError(f"the member {name} is over the limit of {MEMBER_LIMIT >> 30} GiB; lower 'shard'")
        if name not in written:
            written.add(name)
            yield name, data


def _members(contents: BundleContents) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the content of each member, in the order of the file."""
    images = _images(contents.variants)
    image_indices = {image: index for index, (_, _, image) in enumerate(images)}
    entry_buckets = _entry_buckets(contents.entries)
    variant_buckets = _variant_buckets(contents.variants, image_indices)
    root: dict[str, object] = {
        "format": FORMAT,
        "mode": contents.mode,
        "sources": contents.sources is not None,
        "toolchain": contents.toolchain,
        "entries": list(map(digest, entry_buckets)),
        "variants": list(map(digest, variant_buckets)),
        "images": [(str(arch), least_driver, image) for arch, least_driver, image in images],
    }
    lacking = _lacking(contents.variants)
    if lacking:
        root["lacking"] = lacking
    yield ROOT, _with_own_digest(root)
    for bucket in entry_buckets:
        yield f"entries/{digest(bucket)}.json", bucket
    for bucket in variant_buckets:
        yield f"variants/{digest(bucket)}.json", bucket
    for image in image_indices:
        encoded = contents.image(image)
        yield table_member(image), encoded.table
        yield f"images/{digest(encoded.fatbin)}.fatbin", encoded.fatbin
        if encoded.host:
            yield f"images/{digest(encoded.host)}.so", encoded.host
    if contents.sources:
        for snapshot in sorted({entry.snapshot for entry in contents.entries}):
            sources = contents.sources(snapshot)
            yield f"snapshots/{snapshot}.json", sources.listing
            for file_digest in sources.digests():
                yield f"sources/{file_digest}", sources.content(file_digest)


def _images(variants: list[ListedVariant]) -> list[tuple[Arch, int, str]]:
    """Return the root's rows for the images that `variants` are in: target, least driver, and the table's digest."""
    rows = set()
    for listed in variants:
        for placement in listed.placements:
            rows.add((placement.arch, placement.least_driver, placement.image))
    return sorted(rows)


def _lacking(variants: list[ListedVariant]) -> dict[str, int]:
    """Return `Placement.lacking` for each image where it is not 0."""
    counts = {}
    for listed in variants:
        for placement in listed.placements:
            if placement.lacking:
                counts[placement.image] = placement.lacking
    return dict(sorted(counts.items()))


def _with_own_digest(root: Mapping[str, object]) -> bytes:
    """Encode `root` with a first field, `digest`, that covers all the bytes after its value."""
    after_digest = b'",' + to_json(root).removeprefix(b"{")
    return ROOT_PREFIX + digest(after_digest).encode() + after_digest


def _entry_buckets(entries: list[Entry]) -> list[bytes]:
    """Spread the entries over buckets, and encode each bucket."""
    buckets: list[list[Entry]] = [[] for _ in range(1 + len(entries) // _ENTRIES_PER_BUCKET)]
    for entry in entries:
        buckets[bucket_index(entry_key(entry.name), len(buckets))].append(entry)
    return [to_json({entry.name: _encode_entry(entry) for entry in bucket}) for bucket in buckets]


def _encode_entry(entry: Entry) -> dict[str, object]:
    """Return an entry's fields as its bucket holds them."""
    fields = entry._asdict()
    del fields["name"]  # which is its key in the bucket
    fields["archs"] = [str(arch) for arch in entry.archs]
    fields["arch_list"] = [str(arch) for arch in entry.arch_list]
    fields["requires"] = [str(arch) for arch in entry.requires]
    return fields


def _variant_buckets(variants: list[ListedVariant], image_indices: Mapping[str, int]) -> list[bytes]:
    """Spread the variants over buckets, and encode each bucket."""
    buckets: list[list[ListedVariant]] = [[] for _ in range(1 + len(variants) // _VARIANTS_PER_BUCKET)]
    for listed in variants:
        buckets[bucket_index(listed.variant.key, len(buckets))].append(listed)
    # Rows are made for one bucket at a time: 100,000 at once would cost memory, and keep the collector busy.
    encoded = []
    for bucket in buckets:
        rows = {}
        for variant, placements in bucket:
            places = sorted([(image_indices[placement.image], placement.slot) for placement in placements])
            rows[variant.key] = (variant.entry.name, variant.values, list(map(str, variant.skipped)), places)
        encoded.append(to_json(rows))
    return encoded
