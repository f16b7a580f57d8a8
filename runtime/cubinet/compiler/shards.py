"""Groups variants into shards: translation units whose membership follows from the manifest and the sources.

The front end costs seconds and a variant milliseconds, which is why variants share a unit. A variant's
machine code can depend on its neighbours, which is why the shard, not the variant, is cached.

Variants that share a variable must be in one unit, their *home*. Only a compile can tell which they are, so a build
first plans without homes, and plans again if that splits a variable.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from typing import NamedTuple

from blake3 import blake3

from ..base import record_key, to_json
from ..model import Arch, Entry, Scope, Variant
from .extension.job import jobs_for
from .host.job import HostJob
from .instances import Instance, instances_of
from .job import RECIPE, Compiler, Job, Library, Stage, compiler_fields
from .kinds import JOB_KINDS, job_class
from .sources.snapshot import Snapshot

_LIBRARY_FILES = 100  # a snapshot with this many holds a library such as CUTLASS, whose variants take seconds each
# Rough costs, in units of one plain variant.
_HEADERS_COST = 200
_LIBRARY_VARIANT_COST = 100
_HASH_BITS = 128


class Shard:
    """A job, with the variants that it serves and the targets that it is compiled for."""

    def __init__(self, job: Job, variants: list[list[Variant]], archs: list[Arch], lacking: int = 0) -> None:
        self.job = job
        self.variants = variants  # those of each instance
        self.archs = archs
        self.lacking = lacking  # how many variants of its home only other targets have

    def key(self, arch: Arch, compiler: Compiler) -> str:
        """Return the image key."""
        return record_key("image 1", self.fields(arch, compiler))

    def fields(self, arch: Arch, compiler: Compiler) -> list[tuple[str, str]]:
        """Return the record of the image key."""
        job = self.job
        return [
            ("recipe", RECIPE),
            ("arch", str(arch)),
            ("mode", job.mode),
            ("snapshot", job.snapshot.digest),
            ("unit", self._unit_key),
            ("options", " ".join(job.options)),
            *((f"define {name}", value) for name, value in job.defines),
            *self._library_fields,
            *compiler_fields(compiler, job),
        ]

    @functools.cached_property
    def _library_fields(self) -> list[tuple[str, str]]:
        """What the image's host code depends on, beside the image's own job."""
        library = self.job.library
        if not library:
            return []
        targets = f"{' '.join(map(str, library.targets))}, led by {library.lead}"
        return [("targets", targets), ("other instances", to_json(library.elsewhere).decode())]

    @functools.cached_property
    def _unit_key(self) -> str:
        return record_key("unit 1", [("text", self.job.unit_text())])

    @functools.cached_property
    def entries(self) -> dict[str, Entry]:
        """The entries of its variants, by name."""
        return {variant.entry.name: variant.entry for group in self.variants for variant in group}

    @property
    def effort(self) -> int:
        """A guess at the time of its compile, so that the longest can start first."""
        variant_cost = _LIBRARY_VARIANT_COST if _holds_a_library(self.job.snapshot) else 1
        return (_HEADERS_COST + variant_cost * len(self.variants)) * self.job.relative_cost

    def without(self, instances: Container[int]) -> Shard:
        """Return this shard, less the instances with these indices."""
        kept = [index for index in range(len(self.variants)) if index not in instances]
        job = self.job._replace(instances=tuple(self.job.instances[index] for index in kept))
        return Shard(job, [self.variants[index] for index in kept], self.archs, self.lacking)


class _Group(NamedTuple):
    """What variants must have in common to share a unit."""

    snapshot: str
    defines: tuple[tuple[str, str], ...]
    options: tuple[str, ...]
    limit: int  # the most in one unit, or 0 if the manifest does not say
    kind: str  # of job


_Members = list[tuple[Instance, Variant]]
_MembersByTargets = dict[tuple[Arch, ...], _Members]


def plan_shards(
    variants: Iterable[Variant],
    snapshot: Callable[[str], Snapshot],
    mode: str,
    target: Arch | None = None,
    homes: Collection[Collection[str]] = (),
) -> list[Shard]:
    """Return the shards for each variant's own targets, or for `target`. `snapshot` gives one by its digest.

    Each of `homes` has the keys of variants that must be in one unit. It is quickest if the variants of an entry come
    together.
    """
    everything = list(variants)
    others = [variant for variant in everything if not variant.entry.extension]
    shards = _plan_extensions([variant for variant in everything if variant.entry.extension], snapshot, mode, target)
    if homes:
        by_key = {variant.key: variant for variant in others}
        shards += _plan_homes([[by_key.pop(key) for key in sorted(home)] for home in homes], snapshot, mode, target)
        others = list(by_key.values())
    for group, members_by_targets in sorted(_grouped(others, target).items()):
        sources = snapshot(group.snapshot)
        for archs, members in _targets_with_same_members(members_by_targets):
            variants_of = _variants_by_instance(members)
            for instances in _split_into_units(list(variants_of), group.limit, sources):
                job = JOB_KINDS[group.kind](sources, group.defines, group.options, mode, tuple(instances))
                if isinstance(job, HostJob):
                    virtuals = tuple(sorted({arch.virtual for arch in archs}))
                    job = job._replace(library=Library(virtuals, lead=virtuals[-1]))
                shards.append(Shard(job, [variants_of[instance] for instance in instances], archs))
    return shards


def _plan_extensions(
    variants: list[Variant], snapshot: Callable[[str], Snapshot], mode: str, target: Arch | None
) -> list[Shard]:
    """Return a shard for each source of some extensions, and for each file that they are all linked with."""
    libraries = {variant.entry.snapshot: variant for variant in variants if not variant.entry.unit}
    sources = [variant for variant in variants if variant.entry.unit]
    shards = []
    for variant in *sources, *libraries.values():
        jobs = jobs_for(variant, snapshot(variant.entry.snapshot), mode, target)
        shards += [Shard(job, [[variant]], archs) for job, archs in jobs]
    return shards


def _variants_by_instance(members: _Members) -> dict[Instance, list[Variant]]:
    variants_of: dict[Instance, list[Variant]] = {}
    for instance, variant in members:
        variants_of.setdefault(instance, []).append(variant)
    return variants_of


def _plan_homes(
    homes: list[list[Variant]], snapshot: Callable[[str], Snapshot], mode: str, target: Arch | None
) -> list[Shard]:
    """Return the shards of some homes. Small ones that have the same targets share units, as single variants do."""
    units: list[tuple[Scope, _MembersByTargets]] = []
    alike: dict[tuple[Scope, tuple[Arch, ...], bool, int], dict[Instance, _Members]] = {}  # each by its first instance
    for home in sorted(homes, key=lambda home: home[0].key):
        scope = home[0].scope
        members_by_targets = _members_of_home(home, target)
        if len(members_by_targets) > 1:
            units.append((scope, members_by_targets))
            continue
        [(targets, members)] = members_by_targets.items()
        has_launcher = any(variant.entry.launcher for variant in home)
        limit = min((variant.entry.shard for variant in home if variant.entry.shard), default=0)
        first_instance = min(instance for instance, _ in members)
        alike.setdefault((scope, targets, has_launcher, limit), {}).setdefault(first_instance, []).extend(members)

    for (scope, targets, _, limit), members_of in alike.items():
        for first_instances in _split_into_units(list(members_of), limit, snapshot(scope.snapshot)):
            members = [member for instance in first_instances for member in members_of[instance]]
            units.append((scope, {targets: members}))
    return [shard for scope, unit in units for shard in _shards_of_unit(unit, scope, snapshot(scope.snapshot), mode)]


def _members_of_home(home: list[Variant], target: Arch | None) -> _MembersByTargets:
    """Sort the variants of a home by their targets.

    They must all run from one image. So each is also built for those targets of the others that can do all that one
    of its own can.
    """
    all_targets = sorted({arch for variant in home for arch in variant.archs})
    members: _MembersByTargets = {}
    for variant in home:
        [instance] = instances_of(variant.entry, [variant.values])
        targets = (target,) if target else tuple(arch for arch in all_targets if _can_be_built_for(variant, arch))
        members.setdefault(targets, []).append((instance, variant))
    return members


def _can_be_built_for(variant: Variant, arch: Arch) -> bool:
    if arch in variant.archs:
        return True
    is_excluded = any(skipped.capability == arch.capability for skipped in variant.skipped)
    return not is_excluded and variant.entry.exists_for(arch) and any(map(arch.provides, variant.archs))


def _shards_of_unit(unit: _MembersByTargets, scope: Scope, sources: Snapshot, mode: str) -> Iterator[Shard]:
    """Yield a shard for each set of targets that have the same members of `unit`. All share one host library."""
    everyone = [member for members in unit.values() for member in members]
    all_instances = {instance for instance, _ in everyone}
    virtuals = tuple(sorted({arch.virtual for targets in unit for arch in targets}))
    # The library is compiled with all its instances for the lead, so that is best a target which has them all.
    complete = [arch.virtual for arch in set().union(*unit) if all(arch in targets for targets in unit)]
    lead = max(complete or virtuals)

    for archs, members in _targets_with_same_members(unit):
        variants_of = _variants_by_instance(members)
        instances = tuple(sorted(variants_of))
        job = Job(sources, scope.defines, scope.options, mode, instances)
        if any(instance.launcher for instance in all_instances):
            library = Library(virtuals, lead, elsewhere=tuple(sorted(all_instances.difference(instances))))
            job = HostJob(sources, scope.defines, scope.options, mode, instances, library)
        yield Shard(job, [variants_of[instance] for instance in instances], archs, len(everyone) - len(members))


def stages_for(entry: Entry, snapshot: Snapshot) -> tuple[Stage, ...]:
    """Return the optional stages that any job for `entry` has."""
    return job_class(entry)(snapshot, (), entry.options, "release", ()).stages


def _grouped(variants: list[Variant], target: Arch | None) -> dict[_Group, _MembersByTargets]:
    """Sort variants into the groups that could each be one unit, and within those by their lists of targets."""
    plain_limits = _limits_of_plain_kernels(variants)
    groups: dict[_Group, _MembersByTargets] = {}
    for _, run in itertools.groupby(variants, lambda variant: id(variant.entry)):
        siblings = list(run)
        entry = siblings[0].entry
        limit = plain_limits.get(entry.snapshot, 0) if entry.module else entry.shard
        first_define = len(entry.template or ())
        instances = instances_of(entry, [variant.values for variant in siblings])
        by_defines: dict[tuple[str, ...], _MembersByTargets] = {}  # spares making a `_Group` for every variant
        for instance, variant in zip(instances, siblings, strict=True):
            values = variant.values[first_define:]
            if values not in by_defines:
                group = _Group(entry.snapshot, variant.scope.defines, entry.options, limit, job_class(entry).kind)
                by_defines[values] = groups.setdefault(group, {})
            targets = (target,) if target else variant.archs
            by_defines[values].setdefault(targets, []).append((instance, variant))
    return groups


def _limits_of_plain_kernels(variants: list[Variant]) -> dict[str, int]:
    """Return, for each snapshot, the least `shard` of its functions that are no templates.

    Those share the source's variables, so they must land in one group, whatever `shard` each has.
    """
    limits: dict[str, int] = {}
    for variant in variants:
        entry = variant.entry
        if entry.shard and entry.module:
            limits[entry.snapshot] = min(entry.shard, limits.get(entry.snapshot, entry.shard))
    return limits


def _targets_with_same_members(members: _MembersByTargets) -> Iterator[tuple[list[Arch], _Members]]:
    """Yield each target's members, once for all the targets that have the same ones. `exclude` makes them differ."""
    alike: dict[tuple[tuple[Arch, ...], ...], list[Arch]] = {}
    for arch in sorted(set().union(*members)):
        lists_with_arch = tuple(targets for targets in members if arch in targets)
        alike.setdefault(lists_with_arch, []).append(arch)
    for lists, archs in alike.items():
        yield archs, [member for targets in lists for member in members[targets]]


