"""Finds the project's files that a bundle is built from, which an sdist must hold."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import NamedTuple

import cubinet
from cubinet.model import parse_arch

from .._manifest import Plan, load_plan, split_targets
from .._other_builds import NotingFiles
from .settings import HookSettings

_ANY_TARGET = "sm_80"  # the files do not depend on it


class ProjectSources(NamedTuple):
    """Paths from the project's folder, through any links, as the manifests reach them."""

    files: list[str]
    include_dirs: list[str]
    outside: list[str]  # what a relative path leads to above the project, or above a linked folder


def project_sources(root: str, settings: HookSettings) -> ProjectSources:
    """Return what a build of the project in `root` reads, apart from installed packages and absolute paths.

    It needs no compiler, and no GPU for the hook's `archs`.
    """
    archs = [arch for text in settings.archs for arch in split_targets(text, resolve=False)]
    if settings.archs and not archs:
        archs = [parse_arch(_ANY_TARGET)]
    files = NotingFiles()
    plan = load_plan(settings.manifests, tuple(archs), files)

    real_root = os.path.realpath(root)
    manifests = [os.path.join(real_root, os.path.relpath(path, root)) for path in settings.manifests]
    include_dirs = [folder.path for inputs in plan.basis.scans for folder in inputs.include_dirs]
    # A scan follows links, so each file is traced back to the folders that were named for it.
    named = {*include_dirs, *map(os.path.dirname, [*manifests, *_named_files(plan)])}
    real_folders = {folder: os.path.realpath(folder) for folder in named}
    paths = set(manifests)
    for path in files.found:
        through = [
            folder + path.removeprefix(real) for folder, real in real_folders.items() if path.startswith(real + os.sep)
        ]
        paths.update(through)
        if not through or _is_within(path, real_root):
            paths.add(path)

    names, files_outside = _from_root(real_root, paths)
    folders, folders_outside = _from_root(real_root, include_dirs)
    return ProjectSources(names, folders, files_outside + folders_outside)


def _named_files(plan: Plan) -> list[str]:
    """Return the sources and forced includes, as the manifests spell them."""
    paths = []
    for inputs in plan.basis.scans:
        options = inputs.options
        paths += [inputs.source, *options.more, *options.linked]
        paths += [header.name for header in options.forced if os.path.isabs(header.name)]
    return paths


def _from_root(root: str, paths: Iterable[str]) -> tuple[list[str], list[str]]:
    """Return, relative to `root`, those of `paths` that are spelled from there, and that no installer put there.

    The first list has those that a copy of `root` can hold, and the second the rest.
    """
    installed = [os.path.dirname(cubinet.__file__), os.path.dirname(os.path.dirname(__file__))]
    inside = set()
    outside = set()
    for path in paths:
        if not path.startswith(root + os.sep) or any(_is_within(path, folder) for folder in installed):
            continue
        name = os.path.relpath(path, root)
        if "site-packages" in name.split(os.sep):  # as in a .venv in the project
            continue
        real_path = os.path.realpath(path)
        if name.partition(os.sep)[0] == os.pardir:
            outside.add(name)
        elif os.path.realpath(os.path.join(root, name)) != real_path:
            # A copy has no links, so there `link/../a.h` would be another file.
            outside.add(os.path.relpath(real_path, root))
        else:
            inside.add(name)
    return sorted(inside), sorted(outside)


def _is_within(path: str, folder: str) -> bool:
    return os.path.normpath(path).startswith(folder + os.sep)
