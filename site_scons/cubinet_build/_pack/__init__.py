"""Writes outputs: any file in one step, and a bundle as a wheel."""

from .manylinux import platform_tag
from .output import is_published, publish
from .wheel import Wheel

__all__ = ["Wheel", "is_published", "platform_tag", "publish"]
