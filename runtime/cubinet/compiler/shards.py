"""Groups variants into shards: translation units whose membership follows from the manifest alone.

The front end costs seconds and a variant milliseconds, which is why variants share a unit. A variant's
machine code can depend on its neighbours, which is why the shard, not the variant, is cached.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from blake3 import blake3

from .. import _record
from .._arch import Arch
from .._cache import PREFIX, TRANSFERS, Cache, Catalogue, catalogue_key
from .._entry import Entry, Variant
from .snapshot import Snapshot
from .unit import Instance, instances, unit_text

RECIPE = "1"  # raise it whenever the same unit would give another product


class Job(NamedTuple):
    """All that a compile needs, beside a toolchain and a target."""

    snapshot: Snapshot
    defines: tuple[tuple[str, str], ...]
    options: tuple[str, ...]
    mode: str
    instances: tuple[Instance, ...]


class Shard:
    def __init__(self, job: Job, variants: list[list[Variant]], archs: list[Arch]) -> None:
        self.job = job
        self.variants = variants  # those of each instance
        self.archs = archs

    @functools.cached_property
    def _unit(self) -> str:
        return _record.key("unit 1", [("text", unit_text(self.job.snapshot.main, self.job.instances))])

    def fields(self, arch: Arch, toolchain: _record.Fields) -> list[tuple[str, str]]:
        """The record of the image key."""
        job = self.job
        return [
            ("recipe", RECIPE),
            ("arch", str(arch)),
            ("mode", job.mode),
            ("snapshot", job.snapshot.digest),
            ("unit", self._unit),
            ("options", " ".join(job.options)),
            *((f"define {name}", value) for name, value in job.defines),
            *toolchain,
        ]

    def key(self, arch: Arch, toolchain: _record.Fields) -> str:
        return _record.key("image 1", self.fields(arch, toolchain))

    @functools.cached_property
    def entries(self) -> dict[str, Entry]:
        return {variant.entry.name: variant.entry for group in self.variants for variant in group}


def plan_shards(
    variants: Iterable[Variant], snapshot: Callable[[str], Snapshot], mode: str, target: Arch | None = None
) -> list[Shard]:
    """Shards for each variant's own targets, or for `target`. Variants are best given entry by entry."""
    groups: dict[tuple[str, tuple[tuple[str, str], ...], tuple[str, ...], int], _Group] = {}
    for _, run in itertools.groupby(variants, lambda variant: id(variant.entry)):
        members = list(run)
        entry = members[0].entry
        first_define = len(entry.template or ())
        by_values: dict[tuple[str, ...], _Group] = {}
        for variant, instance in zip(members, instances(entry, [member.values for member in members]), strict=True):
            values = variant.values[first_define:]
            if values not in by_values:
                defines = tuple(zip(entry.defines, values, strict=True))
                by_values[values] = groups.setdefault((entry.snapshot, defines, entry.options, entry.shard), {})
            by_values[values].setdefault((target,) if target else variant.archs, []).append((instance, variant))
    shards = []
    for (digest, defines, options, limit), group in sorted(groups.items()):
        for archs, pairs in _by_membership(group):
            users: dict[Instance, list[Variant]] = {}
            for instance, variant in pairs:
                users.setdefault(instance, []).append(variant)
            for part in _split(list(users), limit):
                job = Job(snapshot(digest), defines, options, mode, tuple(part))
                shards.append(Shard(job, [users[instance] for instance in part], archs))
    return shards


_Group = dict[tuple[Arch, ...], list[tuple[Instance, Variant]]]


def _by_membership(group: _Group) -> Iterator[tuple[list[Arch], list[tuple[Instance, Variant]]]]:
    """Each target's members, once for all the targets that have the same ones."""
    alike: dict[tuple[tuple[Arch, ...], ...], list[Arch]] = {}
    for arch in sorted({arch for archs in group for arch in archs}):
        alike.setdefault(tuple(archs for archs in group if arch in archs), []).append(arch)
    for lists, targets in alike.items():
        yield targets, [pair for archs in lists for pair in group[archs]]


def _split(members: list[Instance], limit: int) -> Iterator[list[Instance]]:
    """Splits by the bits of a hash until the parts fit, so that a new variant disturbs only one part."""
    if len(members) <= limit:
        yield sorted(members)
        return
    hashed = [(int.from_bytes(blake3(_identity(member)).digest(16), "big"), member) for member in members]
    pending = [(hashed, 1)]
    while pending:
        part, bit = pending.pop()
        if len(part) > limit and bit < 1 << 128:
            pending.append(([item for item in part if item[0] & bit], bit << 1))
            pending.append(([item for item in part if not item[0] & bit], bit << 1))
        elif part:
            yield sorted([member for _, member in part])


def _identity(instance: Instance) -> bytes:
    return "\n".join([instance.expression, *instance.signature]).encode("utf-8", "surrogatepass")


def catalogue(cache: Cache, images: Iterable[tuple[Shard, Arch, str]], toolchain: str) -> None:
    """Lets runtimes find these images, each a shard, a target and a key, by variant key."""
    additions: dict[str, Catalogue] = {}
    for shard, arch, key in images:
        slots: dict[str, dict[str, int]] = {name: {} for name in shard.entries}
        for index, group in enumerate(shard.variants):
            for variant in group:
                slots[variant.entry.name][variant.key[:PREFIX]] = index
        for name, entry in shard.entries.items():
            shelf = catalogue_key(entry.family(), shard.job.mode, 0 if arch.ptx else arch.capability)
            additions.setdefault(shelf, {})[key] = str(arch), toolchain, slots[name]
    with ThreadPoolExecutor(TRANSFERS, "cubinet-catalogue") as pool:
        list((pool.map if cache.sharing else map)(cache.catalogue, additions, additions.values()))
