"""Writes a manifest from sources as they are. Start at `entries.find_entries`.

`cubinet misses` writes a manifest too, and only needs `yaml_text.py`, so the rest is imported on demand.
"""

from typing import TYPE_CHECKING

from cubinet.base import on_demand

from .yaml_text import flow_text

if TYPE_CHECKING:
    from .entries import find_entries
    from .inputs.sources import ScanSource, read_sources
    from .writer import manifest_text
else:
    __getattr__ = on_demand(
        __name__,
        find_entries="entries",
        ScanSource="inputs.sources",
        read_sources="inputs.sources",
        manifest_text="writer",
    )

__all__ = ["ScanSource", "find_entries", "flow_text", "manifest_text", "read_sources"]
