"""Reads a source's kernels from the front end's launch stubs, and spells them as a person would.

The stubs have a line for each kernel that is defined or instantiated, and one more for each template's:

    __cudaRegisterEntry(module, ((void ( *)(float *, _ZN2ns3BoxE))ns::k<float, (bool)1, ( ::ns::Op)4> ), SYMBOL, (-1));
    template<> ... void __wrapper__device_stub_k<float,true,( ::ns::Op::mul)>(...){__device_stub_SYMBOL(...);}

The first has types in one spelling, and the second has the names of enumerators.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator, Set
from typing import NamedTuple

from cubinet.cxx import canonical, demangled, tokens

from .outline import Outline, Parameter, split_groups, split_list

_REGISTERED = re.compile(r"__cudaRegisterEntry\(\w+, (\(\(.*?\)), ([\w$]+), \(?-?\w+\)?\);")
_WRAPPER = re.compile(r"__wrapper__device_stub_[\w$]+(<.*>)\(.*?\)\s*\{__device_stub_([\w$]+)\(")
_INTEGER = r"\((?:unsigned |signed )?(?:int|long|long long|short|char|__int128)\)"
_CAST = re.compile(r"(\([\w:]+\)-?\d+)\w*")
_NOISE = {"struct", "class", "union", "enum", "__restrict__"}


class Kernel(NamedTuple):
    """A function, or one instantiation of a template."""

    symbol: str
    function: str
    arguments: tuple[str, ...] | None  # integers still have their casts; see `typed`
    parameters: tuple[str, ...]  # which keep the names of aliases

    @property
    def identity(self) -> str:
        """Its name and true types, without what its symbol says of the file."""
        return " ".join(_demangled(self.symbol[self.symbol.rfind("__Z") + 1 :]))


def read_kernels(stubs: str, outline: Outline) -> Iterator[Kernel]:
    hidden = outline.hidden_namespaces
    written = {symbol: text for text, symbol in _WRAPPER.findall(stubs)}
    for text, symbol in _REGISTERED.findall(stubs):
        cast, *name = split_groups(tokens(text)[1:-1])
        types = _items([*split_groups(cast[1:-1])][-1], hidden)
        arguments = None
        if name[-1][0] == "<":
            arguments = _items(name.pop(), hidden)
            named = _items(tokens(written.get(symbol, "<>")), hidden)
            arguments = tuple(map(_named, arguments, named)) if len(named) == len(arguments) else arguments
            arguments = tuple(_CAST.sub(lambda m: outline.enumerators.get(m[1], m[0]), one) for one in arguments)
        yield Kernel(symbol, _spelled([word for group in name for word in group], hidden), arguments, types)


def _items(group: list[str], hidden: Set[str]) -> tuple[str, ...]:
    return tuple(_spelled([word for one in item for word in one], hidden) for item in split_list(group))


def _named(value: str, written: str) -> str:
    """An enumerator or a character in place of its number, and a function without `&`."""
    if value.startswith("&") and written[:1].isidentifier():
        return value[1:]
    known = re.fullmatch(r"\(((?!\d)[\w:]+)\)|('[^\\]')", written) if re.fullmatch(r"\(.*\)-?\d\w*", value) else None
    return (known[1] or known[2]) if known else value


def _spelled(words: Iterable[str], hidden: Set[str]) -> str:
    kept = [""]
    for word in (part for whole in words for part in _demangled(whole)):
        if word == "::" and kept[-1] in hidden:
            kept.pop()
        elif word == "::" and (kept[-1] in ("const", "volatile") or not re.fullmatch(r"[\w$]+|>", kept[-1])):
            continue  # the global namespace
        elif word not in _NOISE:
            kept.append(word)
    return canonical(" ".join(kept)).replace("(bool)1", "true").replace("(bool)0", "false")


def typed(argument: str, parameter: Parameter) -> str:
    """A template argument without the casts and suffixes that `parameter` makes needless."""
    number = re.fullmatch(rf"{_INTEGER}(-?\d+)\w*", argument)
    if number and "auto" not in parameter.type and int(number[1]) < 1 << 63:
        return number[1]
    if re.fullmatch(r"\(.*\*.*\)0", argument) and "auto" not in parameter.type:
        return "nullptr"
    return plain(argument)


def plain(text: str) -> str:
    """`text` without the casts that a literal's suffix repeats."""
    return re.sub(r"\((?:unsigned )?(?:int|long|long long)\)(?=-?\d)", "", text)


@functools.lru_cache(maxsize=4096)
def _demangled(word: str) -> list[str]:
    """The stubs call a type in a namespace by its symbol."""
    return tokens(demangled(word)) if word.startswith("_Z") else [word]
