"""Loads CUDA kernels that were compiled ahead of time, and compiles those that were not.

Open a bundle that `cubinet build` has made, ask it for a kernel, and launch that on any library's device arrays:

    bundle = cubinet.open("kernels.cubinet")
    kernel = bundle.kernel("scale", T="float", BLOCK=256)
    kernel.launch(4, 256, x, 2.0, x.size)

`Bundle.launcher` gives a C++ host function in the same way, and `jit` gives a kernel from source text. `strided` and
`tensor_map` prepare arrays for a launch. Every error that cubinet raises derives from `Error`.
"""

from .api.bundle import Bundle, open
from .api.kernel import Kernel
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
    from .api.entries import EntryInfo
    from .api.jit import jit
    from .api.launcher import Launcher
else:
    __getattr__ = on_demand(
        __name__,
        strided="api.arrays",
        tensor_map="api.arrays",
        EntryInfo="api.entries",
        jit="api.jit",
        Launcher="api.launcher",
    )

    def __dir__():
        """List the public names alone, with those that are imported on demand, for `help` and completion."""
        return sorted({*__all__, *(name for name in globals() if name.startswith("__"))})


__version__ = "0.3.0"

__all__ = [
    "ArgumentError",
    "Bundle",
    "BundleError",
    "CompileError",
    "DriverError",
    "EntryInfo",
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
