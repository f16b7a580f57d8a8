"""Groups variants into shards: translation units whose membership follows from the manifest alone.

The front end costs seconds and a variant milliseconds, which is why variants share a unit. A variant's
machine code can depend on its neighbours, which is why the shard, not the variant, is cached.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Container, Iterable, Iterator

from blake3 import blake3

from ..base import record_key
from ..model import UNDEFINED, Arch, Entry, Variant
from .job import RECIPE, Compiler, Job, compiler_fields
from .probes.unit import Instance, instances, unit_text
from .sources.snapshot import Snapshot

_LIBRARY_FILES = 100  # a snapshot with this many holds a library such as CUTLASS, whose variants take seconds each


class Shard:
    """A job, with the variants that it serves and the targets that it is compiled for."""

    def __init__(self, job: Job, variants: list[list[Variant]], archs: list[Arch]) -> None:
        self.job = job
        self.variants = variants  # those of each instance
        self.archs = archs

    @functools.cached_property
    def _unit(self) -> str:
        return record_key("unit 1", [("text", unit_text(self.job.snapshot.mains, self.job.instances))])

    def fields(self, arch: Arch, compiler: Compiler) -> list[tuple[str, str]]:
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
            *compiler_fields(compiler, job),
        ]

    def key(self, arch: Arch, compiler: Compiler) -> str:
        """The image key."""
        return record_key("image 1", self.fields(arch, compiler))

    @property
    def effort(self) -> int:
        """A guess at its compile's time, in light variants, so that the longest can start first."""
        each = 100 if _is_heavy(self.job.snapshot) else 1
        return (200 + each * len(self.variants)) * (3 if "host" in self.job.stages else 1)

    def without(self, instances: Container[int]) -> Shard:
        kept = [index for index in range(len(self.variants)) if index not in instances]
        job = self.job._replace(instances=tuple(self.job.instances[index] for index in kept))
        return Shard(job, [self.variants[index] for index in kept], self.archs)

    @functools.cached_property
    def entries(self) -> dict[str, Entry]:
        return {variant.entry.name: variant.entry for group in self.variants for variant in group}


def plan_shards(
    variants: Iterable[Variant], snapshot: Callable[[str], Snapshot], mode: str, target: Arch | None = None
) -> list[Shard]:
    """Shards for each variant's own targets, or for `target`. Variants are best given entry by entry."""
    variants = list(variants)
    # A source's plain kernels share its variables, so they share a module, whatever `shard` each has.
    limits: dict[str, int] = {}
    for entry in (variant.entry for variant in variants if variant.entry.module and variant.entry.shard):
        limits[entry.snapshot] = min(entry.shard, limits.get(entry.snapshot, entry.shard))
    groups: dict[tuple[str, tuple[tuple[str, str], ...], tuple[str, ...], int, bool], _Group] = {}
    for _, run in itertools.groupby(variants, lambda variant: id(variant.entry)):
        members = list(run)
        entry = members[0].entry
        limit = limits.get(entry.snapshot, 0) if entry.module else entry.shard
        first_define = len(entry.template or ())
        by_values: dict[tuple[str, ...], _Group] = {}
        for variant, instance in zip(members, instances(entry, [member.values for member in members]), strict=True):
            values = variant.values[first_define:]
            if values not in by_values:
                defines = tuple(pair for pair in zip(entry.defines, values, strict=True) if pair[1] != UNDEFINED)
                by_values[values] = groups.setdefault(
                    (entry.snapshot, defines, entry.options, limit, entry.launcher), {}
                )
            by_values[values].setdefault((target,) if target else variant.archs, []).append((instance, variant))
    shards = []
    for (digest, defines, options, limit, _), group in sorted(groups.items()):
        for archs, pairs in _by_membership(group):
            users: dict[Instance, list[Variant]] = {}
            for instance, variant in pairs:
                users.setdefault(instance, []).append(variant)
            plain = [instance for instance in users if "<" not in instance.expression]
            templates = [instance for instance in users if "<" in instance.expression]
            parts = list(_split(templates, limit) if limit else _split_unasked(templates, snapshot(digest)))
            for part in [sorted([*parts[0], *plain]), *parts[1:]]:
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


def _is_heavy(snapshot: Snapshot) -> bool:
    return len(snapshot.files) >= _LIBRARY_FILES


def _split_unasked(members: list[Instance], snapshot: Snapshot) -> Iterator[list[Instance]]:
    """For entries with no `shard`. Every shard reads the headers again, so their number grows slower than the work.

    A limit is a power of two, so that it seldom changes when a variant is added.
    """
    if not _is_heavy(snapshot):
        yield from _split(members, next((limit for limit in (256, 512) if len(members) <= 4 * limit), 1024))
        return
    limit = next((limit for limit in (4, 8, 16, 32, 64) if 2 * len(members) <= limit * limit), 128)
    for part in _split(members, 2 * limit):
        # A hash cuts a few unevenly, and the build would wait for the larger half.
        middle = len(part) // 2
        yield from (part[:middle], part[middle:]) if len(part) > limit else (part,)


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
            pending.append(([(bits, one) for bits, one in part if bits & bit], bit << 1))
            pending.append(([(bits, one) for bits, one in part if not bits & bit], bit << 1))
        elif part:
            yield sorted([member for _, member in part])


def _identity(instance: Instance) -> bytes:
    return "\n".join([instance.expression, *instance.signature]).encode("utf-8", "surrogatepass")
