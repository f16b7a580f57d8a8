"""Writes outputs: any file in one step, and a bundle as a wheel."""

from .output import is_published, publish
from .wheel import Wheel

__all__ = ["Wheel", "is_published", "publish"]
