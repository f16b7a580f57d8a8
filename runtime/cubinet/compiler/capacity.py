"""Another name for `toolchain.capacity`."""

from .toolchain.capacity import *  # noqa: F403
