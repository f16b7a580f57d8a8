"""Takes a plan to a bundle: finds what the stores have, compiles the rest, and writes the file. Start at `build`."""

from .build import Build, Settings, build_bundle, check_mode
from .explain import changed_fields, changed_files
from .progress import Progress
from .tasks import ShardImage, Task

__all__ = [
    "Build",
    "Progress",
    "Settings",
    "ShardImage",
    "Task",
    "build_bundle",
    "changed_fields",
    "changed_files",
    "check_mode",
]
