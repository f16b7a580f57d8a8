"""Takes manifests to a bundle: finds what the stores have, compiles the rest, and writes it.

Start at `request`, and then `build`. A build with nothing to do imports only the names that come first here.
"""

from typing import TYPE_CHECKING

from cubinet.base import on_demand

from .progress import Progress, Summary
from .record import BuildRecord, load_record, save_record, why_outdated
from .request import BuildRequest
from .settings import BuildSettings, check_mode

if TYPE_CHECKING:
    from .build import Build
    from .explain import changed_fields, changed_files
    from .tasks import ShardImage, Task
else:
    __getattr__ = on_demand(
        __name__, Build="build", changed_fields="explain", changed_files="explain", ShardImage="tasks", Task="tasks"
    )

__all__ = [
    "Build",
    "BuildRecord",
    "BuildRequest",
    "BuildSettings",
    "Progress",
    "ShardImage",
    "Summary",
    "Task",
    "changed_fields",
    "changed_files",
    "check_mode",
    "load_record",
    "save_record",
    "why_outdated",
]
