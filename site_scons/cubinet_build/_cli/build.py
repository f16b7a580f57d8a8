"""`cubinet build`: compiles manifests into a bundle."""

from __future__ import annotations

import sys
from argparse import Namespace

from cubinet.formats import BundleReader, driver_needs

from .._engine import BuildRequest, BuildSettings, Progress
from .._manifest import parse_targets
from .result import Result


def build(arguments: Namespace) -> Result:
    """Bring the bundle up to date, and return the counts of what was done."""
    archs = parse_targets(arguments.arch)
    ship_sources = not arguments.no_sources
    settings = BuildSettings(arguments.mode, ship_sources, arguments.dask)
    progress = Progress(sys.stderr, is_alone=True)
    request = BuildRequest(arguments.manifests, archs, arguments.output, settings, progress)
    if arguments.depfile is None:
        summary = request.run(arguments.jobs, arguments.keep_going)
    else:
        from .._other_builds import Depfile

        depfile = Depfile(arguments.depfile, arguments.output, arguments.manifests)
        summary = depfile.build(request, arguments.jobs, arguments.keep_going)

    needs = driver_needs(BundleReader(arguments.output, arguments.output))
    counts = {name: value for name, value in summary._asdict().items() if name != "seconds"}
    return Result({**counts, "least_driver": needs.as_json()}, lambda: f"{summary}\nit {needs}")
