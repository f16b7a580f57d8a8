"""The objects that an application uses, and the look-up that finds a variant's image. `cubinet` exports them.

A kernel that its bundle has needs only `bundle`, `kernel` and `lookup`. The other modules are imported when they are
needed: `stored`, `misses` and `miss_log` on a miss, and each of the rest by the call that it is named after.
"""

from ..base import TYPE_CHECKING, on_demand

# `Bundle` writes `api.Launcher` and the like, so that its annotations resolve, though a hit does not import them.
if TYPE_CHECKING:
    from .entries import EntryInfo
    from .launcher import Launcher
else:
    __getattr__ = on_demand(__name__, EntryInfo="entries", Launcher="launcher")

__all__ = ["EntryInfo", "Launcher"]
