"""Takes the names of parameters from a snapshot's text, since no output of the compiler has them."""

from __future__ import annotations

import functools

from ...cxx import agreed_names, are_kernels, bare_name, find_declarations
from ..sources.snapshot import Snapshot


class SourceNames:
    """Reads the declarations of kernels, or else of host functions. Each function's are searched for once."""

    def __init__(self, snapshot: Snapshot, of_host_functions: bool = False) -> None:
        sources = snapshot.contents().values()
        self._of_host_functions = of_host_functions
        self._declarations = functools.cache(lambda name: find_declarations(sources, name, of_host_functions))

    def parameters(self, function: str, count: int) -> list[str | None]:
        """Return the names of a function's `count` parameters, with None wherever the sources do not make it plain."""
        return agreed_names(self._declarations(bare_name(function)), count)

    def seems_misfiled(self, function: str) -> bool:
        """Return whether what should be a host function is declared only as a kernel."""
        return self._of_host_functions and are_kernels(self._declarations(bare_name(function)))
