"""Writes outputs: any file in one step, and a bundle as a wheel."""

from typing import TYPE_CHECKING

from cubinet.base import on_demand

from .output import BUNDLE, WHEEL, Kind, publish

if TYPE_CHECKING:
    from .wheel import Wheel
else:
    __getattr__ = on_demand(__name__, Wheel="wheel")  # most builds make no wheel

__all__ = ["BUNDLE", "WHEEL", "Kind", "Wheel", "publish"]