def _split_into_units(instances: list[Instance], limit: int, snapshot: Snapshot) -> list[list[Instance]]:
    """Split a group's templates into units of at most `limit`. Its other functions all join the first unit."""
    plain = [instance for instance in instances if not instance.is_template]
    templates = [instance for instance in instances if instance.is_template]
    if limit:
        first, *others = _split_by_hash(templates, limit)
    elif _holds_a_library(snapshot):
        first, *others = _split_costly(templates)
    else:
        first, *others = _split_by_hash(templates, _limit_for_cheap(len(templates)))
    return [sorted([*first, *plain]), *others]


def _holds_a_library(snapshot: Snapshot) -> bool:
    return len(snapshot.files) >= _LIBRARY_FILES


# Every unit reads the headers again, so where the manifest gives no `shard`, their number grows slower than the work.
# Each limit is a power of two, so that it seldom changes when a variant is added.


def _limit_for_cheap(count: int) -> int:
    """Return the limit for `count` variants that take milliseconds each: enough for about four units, up to 1,024."""
    for limit in 256, 512:
        if count <= 4 * limit:
            return limit
    return 1024


def _limit_for_costly(count: int) -> int:
    """Return the limit for `count` variants that take seconds each: about the square root of twice their number."""
    for limit in 4, 8, 16, 32, 64:
        if 2 * count <= limit * limit:
            return limit
    return 128


