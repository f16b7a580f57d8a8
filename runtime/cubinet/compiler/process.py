"""Another name for `toolchain.process`."""

from .toolchain.process import *  # noqa: F403
