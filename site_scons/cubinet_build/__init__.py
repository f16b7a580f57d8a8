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
    from ._engine import BuildRequest, BuildSettings, Progress
    from ._manifest import parse_targets

    paths = [os.fspath(path) for path in ([manifests] if isinstance(manifests, str | os.PathLike) else manifests)]
    progress, chosen = Progress(sys.stderr), BuildSettings(mode, ship_sources, dask)
    request = BuildRequest(paths, parse_targets(archs), os.fspath(output), chosen, progress)
    progress.line(str(request.run(jobs)))
    return Path(output)
