"""The methods that the tool adds to an environment."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator

import SCons.Errors

from cubinet.base import suggest
from cubinet.model import Arch

from .._engine import BuildSettings, check_mode
from .._manifest import parse_targets
from .internals import Environment, SConsNode, has_builder, literal_file, literal_folder, unsigned_action
from .steps import PlanStep, without_traceback

_BUNDLE_KEYWORDS = ("archs", "mode", "ship_sources", "dask", "CPPPATH", "CPPDEFINES")


def kernel_bundle(
    env: Environment,
    target: object,
    source: object,
    archs: str | Iterable[str] | None = None,
    mode: str | None = None,
    ship_sources: bool = True,
    dask: str | None = None,
    **overrides: object,
) -> object:
    """Declare the bundle `target`, which is built from the manifests `source`.

    `overrides` are construction variables for this call alone, such as `CPPDEFINES`.
    """
    for name in overrides:
        if not name.isupper():
            raise SCons.Errors.UserError(f"KernelBundle has no keyword '{name}'; {suggest(name, _BUNDLE_KEYWORDS)}")
    env = env.Override(overrides)
    output = _single_file(env, target, "KernelBundle's target")
    manifests = _files(env, source)
    if isinstance(mode, str):
        mode = env.subst(mode) or None  # a variable that is not set leaves the default
    with without_traceback():
        check_mode(mode)
        settings = BuildSettings(mode=mode, ship_sources=bool(ship_sources), dask=dask)
        step = PlanStep(env, output, manifests, _targets(env, archs), settings)
    return _declare_target(env, output, step.write_bundle)


def kernel_wheel(
    env: Environment, target: object, source: object, name: str, version: str, archs: str | Iterable[str] | None = None
) -> object:
    """Declare a wheel of the bundle `source`, in the folder `target`."""
    from .._pack import Wheel
    from .wheel import WheelStep

    bundle = _single_file(env, source, "KernelWheel's source")
    with without_traceback():
        wheel = Wheel(env.subst(name), env.subst(str(version)), _targets(env, archs))
    folder = env.Dir(target) if isinstance(target, str) else literal_folder(env, target)
    step = WheelStep(env, folder, bundle, wheel)
    return _declare_target(env, step.output, step.write_wheel)


def _files(env: Environment, items: object) -> list[SConsNode]:
    """Return a node for each file in `items`, which may be nested. In a string `$` is expanded, but not in a `Path`."""
    if isinstance(items, Iterator):  # such as `Path.glob` gives, which SCons does not flatten
        items = list(items)
    nodes = []
    for item in env.Flatten([items]):
        if isinstance(item, os.PathLike):
            nodes.append(literal_file(env, os.fspath(item)))
        else:
            nodes.append(env.File(item))
    return nodes


def _single_file(env: Environment, items: object, what: str) -> SConsNode:
    """Return the node of the only file in `items`. `what` names the argument, for the error if there are more."""
    files = _files(env, items)
    if len(files) != 1:
        raise SCons.Errors.UserError(f"{what} must be one file, not {len(files)}")
    return files[0]


def _targets(env: Environment, archs: str | Iterable[str] | None) -> tuple[Arch, ...]:
    """Parse an `archs` argument. A string may use the environment's variables."""
    if isinstance(archs, str):
        archs = env.subst(archs)
    return parse_targets(archs)


def _declare_target(env: Environment, output: SConsNode, action: Callable[[], None]) -> object:
    """Make `action` the way to build `output`, and return what a builder call does."""
    if has_builder(output):
        raise SCons.Errors.UserError(f"{output} is already the target of another builder call")
    return env.Command(output, [], unsigned_action(action))
