"""Keeps the bundle of an editable install up to date.

The install has a `.pth` file, which leaves a function in `sys` under the bundle's path. `cubinet.open` calls it.
That file outlives an upgrade of cubinet, so `refresh` keeps its package, its name and its arguments.
"""

from __future__ import annotations

import math
import os
import sys

from cubinet.base import BundleError, Error, ManifestError, ToolchainError, record_key, show_path
from cubinet.formats import BundleReader
from cubinet.model import Variant
from cubinet.store import LocalStore

from .._engine import BuildRequest, BuildSettings, Progress
from .._manifest import parse_targets
from .settings import HookSettings, read_settings


def pth_line(root: str, bundle: str) -> str:
    """Return the line that has `cubinet.open` refresh the file `bundle`, of the project in `root`."""
    path = os.path.realpath(bundle)
    function = f"lambda: __import__({__package__!r}, fromlist=['refresh']).refresh({root!a}, {path!a})"
    return f"import sys; vars(sys).setdefault('cubinet_editable_bundles', {{}})[{path!a}] = {function}\n"


def refresh(root: str, bundle: str) -> None:
    """Bring the file `bundle` up to date with the project in `root`, or raise."""
    settings = read_settings(root)
    try:
        build_bundle(settings, bundle)
    except ManifestError as error:
        # Without this, a package that only pip's build environment had would seem to be misspelled.
        reason = "is of an editable install, so its manifests must work in this environment too"
        raise ManifestError(f"{show_path(bundle)} {reason}: {error}") from None
    except (ToolchainError, BundleError) as error:
        # The compiler may have been only in pip's build environment, and the checkout may be read-only.
        if not _is_current(settings, bundle):
            raise type(error)(f"{show_path(bundle)} is out of date, and cannot be built again: {error}") from None


def build_bundle(settings: HookSettings, output: str) -> None:
    """Bring `output` up to date. Nothing is printed unless there is work or a warning."""
    progress = Progress(sys.stderr)
    build_settings = BuildSettings(ship_sources=settings.ship_sources)
    # A build that began before an edit must not finish after one that began after it.
    key = record_key("hook's bundle 1", [("output", os.path.realpath(output))])
    with LocalStore(progress.warning).lock(key, patience=math.inf):
        request = BuildRequest(settings.manifests, parse_targets(settings.archs), output, build_settings, progress)
        summary = request.run(jobs=None)
    if summary.compiled:
        progress.line(str(summary._replace(bundle=settings.bundle)))


def _is_current(settings: HookSettings, bundle: str) -> bool:
    """Tell whether `bundle` has just the variants that the sources now give. This needs no compiler."""
    from .._manifest import load_plan

    plan = load_plan(settings.manifests, parse_targets(settings.archs))
    try:
        built = [listed.variant for listed in BundleReader(bundle, bundle).variants()]
    except Error:
        return False
    return sorted(map(_identity, built)) == sorted(map(_identity, plan.variants))


def _identity(variant: Variant) -> str:
    """Return what decides which code a call gets. A key covers the sources, the options and the values."""
    entry = variant.entry
    return repr((variant.key, sorted(entry.defaults.items()), entry.archs, variant.skipped))
