"""Names the input behind a rebuild, by comparing an image key's record with the last build's."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Mapping
from typing import Any

from cubinet import _record
from cubinet._errors import some
from cubinet._shape import Malformed, parse
from cubinet._store import Store
from cubinet.compiler.snapshot import Snapshot, plain_name

from ._images import Target

_SHAPE = {
    "images": [{"fields": {str: str}, "entries": [str], "shard": int}],
    "shards": [[str]],
    "snapshots": {str: str},
}


def changed_fields(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    def shown(value: str | None) -> str:
        words = [word[:8] if len(word) == 64 else word for word in (value or "").split(" ")]
        return "unset" if value is None else f"'{' '.join(words)}'"

    names = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    return [f"{name} changed from {shown(old.get(name))} to {shown(new.get(name))}" for name in names]


def changed_files(old: Snapshot, new: Snapshot) -> list[str]:
    """Compares by root and plain name, since a new `..` in an include shifts every staged name."""
    before, after = ({(name.partition("/")[0], plain_name(name)): name for name in one.files} for one in (old, new))
    changes = []
    for item in sorted(before.keys() | after.keys()):
        if item not in after:
            changes.append(f"{item[1]} is no longer included")
        elif item not in before:
            changes.append(f"{new.place(after[item])} is newly included")
        elif old.files[before[item]][0] != new.files[after[item]][0]:
            changes.append(f"{new.place(after[item])} changed")
    return list(dict.fromkeys(changes)) or ["the source or the include path changed"]


class History:
    """The records of the last build of one output, kept in the store."""

    def __init__(self, store: Store, output: str, toolchain: _record.Fields) -> None:
        self._store, self._toolchain = store, toolchain
        self._key = _record.key("history 1", [("output", os.path.realpath(output))])

    def save(self, targets: list[Target]) -> None:
        shards = {shard: number for number, shard in enumerate(dict.fromkeys(target.shard for target in targets))}
        history = {
            "images": [
                {"fields": self._fields(target), "entries": list(target.shard.entries), "shard": shards[target.shard]}
                for target in targets
            ],
            "shards": [[instance.expression for instance in shard.job.instances] for shard in shards],
            "snapshots": {shard.job.snapshot.digest: shard.job.snapshot.listing.decode() for shard in shards},
        }
        self._store.put(self._key, json.dumps(history).encode(), quiet=True)

    def _fields(self, target: Target) -> dict[str, str]:
        return dict(target.shard.fields(target.arch, self._toolchain))

    @functools.cached_property
    def _last(self) -> Any:
        try:
            last = parse(self._store.get(self._key) or b"", _SHAPE)
        except Malformed:
            return None
        return last | {"shards": list(map(set, last["shards"]))}

    def reason(self, target: Target) -> str:
        if target.changed_header:
            return f"the system header {target.changed_header} changed"
        if self._last is None:
            return "it is not in the store, and no earlier build is on record"
        fields, members = (self._fields(target), {instance.expression for instance in target.shard.job.instances})
        relatives = [image for image in self._last["images"] if target.shard.entries.keys() & image["entries"]]
        if not relatives:
            return f"{some(sorted(target.shard.entries))} is new"
        if not (relatives := [image for image in relatives if image["fields"]["arch"] == fields["arch"]]):
            return f"the architecture {target.arch} is new"
        nearest = min(
            relatives,
            key=lambda image: (
                members.isdisjoint(self._last["shards"][image["shard"]]),
                len(image["fields"].items() ^ fields.items()),
            ),
        )
        old, causes = dict(nearest["fields"]), []
        if (snapshot := old.pop("snapshot")) != fields.pop("snapshot"):
            causes += changed_files(Snapshot(self._last["snapshots"][snapshot].encode()), target.shard.job.snapshot)
        if old.pop("unit") != fields.pop("unit"):
            before = self._last["shards"][nearest["shard"]]
            for moved, verb in (members - before, "joined"), (before - members, "left"):
                causes += [f"{some(sorted(moved))} {verb} its shard"] if moved else []
            causes = causes or ["its signature, globals or constants changed"]
        return some(causes + changed_fields(old, fields), 8) or "it is missing from the store, or damaged there"
