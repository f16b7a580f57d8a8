"""Puts a variant's values into C++ text: the name of its function, and the entry's other expressions."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping

from .brackets import split_at_commas, split_groups
from .tokens import canonical, tokens

_QUALIFIED_NAME = r"(:: )?\w+( :: \w+)*"  # with a space between tokens, as in `ns :: x`; a number matches too
_MEMBER_ACCESS = ("::", ".", "->")
_EDGE = ""  # stands for the start or the end of a text, and for a token that has been removed


def bare_name(function: str) -> str:
    """Return a function's name without scopes and template arguments: `run` for `ns::Gemm<T>::run<4>`."""
    if ">::" not in function:  # the usual case, and far faster
        return function.partition("<")[0].rpartition(":")[2]
    for group in reversed(split_groups(tokens(function))):
        if group[0].isidentifier():
            return group[0]
    return ""


def is_pack(value: str) -> bool:
    """Tell whether `value` is no template argument or several, as `int,float` is and `Pair<int,float>` is not."""
    if "," not in value:  # the usual case, and far faster
        return not value
    return _count_arguments(value) > 1


@functools.lru_cache(maxsize=4096)
def _count_arguments(value: str) -> int:
    """Return how many template arguments `value` is."""
    return len(split_at_commas(tokens(value)))


@functools.lru_cache(maxsize=4096)
def template_argument(value: str) -> str:
    """Return `value` for use in a list of template arguments, in brackets if a `>` of its own would end the list."""
    if ">" in value and [">"] in split_groups(tokens(value)):
        return f"({value})"
    return value


def binding_class(name: str, value: str) -> str:
    """Return a class in which `name` is `value`, be that a type, a constant or a template. See `probes.h`."""
    return f"decltype(cubinet_bind_{name}<{template_argument(value)}>())"


def with_template_arguments(function: str, values: Mapping[str, str]) -> str:
    """Return the template `function` with `values` for its arguments.

    They go wherever `function` has their names, as in `Gemm<T>::run<N>`, and otherwise at its end, in order.
    """
    name, bracket, rest = function.partition("<")
    if bracket and (function.endswith(">") or not values.keys().isdisjoint(tokens(rest))):
        return name + _substitute(f"<{rest}", values)
    arguments = [template_argument(value) for value in values.values() if value]
    return f"{function}<{','.join(arguments)}>"


def with_packs(text: str, values: Mapping[str, str]) -> str:
    """Return `text` with each pack among `values` written out, since no binding class can hold a pack."""
    if "sizeof..." in text:
        for name, value in values.items():
            text = text.replace(f"sizeof...({name})", f"({_count_arguments(value)}ul)")
    # A pack of one member looks like any other value, but `text` expands it.
    packs = {name: value for name, value in values.items() if is_pack(value) or re.search(rf"\b{name}\.\.\.", text)}
    return _substitute(text, packs) if packs else text


def _substitute(text: str, values: Mapping[str, str]) -> str:
    """Return `text` with a value in place of each name among `values`, and of the `...` that expands it."""
    words = [_EDGE, *tokens(text), _EDGE, _EDGE]
    for index, name in enumerate(words):
        before = index - 1
        if name not in values or words[before] in _MEMBER_ACCESS:
            continue
        after = index + 1
        if words[after] == "...":
            words[after] = _EDGE
            after += 1
        is_whole_argument = words[before] in ("<", ",", _EDGE) and words[after] in (">", ",", _EDGE)
        words[index] = _as_operand(values[name], is_whole_argument)
        if not values[name]:  # an empty pack takes a comma with it
            if words[before] == ",":
                words[before] = _EDGE
            elif words[after] == ",":
                words[after] = _EDGE
    return canonical(" ".join(words))


def _as_operand(value: str, is_whole_argument: bool) -> str:
    """Return `value` in a form that the operators around it cannot take apart, as `2*N` would take `1+1`."""
    if is_whole_argument or is_pack(value) or _is_one_operand(value):
        return template_argument(value)
    # Brackets would not do for a type. Nor is the parameter's own name used, since the source may have such a macro.
    return f"{binding_class('cubinet_it', value)}::cubinet_it"


def _is_one_operand(value: str) -> bool:
    """Tell whether `value` is a number or one name, such as `ns::Box<int>::type`."""
    groups = split_groups(tokens(value))
    without_arguments = [group[0] for group in groups if (group[0], group[-1]) != ("<", ">")]
    return re.fullmatch(_QUALIFIED_NAME, " ".join(without_arguments)) is not None
