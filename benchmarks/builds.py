"""Builds of real kernels, beside the ways to build them without cubinet."""

from __future__ import annotations

import json
import shlex
from collections.abc import Callable
from pathlib import Path

import workloads
from bench import Bench, medians, require
from results import Row, Times, timed_rows
from workloads import Workload

_EACH, _UNIT = "one nvcc per variant, Ninja", "one unit, nvcc --threads"


def cold(bench: Bench) -> list[Row]:
    """Builds variants of a CUB block reduction for sm_80 and sm_90, with default settings and an empty store.
    The peers make compressed fatbins of the same instantiations on the same cores. Ninja is timed once, in
    full; the others are medians of five interleaved runs."""
    workload = _cub(bench)
    work = f"cold build, {len(workload.instantiations())} CUB variants"
    ours, unit = medians(bench.size(5, 1), _cold(bench, workload), _one_unit(bench, workload))
    return [
        *timed_rows(work, ours, _EACH, _one_each(bench, workload), wall={"faster": 30, "headline": True}),
        *timed_rows(work, ours, _UNIT, unit, cpu={"times": 1.2}, wall={"headline": True}),
    ]


def light(bench: Bench) -> list[Row]:
    """Builds a one-line template's variants, and a file of one-line kernels with an entry each, for sm_90 with
    default settings and an empty store. The peer compiles one unit. Medians of five interleaved runs."""
    rows, tiny, plain = [], bench.size(2500, 50), bench.size(1000, 50)
    for work, workload in {
        f"cold build, {tiny:,} tiny variants": workloads.tiny(tiny),
        f"cold build, {plain:,} plain kernels": workloads.plain(plain, bench.fresh("plain")),
    }.items():
        ours, unit = medians(bench.size(5, 1), _cold(bench, workload), _one_unit(bench, workload))
        rows += timed_rows(work, ours, _UNIT, unit, cpu={"times": 2})
    return rows


def cutlass(bench: Bench) -> list[Row]:
    """Builds CUTLASS GEMMs for sm_80, with default settings and an empty store. The peers make compressed fatbins
    of the same instantiations on the same cores. Ninja is timed once; the others are medians of five interleaved
    runs."""
    workload = workloads.cutlass(bench.size(8, 2))
    work = f"cold build, {len(workload.instantiations())} CUTLASS GEMMs"
    ours, unit = medians(bench.size(5, 1), _cold(bench, workload), _one_unit(bench, workload))
    return [
        *timed_rows(work, ours, _EACH, _one_each(bench, workload), wall={"faster": 1, "headline": True}),
        *timed_rows(work, ours, _UNIT, unit, wall={"times": 0.85}),
    ]


def one_ptx(bench: Bench) -> list[Row]:
    """Builds the CUB variants for sm_80, sm_86, sm_89 and sm_90 from compute_80's PTX, with an empty store. The
    peer compiles one unit for the same four, each from its own PTX. Medians of three interleaved runs."""
    own, shared = (_cub(bench, [f"{ptx}sm_{gpu}" for gpu in (80, 86, 89, 90)]) for ptx in ("", "compute_80:"))
    ours, unit = medians(bench.size(3, 1), _cold(bench, shared), _one_unit(bench, own))
    return timed_rows("four targets from one PTX", ours, "one unit, four front ends", unit, cpu={"times": 0.6})


def edits(bench: Bench) -> list[Row]:
    """Builds the CUB variants for sm_80 and sm_90 with an empty store; again after a comment and an unused macro
    are added; and again after a line is added for sm_90 alone. Medians of three runs."""
    workload, store = _cub(bench), bench.scratch / "empty"
    source = bench.scratch / "checkout" / workload.source.name

    def after(old: str, new: str, compiles: int) -> Callable[[], Times]:
        def contender() -> Times:
            source.write_text(source.read_text().replace(old, new + old))
            run, counts = bench.build(source.parent, store=store)
            require(counts["compiled"] == compiles, f"{compiles} images should have been compiled: {counts}")
            return run.seconds, run.cpu

        return contender

    first, comment, branch = medians(
        bench.size(3, 1),
        _cold(bench, workload),
        after("  T items[", "// The thread's share.\n#define UNUSED 1\n", 0),
        after("  T items[", "#if __CUDA_ARCH__ == 900\n  __syncthreads();\n#endif\n", 1),
    )
    return [
        *timed_rows("a comment edited", comment, "a cold build", first, wall={"faster": 5, "headline": True}),
        *timed_rows("one target's branch edited, of two", branch, "a cold build", first),
    ]


