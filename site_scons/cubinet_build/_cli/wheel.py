"""`cubinet wheel`: builds a project's folder as a wheel, or packs a bundle as one."""

from __future__ import annotations

import os
from argparse import Namespace

from cubinet.base import ArgumentError, show_size
from cubinet.formats import driver_needs, open_bundles

from .._manifest import parse_targets
from .._pack import Wheel, shipped_sources
from .display import paint, paragraph
from .result import Result


def wheel(arguments: Namespace) -> Result:
    """Write the wheel of a folder or of a bundle."""
    if os.path.isdir(arguments.source):
        return _from_project(arguments)
    folder, name = os.path.split(arguments.source)
    if name in ("setup.py", "pyproject.toml"):
        raise ArgumentError(f"name the project's folder, {folder or os.curdir}, and not its {name}")
    return _from_bundle(arguments)


def _from_project(arguments: Namespace) -> Result:
    """Build a project's wheel."""
    from .._setup import build_project

    if arguments.name is not None or arguments.version is not None:
        raise ArgumentError(
            "--name and --version are for a bundle; a project's wheel has those that its setup.py gives"
        )
    path = build_project(arguments.source, parse_targets(arguments.arch), arguments.output)
    return _report(path, module=None)


def _from_bundle(arguments: Namespace) -> Result:
    """Pack a bundle, and say how to import it."""
    if arguments.name is None or arguments.version is None:
        if not os.path.exists(arguments.source):
            raise ArgumentError(f"there is no folder or bundle {arguments.source}")
        raise ArgumentError("the wheel of a bundle needs --name and --version")
    packer = Wheel(arguments.name, arguments.version, parse_targets(arguments.arch))
    path = os.path.join(arguments.output, packer.filename(arguments.source))
    packer.write(arguments.source, path)
    return _report(path, packer.module)


def _report(path: str, module: str | None) -> Result:
    """Say what the wheel at `path` needs and ships. `module` is its package, if cubinet generated that."""
    size = os.path.getsize(path)
    readers = open_bundles(path, path)
    needs = max(map(driver_needs, readers), key=lambda needs: needs.least)
    sources = shipped_sources(readers)
    data = {"wheel": path, "size": size, "least_driver": needs.as_json(), "sources": sources.as_json()}
    lines = [f"{path}: {show_size(size)}", paragraph(f"it {needs}"), *sources.lines()]
    if module:
        data["module"] = module
        if sources.from_include_dirs.files or sources.by_copyright:
            lines.append("  `cubinet build --no-sources` leaves them all out")
        lines.append("use it with " + paint(f"`import {module}; {module}.open()`", "command"))
    return Result(data, lambda: "\n".join(lines))
