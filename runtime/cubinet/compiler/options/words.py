"""Splits pasted flag lists into words, and joins words into options. No shell is involved."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...base import ArgumentError, regex
from ...cxx import LENGTH_LIMIT
from .nvcc_table import AMBIGUOUS, FORWARDED, JOINED, RULES, Action, Rule

_ESCAPE = r"""\\[\\ "'$()<>\[\];&|*#]"""  # a backslash before a character that a shell would act on
_QUOTED = r"""(?:"(?:\\.|[^"\\])*"|'[^']*')"""  # a string in either kind of quotes
_QUOTING = regex.lazy(rf"{_ESCAPE}|{_QUOTED}")
_QUOTED_OR_BACKSLASH = regex.lazy(rf"{_QUOTED}|\\")
_ESCAPE_IN_DOUBLE_QUOTES = regex.lazy(r'\\([\\"$`])')
_WORD = regex.lazy(rf"(?:{_ESCAPE}|{_QUOTED}|\S)+")
_CMAKE_LIST_ITEM = regex.lazy(rf"(?:{_ESCAPE}|{_QUOTED}|[^;])+")  # the `a` in `a;b`
_CMAKE_SHELL_PREFIX = regex.lazy(r"(^|;)SHELL:")
_CONTINUED_LINE = regex.lazy(r"(?:^|\s)\\(?:\s|$)")  # the backslash that ends a line of a Makefile
_DEFINE_OR_FOLDER = regex.lazy(r"-[DI]\S")  # the start of `-DN=1` or `-Iinclude`
_NEXT_OPTION = regex.lazy(r"[\s;]-[A-Za-z-]")
_SHIELDED_STRING = regex.lazy(r"""='(".*")'$""")  # the value in `-DNAME='"text"'`
_COMMA_LIST_ITEM = regex.lazy(r"""(?:\\.|"(?:\\.|[^"\\])*"|[^,])+""", re.DOTALL)  # the `a` in `a,b`

_UNKNOWN = Rule(Action.KEEP)
_FORWARDED_WITH_VALUE = ("-iquote", "-idirafter", "--param")


class Word(NamedTuple):
    """An argument as nvcc would get it."""

    text: str
    item: int = 0  # the index of the item that it came from
    in_shell: str | None = None  # what a shell would have made of it, where that differs


class Option(NamedTuple):
    """An option with its value. A word that is no option has no name."""

    name: str
    value: str
    words: list[Word]
    rule: Rule

    @property
    def spelling(self) -> tuple[str, ...]:
        """The text of its words."""
        return tuple(word.text for word in self.words)

    def __str__(self) -> str:
        return " ".join(self.spelling)


def split_words(items: Sequence[str], one_string: bool = False) -> Iterator[Word]:
    """Yield the words of `items`, each of which is one option or several.

    Quotes group as in a shell, but a define keeps its own. `one_string` says that the only item is a whole flag list.
    """
    awaited = _UNKNOWN  # the rule of the option whose value comes next
    for index, raw_item in enumerate(items):
        item = _without_build_syntax(raw_item)
        is_single = _is_one_define_or_folder(item)
        pieces = [item] if is_single or awaited.holds_options else _split_item(item)  # a value's spaces are its own
        for piece in pieces:
            in_shell = _unquoted(piece)
            # A define's double quotes are C++'s, unless a backslash shows that it was written for a shell.
            is_define = piece.startswith("-D") or awaited.action is Action.DEFINE
            if is_define and not _has_bare_backslash(piece):
                text = _SHIELDED_STRING.sub(r"=\1", piece)
            elif piece.startswith("-D") and is_single and not one_string:
                text = piece.replace('\\"', '"')  # its other backslashes may be C++'s too
            else:
                text = in_shell
            was_meant_for_shell = one_string or len(pieces) > 1
            if text != in_shell and was_meant_for_shell:
                yield Word(text, index, in_shell)
            else:
                yield Word(text, index)
            awaited = _UNKNOWN if awaited.takes_value else _awaits(text)


def _without_build_syntax(item: str) -> str:
    """Return `item` without CMake's `SHELL:` and a Makefile's continued lines. Raise `ArgumentError` if it is huge."""
    item = item.strip()
    if len(item) > LENGTH_LIMIT:
        raise ArgumentError(f"an option is longer than the limit of {LENGTH_LIMIT:,} characters")
    item = _CMAKE_SHELL_PREFIX.sub(r"\1", item)
    return _CONTINUED_LINE.sub(" ", item).strip()


def _is_one_define_or_folder(item: str) -> bool:
    """Tell whether `item` is a -D or an -I that no other option follows, such as `-DT=unsigned int`."""
    return bool(_DEFINE_OR_FOLDER.match(item)) and not _NEXT_OPTION.search(_QUOTING.sub("", item))


def _split_item(item: str) -> list[str]:
    """Split `item` at spaces and at the semicolons of a CMake list. Quotes stay in the pieces."""
    pieces = []
    for word in _WORD.findall(item):
        if word.startswith(("-D", "-I")) and ";-" not in word:
            pieces.append(word)  # any semicolon is part of the value
        else:
            pieces += _CMAKE_LIST_ITEM.findall(word)
    return pieces


def _has_bare_backslash(word: str) -> bool:
    """Tell whether `word` has a backslash outside quotes, which shows that it was written for a shell."""
    # This stops at the first, or each escaped quote would be tried as the start of a string.
    return any(match[0] == "\\" for match in _QUOTED_OR_BACKSLASH.finditer(word))


def _unquoted(word: str) -> str:
    """Return what a shell makes of the quotes and backslashes in `word`."""

    def content(match: re.Match[str]) -> str:
        """Return what one quoted string, or one escaped character, stands for."""
        text = match[0]
        if text.startswith('"'):
            return _ESCAPE_IN_DOUBLE_QUOTES.sub(r"\1", text[1:-1])
        if text.startswith("'"):
            return text[1:-1]
        return text.removeprefix("\\")

    return _QUOTING.sub(content, word)


def _awaits(text: str) -> Rule:
    """Return the rule of `text` if that is an option whose value is the next word, else a rule that takes none."""
    if text in _FORWARDED_WITH_VALUE:
        return Rule(Action.FORWARD, takes_value=True)
    rule = RULES.get(text.lstrip("-"), _UNKNOWN)
    if rule.takes_value and text.startswith("-"):
        return rule
    return _UNKNOWN


def group_options(words: Iterable[Word]) -> Iterator[Option]:
    """Join each option to its value, which is empty if it is missing."""
    remaining = iter(words)
    for word in remaining:
        rule = _awaits(word.text)
        if rule.takes_value:
            value = next(remaining, Word("", word.item))
            yield Option(word.text.lstrip("-"), value.text, [word, value], rule)
        else:
            yield _one_word_option(word)


def _one_word_option(word: Word) -> Option:
    """Return the option that `word` is by itself, such as `-G`, `-std=c++17` or `-Iinclude`."""
    if not word.text.startswith("-"):
        return Option("", word.text, [word], Rule(Action.INPUT))
    name, _, value = word.text.lstrip("-").partition("=")
    if name in RULES:
        return Option(name, value, [word], RULES[name])
    joined = JOINED.fullmatch(word.text)
    if joined:
        name, value = joined.groups()
        return Option(name, value, [word], RULES[name])
    if FORWARDED.match(word.text):
        return Option(name, value, [word], Rule(Action.FORWARD))
    return Option(name, value, [word], _UNKNOWN)


def split_commas(value: str) -> list[str]:
    """Split a value as nvcc does for an option that takes a list: not inside double quotes, and not at `\\,`."""
    return [piece.replace("\\,", ",") for piece in _COMMA_LIST_ITEM.findall(value)]


def cut_at_commas(items: Sequence[str], tight: Sequence[bool]) -> list[bool]:
    """Tell for each item of a YAML list whether it is the rest of the one before, as `-O0` is in `[-Xptxas=-v,-O0]`.

    `tight` tells the items that follow their comma with no space.
    """
    verdicts: list[bool | None] = []  # None where the item could be either
    last_word = ""
    last_rule = _UNKNOWN  # of the option that the item would continue
    is_compact = False  # the author leaves out the space even between separate options
    for item, is_tight in zip(items, tight, strict=True):
        first_word = item.partition(" ")[0]
        is_value = _awaits(last_word).takes_value
        is_rest: bool | None = False
        if last_word and not is_value and (is_tight or first_word.isdigit()):
            is_rest = _continues(last_rule, first_word)
        verdicts.append(is_rest)
        if is_tight and is_rest is False:
            is_compact = True
        if is_rest is False or " " in item:  # the item may start an option
            last_rule = _last_rule([last_word, *item.split()] if is_value else item.split())
            last_word = item.rpartition(" ")[2]
        else:
            last_word = first_word + ","  # with the comma, it cannot be taken for an option that awaits a value
    # In a list that has spaces between its options, a missing space shows that the comma is inside an option.
    return [not is_compact if verdict is None else verdict for verdict in verdicts]


def _continues(rule: Rule, word: str) -> bool | None:
    """Tell whether `word`, after a comma, is more of the value of an option with this `rule`. None means perhaps."""
    if not word.startswith("-") and rule.takes_value:
        return True
    if not rule.holds_options:
        return False
    if AMBIGUOUS.fullmatch(word):
        return None
    return word.lstrip("-").partition("=")[0] not in RULES


def _last_rule(words: list[str]) -> Rule:
    """Return the rule of the last option in `words`."""
    options = list(group_options(map(Word, words)))
    return options[-1].rule if options else _UNKNOWN
