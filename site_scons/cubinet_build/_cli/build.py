"""`cubinet build`: compiles manifests into a bundle."""

from __future__ import annotations

import sys
from argparse import Namespace

from .._engine import BuildRequest, BuildSettings, Progress
from .._manifest import parse_targets
from .result import Result


def build(arguments: Namespace) -> Result:
    """Bring the bundle up to date, and return the counts of what was done."""
    archs = parse_targets(arguments.arch)
    ship_sources = not arguments.no_sources
    settings = BuildSettings(arguments.mode, ship_sources, arguments.dask)
    request = BuildRequest(arguments.manifests, archs, arguments.output, settings, Progress(sys.stderr))
    summary = request.run(arguments.jobs, arguments.keep_going)
    counts = {name: value for name, value in summary._asdict().items() if name != "seconds"}
    return Result(counts, lambda: str(summary))