def warm(bench: Bench) -> list[Row]:
    """Builds a new checkout of CUB variants for sm_80 and sm_90, at the path from which the caches were filled.
    The peer is Ninja with one nvcc -fatbin per variant and architecture, under a private sccache whose
    statistics must show only hits. It is timed once, and cubinet is the median of five runs. A subset of the
    cold build's variants keeps the filling short, and favours the peer, whose time grows with each."""
    workload = workloads.cub(1, 1, 1) if bench.quick else workloads.cub(2, 2, 2)
    bench.build(workload.check_out(bench.fresh("checkout")))

    def with_cubinet() -> Times:
        run, counts = bench.build(workload.check_out(bench.fresh("checkout")))
        require(not counts["compiled"], f"cubinet compiled with a warm store: {counts}")
        return run.seconds, run.cpu

    [ours] = medians(5, with_cubinet)
    work = f"fresh checkout, warm cache, {len(workload.instantiations())} CUB variants"
    theirs = _with_warm_sccache(bench, workload)
    return [
        Row(work, ours[0], "nvcc under sccache, Ninja", theirs, faster=10, headline=True),
        Row(f"{work}: processor time", ours[1]),  # the peer's is spent in its server
    ]


def _cub(bench: Bench, archs: list[str] | None = None) -> Workload:
    workload = workloads.cub(1, 1, 1) if bench.quick else workloads.cub(4, 4, 4)
    return workload._replace(manifest=workload.manifest | {"archs": archs}) if archs else workload


def _cold(bench: Bench, workload: Workload) -> Callable[[], Times]:
    def contender() -> Times:
        run, counts = bench.build(workload.check_out(bench.fresh("checkout")), store=bench.fresh("empty"))
        variants = len(workload.instantiations()) or len(workload.manifest["kernels"])
        require(counts["variants"] == variants and not counts["cached"], f"not a cold build: {counts}")
        return run.seconds, run.cpu

    return contender


def _one_unit(bench: Bench, workload: Workload) -> Callable[[], Times]:
    def contender() -> Times:
        folder = workload.check_out(bench.fresh("checkout"))
        (folder / "all.cu").write_text(workload.unit(workload.instantiations()))
        nvcc = _nvcc(bench, workload, workload.manifest["archs"])
        return bench.run(*nvcc, "--threads", bench.jobs, "all.cu", cwd=folder)[:2]

    return contender


def _one_each(bench: Bench, workload: Workload) -> Times:
    folder = _ninja_project(bench, workload, [_nvcc(bench, workload, workload.manifest["archs"])])
    return bench.run("ninja", "-j", bench.jobs, cwd=folder)[:2]


def _with_warm_sccache(bench: Bench, workload: Workload) -> float:
    # With several architectures in one -fatbin command, sccache 0.16 fails on a .module_id file that it lacks.
    commands = [["sccache", *_nvcc(bench, workload, [arch])] for arch in workload.manifest["archs"]]
    home = bench.fresh("sccache")
    socket, settings = home / "socket", home / "config"
    settings.touch()
    env = {"SCCACHE_DIR": home / "cache", "SCCACHE_SERVER_UDS": socket, "SCCACHE_CONF": settings}
    foreground = {"SCCACHE_START_SERVER": 1, "SCCACHE_NO_DAEMON": 1, "SCCACHE_IDLE_TIMEOUT": 0}

    def build() -> float:
        return bench.run("ninja", "-j", bench.jobs, cwd=_ninja_project(bench, workload, commands), env=env).seconds

    with bench.server("sccache", ready=lambda _: socket.exists(), env=env | foreground):
        build()
        bench.run("sccache", "--zero-stats", env=env)
        seconds = build()
        stats = json.loads(bench.run("sccache", "--show-stats", "--stats-format=json", env=env).output)["stats"]
    compiles = len(commands) * len(workload.instantiations())
    hits, misses = stats["cache_hits"]["counts"], stats["cache_misses"]["counts"]
    require(
        hits.get("PTX") == hits.get("CUBIN") == compiles and not any(misses.values()),
        f"sccache should have hit for all {compiles} compiles, but had the hits {hits} and the misses {misses}",
    )
    return seconds


def _nvcc(bench: Bench, workload: Workload, archs: list[str]) -> list[str]:
    return [bench.toolchain["nvcc"]["path"], "-ccbin", bench.toolchain["host"]["path"], *workload.nvcc_options(archs)]


def _ninja_project(bench: Bench, workload: Workload, commands: list[list[str]]) -> Path:
    """A new checkout, with one file for each variant, on which Ninja runs each of the commands."""
    folder = workload.check_out(bench.fresh("checkout"))
    lines = [
        f"rule nvcc{rule}\n  command = {shlex.join(command).replace('$', '$$')} $in -o $out\n"
        for rule, command in enumerate(commands)
    ]
    for number, instantiation in enumerate(workload.instantiations()):
        (folder / f"v{number}.cu").write_text(workload.unit([instantiation]))
        lines += [f"build v{number}.{rule}.fatbin: nvcc{rule} v{number}.cu\n" for rule in range(len(commands))]
    (folder / "build.ninja").write_text("".join(lines))
    return folder
