"""Takes manifests to a bundle: finds what the stores have, compiles the rest, and writes it. Start at `request`."""

from typing import TYPE_CHECKING

from cubinet.base import on_demand

from .progress import Progress
from .request import BuildRequest
from .terms import BuildSettings, check_mode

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
    "BuildRequest",
    "BuildSettings",
    "Progress",
    "ShardImage",
    "Task",
    "changed_fields",
    "changed_files",
    "check_mode",
]
