"""Turns what `uses.py` finds of a unit's symbols into each function's state, as `model/state.py` describes it.

A variable gets a name that is the same in every unit, so that the uses in different images can be compared.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...base import regex
from ...cxx import demangled
from ...model import FIXED, HOST, READS, SET, WRITES, Facts, Param
from ..sources.snapshot import Snapshot
from .uses import COMPILERS_OWN, LISTED, READ_ONLY

# nvcc puts a unit's own identifier in the symbols of its static variables, in one of two ways.
_STATIC_PREFIX = regex.lazy(r"__nv_static_(\d+)_")  # `__nv_static_4_abcd_gain`, where 4 is the length of `abcd`
_INTERNAL_NAMESPACE = regex.lazy(r"\b_INTERNAL_\w+::")  # `_INTERNAL_5ef3_4_k_cu_91ab::gain`, once demangled
# The toolkit's own: the objects of its C++ libraries, and cuRAND's tables. A project may have a namespace `cuda` too.
_NOT_THE_PROJECTS = regex.lazy(
    r"(cub|thrust|cuda::(std|__\w+)|cooperative_groups)::|precalc_xorwow_|mrg32k3aM[12]|__cr_lgamma"
)
_IDENTIFIER = regex.lazy(r"(?:\w+::)*(\w+)")
_COMMENT_OR_DIRECTIVE = regex.lazy(rb"(?ms)//[^\n]*|/\*.*?\*/|^\s*#(?!\s*define)[^\n]*")
_DEVICE_DECLARATION = regex.lazy(rb"([\w\s:]*)\b__device__\b([^;(){}=\[]*)[;=\[{]")  # up to the end of its first name
_CONST = regex.lazy(rb"\bconst(expr)?\b[^*]*$")  # with no star after it, which would make it the pointee's


class _Global(NamedTuple):
    """A variable that some instance lists under `globals`."""

    name: str  # as it is listed
    symbol: str
    type: Param | None


def states_of(variables: Mapping[str, Sequence[int]], count: int, snapshot: Snapshot) -> list[dict[str, str]]:
    """Return the state of each of a unit's `count` instances. `variables` is what `Uses.variables` gives."""
    users: dict[str, set[int]] = {}
    writers: dict[str, set[int]] = {}
    listed = set()
    for key, instances in variables.items():
        symbol = key.removeprefix(READ_ONLY).removeprefix(LISTED)
        name = variable_name(symbol)
        if key.startswith(LISTED):
            listed.add(name)
        elif _NOT_THE_PROJECTS.match(name):
            continue
        elif symbol == key and instances and not _is_const(name, snapshot):
            writers.setdefault(name, set()).update(instances)
        users.setdefault(name, set()).update(instances)

    states: list[dict[str, str]] = [{} for _ in range(count)]
    for name, indices in sorted(users.items()):
        for index in indices:
            if name in writers:
                states[index][name] = WRITES if index in writers[name] else READS
            else:
                states[index][name] = SET if name in listed else FIXED
    return states


def with_state(slots: Sequence[Facts], variables: Mapping[str, Sequence[int]], snapshot: Snapshot) -> list[Facts]:
    """Return the slots of an image with their states.

    A function also gets the globals that it uses and only others list, so that their values are there before it runs.
    """
    globals_by_variable: dict[str, dict[str, _Global]] = {}
    for facts in slots:
        for name, symbol in facts.globals.items():
            listed = _Global(name, symbol, facts.variables.get(name))
            globals_by_variable.setdefault(variable_name(symbol), {})[name] = listed

    completed = []
    for facts, state in zip(slots, states_of(variables, len(slots), snapshot), strict=True):
        symbols = dict(facts.globals)
        types = dict(facts.variables)
        for variable in state:
            for listed in globals_by_variable.get(variable, {}).values():
                if listed.name not in symbols:
                    symbols[listed.name] = listed.symbol
                    if listed.type:
                        types[listed.name] = listed.type
        completed.append(facts._replace(state=state, globals=symbols, variables=types))
    return completed


@functools.lru_cache(maxsize=4096)
def variable_name(symbol: str) -> str:
    """Return the name of the variable `symbol`, without the parts that differ from unit to unit."""
    if symbol.startswith(HOST):
        return HOST + variable_name(symbol.removeprefix(HOST))
    prefix = _STATIC_PREFIX.match(symbol)
    if prefix:
        unit_length = int(prefix[1]) + len("_")
        symbol = symbol[prefix.end() + unit_length :]
    name = _INTERNAL_NAMESPACE.sub("", demangled(symbol)).replace("[abi:cxx11]", "")
    if symbol.startswith("_ZZ") and "(" not in name:  # the static of an `extern "C"` function
        return name.replace("::", "()::", 1)
    return name


def is_the_projects(symbol: str) -> bool:
    """Return whether a device variable is the project's, and not the compiler's, the toolkit's or a probe."""
    if symbol.startswith(COMPILERS_OWN) or "cubinet_probe_" in symbol:
        return False
    return not _NOT_THE_PROJECTS.match(variable_name(symbol))


def _is_const(name: str, snapshot: Snapshot) -> bool:
    """Return whether the sources declare this device variable const.

    PTX does not say, and such a table looks written once its address is passed to a function that is not inlined.
    """
    identifier = _IDENTIFIER.fullmatch(name)
    return identifier is not None and identifier[1].encode() in _const_names(snapshot)


@functools.lru_cache(maxsize=16)
def _const_names(snapshot: Snapshot) -> set[bytes]:
    """Return the names that are declared `__device__` and const, and are in no other declaration of a variable."""
    const: set[bytes] = set()
    others: set[bytes] = set()
    for text in snapshot.contents().values():
        for statement in re.split(rb"(?<=[;{}])", _COMMENT_OR_DIRECTIVE.sub(b" ", text)):
            if b"__device__" not in statement:
                continue
            declaration = _DEVICE_DECLARATION.match(statement)
            if declaration and b"<" not in declaration[2] and _CONST.search(declaration[1] + b" " + declaration[2]):
                const.update(re.findall(rb"\w+", declaration[2])[-1:])
            else:
                others.update(re.findall(rb"\w+", statement))
    return const - others
