"""Builds of very many variants of a tiny kernel. They share one store, which real nvcc fills once."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from bench import SCONS, Bench, medians, require
from results import Row
from workloads import tiny


def many(bench: Bench) -> int:
    return bench.size(10_000, 300)


def noop(bench: Bench) -> list[Row]:
    """Runs scons on an up-to-date bundle of a header-free kernel for one architecture, and on an empty
    SConstruct. cubinet build is set against the same. The larger bundle has ten entries, which share the smaller one's
    images. Medians of 15 interleaved runs."""
    projects = [tiny(many(bench), entries).check_out(bench.fresh(f"noop-{entries}")) for entries in (1, 10)]
    (empty := bench.fresh("empty")).joinpath("SConstruct").touch()

    def written() -> list[int]:
        return [(project / "kernels.cubinet").stat().st_mtime_ns for project in projects]

    def scons(folder: Path) -> Callable[[], tuple[float, float]]:
        bench.run(*SCONS, cwd=folder)
        return lambda: bench.run(*SCONS, cwd=folder)[:2]

    contenders = [*map(scons, [empty, *projects]), lambda: bench.build(projects[0])[0][:2]]
    bench.build(projects[0])
    before = written()
    theirs, *ours = medians(bench.size(15, 3), *contenders)
    require(written() == before, "the no-op rewrote the bundle")
    works = [("scons", many(bench), 2), ("scons", 10 * many(bench), 2), ("cubinet build", many(bench), None)]
    return [
        Row(f"no-op {command}, {count:,} variants: {clock}", own[at], "SCons, empty SConstruct", theirs[at], times=bar)
        for (command, count, bar), own in zip(works, ours, strict=True)
        for at, clock in enumerate(("wall time", "processor time"))
    ]


def added(bench: Bench) -> list[Row]:
    """Adds one variant to a built bundle with one architecture, and counts the images that the next build
    compiles: one shard's, or its halves'."""
    folder = tiny(many(bench)).check_out(bench.fresh("checkout"))
    bench.build(folder)
    run, counts = bench.build(tiny(many(bench) + 1).check_out(folder))
    require(counts["compiled"], "the added variant was already in the store")
    work, images = f"one variant added to {many(bench):,}", counts["compiled"] + counts["cached"]
    return [
        Row(f"{work}: images compiled, of {images}", counts["compiled"], unit="count", limit=2),
        Row(f"{work}: wall time", run.seconds),
        Row(f"{work}: processor time", run.cpu),
    ]


def scale(bench: Bench) -> list[Row]:
    """Plans and writes a bundle from a warm store, at two sizes. The images are real, but each is shared by ten
    entries, as compiling them all would take too long: the larger bundle has ten times the variants and ten
    times the instantiations of the smaller. Medians of three interleaved runs."""

    def contender(count: int) -> Callable[[], tuple[float, int, float]]:
        folder = tiny(count, entries=10).check_out(bench.fresh(f"scale-{count}"))
        bench.build(folder)

        def rebuild() -> tuple[float, int, float]:
            (folder / "kernels.cubinet").unlink()
            run, counts = bench.build(folder)
            require(counts["variants"] == 10 * count and not counts["compiled"], f"not a warm build: {counts}")
            return run.seconds, run.memory, run.cpu

        return rebuild

    large, small = medians(3, contender(many(bench)), contender(many(bench) // 10))
    work, peer = f"plan and bundle {10 * many(bench):,} variants", f"{many(bench):,} variants"
    return [
        Row(f"{work}: wall time", large[0], peer, small[0], times=12),
        Row(f"{work}: processor time", large[2], peer, small[2], times=12),
        Row(f"{work}: memory", large[1], peer, small[1], "bytes", times=12),
        Row(f"{work}: memory", large[1], unit="bytes", limit=1 << 30),
    ]
