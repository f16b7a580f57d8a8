"""`cubinet build` and `cubinet wheel`."""

from __future__ import annotations

import os
import sys
from argparse import Namespace

from cubinet.compiler.capacity import default_jobs

from .._build import Build, Settings
from .._display import show_size
from .._plan import load_plan, parse_targets
from .._report import Report
from .._wheel import Wheel
from . import Result


def build(arguments: Namespace) -> Result:
    plan = load_plan(arguments.manifests, parse_targets(arguments.arch))
    settings = Settings(arguments.mode, not arguments.no_sources, arguments.dask)
    work = Build(plan, arguments.output, settings, Report(sys.stderr))
    work.run(default_jobs() if arguments.jobs is None else arguments.jobs, arguments.keep_going)
    return Result({"bundle": arguments.output, **work.counts()}, work.summary)


def wheel(arguments: Namespace) -> Result:
    packer = Wheel(arguments.name, arguments.version, parse_targets(arguments.arch))
    path = os.path.join(arguments.output, packer.filename)
    packer.write(arguments.bundle, path)
    size = os.path.getsize(path)
    data = {"wheel": path, "module": packer.module, "size": size}
    return Result(
        data, lambda: f"{path}: {show_size(size)}; use it with `import {packer.module}; {packer.module}.open()`"
    )
