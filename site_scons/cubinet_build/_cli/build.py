"""`cubinet build` and `cubinet wheel`."""

from __future__ import annotations

import os
import sys
from argparse import Namespace

from cubinet.base import show_size

from .._engine import BuildRequest, BuildSettings, Progress
from .._manifest import parse_targets
from .._pack import Wheel
from .result import Result


def build(arguments: Namespace) -> Result:
    archs, chosen = (
        parse_targets(arguments.arch),
        BuildSettings(arguments.mode, not arguments.no_sources, arguments.dask),
    )
    request = BuildRequest(arguments.manifests, archs, arguments.output, chosen, Progress(sys.stderr))
    summary = request.run(arguments.jobs, arguments.keep_going)
    return Result({name: value for name, value in summary._asdict().items() if name != "seconds"}, summary.__str__)


def wheel(arguments: Namespace) -> Result:
    packer = Wheel(arguments.name, arguments.version, parse_targets(arguments.arch))
    path = os.path.join(arguments.output, packer.filename(arguments.bundle))
    packer.write(arguments.bundle, path)
    size = os.path.getsize(path)
    data = {"wheel": path, "module": packer.module, "size": size}
    return Result(
        data, lambda: f"{path}: {show_size(size)}; use it with `import {packer.module}; {packer.module}.open()`"
    )
