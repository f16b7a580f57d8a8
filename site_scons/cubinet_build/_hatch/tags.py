"""The tag of a wheel that holds a bundle, and perhaps what other hooks have built."""

from __future__ import annotations

import re

_MANYLINUX = re.compile(r"manylinux_(\d+)_(\d+)_(\w+)")  # manylinux_2_17_x86_64
_OLD_NAMES = {"manylinux1": "manylinux_2_5", "manylinux2010": "manylinux_2_12", "manylinux2014": "manylinux_2_17"}


def narrowed(tag: str, platform: str) -> str:
    """Return a wheel's `tag`, with no wider a platform than the `platform` that the bundle needs."""
    pythons, _, platforms = tag.rpartition("-")
    narrower = [_narrower(own, platform) for own in platforms.split(".")]
    return f"{pythons}-{'.'.join(dict.fromkeys(narrower))}"


def _narrower(own: str, needed: str) -> str:
    if needed == "any":
        return own
    if own == "any":
        return needed
    policy, _, machine = own.partition("_")
    own_parts = _MANYLINUX.fullmatch(f"{_OLD_NAMES.get(policy, policy)}_{machine}")
    if not own_parts:  # such as linux_x86_64, which promises nothing
        return own
    needed_parts = _MANYLINUX.fullmatch(needed)
    if needed_parts and int(own_parts[2]) >= int(needed_parts[2]):
        return own
    return needed
