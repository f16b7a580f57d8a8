"""All that knows `torch.compile`. Importing it imports no PyTorch: only `recording` and what that imports do.

The public objects use it in three ways. Each is *enrolled* under a token, which a graph can hold. A method asks
whether it is `compiling`, and if so has `recording` put the call in the graph. And what really runs is `shielded`.
"""

from ..base import TYPE_CHECKING, on_demand
from .tracing import CallSignature, compiling, enrol, enrolled_handles, refuse_tracers, shielded

if TYPE_CHECKING:
    from .extensions import load_extension
    from .native_path import may_go_direct
    from .recording import look_up, record_call, record_launch
    from .tensor_maps import DeferredTensorMap
else:
    __getattr__ = on_demand(
        __name__,
        load_extension="extensions",
        may_go_direct="native_path",
        look_up="recording",
        record_call="recording",
        record_launch="recording",
        DeferredTensorMap="tensor_maps",
    )

__all__ = [
    "CallSignature",
    "DeferredTensorMap",
    "compiling",
    "enrol",
    "enrolled_handles",
    "load_extension",
    "look_up",
    "may_go_direct",
    "record_call",
    "record_launch",
    "refuse_tracers",
    "shielded",
]
