"""What each kernel of a unit shares with the others: variables that are written, and functions called by pointer."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Mapping, Sequence

from .ptx import Ptx

_WORD = re.compile(r"(?<![\w$.%])[A-Za-z_$][\w$]*")
_INSTRUCTION = re.compile(r"(?m)^\s*(?:@!?%\w+\s+)?(mov|cvta|add|sub|selp|st|atom|red)\.\S+\s+([^;]*);")
_OPERAND = re.compile(r"[%\w$]+")


class Uses:
    """The graph of what mentions what, in modules that are linked together."""

    def __init__(self, modules: Sequence[Ptx]) -> None:
        self._modules = modules
        self._values = {name: value for module in modules for name, value in module.global_values().items()}

    @functools.cached_property
    def _bodies(self) -> dict[str, str]:
        return {name: body for module in self._modules for name, body in module.bodies().items()}

    def _reach(self, roots: Iterable[str], known: dict[str, set[str]]) -> set[str]:
        found: set[str] = set()
        new = set(roots)
        while new:
            found |= new
            for name in new - known.keys():
                words = _WORD.findall(self._bodies.get(name) or self._values.get(name, ""))
                known[name] = {word for word in words if word in self._bodies or word in self._values}
            new = set().union(*(known[name] for name in new)) - found
        return found

    def written(self, kernels: Sequence[Iterable[str]]) -> dict[str, list[int]]:
        """For each `__device__` variable that any code may write, the groups of `kernels` that use it."""
        # Most units have none, and their graph is never built.
        used = [name for name in self._values if sum(module.text.count(name) for module in self._modules) > 1]
        if not (used := [name for name in used if not name.startswith(("$", "_ZTV", "__unnamed"))]):
            return {}
        mutable = [name for name in used if any(_writes(body, name) for body in self._bodies.values() if name in body)]
        known: dict[str, set[str]] = {}
        reached = [self._reach(group, known) for group in kernels] if mutable else []
        return {name: [at for at, names in enumerate(reached) if name in names] for name in mutable}

    def handed_over(self, kernels: Sequence[Iterable[str]], by_host: Mapping[str, list[int]]) -> dict[str, list[int]]:
        """For each variable that host code uses, the launchers that use it on one side alone, and so need another."""
        known: dict[str, set[str]] = {}
        reached = [self._reach(group, known) for group in kernels] if by_host else []
        found = {}
        for name, users in by_host.items():
            readers = {one for one, body in self._bodies.items() if name in body and name in _WORD.findall(body)}
            found[name] = [at for at, names in enumerate(reached) if bool(names & readers) != (at in users)]
        return found

    def depend_on_neighbours(self, kernels: Sequence[Iterable[str]]) -> list[int]:
        """The groups of `kernels` that call by pointer, where only other kernels bring some of the possible callees.

        ptxas gives such a kernel the registers of the hungriest function whose address is taken.
        """
        if not any(".callprototype" in module.text for module in self._modules):
            return []
        known: dict[str, set[str]] = {}
        reached = [self._reach(group, known) for group in kernels]
        taken = {name for module in self._modules for name in module.addresses_taken() if name in self._bodies}
        taken &= set().union(*reached)
        callers = {name for name, body in self._bodies.items() if ".callprototype" in body}
        return [at for at, names in enumerate(reached) if names & callers and taken - names]


def _writes(body: str, variable: str) -> bool:
    """Whether an address that comes from `variable` is written to, or is stored or passed where it could be."""
    addresses = {variable}
    for operation, operands in _INSTRUCTION.findall(body):
        words = _OPERAND.findall(operands)
        if not addresses.isdisjoint(words[operation not in ("st", "red") :]):
            if operation in ("st", "atom", "red"):
                return True
            addresses.add(words[0])
    return False
