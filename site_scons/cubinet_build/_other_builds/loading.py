"""Builds a bundle and opens it, for `cubinet_build.load`.

The bundle lies in the local store under the name of an entry, so nothing is written beside the manifests, and it is
counted, trimmed and cleared with the rest. It needs no seal, since a bundle has digests of its own.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import math
import os
import sys
from collections.abc import Callable, Sequence

import cubinet
from cubinet.base import ArgumentError, BundleError, abbreviate, record_key, show_path
from cubinet.model import Arch
from cubinet.store import LocalStore

from .._engine import BuildRequest, BuildSettings, Progress
from .._pack import BUNDLE


def load_bundle(
    manifests: Sequence[str],
    archs: tuple[Arch, ...],
    settings: BuildSettings,
    jobs: int | None,
    open_bundle: Callable[[str], cubinet.Bundle],
) -> cubinet.Bundle:
    """Bring the bundle of `manifests` up to date, and open it. Nothing is printed unless there is work or a warning."""
    progress = Progress(sys.stderr)
    store = LocalStore(progress.warning)
    key = _bundle_key(manifests, archs, settings)
    name = abbreviate(map(show_path, manifests))

    def build_and_open(path: str) -> cubinet.Bundle:
        _remove_if_damaged(path)
        summary = BuildRequest(manifests, archs, path, settings, progress).run(jobs)
        if summary.compiled:
            progress.line(str(summary._replace(bundle=name)))
        return open_bundle(path)

    def say_waiting() -> None:
        progress.line(f"cubinet: waiting for another build of {name}")

    # A build that began before an edit must not replace the bundle between this one's writing and opening it.
    with store.lock(key, waiting=say_waiting, patience=math.inf):
        path = _place_in_store(store, key)
        if path:
            try:
                return build_and_open(path)
            except (BundleError, FileNotFoundError):
                if os.path.exists(path):
                    raise
        # The store cannot be written to, is smaller than the bundle, or has just been cleared.
        return build_and_open(os.path.join(_temporary_folder(os.getpid()), key))


def _bundle_key(manifests: Sequence[str], archs: tuple[Arch, ...], settings: BuildSettings) -> str:
    """Return the key of the one bundle that is kept for these arguments. An edit replaces it."""
    fields = []
    for folder, name in map(os.path.split, manifests):
        fields.append(("manifest", os.path.join(os.path.realpath(folder), name)))  # its paths start from that folder
    fields += [("arch", str(arch)) for arch in archs]
    fields += [("mode", str(settings.mode)), ("ship_sources", str(settings.ship_sources))]
    return record_key("loaded bundle 1", fields)


def _place_in_store(store: LocalStore, key: str) -> str | None:
    """Return the path for `key`, and mark what is there as used. Return None if the store cannot be written to."""
    try:
        path = store.path(key)
        os.makedirs(os.path.dirname(path), exist_ok=True)
    except OSError:
        return None
    store.touch(key)
    return path if os.access(os.path.dirname(path), os.W_OK) else None


def _remove_if_damaged(path: str) -> None:
    """Delete a file that no longer looks like a bundle, since a build would take it for the user's and stop."""
    try:
        BUNDLE.check(path)
    except (ArgumentError, BundleError):
        with contextlib.suppress(OSError):
            os.unlink(path)


@functools.cache
def _temporary_folder(process: int) -> str:
    """Return a folder that is deleted when this process ends, and not when a fork of it does."""
    import shutil
    import tempfile

    folder = tempfile.mkdtemp(prefix="cubinet-load-")

    def remove() -> None:
        if os.getpid() == process:
            shutil.rmtree(folder, ignore_errors=True)

    atexit.register(remove)
    return folder
