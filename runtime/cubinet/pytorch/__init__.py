"""What PyTorch must be told of cubinet's calls. Only `operators` imports PyTorch."""

from ..base import TYPE_CHECKING, on_demand
from .tracing import Signature, compiling, enrol, enrolled, shield, shielded

if TYPE_CHECKING:
    from .operators import DeferredTensorMap, look_up, record
else:
    __getattr__ = on_demand(__name__, DeferredTensorMap="operators", look_up="operators", record="operators")

__all__ = [
    "DeferredTensorMap",
    "Signature",
    "compiling",
    "enrol",
    "enrolled",
    "look_up",
    "record",
    "shield",
    "shielded",
]
