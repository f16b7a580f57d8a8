"""An instance: the C++ that names one variant's function. A translation unit is written from a list of them."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from ..cxx import is_pack, template_argument, tokens, with_packs, with_template_arguments
from ..model import Entry, Values

_BUILT_IN_WORDS = {"bool", "char", "double", "float", "int", "long", "short", "signed", "unsigned", "true", "false"}
_TYPE_NAME = re.compile(r"(?!\d)[\w:][\w:<>, ]*")  # as in `ns::Pair<int, 2>`


class Instance(NamedTuple):
    """What a unit needs to know of a variant. Variants of several entries can share one."""

    expression: str  # as in `scale<float,4>`
    signature: tuple[str, ...]  # the parameter list that picks an overload, if any; unlike None, a tuple can be sorted
    bindings: tuple[tuple[str, str], ...]  # the template parameters that the other C++ text mentions, with their values
    globals: tuple[str, ...]
    constants: tuple[tuple[str, str], ...]  # names and expressions
    types: tuple[str, ...]  # the template arguments that only the compiler can tell the dtype of
    launcher: bool = False  # it is a host function, which only a `HostJob` can have

    @property
    def is_template(self) -> bool:
        """Whether the function has template arguments."""
        return "<" in self.expression


def instances_of(entry: Entry, rows: Sequence[Values]) -> list[Instance]:
    """Return the instance for each row of `entry`'s values."""
    parameters = entry.template or ()
    signature = () if entry.signature is None else (entry.signature,)
    expressions = [expression for _, expression in entry.constants]
    words = tokens(" ".join([*signature, *entry.globals, *expressions]))
    mentioned = [name for name in parameters if name in words]

    instances = []
    for row in rows:
        values = dict(zip(parameters, row, strict=False))  # a row ends with its defines, which are no part of this
        expression = entry.function
        if entry.template is not None:
            expression = with_template_arguments(entry.function, values)
        types = tuple(filter(_may_name_a_type, values.values()))
        instance = Instance(expression, signature, (), entry.globals, entry.constants, types, entry.launcher)
        if mentioned:
            instance = _with_bindings(instance, mentioned, values)
        instances.append(instance)
    return instances


def _with_bindings(instance: Instance, mentioned: list[str], values: dict[str, str]) -> Instance:
    """Give `instance` the values of the template parameters that its signature, globals or constants mention.

    C++ can bind a name to a type or a constant, but not to a pack, so packs are written out in the text.
    """
    return instance._replace(
        signature=tuple(with_packs(text, values) for text in instance.signature),
        bindings=tuple((name, values[name]) for name in mentioned if not is_pack(values[name])),
        constants=tuple((name, with_packs(text, values)) for name, text in instance.constants),
    )


@functools.lru_cache(maxsize=4096)
def _may_name_a_type(value: str) -> bool:
    """Return False for what is plainly a number, a pointer, a pack, or a type that C++ has built in."""
    if not _TYPE_NAME.fullmatch(value) or _BUILT_IN_WORDS.issuperset(value.split()):
        return False
    is_comparison = template_argument(value) != value  # as in `A > B`, which needs parentheses
    return not is_pack(value) and not is_comparison
