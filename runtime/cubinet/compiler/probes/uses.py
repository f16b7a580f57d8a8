"""Finds what each kernel of a unit shares with the others: variables, and functions that are called by pointer.

A *group* is the kernels that one instance needs. A kernel's group is itself alone.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from .ptx import Ptx, calls_by_pointer, instructions, symbols_in

# What can come before a symbol in the result of `Uses.variables`. The host's variables have `HOST` after that.
READ_ONLY = "only read: "
LISTED = "listed: "  # under `globals`

_GLOBAL_PROBE = re.compile(r"cubinet_probe_g(\d+)_\d+")  # with the number of the instance that lists it
COMPILERS_OWN = ("$", "_ZTV", "__unnamed", "__cudart_")  # the prefixes of strings, vtables and the like
_LOADS = ("ld", "ldu", "ldmatrix", "tex")
_STORES_AND_CALLS = ("st", "atom", "red", "call")
_HARMLESS = ("prefetch", "prefetchu", "applypriority", "setp", "set", "isspacep")  # they pass on no address
_POINTER_DEPTH = 8  # how far pointers to pointers are followed


class _Route(NamedTuple):
    """One way in which a function can get a variable's address."""

    function: str
    start: str  # a variable that the function mentions
    loads: int  # how many loads lead from there to the address, through pointers' initial values


class Uses:
    """The graph of which function or variable mentions which, in modules that are linked together."""

    def __init__(self, modules: Sequence[Ptx]) -> None:
        self._modules = modules
        self._values = {name: value for module in modules for name, value in module.initial_values().items()}
        self._mentioned: dict[str, set[str]] = {}
        self._flows: dict[str, _Flow] = {}

    def variables(self, groups: Sequence[Iterable[str]], by_host: Mapping[str, list[int]]) -> dict[str, list[int]]:
        """Return the numbers of the groups that may write each variable, that only read it, and that list it.

        The keys of those three are its symbol, alone or after `READ_ONLY` or `LISTED`. `by_host` has, for each variable
        that host code uses, the groups whose host code does. That counts as a write.
        """
        variables = {name for name in self._values if not name.startswith(COMPILERS_OWN)}
        if not by_host and not any(map(self._is_mentioned, variables)):
            return {}  # as in most units, whose graph is then never built

        users = {name: set(numbers) for name, numbers in by_host.items()}
        writers = functools.cache(self._writers)
        for number, kernels in enumerate(groups):
            reached = self._reach(kernels)
            for name in reached & variables:
                key = READ_ONLY + name if reached.isdisjoint(writers(name)) else name
                users.setdefault(key, set()).add(number)
        for function in self._bodies:
            probe = _GLOBAL_PROBE.fullmatch(function)
            if probe:
                for name in self._reach([function]) & variables:
                    users.setdefault(LISTED + name, set()).add(int(probe[1]))
        return {key: sorted(numbers) for key, numbers in sorted(users.items()) if numbers}

    def depend_on_neighbours(self, groups: Sequence[Iterable[str]]) -> list[int]:
        """Return the numbers of the groups that call by pointer, where only other groups bring some possible callee.

        ptxas gives such a kernel the registers of the hungriest function whose address is taken.
        """
        if not any(calls_by_pointer(module.text) for module in self._modules):
            return []
        reached = [self._reach(kernels) for kernels in groups]
        addressed = set().union(*(module.addresses_taken() for module in self._modules))
        callees = addressed.intersection(self._bodies, set().union(*reached))
        callers = {name for name, body in self._bodies.items() if calls_by_pointer(body)}
        return [number for number, names in enumerate(reached) if names & callers and callees - names]

    @functools.cached_property
    def _bodies(self) -> dict[str, str]:
        return {name: body for module in self._modules for name, body in module.bodies().items()}

    def _is_mentioned(self, variable: str) -> bool:
        """Return whether the name appears anywhere but in its own definition. This is quick, and errs towards yes."""
        return sum(module.text.count(variable) for module in self._modules) > 1

    def _mentions(self, name: str) -> set[str]:
        """Return the functions and variables in the body of a function, or in the initial value of a variable."""
        if name not in self._mentioned:
            words = symbols_in(self._bodies.get(name) or self._values.get(name, ""))
            self._mentioned[name] = {word for word in words if word in self._bodies or word in self._values}
        return self._mentioned[name]

    @functools.cached_property
    def _mentioned_by(self) -> dict[str, set[str]]:
        """The graph in reverse."""
        graph: dict[str, set[str]] = {name: set() for name in (*self._bodies, *self._values)}
        for name in graph:
            for mentioned in self._mentions(name):
                graph[mentioned].add(name)
        return graph

    def _reach(self, roots: Iterable[str]) -> set[str]:
        """Return `roots`, and all that they mention, directly or not."""
        reached: set[str] = set()
        new = set(roots)
        while new:
            reached |= new
            new = set().union(*map(self._mentions, new)) - reached
        return reached

    def _writers(self, variable: str) -> set[str]:
        """Return the functions that could write `variable`, or let another do so."""
        if any(module.is_constant(variable) for module in self._modules):
            return set()
        writers = set()
        for function, start, loads in self._routes_to(variable):
            if function not in self._flows:
                self._flows[function] = _Flow(self._bodies[function])
            if self._flows[function].may_write(start, loads):
                writers.add(function)
        return writers

    def _routes_to(self, variable: str) -> Iterator[_Route]:
        """Yield each way to the address of `variable`: by its name, or by a pointer whose initial value it is."""
        targets = {variable}
        for loads in range(_POINTER_DEPTH):
            pointers = set()
            for target in targets:
                for user in self._mentioned_by.get(target, ()):
                    if user in self._bodies:
                        yield _Route(user, target, loads)
                    else:
                        pointers.add(user)
            targets = pointers


class _Flow:
    """Where the values in one function can go, in whatever order its instructions run."""

    def __init__(self, body: str) -> None:
        # For each operand, the results that are computed from it, each with the number of loads on the way: 0 or 1.
        self._results: dict[str, list[tuple[str, int]]] = {}
        self._escapes: set[str] = set()  # the operands that are written through, stored or passed on
        for instruction in instructions(body):
            if instruction.operation in _HARMLESS or "prefetch" in instruction.qualifiers:
                continue
            if instruction.operation in _STORES_AND_CALLS:
                self._escapes.update(instruction.first, instruction.others)
            elif instruction.first_is_memory:  # a copy, or a store of a matrix
                self._escapes.update(instruction.first)
            else:
                is_load = instruction.operation in _LOADS or "load" in instruction.qualifiers
                results = [(result, int(is_load)) for result in instruction.first]
                for operand in instruction.others:
                    self._results.setdefault(operand, []).extend(results)

    def may_write(self, start: str, loads: int) -> bool:
        """Return whether the address that is so many `loads` from `start` is written to, or goes where it could be."""
        seen = {(start, loads)}
        pending = [(start, loads)]
        while pending:
            operand, loads_left = pending.pop()
            if operand in self._escapes:
                return True
            for result, loads_taken in self._results.get(operand, ()):
                step = (result, loads_left - loads_taken)
                # One load more gives the variable's value, and no longer its address.
                if loads_taken <= loads_left and step not in seen:
                    seen.add(step)
                    pending.append(step)
        return False
