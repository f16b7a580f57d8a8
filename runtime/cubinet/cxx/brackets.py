"""Splits C++ tokens at brackets and commas.

A *group* is one token, or a pair of brackets with all that they hold. `f<int>(a, b)` has the three groups `f`, `<int>`
and `(a, b)`. Only a compiler can be sure whether a `<` is a bracket or compares, so that is a good guess here.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable

Group = list[str]

NUMBER_TYPE_WORDS = frozenset(("bool", "char", "short", "int", "long", "signed", "unsigned", "float", "double", "auto"))

_OPENER_OF = {")": "(", "]": "[", "}": "{", ">": "<"}
_BRACKETS = frozenset("()[]{}<>")


def split_groups(words: list[str]) -> list[Group]:
    """Return the outermost groups of `words`. A bracket without a partner is a group of one token."""
    closers = _pair_brackets(words)
    groups = []
    start = 0
    while start < len(words):
        end = closers.get(start, start) + 1
        groups.append(words[start:end])
        start = end
    return groups


def split_at_commas(words: list[str]) -> list[list[Group]]:
    """Return the groups of each item of a list such as `a, f(b, c)`. No words make no items."""
    if not words:
        return []
    items: list[list[Group]] = [[]]
    for group in split_groups(words):
        if group == [","]:
            items.append([])
        else:
            items[-1].append(group)
    return items


def split_list(group: Group) -> list[list[Group]]:
    """Return the items between the brackets of `group`. `(void)` has none, and a comma at the end adds none."""
    if group == ["(", "void", ")"]:
        return []
    return [item for item in split_at_commas(group[1:-1]) if item]


def flatten(groups: Iterable[Group]) -> list[str]:
    """Return the tokens that `groups` were made of."""
    return list(itertools.chain.from_iterable(groups))


def _pair_brackets(words: list[str]) -> dict[int, int]:
    """Map the index of each opening bracket to that of its closing one."""
    closers: dict[int, int] = {}
    if _BRACKETS.isdisjoint(words):  # the usual case
        return closers
    numbers: set[str] = set()  # the names declared so far with a number's type, as in `int N,`
    unclosed: list[int] = []
    for index, word in enumerate(words):
        if word in (",", "=") and index >= 2 and words[index - 2] in NUMBER_TYPE_WORDS:
            numbers.add(words[index - 1])
        elif word in _OPENER_OF:
            while word != ">" and unclosed and words[unclosed[-1]] == "<":
                unclosed.pop()  # it compared after all, as in `(a < b)`
            if unclosed and words[unclosed[-1]] == _OPENER_OF[word]:
                closers[unclosed.pop()] = index
        elif word in _BRACKETS and (word != "<" or _may_follow_template(words, index, numbers)):
            unclosed.append(index)
    return closers


def _may_follow_template(words: list[str], index: int, numbers: set[str]) -> bool:
    """Tell whether the `<` at `index` can be a bracket. It compares in `1 < N`, and in `int N, bool B = N < 3`."""
    if index == 0:
        return True
    name = words[index - 1]
    is_qualified = words[index - 2 : index - 1] == ["::"]
    return name.isidentifier() and (is_qualified or name not in numbers)
