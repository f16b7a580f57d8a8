"""Builds of very many variants of a tiny kernel. They share one store, which real nvcc fills once."""

from __future__ import annotations

from collections.abc import Callable

from bench import SCONS, Bench, medians, require
from results import Row
from workloads import tiny


def many(bench: Bench) -> int:
    return bench.size(10_000, 300)


def noop(bench: Bench) -> list[Row]:
    """Runs scons on an up-to-date bundle of a header-free kernel for one architecture, and on an empty
    SConstruct. Medians of nine interleaved runs."""
    project, empty = tiny(many(bench)).check_out(bench.fresh("checkout")), bench.fresh("empty")
    (empty / "SConstruct").touch()
    bench.run(*SCONS, cwd=project)
    written = (project / "kernels.cubinet").stat().st_mtime_ns
    ours, theirs = medians(
        bench.size(9, 3), lambda: bench.run(*SCONS, cwd=project).seconds, lambda: bench.run(*SCONS, cwd=empty).seconds
    )
    require((project / "kernels.cubinet").stat().st_mtime_ns == written, "the no-op rewrote the bundle")
    return [Row(f"no-op, {many(bench):,} variants", ours, "SCons, empty SConstruct", theirs, times=5)]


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
        Row(f"{work}: time", run.seconds),
    ]


def scale(bench: Bench) -> list[Row]:
    """Plans and writes a bundle from a warm store, at two sizes. The images are real, but each is shared by ten
    entries, as compiling them all would take too long: the larger bundle has ten times the variants and ten
    times the instantiations of the smaller. Medians of three interleaved runs."""

    def contender(count: int) -> Callable[[], tuple[float, int]]:
        folder = tiny(count, entries=10).check_out(bench.fresh(f"scale-{count}"))
        bench.build(folder)

        def rebuild() -> tuple[float, int]:
            (folder / "kernels.cubinet").unlink()
            run, counts = bench.build(folder)
            require(counts["variants"] == 10 * count and not counts["compiled"], f"not a warm build: {counts}")
            return run.seconds, run.memory

        return rebuild

    large, small = medians(3, contender(many(bench)), contender(many(bench) // 10))
    work, peer = f"plan and bundle {10 * many(bench):,} variants", f"{many(bench):,} variants"
    return [
        Row(f"{work}: time", large[0], peer, small[0], times=12),
        Row(f"{work}: memory", large[1], peer, small[1], "bytes", times=12),
        Row(f"{work}: memory", large[1], unit="bytes", limit=1 << 30),
    ]
