"""Builds of real kernels, beside the ways to build them without cubinet."""

from __future__ import annotations

import json
import re
import shlex
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import workloads
from bench import CUBINET, Bench, CommandResult, Times, medians, require
from results import Measurement, timed_rows
from workloads import Workload

# The names of the peers.
_EACH = "one nvcc per variant, Ninja"
ONE_UNIT = "one unit, nvcc --threads"
_PHASE = re.compile(r"(?m)^cubinet\.phases: (front end|layouts), .*: ([\d.]+) ms$")


class _Phases(NamedTuple):
    """The seconds that two stages of one shard's compile took."""

    front_end: float
    layouts: float


def cold(bench: Bench) -> list[Measurement]:
    """Builds variants of a CUB block reduction for sm_80 and sm_90, with default settings and an empty store.
    The peer makes a compressed fatbin of the same instantiations on the same cores. Medians of five interleaved
    runs."""
    workload = _cub(bench)
    work = f"cold build, {len(workload.instantiations())} CUB variants"
    ours, unit = medians(bench.size(5, 1), _cold(bench, workload), one_unit(bench, workload))
    return timed_rows(work, ours, ONE_UNIT, unit, cpu={"times": 1.1}, wall={"headline": True})


def cold_each(bench: Bench) -> list[Measurement]:
    """Builds the same CUB variants. The peer is Ninja with one nvcc for each, which takes about ten minutes, and
    is timed once. cubinet is the median of three runs."""
    workload = _cub(bench)
    work = f"cold build, {len(workload.instantiations())} CUB variants"
    [ours] = medians(bench.size(3, 1), _cold(bench, workload))
    return timed_rows(work, ours, _EACH, _one_each(bench, workload), wall={"faster": 30, "headline": True})


def light(bench: Bench) -> list[Measurement]:
    """Builds a one-line template's variants, and a file of one-line kernels with an entry each, for sm_90 with
    default settings and an empty store. The peer compiles one unit. Medians of five interleaved runs."""
    variants = bench.size(2500, 50)
    kernels = bench.size(1000, 50)
    cases = {
        f"cold build, {variants:,} tiny variants": workloads.tiny(variants),
        f"cold build, {kernels:,} plain kernels": workloads.plain(kernels, bench.fresh("plain")),
    }
    rows = []
    for work, workload in cases.items():
        ours, unit = medians(bench.size(5, 1), _cold(bench, workload), one_unit(bench, workload))
        rows += timed_rows(work, ours, ONE_UNIT, unit, cpu={"times": 1.3}, wall={"headline": True})
    return rows


def cutlass(bench: Bench) -> list[Measurement]:
    """Builds CUTLASS GEMMs for sm_80, with default settings and an empty store. The peer makes a compressed fatbin
    of the same instantiations. Medians of five interleaved runs."""
    workload = workloads.cutlass(bench.size(8, 2))
    work = f"cold build, {len(workload.instantiations())} CUTLASS GEMMs"
    ours, unit = medians(bench.size(5, 1), _cold(bench, workload), one_unit(bench, workload))
    return timed_rows(work, ours, ONE_UNIT, unit, wall={"times": 0.85, "headline": True})


def cutlass_each(bench: Bench) -> list[Measurement]:
    """Builds the same GEMMs. The peer is Ninja with one nvcc for each, on the same cores, and is timed once.
    cubinet is the median of three runs."""
    workload = workloads.cutlass(bench.size(8, 2))
    work = f"cold build, {len(workload.instantiations())} CUTLASS GEMMs"
    [ours] = medians(bench.size(3, 1), _cold(bench, workload))
    return timed_rows(work, ours, _EACH, _one_each(bench, workload), wall={"faster": 1})


def layouts(bench: Bench) -> list[Measurement]:
    """Builds one kernel that takes structs, with an empty store, and compares two of the phases that CUBINET_DEBUG
    times. The front end writes the C that the layouts are read from, as it does under plain nvcc. The last struct
    is one that needs a second run of the front end. Medians of three runs."""
    cases = [
        ("a small kernel", workloads.structs("step"), 0.1),
        ("a CUTLASS GEMM", workloads.cutlass(1), 0.1),
        ("a packed bit-field", workloads.structs("unpack"), None),
    ]
    rows = []
    for kernel, workload, bar in cases:
        [phases] = medians(bench.size(3, 1), _phases(bench, workload))
        work = f"struct layouts, {kernel}"
        rows.append(Measurement(work, phases.layouts, "the shard's front end", phases.front_end, times=bar))
    return rows


