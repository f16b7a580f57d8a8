"""The methods that the tool adds to an environment."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator

import SCons.Errors

from cubinet.base import Error
from cubinet.model import Arch
from cubinet.store import LocalStore

from .._engine import BuildSettings, check_mode
from .._manifest import parse_targets
from .._pack import Wheel, is_published
from .internals import (
    Environment,
    SConsNode,
    has_builder,
    literal_file,
    literal_folder,
    path_to_read,
    rename,
    unsigned_action,
)
from .steps import Check, PlanStep, without_traceback


def kernel_bundle(
    env: Environment,
    target: object,
    source: object,
    archs: str | Iterable[str] | None = None,
    mode: str | None = None,
    ship_sources: bool = True,
    dask: str | None = None,
) -> object:
    """Builds the bundle `target` from the manifests `source`."""
    output, manifests = _one_file(env, target, "KernelBundle's target"), _files(env, source)
    with without_traceback():
        check_mode(mode := env.subst(mode) or None if isinstance(mode, str) else mode)
        plan = PlanStep(env, output, manifests, _targets(env, archs), BuildSettings(mode, bool(ship_sources), dask))
    return _command(env, output, plan.write_bundle)


def kernel_wheel(
    env: Environment, target: object, source: object, name: str, version: str, archs: str | Iterable[str] | None = None
) -> object:
    """Builds a wheel of the bundle `source` in the folder `target`."""

    def source_path() -> str:
        return bundle.abspath if has_builder(bundle) else path_to_read(bundle)  # ours are always built here

    def is_current() -> bool:
        if os.path.isfile(source_path()):
            rename(output, wheel.filename(source_path()))
        return is_published(LocalStore(), wheel.inputs(source_path()), output.abspath)

    def write_wheel() -> None:
        with without_traceback():
            LocalStore().put(wheel.inputs(source_path()), wheel.write(source_path(), output.abspath), quiet=True)

    bundle = _one_file(env, source, "KernelWheel's source")
    with without_traceback():
        wheel = Wheel(env.subst(name), env.subst(str(version)), _targets(env, archs))
    # A wheel's name depends on the bundle's host code. Until that is built, the last build's is the best guess.
    try:
        filename = wheel.filename(source_path())
    except Error:
        filename = wheel.portable_filename
    output = (env.Dir(target) if isinstance(target, str) else literal_folder(env, target)).File(filename)
    check = Check(env, output, is_current)
    check.known_children.append(bundle)
    return _command(env, output, write_wheel)


def _files(env: Environment, items: object) -> list[SConsNode]:
    return [
        literal_file(env, os.fspath(item)) if isinstance(item, os.PathLike) else env.File(item)
        for item in env.Flatten([list(items) if isinstance(items, Iterator) else items])
    ]


def _one_file(env: Environment, items: object, what: str) -> SConsNode:
    if len(files := _files(env, items)) != 1:
        raise SCons.Errors.UserError(f"{what} must be one file, not {len(files)}")
    return files[0]


def _targets(env: Environment, archs: str | Iterable[str] | None) -> tuple[Arch, ...]:
    return parse_targets(env.subst(archs) if isinstance(archs, str) else archs)


def _command(env: Environment, output: SConsNode, action: Callable[[], None]) -> object:
    if has_builder(output):
        raise SCons.Errors.UserError(f"{output} is already the target of another builder call")
    return env.Command(output, [], unsigned_action(action))
