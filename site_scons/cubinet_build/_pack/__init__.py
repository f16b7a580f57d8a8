"""Writes outputs: any file in one step, and a bundle as a wheel."""

from typing import TYPE_CHECKING

from cubinet.base import on_demand

from .output import BUNDLE, WHEEL, Kind, Write, publish

if TYPE_CHECKING:
    from .manylinux import platform_tag
    from .shipped import shipped_sources
    from .wheel import Wheel
else:
    # Most builds make no wheel.
    __getattr__ = on_demand(__name__, Wheel="wheel", platform_tag="manylinux", shipped_sources="shipped")

__all__ = ["BUNDLE", "WHEEL", "Kind", "Wheel", "Write", "platform_tag", "publish", "shipped_sources"]
