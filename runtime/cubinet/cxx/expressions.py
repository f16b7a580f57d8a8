"""The C++ that names one variant's function, and the entry's other C++ text, with its values put in."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping

from .tokens import canonical, tokens

_DEPTH = {"<": 1, ">": -1}
_BRACKETS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


def _outermost(text: str) -> Iterator[tuple[str, int]]:
    """The tokens that are in no brackets, each with the number of `<` that are open after it."""
    brackets = angles = 0
    for token in tokens(text):
        brackets += _BRACKETS.get(token, 0)
        if not brackets:
            yield token, (angles := angles + _DEPTH.get(token, 0))


def bare_name(function: str) -> str:
    """`run` for `ns::Gemm<T>::run<4>`."""
    if ">::" not in function:
        return function.partition("<")[0].rpartition(":")[2]
    return next(reversed([token for token, depth in _outermost(function) if not depth and token.isidentifier()]), "")


def _is_one_operand(value: str) -> bool:
    """Whether it is a number or one qualified name, and so binds more tightly than anything around it."""
    found = list(_outermost(value))
    outside = " ".join(token for token, depth in found if not depth and token != ">")
    balanced = bool(found) and not found[-1][1] and min(depth for _, depth in found) == 0
    return balanced and bool(re.fullmatch(r"(:: )?\w+( :: \w+)*", outside))


def is_pack(value: str) -> bool:
    """Whether it is any other number of template arguments than one."""
    return not value or ("," in value and (",", 0) in _outermost(value))


@functools.lru_cache(maxsize=4096)
def template_argument(value: str) -> str:
    """`value` in a list of template arguments, which a `>` of its own must not end."""
    return f"({value})" if ">" in value and any(depth < 0 for _, depth in _outermost(value)) else value


def binding_class(name: str, value: str) -> str:
    """A class in which `name` is `value`, be that a type, a constant or a template. See `include/probes.h`."""
    return f"decltype(cubinet_bind_{name}<{template_argument(value)}>())"


def with_template_arguments(function: str, values: Mapping[str, str]) -> str:
    """A template with `values` for its arguments: in order, or wherever `function` itself has their names."""
    name, bracket, written = function.partition("<")
    if not bracket or not (function.endswith(">") or values.keys() & set(tokens(written))):
        return f"{function}<{','.join([template_argument(value) for value in values.values() if value])}>"
    return name + _substituted(f"<{written}", values)


def with_packs(text: str, values: Mapping[str, str]) -> str:
    """`text` with each pack written out. No class can hold a pack under a name."""
    for name, value in values.items() if "sizeof..." in text else ():
        count = bool(value) + list(_outermost(value)).count((",", 0))
        text = text.replace(f"sizeof...({name})", f"({count}ul)")
    packs = {name: value for name, value in values.items() if is_pack(value) or re.search(rf"\b{name}\.\.\.", text)}
    return _substituted(text, packs) if packs else text


def _substituted(text: str, values: Mapping[str, str]) -> str:
    words = ["", *tokens(text), "", ""]
    for at, name in enumerate(words):
        if name not in values or words[at - 1] in ("::", ".", "->"):
            continue
        value = values[name]
        expands = words[at + 1] == "..."
        if expands:
            words[at + 1] = ""
        after = at + 1 + expands
        is_whole = words[at - 1] in ("<", ",", "") and words[after] in (">", ",", "")
        if not value:
            comma = at - 1 if words[at - 1] == "," else after
            words[comma] = words[comma].strip(",")
        if is_whole or is_pack(value) or _is_one_operand(value):
            words[at] = template_argument(value)
        else:
            words[at] = f"{binding_class('cubinet_it', value)}::cubinet_it"  # the source may have a macro called `name`
    return canonical(" ".join(words))
