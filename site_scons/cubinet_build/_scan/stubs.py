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

from cubinet.cxx import DeclaredParameter, Group, canonical, demangled, flatten, split_groups, split_list, tokens

from .outline import Outline

# The two kinds of line above.
_REGISTRATION = re.compile(r"__cudaRegisterEntry\(\w+, (?P<address>\(\(.*?\)), (?P<symbol>[\w$]+), \(?-?\w+\)?\);")
_WRAPPER = re.compile(r"__wrapper__device_stub_[\w$]+(?P<arguments><.*>)\(.*?\)\s*\{__device_stub_(?P<symbol>[\w$]+)\(")

# The forms that template arguments have there.
_NUMBER_WITH_CAST = re.compile(r"\(.*\)-?\d\w*")  # `(unsigned char)97U`
_ENUM_VALUE = re.compile(r"(?P<cast>\([\w:]+\)-?\d+)\w*")  # `(ns::Op)4U`
_ENUMERATOR_OR_CHARACTER = re.compile(r"\((?P<enumerator>(?!\d)[\w:]+)\)|'[^\\]'")  # `(ns::Op::mul)` or `'a'`
_INTEGER = re.compile(r"\((?:unsigned |signed )?(?:int|long|long long|short|char|__int128)\)(?P<digits>-?\d+)\w*")
_NULL_POINTER = re.compile(r"\(.*\*.*\)0")  # `(int*)0`
_CAST_LIKE_A_SUFFIX = re.compile(r"\((?:unsigned )?(?:int|long|long long)\)(?=-?\d)")  # the `(long)` of `(long)3L`

_END_OF_SCOPE = re.compile(r"[\w$]+|>")  # the token before the `::` of `ns::x` or `Box<T>::x`
_NEEDLESS_WORDS = {"struct", "class", "union", "enum", "__restrict__"}
_LARGEST_PLAIN_LITERAL = 2**63 - 1  # a larger one needs its suffix


class StubKernel(NamedTuple):
    """A kernel, or one instantiation of a kernel template, as the stubs name it."""

    symbol: str
    function: str
    arguments: tuple[str, ...] | None  # None if it is no template; integers still have casts, see `as_argument_for`
    parameters: tuple[str, ...]  # their types, which keep the names of aliases

    @property
    def identity(self) -> str:
        """Its name and true types, which are the same in every file that defines it."""
        # A static kernel's symbol is like `__nv_static_FILE__Z1kv`.
        mangled = self.symbol[self.symbol.rfind("__Z") + 1 :]
        return " ".join(_expand_symbol(mangled))


def read_kernels(stubs: str, outline: Outline) -> Iterator[StubKernel]:
    """Yield each kernel that `stubs` registers."""
    hidden = outline.hidden_namespaces
    wrappers = {wrapper["symbol"]: wrapper["arguments"] for wrapper in _WRAPPER.finditer(stubs)}
    for address, symbol in _REGISTRATION.findall(stubs):
        cast, *name = split_groups(tokens(address)[1:-1])
        parameter_list = split_groups(cast[1:-1])[-1]
        arguments = None
        if name[-1][0] == "<":
            arguments = _template_arguments(name.pop(), tokens(wrappers.get(symbol, "<>")), outline)
        yield StubKernel(symbol, spell(flatten(name), hidden), arguments, spell_items(parameter_list, hidden))


def _template_arguments(registered: Group, wrapped: Group, outline: Outline) -> tuple[str, ...]:
    """Return a kernel's template arguments, each in the best spelling that its two lines and the outline have."""
    arguments = spell_items(registered, outline.hidden_namespaces)
    alternatives = spell_items(wrapped, outline.hidden_namespaces)
    if len(alternatives) == len(arguments):
        arguments = tuple(map(_better_spelling, arguments, alternatives))
    # The wrapper does not name those that are inside a type, as in `Traits<(ns::Op)4>`.
    return tuple(with_enumerators(argument, outline) for argument in arguments)


def with_enumerators(argument: str, outline: Outline) -> str:
    """Return a template argument with names in place of values such as `(ns::Op)4`, where the outline has them."""
    return _ENUM_VALUE.sub(lambda value: outline.enumerators.get(value["cast"], value[0]), argument)


def _better_spelling(registered: str, wrapped: str) -> str:
    """Return an enumerator or a character in place of its number, and a function without `&`."""
    if registered.startswith("&") and wrapped[:1].isidentifier():
        return registered.removeprefix("&")
    named = _ENUMERATOR_OR_CHARACTER.fullmatch(wrapped)
    if named and _NUMBER_WITH_CAST.fullmatch(registered):
        return named["enumerator"] or wrapped
    return registered


def spell_items(bracketed: Group, hidden: Set[str]) -> tuple[str, ...]:
    """Spell each item of a list of types or template arguments."""
    return tuple(spell(flatten(item), hidden) for item in split_list(bracketed))


def spell(words: Iterable[str], hidden: Set[str]) -> str:
    """Return the stubs' `words` as a person would write them, and without the `hidden` namespaces."""
    kept = [""]
    for word in flatten(map(_expand_symbol, words)):
        previous = kept[-1]
        if word == "::" and previous in hidden:
            kept.pop()
        elif word == "::" and (previous in ("const", "volatile") or not _END_OF_SCOPE.fullmatch(previous)):
            continue  # the global namespace
        elif word not in _NEEDLESS_WORDS:
            kept.append(word)
    return canonical(" ".join(kept)).replace("(bool)1", "true").replace("(bool)0", "false")


@functools.lru_cache(maxsize=4096)
def _expand_symbol(word: str) -> list[str]:
    """Return the tokens that `word` stands for. The stubs call a type in a namespace by its mangled name."""
    return tokens(demangled(word)) if word.startswith("_Z") else [word]


def as_argument_for(argument: str, parameter: DeclaredParameter) -> str:
    """Return a template argument without the casts and suffixes that the type of `parameter` makes needless."""
    if "auto" not in parameter.type:
        integer = _INTEGER.fullmatch(argument)
        if integer and int(integer["digits"]) <= _LARGEST_PLAIN_LITERAL:
            return integer["digits"]
        if _NULL_POINTER.fullmatch(argument):
            return "nullptr"
    return without_repeated_casts(argument)


def without_repeated_casts(text: str) -> str:
    """Return `text` without the casts that a literal's suffix repeats."""
    return _CAST_LIKE_A_SUFFIX.sub("", text)