def one_ptx(bench: Bench) -> list[Measurement]:
    """Builds the CUB variants for sm_80, sm_86, sm_89 and sm_90 from compute_80's PTX, with an empty store. The
    peer compiles one unit for the same four, each from its own PTX. Medians of three interleaved runs."""
    archs = ["sm_80", "sm_86", "sm_89", "sm_90"]
    shared_ptx = _cub(bench).with_archs([f"compute_80:{arch}" for arch in archs])
    separate_ptx = _cub(bench).with_archs(archs)
    ours, unit = medians(bench.size(3, 1), _cold(bench, shared_ptx), one_unit(bench, separate_ptx))
    return timed_rows("four targets from one PTX", ours, "one unit, four front ends", unit, cpu={"times": 0.6})


def edits(bench: Bench) -> list[Measurement]:
    """Builds the CUB variants for sm_80 and sm_90 with an empty store; again after a comment and an unused macro
    are added; and again after a line is added for sm_90 alone. Medians of three runs."""
    workload = _cub(bench)
    # Each round starts with the cold build, which leaves its store and its checkout here.
    store = bench.scratch / "empty"
    source = bench.scratch / "checkout" / workload.source.name
    kernel_line = "  T items["

    def after_inserting(text: str, compiles: int) -> Callable[[], Times]:
        """Return a contender that inserts `text` into the kernel, and then builds, which must compile so often."""

        def contender() -> Times:
            source.write_text(source.read_text().replace(kernel_line, text + kernel_line))
            run, counts = bench.build(source.parent, store=store)
            require(counts["compiled"] == compiles, f"{compiles} images should have been compiled: {counts}")
            return run.times

        return contender

    first, comment, branch = medians(
        bench.size(3, 1),
        _cold(bench, workload),
        after_inserting("// The thread's share.\n#define UNUSED 1\n", compiles=0),
        after_inserting("#if __CUDA_ARCH__ == 900\n  __syncthreads();\n#endif\n", compiles=1),
    )
    return [
        *timed_rows("a comment edited", comment, "a cold build", first, wall={"faster": 5}),
        *timed_rows("one target's branch edited, of two", branch, "a cold build", first),
    ]


def warm(bench: Bench) -> list[Measurement]:
    """Builds a new checkout of CUB variants for sm_80 and sm_90, at the path from which the caches were filled.
    The peer is Ninja with one nvcc -fatbin per variant and architecture, under a private sccache whose
    statistics must show only hits. It is timed once, and cubinet is the median of five runs. A subset of the
    cold build's variants keeps the filling short, and favours the peer, whose time grows with each."""
    workload = workloads.cub(values=bench.size(2, 1))
    bench.build(workload.check_out(bench.fresh("checkout")))

    def with_cubinet() -> Times:
        run, counts = bench.build(workload.check_out(bench.fresh("checkout")))
        require(not counts["compiled"], f"cubinet compiled with a warm store: {counts}")
        return run.times

    [ours] = medians(5, with_cubinet)
    work = f"fresh checkout, warm cache, {len(workload.instantiations())} CUB variants"
    theirs = _with_warm_sccache(bench, workload)
    return [
        Measurement(work, ours.wall, "nvcc under sccache, Ninja", theirs, faster=10, headline=True),
        Measurement(f"{work}: processor time", ours.cpu),  # the peer's is spent in its server
    ]


def _cub(bench: Bench) -> Workload:
    """Return the CUB workload at the size of a cold build."""
    return workloads.cub(values=bench.size(4, 1))


def cold_build(bench: Bench, workload: Workload) -> CommandResult:
    """Build a new checkout with cubinet and an empty store."""
    run, counts = bench.build(workload.check_out(bench.fresh("checkout")), store=bench.fresh("empty"))
    variants = len(workload.instantiations()) or len(workload.manifest["kernels"])
    require(counts["variants"] == variants and not counts["cached"], f"not a cold build: {counts}")
    return run


def _cold(bench: Bench, workload: Workload) -> Callable[[], Times]:
    """Return a contender that times `cold_build`."""
    return lambda: cold_build(bench, workload).times


