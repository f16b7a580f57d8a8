"""Names the input behind a compile, by comparing the fields of an image's key with those in the last build's record."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from cubinet.base import Malformed, abbreviate, parse_json
from cubinet.compiler import Compiler, Shard, Snapshot, plain_name

from .record import BuildRecord

if TYPE_CHECKING:
    from .tasks import ShardImage

_DIGEST_LENGTH = 64
_DIGEST_LENGTH_SHOWN = 8
_CAUSES_SHOWN = 8

# The second line of a record. A key's fields give a shard's instances and its snapshot only as digests, so what those
# stand for is kept too, once for all the targets.
_IMAGE_FIELDS_SHAPE = {
    "images": [{"fields": {str: str}, "entries": [str], "shard": int}],
    "shards": [[str]],  # the expressions of each one's instances
    "snapshots": {str: str},  # listings, by digest
}


def encode_image_fields(images: Sequence[ShardImage], compiler: Compiler) -> bytes:
    """Return the line of a build's record from which `RecordedImages` explains the next build."""
    shard_indexes: dict[Shard, int] = {}
    rows = []
    for image in images:
        index = shard_indexes.setdefault(image.shard, len(shard_indexes))
        fields = dict(image.shard.fields(image.arch, compiler))
        rows.append({"fields": fields, "entries": list(image.shard.entries), "shard": index})

    shards = [_expressions(shard) for shard in shard_indexes]
    snapshots = {shard.job.snapshot for shard in shard_indexes}
    listings = {snapshot.digest: snapshot.sources.listing.decode() for snapshot in snapshots}
    # Unlike `to_json`, this keeps the fields in the key's order, in which their changes are then told.
    return json.dumps({"images": rows, "shards": shards, "snapshots": listings}).encode()


class _ImageDescription(NamedTuple):
    """What is compared of an image."""

    fields: dict[str, str]  # those that its key was hashed from
    entries: set[str]
    expressions: set[str]  # of its shard's instances


class RecordedImages:
    """The images of the last build of one output."""

    def __init__(self, record: BuildRecord | None) -> None:
        self._images: list[_ImageDescription] = []
        self._listings: dict[str, str] = {}
        if record is None:
            return
        try:
            recorded = parse_json(record.image_fields, _IMAGE_FIELDS_SHAPE)
        except Malformed:
            return
        self._listings = recorded["snapshots"]
        shards = [set(expressions) for expressions in recorded["shards"]]
        for row in recorded["images"]:
            self._images.append(_ImageDescription(row["fields"], set(row["entries"]), shards[row["shard"]]))

    def what_changed(self, image: ShardImage, compiler: Compiler) -> str:
        """Return how `image` differs from the recorded image that is most like it."""
        if not self._images:
            return "it is not in the store, and no earlier build is on record"
        shard = image.shard
        new = _ImageDescription(dict(shard.fields(image.arch, compiler)), set(shard.entries), set(_expressions(shard)))

        candidates = [old for old in self._images if old.entries & new.entries]
        if not candidates:
            return f"{abbreviate(sorted(new.entries))} is new"
        candidates = [old for old in candidates if old.fields["arch"] == new.fields["arch"]]
        if not candidates:
            return f"the architecture {image.arch} is new"

        nearest = min(candidates, key=lambda old: _distance(old, new))
        causes = self._differences(nearest, new, shard.job.snapshot)
        return abbreviate(causes, _CAUSES_SHOWN) or "it is missing from the store, or damaged there"

    def _differences(self, old: _ImageDescription, new: _ImageDescription, new_snapshot: Snapshot) -> list[str]:
        """Return a phrase for each difference. For the two fields that are digests, it says what lies behind them."""
        causes = []
        if old.fields["snapshot"] != new.fields["snapshot"]:
            old_snapshot = Snapshot(self._listings[old.fields["snapshot"]].encode())
            causes += changed_files(old_snapshot, new_snapshot)
        if old.fields["unit"] != new.fields["unit"]:
            joined = new.expressions - old.expressions
            left = old.expressions - new.expressions
            if joined:
                causes.append(f"{abbreviate(sorted(joined))} joined its shard")
            if left:
                causes.append(f"{abbreviate(sorted(left))} left its shard")
            if not causes:
                causes.append("its signature, globals or constants changed")
        return causes + changed_fields(_readable_fields(old), _readable_fields(new))


def _expressions(shard: Shard) -> list[str]:
    return [instance.expression for instance in shard.job.instances]


def _distance(old: _ImageDescription, new: _ImageDescription) -> tuple[bool, int]:
    """Rank `old` as a match for `new`: those that share an instance come first, then those with fewest changes."""
    differing_fields = old.fields.items() ^ new.fields.items()
    return old.expressions.isdisjoint(new.expressions), len(differing_fields)


def _readable_fields(image: _ImageDescription) -> dict[str, str]:
    return {name: value for name, value in image.fields.items() if name not in ("snapshot", "unit")}


def changed_fields(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """Return a phrase for each field that differs, such as `mode changed from 'release' to 'debug'`."""
    phrases = []
    for name in {**old, **new}:
        if old.get(name) != new.get(name):
            phrases.append(f"{name} changed from {_show_value(old.get(name))} to {_show_value(new.get(name))}")
    return phrases


def _show_value(value: str | None) -> str:
    """Return a field's value in quotes, with any digest in it cut short."""
    if value is None:
        return "unset"
    words = [word[:_DIGEST_LENGTH_SHOWN] if len(word) == _DIGEST_LENGTH else word for word in value.split(" ")]
    return f"'{' '.join(words)}'"


def changed_files(old: Snapshot, new: Snapshot) -> list[str]:
    """Return a phrase for each file that differs between two snapshots which are known to differ."""
    old_names = _staged_names(old)
    new_names = _staged_names(new)
    phrases = []
    for root, name in sorted(old_names.keys() | new_names.keys()):
        old_name = old_names.get((root, name))
        new_name = new_names.get((root, name))
        if new_name is None:
            phrases.append(f"{name} is no longer included")
        elif old_name is None:
            phrases.append(f"{new.place(new_name)} is newly included")
        elif old.files[old_name].digest != new.files[new_name].digest:
            phrases.append(f"{new.place(new_name)} changed")
    return list(dict.fromkeys(phrases)) or ["the source or the include path changed"]


def _staged_names(snapshot: Snapshot) -> dict[tuple[str, str], str]:
    """Return each file's staged name, by its root and plain name.

    Staged names cannot be compared themselves, since a new `..` in an include shifts them all.
    """
    return {(staged.partition("/")[0], plain_name(staged)): staged for staged in snapshot.files}
