"""`cubinet wheel`: builds a project's folder as a wheel, or packs a bundle as one."""

from __future__ import annotations

import os
from argparse import Namespace

from cubinet.base import ArgumentError, show_size

from .._manifest import parse_targets
from .._pack import Wheel
from .result import Result


def wheel(arguments: Namespace) -> Result:
    """Write the wheel of a folder or of a bundle."""
    if os.path.isdir(arguments.source):
        return _from_project(arguments)
    return _from_bundle(arguments)


def _from_project(arguments: Namespace) -> Result:
    """Build a project's wheel."""
    from .._setup import build_project

    if arguments.name is not None or arguments.version is not None:
        raise ArgumentError(
            "--name and --version are for a bundle; a project's wheel has those that its setup.py gives"
        )
    path = build_project(arguments.source, parse_targets(arguments.arch), arguments.output)
    size = os.path.getsize(path)
    return Result({"wheel": path, "size": size}, lambda: f"{path}: {show_size(size)}")


def _from_bundle(arguments: Namespace) -> Result:
    """Pack a bundle, and say how to import it."""
    if arguments.name is None or arguments.version is None:
        if not os.path.exists(arguments.source):
            raise ArgumentError(f"there is no folder or bundle {arguments.source}")
        raise ArgumentError("the wheel of a bundle needs --name and --version")
    packer = Wheel(arguments.name, arguments.version, parse_targets(arguments.arch))
    path = os.path.join(arguments.output, packer.filename(arguments.source))
    packer.write(arguments.source, path)
    size = os.path.getsize(path)
    message = f"{path}: {show_size(size)}; use it with `import {packer.module}; {packer.module}.open()`"
    return Result({"wheel": path, "module": packer.module, "size": size}, lambda: message)
