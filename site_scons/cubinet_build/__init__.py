"""Builds bundles from manifests: as an SCons tool, from a script, and as the `cubinet` command."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cubinet.compiler.capacity import default_jobs

__all__ = ["build", "default_jobs", "generate"]


def generate(env: Any, **_: object) -> None:
    """Adds `KernelBundle` and `KernelWheel` to an SCons environment."""
    from ._scons import kernel_bundle, kernel_wheel

    env.AddMethod(kernel_bundle, "KernelBundle")
    env.AddMethod(kernel_wheel, "KernelWheel")


def build(
    manifests: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    output: str | os.PathLike[str],
    *,
    archs: str | Iterable[str] | None = None,
    mode: str | None = None,
    ship_sources: bool = True,
    jobs: int | None = None,
    dask: str | None = None,
) -> Path:
    """Builds a bundle as `cubinet build` does, and returns its path. Progress goes to standard error."""
    import sys

    from ._build import Build, Settings
    from ._plan import load_plan, parse_targets
    from ._report import Report

    paths = [manifests] if isinstance(manifests, str | os.PathLike) else manifests
    plan = load_plan([os.fspath(path) for path in paths], parse_targets(archs))
    report = Report(sys.stderr)
    work = Build(plan, os.fspath(output), Settings(mode, ship_sources, dask), report)
    work.run(default_jobs() if jobs is None else jobs)
    report.line(work.summary())
    return Path(output)
