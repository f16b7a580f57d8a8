"""The build hook for Hatchling, which puts a bundle in a project's own wheel. Start at `hook`.

Hatchling imports this package as a plugin. An editable install imports it too, and must not need Hatchling.
"""

from typing import TYPE_CHECKING

from cubinet.base import on_demand

if TYPE_CHECKING:
    from .editable import refresh
else:
    __getattr__ = on_demand(__name__, refresh="editable")

__all__ = ["refresh"]
