"""What a caller chooses for a build, beside its manifests and its output."""

from __future__ import annotations

import os
from typing import NamedTuple

from cubinet.base import ArgumentError, suggest
from cubinet.compiler import IGNORED_VARIABLES
from cubinet.model import MODES

from .._manifest import Presets


class BuildSettings(NamedTuple):
    """The choices that the command, the SCons tool and `cubinet_build.build` all offer."""

    mode: str | None = None
    ship_sources: bool = True
    dask: str | None = None  # the address of a scheduler, to compile on its workers
    use_store: bool = True  # if false, every image is compiled again, and none is kept
    dry_run: bool = False  # if true, nothing is fetched, queued or recorded
    presets: Presets = Presets()


def check_mode(mode: str | None) -> None:
    """Raise `ArgumentError` unless `mode` is a mode's name, or None."""
    if mode is not None and mode not in MODES:
        raise ArgumentError(f"there is no mode '{mode}'; {suggest(str(mode), MODES)}")


def is_job_count(jobs: object) -> bool:
    """Return whether `jobs` is a positive integer. A script can pass anything, and `True` does not count."""
    return type(jobs) is int and jobs > 0


def ignored_variables() -> list[str]:
    """Return the environment variables that are set and that plain nvcc would heed, though cubinet does not."""
    return [name for name in IGNORED_VARIABLES if os.environ.get(name)]
