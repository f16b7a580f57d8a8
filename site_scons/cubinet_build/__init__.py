"""Builds bundles from manifests: as an SCons tool, from a script, and as the `cubinet` command."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cubinet.compiler import default_jobs

__all__ = ["build", "default_jobs", "generate"]


def generate(env: Any, **_: object) -> None:
    """Add `KernelBundle` and `KernelWheel` to an SCons environment."""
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
    """Build a bundle as `cubinet build` does, and return its path. Progress goes to standard error."""
    from ._engine import BuildRequest, BuildSettings, Progress
    from ._manifest import parse_targets

    if isinstance(manifests, str | os.PathLike):
        manifests = [manifests]
    paths = [os.fspath(path) for path in manifests]
    settings = BuildSettings(mode=mode, ship_sources=ship_sources, dask=dask)
    progress = Progress(sys.stderr)
    summary = BuildRequest(paths, parse_targets(archs), os.fspath(output), settings, progress).run(jobs)
    progress.line(str(summary))
    return Path(output)
