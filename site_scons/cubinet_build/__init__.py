"""Builds bundles from manifests: as an SCons tool, from a script, and as the `cubinet` command."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cubinet
from cubinet.compiler import default_jobs

__all__ = ["build", "default_jobs", "generate", "load"]

# SCons finds the tool by name through a file that is installed among its own. This is for an SCons that lies elsewhere.
if "SCons.Tool" in sys.modules:
    sys.modules.setdefault("SCons.Tool.cubinet", sys.modules[__name__])


def generate(env: Any, **_: object) -> None:
    """Add `KernelBundle` and `KernelWheel` to an SCons environment."""
    from ._scons import kernel_bundle, kernel_wheel

    env.AddMethod(kernel_bundle, "KernelBundle")
    env.AddMethod(kernel_wheel, "KernelWheel")


def exists(env: object) -> bool:
    """Tell SCons that the tool can be used. Only a build needs a compiler."""
    return True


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

    paths = _manifest_paths(manifests)
    settings = BuildSettings(mode=mode, ship_sources=ship_sources, dask=dask)
    progress = Progress(sys.stderr)
    summary = BuildRequest(paths, parse_targets(archs), os.fspath(output), settings, progress).run(jobs)
    progress.line(str(summary))
    return Path(output)


def load(
    manifests: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    archs: str | Iterable[str] | None = None,
    mode: str | None = None,
    ship_sources: bool = True,
    jobs: int | None = None,
    dask: str | None = None,
    jit: str | None = None,
    driver: str | None = None,
) -> cubinet.Bundle:
    """Return the `Bundle` of one manifest or several, as their sources are now. It compiles only what has changed.

    `jit` and `driver` are as for `cubinet.open`, and the other keywords as for `build`. The bundle is kept in the local
    store. Call this again after an edit: a `Bundle` that it returned before keeps its code.
    """
    from ._engine import BuildSettings
    from ._manifest import parse_targets
    from ._other_builds import load_bundle

    settings = BuildSettings(mode=mode, ship_sources=ship_sources, dask=dask)
    open_bundle = functools.partial(cubinet.open, jit=jit, driver=driver)
    paths = _manifest_paths(manifests)
    targets = parse_targets(archs)
    bundle = load_bundle(paths, targets, settings, jobs, open_bundle)

    # The store may drop the file, so a pickle makes this call again.
    lasting_paths = [os.path.join(os.getcwd(), path) for path in paths]
    names = [str(target) for target in targets]
    bundle._pickle_as(
        functools.partial(
            load, lasting_paths, archs=names, mode=mode, ship_sources=ship_sources, jit=jit, driver=driver
        )
    )
    return bundle


def _manifest_paths(manifests: object) -> list[str]:
    """Return the paths in an argument that is one path or several."""
    items: Iterable[object] = [manifests]
    if isinstance(manifests, Iterable) and not isinstance(manifests, str | bytes | os.PathLike):
        items = manifests
    paths = []
    for item in items:
        if not isinstance(item, str | bytes | os.PathLike):
            raise cubinet.ArgumentError(f"expected the path of a manifest, got {type(item).__name__}")
        paths.append(os.fsdecode(item))
    return paths
