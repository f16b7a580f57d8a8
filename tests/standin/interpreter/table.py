"""The instruction table. An opcode is known only if its name, its type and each of its modifiers are."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from .fault import unknown
from .formats import BITS, FLOATS, INTEGERS, PAIRS

# The types that an instruction may accept.
ANY = {*BITS, None}  # None stands for an opcode without a type
INTEGER = set(INTEGERS)
FLOAT = {*FLOATS, *PAIRS}


@dataclass(frozen=True)
class Definition:
    """`run(frame, op)` carries an instruction out. `members(frame, op)` gives the masks of the lanes it waits for."""

    run: Callable | None
    modifiers: re.Pattern
    types: set
    members: Callable | None


_TABLE = defaultdict(list)


def instruction(names, modifiers="", types=ANY, members=None):
    """Return a decorator that enters a function in the table, as the instructions `names`.

    `names` is a collection, or a string that is split at spaces. `modifiers` has a regular expression for each
    modifier that is allowed, with spaces between them. For `members`, see `Definition`.
    """
    if isinstance(names, str):
        names = names.split()
    any_modifier = re.compile("|".join(modifiers.split()))

    def define(run):
        for name in names:
            _TABLE[name].append(Definition(run, any_modifier, types, members))
        return run

    return define


def look_up(op):
    """Return the first definition that accepts an instruction's type and all of its modifiers."""
    for definition in _TABLE[op.name]:
        if op.type in definition.types and all(definition.modifiers.fullmatch(word) for word in op.modifiers):
            return definition
    raise unknown(f"the instruction {op.opcode}")
