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
    from ._engine import Progress, Settings, build_bundle
    from ._manifest import load_plan, parse_targets

    paths = [manifests] if isinstance(manifests, str | os.PathLike) else manifests
    plan = load_plan([os.fspath(path) for path in paths], parse_targets(archs))
    progress = Progress(sys.stderr)
    progress.line(str(build_bundle(plan, os.fspath(output), Settings(mode, ship_sources, dask), progress, jobs)))
    return Path(output)
