"""Writes a manifest from sources as they are. Start at `entries.find_entries`."""

from .entries import find_entries
from .sources import read_sources
from .writer import manifest_text

__all__ = ["find_entries", "manifest_text", "read_sources"]
