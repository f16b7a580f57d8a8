"""Writes the bundle format that `cubinet._archive` reads. The order of what it is given never shows."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from cubinet._archive import FORMAT, ROOT, ROOT_PREFIX, Listed, bucket_of, name_key
from cubinet._entry import Entry
from cubinet._errors import BundleError
from cubinet._record import digest, to_json
from cubinet._zip import MEMBER_LIMIT
from cubinet.compiler.snapshot import Snapshot

from ._zipper import write_zip

_ENTRIES_PER_BUCKET = 32
_VARIANTS_PER_BUCKET = 128


class Contents(NamedTuple):
    mode: str
    toolchain: Mapping[str, str]
    entries: list[Entry]
    variants: list[Listed]
    image: Callable[[str], tuple[bytes, bytes]]  # an image's table and fatbin, by the table's digest
    snapshots: list[Snapshot] | None


def write_bundle(write: Callable[[bytes], object], contents: Contents) -> None:
    def distinct() -> Iterator[tuple[str, bytes]]:
        seen = set()
        for name, data in _members(contents):
            if len(data) > MEMBER_LIMIT:
                raise BundleError(f"the member {name} is over the limit of {MEMBER_LIMIT >> 30} GiB; lower 'shard'")
            if name not in seen:
                seen.add(name)
                yield name, data

    write_zip(write, distinct())


def _members(contents: Contents) -> Iterator[tuple[str, bytes]]:
    images = sorted({placement[:3] for _, placements in contents.variants for placement in placements})
    numbers = {image: number for number, (_, _, image) in enumerate(images)}
    entries = _buckets(
        [(name_key(entry.name), entry.name, entry) for entry in contents.entries], _ENTRIES_PER_BUCKET, Entry.to_json
    )

    def row(listed: Listed) -> object:
        variant = listed.variant
        places = sorted([(numbers[placement.image], placement.slot) for placement in listed.placements])
        return variant.entry.name, variant.values, [str(arch) for arch in variant.skipped], places

    variants = _buckets(
        [(one.variant.key, one.variant.key, one) for one in contents.variants], _VARIANTS_PER_BUCKET, row
    )
    root = {
        "format": FORMAT,
        "mode": contents.mode,
        "sources": contents.snapshots is not None,
        "toolchain": contents.toolchain,
        "entries": list(map(digest, entries)),
        "variants": list(map(digest, variants)),
        "images": [(str(arch), driver, image) for arch, driver, image in images],
    }
    rest = b'",' + to_json(root)[1:]
    yield ROOT, ROOT_PREFIX + digest(rest).encode() + rest
    yield from ((f"entries/{digest(bucket)}.json", bucket) for bucket in entries)
    yield from ((f"variants/{digest(bucket)}.json", bucket) for bucket in variants)
    for image in numbers:
        table, fatbin = contents.image(image)
        yield f"images/{image}.json", table
        yield f"images/{digest(fatbin)}.fatbin", fatbin
    for snapshot in sorted(contents.snapshots or (), key=lambda snapshot: snapshot.digest):
        yield f"snapshots/{snapshot.digest}.json", snapshot.listing
        yield from ((f"sources/{file}", content) for file, content in sorted(snapshot.contents().items()))


def _buckets(items: list[tuple[str, str, Any]], size: int, encode: Callable[[Any], object]) -> list[bytes]:
    """Each item is a hash, a name and a value."""
    buckets: list[list[tuple[str, Any]]] = [[] for _ in range(1 + len(items) // size)]
    for key, name, value in items:
        buckets[bucket_of(key, len(buckets))].append((name, value))
    return [to_json({name: encode(value) for name, value in bucket}) for bucket in buckets]
