"""Compiles a shard, halving it if the compiler rejects it: some variants only clash with each other."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable

from ..model import Arch
from ..store import CompiledShard, SystemHeaders
from .failure import Rejected
from .job import Job

CompileUnit = Callable[[Job, list[Arch]], list[CompiledShard]]


def compile_halving(compile_unit: CompileUnit, job: Job, archs: list[Arch]) -> list[CompiledShard]:
    """One result per target. Raises `Rejected` for the first instance that fails alone."""

    def attempt(start: int, stop: int, targets: list[Arch]) -> list[CompiledShard]:
        try:
            return compile_unit(job._replace(instances=job.instances[start:stop]), targets)
        except Rejected as error:
            raise Rejected(error.log, start + (error.instance or 0), error.general) from None

    def halves(start: int, stop: int, arch: Arch) -> list[CompiledShard]:
        middle = (start + stop) // 2
        return solve(start, middle, arch) + solve(middle, stop, arch)

    def solve(start: int, stop: int, arch: Arch) -> list[CompiledShard]:
        if stop - start == 1:
            return attempt(start, stop, [arch])
        with contextlib.suppress(Rejected):
            return attempt(start, stop, [arch])
        return halves(start, stop, arch)

    count = len(job.instances)
    try:
        return attempt(0, count, archs)
    except Rejected as error:
        if count == 1:
            raise
        suspect = error.instance or 0
    attempt(suspect, suspect + 1, archs)  # most errors are no clash, and cost only this one more compile
    # Each target is halved by itself, so that its parts do not depend on which others were built with it.
    return [_join((halves if len(archs) == 1 else solve)(0, count, arch)) for arch in archs]


def _join(halves: list[CompiledShard]) -> CompiledShard:
    read = {header for half in halves for header in half.system_headers.read}
    missed = {group for half in halves for group in half.system_headers.missed}
    variables: dict[str, list[int]] = {}
    for half, start in zip(halves, itertools.accumulate((sum(one.sizes) for one in halves), initial=0), strict=False):
        for name, users in half.variables.items():
            variables.setdefault(name, []).extend(start + user for user in users)
    return CompiledShard(
        [part for half in halves for part in half.parts],
        [size for half in halves for size in half.sizes],
        halves[0].least_driver,
        SystemHeaders(tuple(sorted(read)), tuple(sorted(missed))),
        "".join(half.warnings for half in halves),
        {value: dtype for half in halves for value, dtype in half.dtypes.items()},
        variables,
    )
