"""Builds of very many tiny kernels. The warm ones share one store, which real nvcc fills once."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from bench import SCONS, Bench, CommandResult, Times, medians, require
from builds import ONE_UNIT, cold_build, one_unit
from results import Measurement
from workloads import plain, tiny


class _BuildCost(NamedTuple):
    """The seconds and the peak bytes of one build."""

    wall: float
    cpu: float
    memory: int


def many(bench: Bench) -> int:
    """Return the number of variants in a large entry."""
    return bench.size(10_000, 300)


def noop(bench: Bench) -> list[Measurement]:
    """Runs scons on an up-to-date bundle of a header-free kernel for one architecture, and on an empty
    SConstruct. cubinet build is set against the same. The larger bundle has ten entries, which share the smaller one's
    images. Medians of 15 interleaved runs."""
    count = many(bench)
    small = tiny(count, entries=1).check_out(bench.fresh("noop-1"))
    large = tiny(count, entries=10).check_out(bench.fresh("noop-10"))
    empty = bench.fresh("empty")
    (empty / "SConstruct").touch()

    def bundle_mtimes() -> list[int]:
        return [(project / "kernels.cubinet").stat().st_mtime_ns for project in (small, large)]

    def scons(folder: Path) -> Times:
        return bench.run(*SCONS, cwd=folder).times

    def command() -> Times:
        run, _ = bench.build(small)
        return run.times

    contenders = [lambda: scons(empty), lambda: scons(small), lambda: scons(large), command]
    for contender in contenders:
        contender()  # which leaves the timed runs nothing to do
    before = bundle_mtimes()
    theirs, scons_small, scons_large, command_small = medians(bench.size(15, 3), *contenders)
    require(bundle_mtimes() == before, "the no-op rewrote the bundle")
    return [
        *_noop_rows(f"no-op scons, {count:,} variants", scons_small, theirs, bar=2),
        *_noop_rows(f"no-op scons, {10 * count:,} variants", scons_large, theirs, bar=2),
        *_noop_rows(f"no-op cubinet build, {count:,} variants", command_small, theirs, bar=None),
    ]


def _noop_rows(work: str, ours: Times, theirs: Times, bar: float | None) -> list[Measurement]:
    """Return the rows that set a no-op's two times against those of an empty SConstruct."""
    peer = "SCons, empty SConstruct"
    return [
        Measurement(f"{work}: wall time", ours.wall, peer, theirs.wall, times=bar),
        Measurement(f"{work}: processor time", ours.cpu, peer, theirs.cpu, times=bar),
    ]


def added(bench: Bench) -> list[Measurement]:
    """Adds one variant to a built bundle with one architecture, and counts the images that the next build
    compiles: one shard's, or its halves'."""
    folder = tiny(many(bench)).check_out(bench.fresh("checkout"))
    bench.build(folder)
    run, counts = bench.build(tiny(many(bench) + 1).check_out(folder))
    require(counts["compiled"], "the added variant was already in the store")
    work = f"one variant added to {many(bench):,}"
    images = counts["compiled"] + counts["cached"]
    return [
        Measurement(f"{work}: images compiled, of {images}", counts["compiled"], unit="count", limit=2),
        Measurement(f"{work}: wall time", run.times.wall),
        Measurement(f"{work}: processor time", run.times.cpu),
    ]


def scale(bench: Bench) -> list[Measurement]:
    """Plans and writes a bundle from a warm store, at two sizes. The images are real, but each is shared by ten
    entries, as compiling them all would take too long: the larger bundle has ten times the variants and ten
    times the instantiations of the smaller. Medians of three interleaved runs."""
    count = many(bench)
    large, small = medians(3, _warm_build(bench, count), _warm_build(bench, count // 10))
    work = f"plan and bundle {10 * count:,} variants"
    peer = f"{count:,} variants"
    return [
        Measurement(f"{work}: wall time", large.wall, peer, small.wall, times=12),
        Measurement(f"{work}: processor time", large.cpu, peer, small.cpu, times=12),
        Measurement(f"{work}: memory", large.memory, peer, small.memory, "bytes", times=12),
        Measurement(f"{work}: memory", large.memory, unit="bytes", limit=2**30),
    ]


def tenfold(bench: Bench) -> list[Measurement]:
    """Builds the kernels of `light` with an empty store, and then ten times as many. The memory is that of the
    largest process, which may be one of nvcc's. The plain kernels are one source, so they are also set against nvcc
    on that. Each build is timed once."""
    variants = bench.size(2500, 20)
    few_variants = cold_build(bench, tiny(variants))
    many_variants = cold_build(bench, tiny(10 * variants))

    kernels = bench.size(1000, 20)
    few_kernels = cold_build(bench, plain(kernels, bench.fresh("plain")))
    large_source = plain(10 * kernels, bench.fresh("plain"))
    many_kernels = cold_build(bench, large_source)
    unit = one_unit(bench, large_source)()
    work = f"cold build, {10 * kernels:,} plain kernels: processor time"
    return [
        *_growth_rows("tiny variants", variants, few_variants, many_variants),
        *_growth_rows("plain kernels", kernels, few_kernels, many_kernels),
        Measurement(work, many_kernels.times.cpu, ONE_UNIT, unit.cpu, times=1.3),
    ]


def _growth_rows(what: str, count: int, small: CommandResult, large: CommandResult) -> list[Measurement]:
    """Return the rows that set a build of ten times `count` against one of `count`."""
    work = f"cold build, {10 * count:,} {what}"
    peer = f"{count:,} {what}"
    return [
        Measurement(f"{work}: processor time", large.times.cpu, peer, small.times.cpu, times=10),
        Measurement(f"{work}: memory", large.memory, peer, small.memory, "bytes", times=10),
    ]


def _warm_build(bench: Bench, count: int) -> Callable[[], _BuildCost]:
    """Fill the store for ten entries of `count` variants, and return a contender that writes their bundle anew."""
    folder = tiny(count, entries=10).check_out(bench.fresh(f"scale-{count}"))
    bench.build(folder)

    def contender() -> _BuildCost:
        (folder / "kernels.cubinet").unlink()
        run, counts = bench.build(folder)
        require(counts["variants"] == 10 * count and not counts["compiled"], f"not a warm build: {counts}")
        return _BuildCost(run.times.wall, run.times.cpu, run.memory)

    return contender