def _phases(bench: Bench, workload: Workload) -> Callable[[], _Phases]:
    """Return a contender that builds a workload of one shard with an empty store, and reads its phases' times."""

    def contender() -> _Phases:
        folder = workload.check_out(bench.fresh("checkout"))
        env = {"CUBINET_CACHE": bench.fresh("empty"), "CUBINET_DEBUG": "phases"}
        command = (*CUBINET, "build", "kernels.yaml", "-o", "kernels.cubinet")
        build = bench.start(*command, cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        _, log = build.communicate()
        phases = _PHASE.findall(log)
        require(not build.returncode and len(phases) == 2, f"not one cold shard with structs:\n{log}")
        return _Phases(*(float(milliseconds) / 1000 for _, milliseconds in phases))

    return contender


def one_unit(bench: Bench, workload: Workload) -> Callable[[], Times]:
    """Return a contender that compiles all the instantiations as one translation unit, with one nvcc."""

    def contender() -> Times:
        folder = workload.check_out(bench.fresh("checkout"))
        (folder / "all.cu").write_text(workload.unit(workload.instantiations()))
        nvcc = _nvcc(bench, workload, workload.manifest["archs"])
        return bench.run(*nvcc, "--threads", bench.jobs, "all.cu", cwd=folder).times

    return contender


def _one_each(bench: Bench, workload: Workload) -> Times:
    """Time Ninja as it runs one nvcc for each variant."""
    folder = _ninja_project(bench, workload, [_nvcc(bench, workload, workload.manifest["archs"])])
    return bench.run("ninja", "-j", bench.jobs, cwd=folder).times


def _with_warm_sccache(bench: Bench, workload: Workload) -> float:
    """Fill a private sccache with one Ninja build, and return the wall time of a second one."""
    # With several architectures in one -fatbin command, sccache 0.16 fails on a .module_id file that it lacks.
    commands = [["sccache", *_nvcc(bench, workload, [arch])] for arch in workload.manifest["archs"]]
    home = bench.fresh("sccache")
    socket = home / "socket"
    settings = home / "config"
    settings.touch()
    env = {"SCCACHE_DIR": home / "cache", "SCCACHE_SERVER_UDS": socket, "SCCACHE_CONF": settings}
    foreground = {"SCCACHE_START_SERVER": 1, "SCCACHE_NO_DAEMON": 1, "SCCACHE_IDLE_TIMEOUT": 0}

    def build() -> float:
        folder = _ninja_project(bench, workload, commands)
        return bench.run("ninja", "-j", bench.jobs, cwd=folder, env=env).times.wall

    with bench.server("sccache", ready=lambda _: socket.exists(), env=env | foreground):
        build()
        bench.run("sccache", "--zero-stats", env=env)
        seconds = build()
        report = bench.run("sccache", "--show-stats", "--stats-format=json", env=env).output
    _require_only_hits(json.loads(report)["stats"], compiles=len(commands) * len(workload.instantiations()))
    return seconds


def _require_only_hits(stats: dict, compiles: int) -> None:
    """Fail unless sccache's statistics show a hit for both stages of every compile."""
    hits = stats["cache_hits"]["counts"]
    misses = stats["cache_misses"]["counts"]
    require(
        hits.get("PTX") == hits.get("CUBIN") == compiles and not any(misses.values()),
        f"sccache should have hit for all {compiles} compiles, but had the hits {hits} and the misses {misses}",
    )


def _nvcc(bench: Bench, workload: Workload, archs: list[str]) -> list[str]:
    """Return the peers' nvcc command, without its input. It names the compilers that cubinet uses."""
    return [bench.toolchain["nvcc"]["path"], "-ccbin", bench.toolchain["host"]["path"], *workload.nvcc_options(archs)]


def _ninja_project(bench: Bench, workload: Workload, commands: list[list[str]]) -> Path:
    """Return a new checkout with one file for each variant, on which Ninja runs each of the commands."""
    folder = workload.check_out(bench.fresh("checkout"))
    lines = []
    for rule, command in enumerate(commands):
        escaped = shlex.join(command).replace("$", "$$")
        lines.append(f"rule nvcc{rule}\n  command = {escaped} $in -o $out\n")
    for number, instantiation in enumerate(workload.instantiations()):
        (folder / f"v{number}.cu").write_text(workload.unit([instantiation]))
        for rule in range(len(commands)):
            lines.append(f"build v{number}.{rule}.fatbin: nvcc{rule} v{number}.cu\n")
    (folder / "build.ninja").write_text("".join(lines))
    return folder
