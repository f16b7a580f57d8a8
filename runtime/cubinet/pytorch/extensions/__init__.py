"""Runs compiled extensions on the PyTorch that is installed. Importing this imports no PyTorch; loading one does.

`compiler/extension/include/cubinet/abi.h` is the contract, and `c` has the functions that it promises. The modules
of `helpers` have what a library calls by name. Wheels hold those names, so a helper is never removed or changed.
"""

from .loading import load_extension

__all__ = ["load_extension"]
