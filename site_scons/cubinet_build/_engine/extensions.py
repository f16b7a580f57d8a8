"""The steps of a build that concern an extension as a whole: its link, and the error for what it cannot have."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING

from cubinet.base import CompileError
from cubinet.compiler import CUDA_RUNTIME, Nvcc, Runner, Shard, SourceJob, SupportJob, default_jobs, plan_shards
from cubinet.model import EncodedImage, Variant

from .._manifest import Plan

if TYPE_CHECKING:
    from cubinet.compiler import Use


def link_extension(
    plan: Plan, variant: Variant, objects: Iterable[tuple[Shard, bytes]], compiler: Nvcc, runner: Runner
) -> EncodedImage:
    """Return the library of the extension whose own `variant` this is. `objects` has each one that it needs."""
    from cubinet.compiler import ObjectFile  # which other builds need not import

    runtime = b""
    ordered = {}
    for shard, data in objects:
        job = shard.job
        assert isinstance(job, SourceJob)
        is_projects = not isinstance(job, SupportJob)
        if not is_projects and job.name == CUDA_RUNTIME:
            runtime = data
        else:  # cubinet's static initialisers come first
            ordered[is_projects, job.name] = ObjectFile(data, job.snapshot, job.source)
    try:
        return compiler.link(variant.entry.name, [ordered[key] for key in sorted(ordered)], runtime, runner)
    except CompileError as error:
        raise CompileError(f"{plan.place(variant)}: {error}") from None


def is_linked_into(variant: Variant, shard: Shard) -> bool:
    """Tell whether the extension whose own `variant` this is needs the object file of `shard`."""
    if isinstance(shard.job, SupportJob):  # which extensions share
        return shard.job.snapshot.digest == variant.entry.snapshot
    return any(entry.extension == variant.entry.name for entry in shard.entries.values())


class LeftOut:
    """Tells whether a source failed for using what cubinet leaves out. Each extension is searched once."""

    def __init__(self, plan: Plan, mode: str, compiler: Nvcc, runner: Runner) -> None:
        self._plan = plan
        self._mode = mode
        self._compiler = compiler
        self._runner = runner
        self._lock = threading.Lock()
        self._uses: dict[str, list[Use]] = {}  # by entry

    def error_for(self, shard: Shard) -> CompileError | None:
        """Return the error that lists all such uses in the extension of a rejected `shard`, if it has any itself."""
        from cubinet.compiler import describe_uses  # which a build that succeeds need not import

        variant = shard.variants[0][0]
        if not variant.entry.unit:
            return None
        extension = variant.entry.extension
        sources = [each for each in self._plan.variants if each.entry.extension == extension and each.entry.unit]
        with self._lock:
            if not self._uses_of(variant):
                return None
            with self._runner.parallel(self._uses_of, sources, default_jobs()) as finished:
                for _, future in finished:
                    future.result()
        uses = [use for source in sources for use in self._uses_of(source)]
        return CompileError(f"{self._plan.place(variant)}: {describe_uses(extension, uses)}")

    def _uses_of(self, variant: Variant) -> list[Use]:
        name = variant.entry.name
        if name not in self._uses:
            [shard] = plan_shards([variant], self._plan.snapshots.__getitem__, self._mode)
            assert isinstance(shard.job, SourceJob)
            self._uses[name] = self._compiler.left_out(shard.job, self._runner)
        return self._uses[name]
