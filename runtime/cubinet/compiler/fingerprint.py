"""Another name for `toolchain.fingerprint`."""

from .toolchain.fingerprint import *  # noqa: F403
