"""Finds what kernels do that their parameters do not show, from their PTX. `torch.compile` must be told of it."""

from __future__ import annotations

import enum
import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...cxx import demangled
from ...model import Effects, Param, Pointee, parameter_types
from .addresses import AddressFlow, Argument, ParameterLoad, loads_in
from .ptx import Ptx, calls_by_pointer, symbols_in

_CALLS_WITH_EFFECTS = frozenset(["vprintf", "malloc", "free", "cudaLaunchDevice", "__cudaCDP2LaunchDeviceV2"])
_BY_POINTER = "a function pointer"
_TO_CONST = Param(None, "const void*", 8, None, "pointer", Pointee("void", size=1, align=1, const=True))
_UNKNOWN = Param(None, "", 8, None, "struct")


class _Holds(enum.Enum):
    """What some bytes of a parameter are declared to be."""

    NUMBER = enum.auto()
    CONST_POINTER = enum.auto()
    POINTER = enum.auto()  # or anything that could be one


class _Strays(NamedTuple):
    """How a function departs from what the types of its parameters say."""

    reads_indirectly: bool
    finds_addresses: bool
    writes_const: bool


_NO_STRAYS = _Strays(reads_indirectly=False, finds_addresses=False, writes_const=False)


class DeviceEffects:
    """The effects of the kernels in modules that are linked together."""

    def __init__(self, modules: Sequence[Ptx]) -> None:
        self._bodies = {name: body for module in modules for name, body in module.bodies().items()}
        self._values = {name: value for module in modules for name, value in module.initial_values().items()}
        self._names = {*self._bodies, *self._values, *_CALLS_WITH_EFFECTS}
        # As in most modules, there is nothing but kernels, and none has another's address.
        self._only_kernels = not self._values and not any(
            ".func" in module.text or module.addresses_taken() & self._bodies.keys() for module in modules
        )
        self._mentions = functools.cache(self._find_mentions)
        self._loads = functools.cache(lambda name: loads_in(self._bodies[name]))
        self._flow = functools.cache(lambda name: AddressFlow(self._bodies[name], self._loads(name)))
        self._written: dict[str, set[str]] = {}  # by function: the addresses that it or a callee writes through
        self._strays = functools.cache(self._find_strays)

    def of_kernel(self, symbol: str, params: tuple[Param, ...]) -> Effects:
        """Return the effects of a kernel that has these parameters."""
        return self._effects([symbol], {symbol: params})

    def of_launches(self, symbols: Iterable[str]) -> Effects:
        """Return the effects of some kernels whose parameters are known only from their symbols."""
        params = {symbol: _declared_pointers(symbol) for symbol in symbols}
        return self._effects(params, params)

    def write_through_parameters(self, kernels: Iterable[str]) -> bool:
        """Return whether any of these kernels writes through a pointer that it is passed."""
        for kernel in self._bodies.keys() & kernels:
            flow = self._flow(kernel)
            own = flow.spread(flow.own_addresses)
            passed = flow.spread(load.register for load in flow.parameter_loads) - own
            if passed & self._written_by(kernel):
                return True
        return False

    def _written_by(self, function: str) -> set[str]:
        """Return the registers of `function` whose addresses are written through, by it or by what it calls."""
        if function not in self._written:
            flow = self._flow(function)
            written = self._written[function] = set(flow.written)  # set first, since a function may call itself
            written.update([argument.register for argument in flow.arguments if self._is_written(argument)])
        return self._written[function]

    def _is_written(self, argument: Argument) -> bool:
        """Return whether a callee writes through this argument."""
        if argument.callee not in self._bodies:
            return False
        flow = self._flow(argument.callee)
        place = argument.position, argument.offset
        received = [load.register for load in flow.parameter_loads if (load.position, load.offset) == place]
        return not flow.spread(received).isdisjoint(self._written_by(argument.callee))

    def _effects(self, kernels: Iterable[str], params: dict[str, tuple[Param, ...]]) -> Effects:
        reached = self._reach(kernels)
        calls = reached & _CALLS_WITH_EFFECTS
        reads_indirectly = finds_addresses = writes_const = False
        for function in reached & self._bodies.keys():
            if calls_by_pointer(self._bodies[function]):
                calls.add(_BY_POINTER)
            strays = self._strays(function, params.get(function, ()))
            reads_indirectly |= strays.reads_indirectly
            finds_addresses |= strays.finds_addresses
            writes_const |= strays.writes_const
        return Effects(
            calls=tuple(sorted(calls)),
            reads_indirectly=reads_indirectly,
            finds_addresses=finds_addresses,
            writes_const=writes_const,
        )

    def _reach(self, kernels: Iterable[str]) -> set[str]:
        """Return `kernels`, and the functions and variables that they mention, directly or not."""
        reached = set(kernels)
        new = set() if self._only_kernels else reached
        while new:
            new = set().union(*map(self._mentions, new)) - reached
            reached |= new
        return reached

    def _find_mentions(self, name: str) -> set[str]:
        """Return the functions and variables in the body of a function, or in the initial value of a variable."""
        return symbols_in(self._bodies.get(name) or self._values.get(name, "")) & self._names

    def _find_strays(self, function: str, params: tuple[Param, ...]) -> _Strays:
        """Judge each address that `function` uses by where it came from.

        An address is a pointer plus offsets, and an offset may come from anywhere. So the most harmless origin counts.
        """
        loads = self._loads(function)
        if not loads.memory and all(_loaded(load, params) is _Holds.POINTER for load in loads.parameters):
            return _NO_STRAYS  # every origin is harmless, so none need be followed
        flow = self._flow(function)
        origins: dict[_Holds, list[str]] = {holds: [] for holds in _Holds}
        for load in loads.parameters:
            origins[_loaded(load, params)].append(load.register)
        writable = flow.spread([*origins[_Holds.POINTER], *flow.own_addresses])
        const = flow.spread(origins[_Holds.CONST_POINTER]) - writable
        loaded = flow.spread(loads.memory) - writable - const
        numbers = flow.spread(origins[_Holds.NUMBER]) - writable - const - loaded
        # What is chosen between a const pointer and another is no offset, and may be either.
        either = flow.spread(result for result, source in flow.copies if source in const and result in writable)
        return _Strays(
            reads_indirectly=not loaded.isdisjoint(flow.used),
            finds_addresses=bool(loaded & flow.written or numbers & flow.used),
            writes_const=bool((const | either) & self._written_by(function)),
        )


def _declared_pointers(symbol: str) -> tuple[Param, ...]:
    """Return as much of a kernel's parameters as its symbol tells: which of them point to const."""
    types = parameter_types(demangled(symbol))
    return tuple(_TO_CONST if name.endswith(" const*") else _UNKNOWN for name in types)


def _loaded(load: ParameterLoad, params: Sequence[Param]) -> _Holds:
    if load.position >= len(params):
        return _Holds.POINTER
    return _held_at(params[load.position], load.offset)


def _held_at(param: Param, offset: int) -> _Holds:
    """Return what lies at this offset in a value of the type of `param`."""
    if param.pointee:
        return _Holds.CONST_POINTER if param.pointee.const else _Holds.POINTER
    if param.element:
        return _held_at(param.element, offset % param.element.size)
    if param.kind == "struct":
        for member in param.members or ():
            start = member.offset or 0
            if start <= offset < start + member.size:
                return _held_at(member, offset - start)
    return _Holds.NUMBER if "int" in param.kind and param.size >= 8 else _Holds.POINTER
