"""Loads CUDA kernels that were compiled ahead of time, and compiles those that were not."""

from .api.bundle import Bundle, open
from .api.kernel import Kernel
from .api.launcher import Launcher
from .base import (
    TYPE_CHECKING,
    ArgumentError,
    BundleError,
    CompileError,
    DriverError,
    Error,
    JitWarning,
    KernelNotFound,
    LauncherError,
    ManifestError,
    ToolchainError,
    on_demand,
)
from .model import Image

if TYPE_CHECKING:
    from .api.arrays import strided, tensor_map
    from .api.jit import jit
else:
    __getattr__ = on_demand(__name__, strided="api.arrays", tensor_map="api.arrays", jit="api.jit")

    def __dir__():
        return [*globals().keys() | __all__]


__version__ = "0.2.0"

__all__ = [
    "ArgumentError",
    "Bundle",
    "BundleError",
    "CompileError",
    "DriverError",
    "Error",
    "Image",
    "JitWarning",
    "Kernel",
    "KernelNotFound",
    "Launcher",
    "LauncherError",
    "ManifestError",
    "ToolchainError",
    "jit",
    "open",
    "strided",
    "tensor_map",
]
