"""Builds of launchers, beside `nvcc -c` of the same source."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import NamedTuple

from bench import HERE, Bench, Times, medians, require
from results import Measurement

_FIVE_TARGETS = ["sm_75", "sm_80", "sm_86", "sm_89", "sm_90"]


class LauncherBuild(NamedTuple):
    """One launcher for some targets."""

    work: str
    source: str  # in `kernels`
    function: str
    archs: list[str]
    bar: float  # the most that it may take of nvcc's time
    headline: bool = False


_BUILDS = [
    LauncherBuild("a small launcher, one target", "small_launcher.cu", "scale", ["sm_80"], 1.5),
    LauncherBuild("a small launcher, five targets", "small_launcher.cu", "scale", _FIVE_TARGETS, 1.25),
    LauncherBuild("a small launcher that uses std, one target", "std_launcher.cu", "scale", ["sm_80"], 1.5),
    LauncherBuild("a small launcher that uses std, five targets", "std_launcher.cu", "scale", _FIVE_TARGETS, 1.25),
    LauncherBuild("a CUB launcher that takes a struct", "cub_launcher.cu", "sum", ["sm_80"], 1.25, headline=True),
]
_OTHER = LauncherBuild("filling the store", "calls.cu", "run_axpy", ["sm_80"], 0)


def launchers(bench: Bench) -> list[Measurement]:
    """Builds one launcher on one core, from a store that has only served another launcher, and so has cubinet's
    runtime. The peer is nvcc -c -O2 of the same file for the same targets. cubinet spares the small launchers the
    special functions of <cmath>, and the one that does not name std also what those include. Processor time, as
    medians of five interleaved runs."""
    _build(bench, _OTHER, bench.fresh("with runtime"))
    return [_measure(bench, build) for build in _BUILDS]


def _measure(bench: Bench, build: LauncherBuild) -> Measurement:
    """Return the row for one build."""

    def with_cubinet() -> Times:
        store = shutil.copytree(bench.scratch / "with runtime", bench.fresh("copy"), dirs_exist_ok=True)
        return _build(bench, build, store)

    def with_nvcc() -> Times:
        compilers = [bench.toolchain["nvcc"]["path"], "-ccbin", bench.toolchain["host"]["path"]]
        targets = [f"-gencode=arch={arch.replace('sm', 'compute')},code={arch}" for arch in build.archs]
        source = HERE / "kernels" / build.source
        return bench.run(*compilers, "-c", "-O2", *targets, source, cwd=bench.fresh("checkout")).times

    ours, theirs = medians(bench.size(5, 1), with_cubinet, with_nvcc)
    return Measurement(build.work, ours.cpu, "nvcc -c", theirs.cpu, times=build.bar, headline=build.headline)


def _build(bench: Bench, build: LauncherBuild, store: Path) -> Times:
    """Build a new checkout of a launcher with cubinet."""
    folder = bench.fresh("checkout")
    shutil.copy(HERE / "kernels" / build.source, folder)
    manifest = {"version": 1, "archs": build.archs, "launchers": {build.function: {"source": build.source}}}
    (folder / "kernels.yaml").write_text(json.dumps(manifest))
    run, counts = bench.build(folder, "--jobs", "1", store=store)
    require(counts["compiled"] == len(build.archs), f"not a cold build: {counts}")
    return run.times