def _split_costly(instances: list[Instance]) -> Iterator[list[Instance]]:
    """Split the variants of a library. The last cut is in the middle.

    A hash would cut so few unevenly, and the build would wait for the larger half.
    """
    limit = _limit_for_costly(len(instances))
    for part in _split_by_hash(instances, 2 * limit):
        if len(part) > limit:
            middle = len(part) // 2
            yield part[:middle]
            yield part[middle:]
        else:
            yield part


def _split_by_hash(instances: list[Instance], limit: int) -> Iterator[list[Instance]]:
    """Split by one bit of a hash after another until the parts fit, so that a new variant disturbs only one part."""
    if len(instances) <= limit:
        yield sorted(instances)
        return
    pending = [([(_hash(instance), instance) for instance in instances], 0)]
    while pending:
        part, bit = pending.pop()
        if len(part) > limit and bit < _HASH_BITS:
            mask = 1 << bit
            pending.append(([pair for pair in part if pair[0] & mask], bit + 1))
            pending.append(([pair for pair in part if not pair[0] & mask], bit + 1))
        elif part:
            yield sorted([instance for _, instance in part])


def _hash(instance: Instance) -> int:
    """Hash what names an instance's function, so that a new constant or global moves it to no other shard."""
    identity = "\n".join([instance.expression, *instance.signature]).encode("utf-8", "surrogatepass")
    return int.from_bytes(blake3(identity).digest(_HASH_BITS // 8), "big")
