"""Writes outputs: any file in one step, and a bundle as a wheel."""

from .output import BUNDLE, Kind, publish
from .wheel import Wheel

__all__ = ["BUNDLE", "Kind", "Wheel", "publish"]
