"""`cubinet build` and `cubinet wheel`."""

from __future__ import annotations

import os
import sys
from argparse import Namespace

from cubinet.base import show_size

from .._engine import Progress, Settings, build_bundle
from .._manifest import load_plan, parse_targets
from .._pack import Wheel
from .result import Result


def build(arguments: Namespace) -> Result:
    plan = load_plan(arguments.manifests, parse_targets(arguments.arch))
    chosen = Settings(arguments.mode, not arguments.no_sources, arguments.dask)
    summary = build_bundle(plan, arguments.output, chosen, Progress(sys.stderr), arguments.jobs, arguments.keep_going)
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
