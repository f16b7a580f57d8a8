"""Takes the names of parameters from a snapshot's text, since no output of the compiler has them."""

from __future__ import annotations

import functools

from ...cxx import SourceDeclaration, agreed_names, are_kernels, bare_name, find_declarations, tokens
from ..instances import Instance
from ..sources.snapshot import Snapshot


class SourceNames:
    """Reads the declarations of functions. Each function's are searched for once."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._find = functools.cache(functools.partial(find_declarations, snapshot.contents().values()))

    def parameters(self, instance: Instance, count: int) -> list[str | None]:
        """Return the names of a function's `count` parameters, with None wherever the sources do not make it plain."""
        return agreed_names(self._declarations(instance), count)

    def seems_misfiled(self, instance: Instance) -> bool:
        """Return whether what should be a host function is declared only as a kernel."""
        return instance.launcher and are_kernels(self._declarations(instance))

    def defaults_of_overload(self, instance: Instance) -> int:
        """Return how many default arguments the overload has that is declared just as the instance's signature."""
        [signature] = instance.signature
        most = 0
        for declaration in self._declarations(instance):
            parameters = declaration.parsed.parameters
            if tokens(",".join(" ".join(parameter.type) for parameter in parameters)) == tokens(signature):
                most = max(most, sum(1 for parameter in parameters if parameter.default))
        return most

    def _declarations(self, instance: Instance) -> list[SourceDeclaration]:
        return self._find(bare_name(instance.expression), instance.launcher)
