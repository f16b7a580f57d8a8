"""What an entry's options mean to a compile.

An entry stores its options as words, and its key covers those. `compile_options` parses them once, into a record
that answers every question about them. Nothing else looks inside the words.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from ...base import ArgumentError, CompileError

if TYPE_CHECKING:
    from .words import Option

# Words that may make a tool record source lines: `-Xptxas=-lineinfo`, `-Xptxas --generate-line-info`, any `-Xcicc`.
_MAY_RECORD_LINES = re.compile(r"^-G$|line-?info|^-Xcicc")
# The options that are fields of `CompileOptions`. The parser stores each under one name, but for -rdc.
_RDC_NAMES = ("rdc", "relocatable-device-code")
_SWITCHES = ("G", "lineinfo", "dlto", *_RDC_NAMES)


class Flag(NamedTuple):
    """One option that reaches the compiler. `-Xptxas -v` has the name "Xptxas", the value "-v", and two words."""

    name: str
    value: str
    words: tuple[str, ...]


class CompileOptions(NamedTuple):
    """An entry's options, parsed. A stage that needs other -G, -lineinfo or -rdc settings uses `_replace`."""

    debug: bool  # -G
    lineinfo: bool  # -lineinfo, which -G overrides
    relocatable: bool  # -rdc=true
    optimises_at_link: bool  # -dlto
    other_flags: tuple[Flag, ...]  # all the rest, in the user's order
    tools_record_lines: bool  # an option for ptxas or cicc may ask for a line table
    wants_statistics: bool  # the user asks to see the resources that each kernel uses
    sets_compress_mode: bool  # a fatbin that is compressed in another way needs a newer driver
    per_thread_stream: bool  # each host thread has its own default stream
    nvlink_words: tuple[str, ...]  # what -Xnvlink holds

    def in_mode(self, mode: str) -> CompileOptions:
        """Return these options with what a build mode adds: "release", "lineinfo" or "debug"."""
        return self._replace(debug=self.debug or mode == "debug", lineinfo=self.lineinfo or mode == "lineinfo")

    @property
    def links(self) -> bool:
        """Whether the options turn on device linking."""
        return self.relocatable or self.optimises_at_link

    @property
    def has_line_table(self) -> bool:
        """Whether an image may record the lines and sizes of its sources."""
        return self.debug or self.lineinfo or self.tools_record_lines

    @property
    def flags(self) -> list[Flag]:
        """Every option that has an effect, with only one of -G and -lineinfo, since nvcc warns if it gets both."""
        flags = []
        if self.debug:
            flags.append(Flag("G", "", ("-G",)))
        elif self.lineinfo:
            flags.append(Flag("lineinfo", "", ("-lineinfo",)))
        flags += self.other_flags
        if self.relocatable:
            flags.append(Flag("rdc", "true", ("-rdc=true",)))
        if self.optimises_at_link:
            flags.append(Flag("dlto", "", ("-dlto",)))
        return flags

    @property
    def nvcc_words(self) -> list[str]:
        """The words for nvcc's command line. -dlto is not among them, because cubinet runs that stage itself."""
        return [word for flag in self.flags if flag.name != "dlto" for word in flag.words]


@functools.lru_cache(maxsize=1024)
def compile_options(words: tuple[str, ...]) -> CompileOptions:
    """Parse an entry's options. Raise `CompileError` if they are not safe to pass on to nvcc.

    The words may come from a bundle or a farm's client, and are checked nowhere else.
    """
    flags = _checked_flags(words)
    names = {flag.name for flag in flags}
    other_flags = tuple(flag for flag in flags if flag.name not in _SWITCHES)
    other_words = [word for flag in other_flags for word in flag.words]
    return CompileOptions(
        debug="G" in names,
        lineinfo="lineinfo" in names,
        relocatable=_last_value(flags, *_RDC_NAMES) == "true",
        optimises_at_link="dlto" in names,
        other_flags=other_flags,
        tools_record_lines=any(_MAY_RECORD_LINES.search(word) for word in other_words),
        wants_statistics=any(_asks_for_statistics(flag) for flag in flags),
        sets_compress_mode=any("compress-mode" in word for word in other_words),
        per_thread_stream=_last_value(flags, "default-stream") == "per-thread",
        nvlink_words=_nvlink_words(flags),
    )


def _checked_flags(words: tuple[str, ...]) -> list[Flag]:
    """Return the options in `words` that have an effect. Raise `CompileError` unless the parser would store them so."""
    # A build that has nothing to do imports this module, but parses no options.
    from .nvcc_table import Action
    from .parser import parse_options
    from .words import Word, group_options

    # Bundles of releases 0.1 and 0.2 also hold options without effect, such as `-t4`, and each `-rdc=false`.
    # Neither needs a check, since neither reaches nvcc as it is written.
    options = [option for option in group_options(map(Word, words)) if option.rule.action is not Action.IGNORE]
    options = list(_for_any_processor(options))
    passed_on = tuple(word for option in options if option.name not in _RDC_NAMES for word in option.spelling)
    try:
        reparsed = parse_options(passed_on).words
    except ArgumentError as error:
        raise CompileError(f"cannot pass on the options {words!r}: {error}") from None
    if reparsed != passed_on:
        raise CompileError(f"cannot pass on the options {words!r}")
    return [Flag(option.name, option.value, option.spelling) for option in options]


def _for_any_processor(options: list[Option]) -> Iterator[Option]:
    """Yield `options` without any `-march=native`, which bundles of releases 0.1 and 0.2 may hold."""
    from .host_options import FOR_THIS_PROCESSOR
    from .nvcc_table import Action
    from .words import Word, group_options

    for option in options:
        words = option.value.split(",")
        kept = [word for word in words if not FOR_THIS_PROCESSOR.fullmatch(word)]
        if option.rule.action is not Action.HOST or kept == words:
            yield option
        elif kept:
            yield from group_options([Word("-Xcompiler=" + ",".join(kept))])


def _last_value(flags: list[Flag], *names: str) -> str | None:
    """Return the value of the option that goes by these `names`. If it is repeated, nvcc takes the last."""
    values = [flag.value for flag in flags if flag.name in names]
    return values[-1] if values else None


def _asks_for_statistics(flag: Flag) -> bool:
    """Tell whether `flag` is `-res-usage`, or makes a tool verbose, as `-Xptxas -v` does."""
    tool_words = flag.value.split(",")
    return flag.name in ("res-usage", "resource-usage") or "-v" in tool_words or "--verbose" in tool_words


def _nvlink_words(flags: list[Flag]) -> tuple[str, ...]:
    """Return the options that the user gives to the device linker."""
    words = []
    for flag in flags:
        if flag.name in ("Xnvlink", "nvlink-options"):
            words += flag.value.split(",")
    return tuple(words)
