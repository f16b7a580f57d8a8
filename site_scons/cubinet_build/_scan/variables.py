"""Finds the device variables that a kernel reads and only the host can have set, which its entry lists as `globals`."""

from __future__ import annotations

import re
from collections.abc import Set
from typing import NamedTuple

from cubinet.compiler import Ptx, symbols_in
from cubinet.cxx import bare_name, canonical, demangled

from .outline import Outline

_FILE_SCOPE = re.compile(r"_INTERNAL_\w+::")  # the namespace that nvcc makes up for what is static
_OPERATION = re.compile(r"\b[a-z]+\.")  # the start of `st.global.u32`, since a variable may be called `st`
_VARIABLE_NAME = re.compile(r"[A-Za-z_][\w:]*(<.*>)?")  # a function's own static has brackets in its name


class DeviceVariable(NamedTuple):
    """A `__constant__` or `__device__` variable that the project declares."""

    name: str  # qualified
    is_blank_constant: bool  # it is in constant memory and is all zeros, so it is of no use until the host sets it
    is_shared: bool  # other files can name it

    def is_set_by_host(self, host_words: Set[str]) -> bool:
        """Tell whether the host is meant to set it, given the names that host code mentions."""
        return self.is_blank_constant or bare_name(self.name) in host_words


class DeviceUses:
    """Which of a module's variables each of its kernels can reach."""

    def __init__(self, ptx: Ptx, outline: Outline) -> None:
        values = ptx.initial_values()
        bodies = ptx.bodies()
        linked = ptx.external | ptx.visible
        self.variables: dict[str, DeviceVariable] = {}  # by symbol
        for symbol in sorted({*values, *ptx.external}.difference(bodies)):
            name = _FILE_SCOPE.sub("", demangled(symbol))
            if _VARIABLE_NAME.fullmatch(name) and outline.declares_variable(bare_name(name)):
                is_blank = ptx.is_constant(symbol) and not values.get(symbol)
                self.variables[symbol] = DeviceVariable(canonical(name), is_blank, is_shared=symbol in linked)
        self._references: dict[str, set[str]] = {}
        if self.variables or ptx.external:  # else no answer could matter
            known = {*values, *bodies, *ptx.external}
            for symbol, code in (values | bodies).items():
                self._references[symbol] = symbols_in(_OPERATION.sub("", code)) & known

    def reached_from(self, symbols: Set[str]) -> set[str]:
        """Return `symbols`, and the functions and variables that they use, directly or not."""
        reached: set[str] = set()
        new = set(symbols)
        while new:
            reached |= new
            new = {used for symbol in new for used in self._references.get(symbol, ())} - reached
        return reached
