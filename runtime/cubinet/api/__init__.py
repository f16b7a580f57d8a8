"""The objects that an application uses, and the look-up that finds a variant's image. `cubinet` exports them.

A kernel that its bundle has needs only `bundle`, `kernel` and `lookup`. The other modules are imported when they are
needed: `stored`, `misses` and `miss_log` on a miss, and each of the rest by the call that it is named after.
"""

from ..base import TYPE_CHECKING, on_demand

# `Bundle` names the class as `api.Launcher`, so that its annotations resolve, though a hit does not import it.
if TYPE_CHECKING:
    from .launcher import Launcher
else:
    __getattr__ = on_demand(__name__, Launcher="launcher")

__all__ = ["Launcher"]
