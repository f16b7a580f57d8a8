"""`cubinet wheel`: packs a bundle as a wheel."""

from __future__ import annotations

import os
from argparse import Namespace

from cubinet.base import show_size

from .._manifest import parse_targets
from .._pack import Wheel
from .result import Result


def wheel(arguments: Namespace) -> Result:
    """Write the wheel, and say how to import it."""
    packer = Wheel(arguments.name, arguments.version, parse_targets(arguments.arch))
    path = os.path.join(arguments.output, packer.filename(arguments.bundle))
    packer.write(arguments.bundle, path)
    size = os.path.getsize(path)
    message = f"{path}: {show_size(size)}; use it with `import {packer.module}; {packer.module}.open()`"
    return Result({"wheel": path, "module": packer.module, "size": size}, lambda: message)
