"""Names the input behind a rebuild, by comparing an image key's record with the last build's."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Mapping
from typing import NamedTuple

from cubinet.base import Malformed, abbreviate, parse_json, record_key
from cubinet.compiler import Compiler, Snapshot, plain_name
from cubinet.store import Stores

from .tasks import ShardImage

_SHAPE = {
    "images": [{"fields": {str: str}, "entries": [str], "shard": int}],
    "shards": [[str]],
    "snapshots": {str: str},
}


def changed_fields(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    """A phrase for each field that differs."""

    def show_path(value: str | None) -> str:
        words = [word[:8] if len(word) == 64 else word for word in (value or "").split(" ")]
        return "unset" if value is None else f"'{' '.join(words)}'"

    names = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    return [f"{name} changed from {show_path(old.get(name))} to {show_path(new.get(name))}" for name in names]


def changed_files(old: Snapshot, new: Snapshot) -> list[str]:
    """Compares by root and plain name, since a new `..` in an include shifts every staged name."""
    before, after = ({(name.partition("/")[0], plain_name(name)): name for name in one.files} for one in (old, new))
    changes = []
    for item in sorted(before.keys() | after.keys()):
        if item not in after:
            changes.append(f"{item[1]} is no longer included")
        elif item not in before:
            changes.append(f"{new.place(after[item])} is newly included")
        elif old.files[before[item]].digest != new.files[after[item]].digest:
            changes.append(f"{new.place(after[item])} changed")
    return list(dict.fromkeys(changes)) or ["the source or the include path changed"]


class _Record(NamedTuple):
    """One image of the last build."""

    fields: dict[str, str]
    entries: list[str]
    members: set[str]  # the expressions of its shard's instances


class History:
    """The records of the last build of one output, kept in the store."""

    def __init__(self, stores: Stores, output: str, compiler: Compiler) -> None:
        self._stores, self._compiler = stores, compiler
        self._key = record_key("history 1", [("output", os.path.realpath(output))])

    def save(self, images: list[ShardImage]) -> None:
        shards = {shard: number for number, shard in enumerate(dict.fromkeys(image.shard for image in images))}
        history = {
            "images": [
                {"fields": self._fields(image), "entries": list(image.shard.entries), "shard": shards[image.shard]}
                for image in images
            ],
            "shards": [[instance.expression for instance in shard.job.instances] for shard in shards],
            "snapshots": {shard.job.snapshot.digest: shard.job.snapshot.sources.listing.decode() for shard in shards},
        }
        self._stores.local.put(self._key, json.dumps(history).encode(), quiet=True)

    def _fields(self, image: ShardImage) -> dict[str, str]:
        return dict(image.shard.fields(image.arch, self._compiler))

    @functools.cached_property
    def _last(self) -> tuple[list[_Record], dict[str, str]]:
        """Its images, and its snapshots' listings by digest."""
        try:
            last = parse_json(self._stores.local.get(self._key) or b"", _SHAPE)
        except Malformed:
            return [], {}
        members = list(map(set, last["shards"]))
        return [_Record(one["fields"], one["entries"], members[one["shard"]]) for one in last["images"]], last[
            "snapshots"
        ]

    def reason(self, image: ShardImage) -> str:
        """Why `image` has to be compiled."""
        if header := self._stores.outdated.get(image.key):
            return f"the system header {header} changed"
        records, listings = self._last
        if not records:
            return "it is not in the store, and no earlier build is on record"
        fields, members = self._fields(image), {instance.expression for instance in image.shard.job.instances}
        if not (relatives := [one for one in records if image.shard.entries.keys() & one.entries]):
            return f"{abbreviate(sorted(image.shard.entries))} is new"
        if not (relatives := [one for one in relatives if one.fields["arch"] == fields["arch"]]):
            return f"the architecture {image.arch} is new"
        nearest = min(
            relatives, key=lambda one: (members.isdisjoint(one.members), len(one.fields.items() ^ fields.items()))
        )
        old, causes = dict(nearest.fields), []
        if (snapshot := old.pop("snapshot")) != fields.pop("snapshot"):
            causes += changed_files(Snapshot(listings[snapshot].encode()), image.shard.job.snapshot)
        if old.pop("unit") != fields.pop("unit"):
            for moved, verb in (members - nearest.members, "joined"), (nearest.members - members, "left"):
                causes += [f"{abbreviate(sorted(moved))} {verb} its shard"] if moved else []
            causes = causes or ["its signature, globals or constants changed"]
        return abbreviate(causes + changed_fields(old, fields), 8) or "it is missing from the store, or damaged there"
