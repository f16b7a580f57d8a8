"""Splits pasted flag lists into words, and words into options. No shell is involved."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...base import ArgumentError
from ...cxx import LENGTH_LIMIT
from .table import AMBIGUOUS, FORWARDED, JOINED, RULES, Rule

_ESCAPE = r"""\\[\\ "'$()<>\[\];&|*#]"""
_QUOTED = r"""(?:"(?:\\.|[^"\\])*"|'[^']*')"""
_WORD = re.compile(rf"(?:{_ESCAPE}|{_QUOTED}|\S)+")
_LIST_ITEM = re.compile(rf"(?:{_ESCAPE}|{_QUOTED}|[^;])+")  # of CMake's `a;b`
_QUOTING = re.compile(rf"{_ESCAPE}|{_QUOTED}")
_UNKNOWN = Rule("keep", "", False)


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
    """An item is one option or several. Quotes group as in a shell, but a define keeps its own."""
    waiting = _UNKNOWN  # the option whose value comes next
    for index, item in enumerate(map(str.strip, items)):
        if len(item) > LENGTH_LIMIT:
            raise ArgumentError(f"an option is longer than the limit of {LENGTH_LIMIT:,} characters")
        item = re.sub(
            r"(?:^|\s)\\(?:\s|$)", " ", re.sub(r"(^|;)SHELL:", r"\1", item)
        ).strip()  # a Makefile's continued lines
        is_single = re.match(r"-[DI]\S", item) and not re.search(r"[\s;]-[A-Za-z-]", _QUOTING.sub("", item))
        if is_single or waiting.action in ("host", "tool", "linker"):
            pieces = [item]  # one value, define or folder, whose spaces are its own
        else:
            pieces = [piece for word in _WORD.findall(item) for piece in _list_items(word)]
        for piece in pieces:
            text = in_shell = _unquoted(piece)
            if (piece.startswith("-D") or waiting.action == "define") and not _has_bare_backslash(piece):
                text = re.sub(r"""='(".*")'$""", r"=\1", piece)
            elif piece.startswith("-D") and is_single and not one_string:
                text = piece.replace('\\"', '"')
            differs = text != in_shell and (one_string or len(pieces) > 1)
            yield Word(text, index, in_shell if differs else None)
            waiting = _UNKNOWN if waiting.valued else _awaits(text)


def _has_bare_backslash(word: str) -> bool:
    """It stops at the first, or each escaped quote would be tried as the start of a string."""
    return any(match[0] == "\\" for match in re.finditer(rf"{_QUOTED}|\\", word))


def _list_items(word: str) -> list[str]:
    return [word] if word.startswith(("-D", "-I")) and ";-" not in word else _LIST_ITEM.findall(word)


def _unquoted(word: str) -> str:
    def inner(match: re.Match[str]) -> str:
        text = match[0]
        if text[0] == '"':
            return re.sub(r'\\([\\"$`])', r"\1", text[1:-1])
        return text[1:-1] if text[0] == "'" else text[1]

    return _QUOTING.sub(inner, word)


def _awaits(text: str) -> Rule:
    """The rule of `text`, if that is an option whose value is the next word."""
    if text in ("-iquote", "-idirafter", "--param"):
        return Rule("forward", "", True)
    rule = RULES.get(text.lstrip("-"), _UNKNOWN)
    return rule if rule.valued and text.startswith("-") else _UNKNOWN


def group_options(words: Iterable[Word]) -> Iterator[Option]:
    """Joins each option to its value, which is empty if it is missing."""
    stream = iter(words)
    for word in stream:
        text, spelled = word.text, [word]
        name, _, value = text.lstrip("-").partition("=")
        rule = RULES.get(name, _UNKNOWN)
        if not text.startswith("-"):
            name, value, rule = "", text, Rule("input", "", False)
        elif (awaited := _awaits(text)).valued:
            spelled.append(next(stream, Word("", word.item)))
            value, rule = spelled[1].text, awaited
        elif name not in RULES and (joined := JOINED.fullmatch(text)):
            name, value = joined.groups()
            rule = RULES[name]._replace(action="inert") if name == "t" else RULES[name]
        elif name not in RULES and FORWARDED.match(text):
            rule = Rule("forward", "", False)
        yield Option(name, value, spelled, rule)


def split_commas(value: str) -> list[str]:
    """As nvcc does for an option that takes a list: not inside double quotes, and not at `\\,`."""
    return [piece.replace("\\,", ",") for piece in re.findall(r"""(?:\\.|"(?:\\.|[^"\\])*"|[^,])+""", value, re.S)]


def cut_at_commas(items: Sequence[str], tight: Sequence[bool]) -> list[bool]:
    """For each item of a YAML `[a,b]`, whether it is the rest of the one before, as in `[-Xptxas=-v,-O0]`.

    `tight` tells the items that follow their comma with no space.
    """
    rests: list[bool | None] = []  # None where the item could be either
    last, owner, is_compact = "", _UNKNOWN, False
    for item, is_tight in zip(items, tight, strict=True):
        first = item.partition(" ")[0]
        rest: bool | None = False
        if last and not _awaits(last).valued and (is_tight or first.isdigit()):
            if not first.startswith("-") and owner.valued:
                rest = True
            elif owner.action in ("host", "tool", "linker"):
                rest = None if AMBIGUOUS.fullmatch(first) else first.lstrip("-").partition("=")[0] not in RULES
        is_compact |= is_tight and rest is False
        rests.append(rest)
        if rest is False or " " in item:
            before = [last] if _awaits(last).valued else []
            owner = [_UNKNOWN, *(one.rule for one in group_options(map(Word, before + item.split())))][-1]
        last = item.rpartition(" ")[2] if rest is False or " " in item else first + ","
    return [not is_compact if rest is None else rest for rest in rests]
