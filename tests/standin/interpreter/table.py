"""The instruction table. An opcode is known only if its name, its type and each of its modifiers are."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from .fault import unknown
from .formats import BITS, FLOATS, INTEGERS, PAIRS

ANY, INTEGER, FLOAT = {*BITS, None}, set(INTEGERS), {*FLOATS, *PAIRS}


@dataclass(frozen=True)
class Definition:
    """`run(frame, op)` carries an instruction out. `members(frame, op)` gives the masks of the lanes it waits for."""

    run: Callable | None
    modifiers: re.Pattern
    types: set
    members: Callable | None


_TABLE = defaultdict(list)


def instruction(names, modifiers="", types=ANY, members=None):
    """A decorator that defines instructions. `modifiers` are regular expressions; both lists are split at spaces."""

    def define(run):
        for name in names.split() if isinstance(names, str) else names:
            _TABLE[name].append(Definition(run, re.compile("|".join(modifiers.split())), types, members))
        return run

    return define


def look_up(op):
    for definition in _TABLE[op.name]:
        if op.type in definition.types and all(map(definition.modifiers.fullmatch, op.modifiers)):
            return definition
    raise unknown(f"the instruction {op.opcode}")
