"""Compiles a shard, halving it if the compiler rejects it: some variants only clash with each other."""

from __future__ import annotations

from collections.abc import Callable

from ..model import Arch
from ..store import CompiledShard, SystemHeaders
from .failure import Rejected
from .job import Job

CompileUnit = Callable[[Job, list[Arch]], list[CompiledShard]]


def compile_halving(compile_unit: CompileUnit, job: Job, archs: list[Arch]) -> list[CompiledShard]:
    """Return a result for each of `archs`. Raise `Rejected` as soon as some instance is sure to fail alone."""

    def attempt(members: range, targets: list[Arch]) -> list[CompiledShard]:
        """Compile some of the instances as one unit."""
        try:
            return compile_unit(job._replace(instances=job.instances[members.start : members.stop]), targets)
        except Rejected as error:
            if len(members) == 1 and not error.general:
                raise Rejected(error.log, members.start, False, {members.start: error.log}, error.is_late) from None
            raise error.renumbered(dict(enumerate(members))) from None

    def whole_or_in_halves(members: range, arch: Arch) -> list[CompiledShard]:
        """Compile some of the instances, in as few units as will do."""
        try:
            return attempt(members, [arch])
        except Rejected as error:
            if error.is_sure:
                raise
        return in_halves(members, arch)

    def in_halves(members: range, arch: Arch) -> list[CompiledShard]:
        middle = len(members) // 2
        return whole_or_in_halves(members[:middle], arch) + whole_or_in_halves(members[middle:], arch)

    everything = range(len(job.instances))
    try:
        return attempt(everything, archs)
    except Rejected as error:
        if error.is_sure:
            raise
        suspect = error.instance or 0
    # If it is no clash after all, it mostly fails here again, at the cost of only one more compile.
    attempt(range(suspect, suspect + 1), archs)
    if len(archs) == 1:
        return [_join(in_halves(everything, archs[0]))]
    # Each target starts again by itself, so that its parts do not depend on which others were built with it.
    return [_join(whole_or_in_halves(everything, arch)) for arch in archs]


def _join(pieces: list[CompiledShard]) -> CompiledShard:
    """Return one result that has the images of all these, whose instances follow each other."""
    variables: dict[str, list[int]] = {}
    first_instance = 0
    for piece in pieces:
        for name, users in piece.variables.items():
            variables.setdefault(name, []).extend(first_instance + user for user in users)
        first_instance += sum(piece.sizes)
    return CompiledShard(
        parts=[part for piece in pieces for part in piece.parts],
        sizes=[size for piece in pieces for size in piece.sizes],
        least_driver=max(piece.least_driver for piece in pieces),
        system_headers=SystemHeaders.merged([piece.system_headers for piece in pieces]),
        warnings="".join(piece.warnings for piece in pieces),
        dtypes={value: dtype for piece in pieces for value, dtype in piece.dtypes.items()},
        variables=variables,
    )
