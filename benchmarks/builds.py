"""Builds of real kernels, beside the ways to build them without cubinet."""

from __future__ import annotations

import json
import shlex
from pathlib import Path

import workloads
from bench import Bench, medians, require
from results import Row
from workloads import Workload

_EACH, _UNIT = "one nvcc per variant, Ninja", "one unit, nvcc --threads"


def cold(bench: Bench) -> list[Row]:
    """Builds variants of a CUB block reduction for sm_80 and sm_90, with default settings and an empty store.
    The peers make compressed fatbins of the same instantiations on the same cores. Ninja is timed once, in
    full; the others are medians of three interleaved runs."""
    workload = workloads.cub(1, 1, 1) if bench.quick else workloads.cub(4, 4, 4)
    work = f"cold build, {len(workload.instantiations())} CUB variants"
    ours, unit, each = _three_ways(bench, workload, bench.size(3, 1))
    return [
        Row(work, ours, _EACH, each, faster=30, headline=True),
        Row(work, ours, _UNIT, unit, times=1.75, headline=True),
    ]


def cutlass(bench: Bench) -> list[Row]:
    """Builds CUTLASS GEMMs for sm_80, with the example's settings and an empty store. The peers make compressed
    fatbins of the same instantiations on the same cores. Each is timed once."""
    workload = workloads.cutlass(bench.size(8, 2))
    work = f"cold build, {len(workload.instantiations())} CUTLASS GEMMs"
    ours, unit, each = _three_ways(bench, workload, 1)
    return [Row(work, ours, _EACH, each, faster=1, headline=True), Row(work, ours, _UNIT, unit)]


def warm(bench: Bench) -> list[Row]:
    """Builds a new checkout of CUB variants for sm_80 and sm_90, at the path from which the caches were filled.
    The peer is Ninja with one nvcc -fatbin per variant and architecture, under a private sccache whose
    statistics must show only hits. It is timed once, and cubinet is the median of five runs. A subset of the
    cold build's variants keeps the filling short, and favours the peer, whose time grows with each."""
    workload = workloads.cub(1, 1, 1) if bench.quick else workloads.cub(2, 2, 2)
    bench.build(workload.check_out(bench.fresh("checkout")))

    def with_cubinet() -> float:
        run, counts = bench.build(workload.check_out(bench.fresh("checkout")))
        require(not counts["compiled"], f"cubinet compiled with a warm store: {counts}")
        return run.seconds

    [ours] = medians(5, with_cubinet)
    work = f"fresh checkout, warm cache, {len(workload.instantiations())} CUB variants"
    theirs = _with_warm_sccache(bench, workload)
    return [Row(work, ours, "nvcc under sccache, Ninja", theirs, faster=10, headline=True)]


def _three_ways(bench: Bench, workload: Workload, rounds: int) -> tuple[float, float, float]:
    archs, instantiations = workload.manifest["archs"], workload.instantiations()

    def with_cubinet() -> float:
        run, counts = bench.build(workload.check_out(bench.fresh("checkout")), store=bench.fresh("empty"))
        require(counts["variants"] == len(instantiations) and not counts["cached"], f"not a cold build: {counts}")
        return run.seconds

    def in_one_unit() -> float:
        folder = workload.check_out(bench.fresh("checkout"))
        (folder / "all.cu").write_text(workload.unit(instantiations))
        return bench.run(*_nvcc(bench, workload, archs), "--threads", bench.jobs, "all.cu", cwd=folder).seconds

    ours, unit = medians(rounds, with_cubinet, in_one_unit)
    folder = _ninja_project(bench, workload, [_nvcc(bench, workload, archs)])
    return ours, unit, bench.run("ninja", "-j", bench.jobs, cwd=folder).seconds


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
