"""Follows the 64-bit values in one function of PTX, from where they arise to where they are used as addresses.

It runs on every kernel that is built, so it picks out the few instructions that matter, and parses no others.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ...base import regex

# add.s64 %rd3, %rd1, %rd2;     A product or a shift is no address, so those instructions are left out.
_CARRIES = regex.lazy(r"\s(add|sub|mad|mov|cvta|selp|and|or)\.[\w.]*?[usb](?:64|(?<=wide\..)32)\s+(%\w+),([^;]*);")
# ld.global.v2.u64 {%rd1, %rd2}, [%rd3+8];
_LOAD = regex.lazy(r"\s(?:ldu?|atom)(\.[\w.:]*)[usb]64\s+(\{[^}]*\}|%\w+),\s*\[([\w$%]+)(?:\+(\d+))?")
# st.global.f32 [%rd1+4], %f1;     A copy has two addresses, and writes the first.
_ACCESS = regex.lazy(r"[\s{](ldu?|st|atom|red|cp|wmma)(\.[\w.:]*)\s([^;]*);")
_ADDRESS = regex.lazy(r"\[\s*([\w$%]+)")
_REGISTER = regex.lazy(r"%\w+")
_PARAMETER = regex.lazy(r".+_param_(\d+)")
_SYMBOL = regex.lazy(r"\s*[A-Za-z_$]")
# st.param.b64 [param0+0], %rd1;     And after those, the callee:     call.uni (retval0), name, (param0);
_PASSING = regex.lazy(
    r"\sst\.param[\w.:]*[usb]64\s+\[param(\d+)(?:\+(\d+))?\],([^;]*);|\scall(?:\.uni)?\s+(?:\([^)]*\),\s*)?([\w$%]+)"
)
_OWN_SPACES = (".shared", ".local", ".param", ".const")  # which no array can be in


class ParameterLoad(NamedTuple):
    """A register that is filled from one of the function's parameters."""

    register: str
    position: int
    offset: int  # within the parameter


class Argument(NamedTuple):
    """A register that is passed to another function."""

    register: str
    callee: str  # its name, or the register that holds its address
    position: int
    offset: int  # within the parameter


class Loads(NamedTuple):
    """The registers that a function loads 64 bits into, by where those come from."""

    parameters: list[ParameterLoad]
    memory: list[str]
    own: list[str]  # what the function put aside, or got from a call


def loads_in(body: str) -> Loads:
    """Return the loads of one function."""
    loads = Loads([], [], [])
    for qualifiers, results, source, offset in _LOAD.findall(body):
        parameter = _PARAMETER.fullmatch(source)
        for index, register in enumerate(_REGISTER.findall(results)):
            if parameter:
                loads.parameters.append(ParameterLoad(register, int(parameter[1]), int(offset or 0) + 8 * index))
            elif ".param" in qualifiers or ".local" in qualifiers:
                loads.own.append(register)
            else:
                loads.memory.append(register)
    return loads


class AddressFlow:
    """The flow of one function, in whatever order its instructions run. The attributes name registers."""

    def __init__(self, body: str, loads: Loads) -> None:
        self.parameter_loads = loads.parameters
        self.own_addresses = list(loads.own)  # and those of variables
        self.used: set[str] = set()  # the addresses that it reads or writes through
        self.written: set[str] = set()
        self.arguments = _arguments_in(body) if "st.param" in body else []
        self.copies: list[tuple[str, str]] = []  # a register, and one that it may be a copy of
        self._results: dict[str, list[str]] = {}  # for each register, those that are computed from it
        self._find_carries(body)
        self._find_accesses(body)

    def spread(self, registers: Iterable[str]) -> set[str]:
        """Return `registers`, and all that could hold one of them plus an offset."""
        reached: set[str] = set()
        new = set(registers)
        while new:
            reached |= new
            new = {result for register in new for result in self._results.get(register, ())} - reached
        return reached

    def _find_carries(self, body: str) -> None:
        for operation, result, operands in _CARRIES.findall(body):
            if operation == "mad":  # only what is added counts
                operands = operands.rpartition(",")[2]
            elif operation == "sub":
                operands = operands.partition(",")[0]
            if _SYMBOL.match(operands):
                self.own_addresses.append(result)
            for operand in _REGISTER.findall(operands):
                self._results.setdefault(operand, []).append(result)
                if operation in ("mov", "selp"):
                    self.copies.append((result, operand))

    def _find_accesses(self, body: str) -> None:
        for operation, qualifiers, operands in _ACCESS.findall(body):
            if ".global" not in qualifiers and any(space in qualifiers for space in _OWN_SPACES):
                continue
            addresses = _ADDRESS.findall(operands)
            self.used.update(addresses)
            only_reads = operation.startswith("ld") or ".load" in qualifiers or ".prefetch" in qualifiers
            if not only_reads and ".tensor" not in qualifiers:  # a tensor map is itself only read
                self.written.update(addresses[:1])


def _arguments_in(body: str) -> list[Argument]:
    """Return the 64-bit arguments of each call. They are stored just before it."""
    arguments = []
    pending: list[Argument] = []
    for position, offset, values, callee in _PASSING.findall(body):
        if callee:
            arguments += [argument._replace(callee=callee) for argument in pending]
            pending = []
            continue
        for index, value in enumerate(values.split(",")):
            pending.append(Argument(value.strip("{} \t"), "", int(position), int(offset or 0) + 8 * index))
    return arguments
