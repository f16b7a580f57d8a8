"""What each kernel of a unit shares with the others: variables, and functions called by pointer."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from .ptx import Ptx

READ_ONLY = "only read: "  # before the symbol of a variable that its unit does not write, though another unit may

_WORD = re.compile(r"(?<![\w$.%])[A-Za-z_$][\w$]*")
_COMMENT = re.compile(r"//.*|^\s*\.(?:loc|file)\b.*", re.MULTILINE)
_INSTRUCTION = re.compile(r"[\s{}]*(?:[\w$]+:[\s{}]+)*(?:@!?[%\w$]+\s+)?([a-z]+)(\S*)\s+(\{[^}]*\}|[^,]*)(.*)", re.S)
_OPERAND = re.compile(r"[%\w$]+")
_FETCHES = ("ld", "ldu", "ldmatrix", "tex")
_HINTS = ("prefetch", "prefetchu", "applypriority", "setp", "set", "isspacep")  # they give no address, and write none
_DEPTH = 8  # of pointers to pointers


class Uses:
    """The graph of what mentions what, in modules that are linked together."""

    def __init__(self, modules: Sequence[Ptx]) -> None:
        self._modules = modules
        self._values = {name: value for module in modules for name, value in module.initial_values().items()}
        self._known: dict[str, set[str]] = {}

    @functools.cached_property
    def _bodies(self) -> dict[str, str]:
        return {name: body for module in self._modules for name, body in module.bodies().items()}

    def _mentions(self, name: str) -> set[str]:
        if name not in self._known:
            words = set(_WORD.findall(self._bodies.get(name) or self._values.get(name, "")))
            self._known[name] = {word for word in words if word in self._bodies or word in self._values}
        return self._known[name]

    @functools.cached_property
    def _mentioners(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {name: set() for name in (*self._bodies, *self._values)}
        for name in found:
            for other in self._mentions(name):
                found[other].add(name)
        return found

    def _reach(self, roots: Iterable[str]) -> set[str]:
        found: set[str] = set()
        new = set(roots)
        while new:
            found |= new
            new = set().union(*map(self._mentions, new)) - found
        return found

    def variables(self, kernels: Sequence[Iterable[str]], by_host: Mapping[str, list[int]]) -> dict[str, list[int]]:
        """For each variable, the groups of `kernels` that could share it. `by_host` has those whose host code uses it.

        A launcher that hands a value to its own kernels, which only read it, shares nothing.
        """
        own = [name for name in self._values if not name.startswith(("$", "_ZTV", "__unnamed", "__cudart_"))]
        # Most units use none, and their graph is never built.
        if not by_host and not any(sum(module.text.count(name) for module in self._modules) > 1 for name in own):
            return {}
        users: dict[str, list[int]] = {name: [] for name in (*own, *by_host)}
        for at, group in enumerate(kernels):
            for name in self._reach(group) & users.keys():
                users[name].append(at)
        flow, found = functools.cache(lambda function: _Flow(self._bodies[function])), {}
        for name, groups in users.items():
            on_host = set(by_host.get(name, ()))
            ways = self._ways_to(name) if groups and not any(one.is_constant(name) for one in self._modules) else ()
            if any(flow(function).writes(start, loads) for function, start, loads in ways):
                found[name] = sorted(on_host.union(groups))
            elif name in by_host:
                found[name] = sorted(on_host.symmetric_difference(groups))
            elif groups:
                found[READ_ONLY + name] = groups
        return found

    def _ways_to(self, variable: str) -> Iterator[tuple[str, str, int]]:
        """Each function that can get its address: from which variable, and by how many loads through initial values."""
        holders = {variable}
        for loads in range(_DEPTH):
            pairs = [(one, holder) for holder in holders for one in self._mentioners.get(holder, ())]
            yield from ((one, holder, loads) for one, holder in pairs if one in self._bodies)
            holders = {one for one, _ in pairs if one not in self._bodies}

    def depend_on_neighbours(self, kernels: Sequence[Iterable[str]]) -> list[int]:
        """The groups of `kernels` that call by pointer, where only other kernels bring some of the possible callees.

        ptxas gives such a kernel the registers of the hungriest function whose address is taken.
        """
        if not any(".callprototype" in module.text for module in self._modules):
            return []
        reached = list(map(self._reach, kernels))
        taken = {name for module in self._modules for name in module.addresses_taken() if name in self._bodies}
        taken &= set().union(*reached)
        callers = {name for name, body in self._bodies.items() if ".callprototype" in body}
        return [at for at, names in enumerate(reached) if names & callers and taken - names]


class _Flow:
    """Where the values in one function can go, in whatever order its instructions run."""

    def __init__(self, body: str) -> None:
        self._next: dict[str, list[tuple[str, bool]]] = {}  # an operand: each result of it, and whether it is loaded
        self._exits: set[str] = set()  # the operands that are written through, stored or passed on
        for match in filter(None, map(_INSTRUCTION.match, _COMMENT.sub("", body).split(";"))):
            operation, qualifiers = match[1], match[2].split(".")
            first, rest = _OPERAND.findall(match[3]), _OPERAND.findall(match[4])
            if operation in _HINTS or "prefetch" in qualifiers:
                continue
            if operation in ("st", "atom", "red", "call"):
                self._exits.update(first, rest)
            elif "[" in match[3]:  # a copy, or a store of a matrix
                self._exits.update(first)
            else:
                results = [(result, operation in _FETCHES or "load" in qualifiers) for result in first]
                for operand in rest:
                    self._next.setdefault(operand, []).extend(results)

    def writes(self, start: str, loads: int) -> bool:
        """Whether the address that is so many `loads` from `start` is written to, or goes where it could be."""
        found: set[tuple[str, int]] = set()
        new = {(start, loads)}
        while new:
            found |= new
            steps = ((result, left - is_load) for one, left in new for result, is_load in self._next.get(one, ()))
            new = {(result, left) for result, left in steps if left >= 0} - found
        return any(operand in self._exits for operand, _ in found)
