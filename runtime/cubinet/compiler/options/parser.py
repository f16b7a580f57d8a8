"""Parses a user's nvcc options, from a pasted flag list or from a command in a compile_commands.json."""

from __future__ import annotations

import os
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence

from ...base import ArgumentError
from .actions import Options, OptionSorter
from .nvcc_table import Action
from .words import Option, Word, group_options, split_commas, split_words

_FILES_LIMIT = 15  # of options files in one command, as in nvcc
_FILE_BYTES_LIMIT = 1 << 20
_SHELL_OPERATORS = ("&&", ";", "||", "|", ">")


def parse_options(options: str | Sequence[str], is_folder: Callable[[str], bool] = os.path.isdir) -> Options:
    """Parse a pasted flag list, which is one string or a list of items. Raise `ArgumentError`.

    nvcc splits `-Ia,b` at the comma. That is not done if `is_folder("a,b")`.
    """
    words = split_words([options], one_string=True) if isinstance(options, str) else split_words(options)
    return OptionSorter(is_folder).sort(group_options(words))


def parse_command(command: str | Sequence[str], folder: str) -> Options:
    """Parse the `command` or `arguments` of a compile_commands.json, which is run in `folder`. Raise `ArgumentError`.

    Options files are read. The program, its inputs and its host compiler are left out, and paths become absolute.
    """

    def absolute(path: str) -> str:
        return os.path.join(folder, path)

    options = _with_options_files(_first_command(command), folder, opened=[])
    wanted = (option for option in options if option.rule.action not in (Action.INPUT, Action.HOST_COMPILER))
    parsed = OptionSorter(lambda path: os.path.isdir(absolute(path))).sort(wanted)
    return parsed._replace(
        include_dirs=[include_dir._replace(path=absolute(include_dir.path)) for include_dir in parsed.include_dirs],
        forced=[header.within(folder, os.path.isfile) for header in parsed.forced],
    )


def _first_command(command: str | Sequence[str]) -> Iterator[str]:
    """Yield the words of `command`, up to where a shell would start another command or a redirection."""
    words = _shell_words(command) if isinstance(command, str) else command
    for word in words:
        if word in _SHELL_OPERATORS:
            return
        yield word


def _shell_words(text: str) -> list[str]:
    """Split `text` as a shell does. Raise `ArgumentError`."""
    try:
        return shlex.split(text)
    except ValueError as error:
        raise ArgumentError(f"cannot split the command {text[:200]!r}: {error}") from None


def _with_options_files(words: Iterable[str], folder: str, opened: list[str]) -> Iterator[Option]:
    """Yield the options in `words`, with each --options-file replaced by those that its files hold.

    A file can name others, or itself, so `opened` collects the paths of all that were read for the command.
    """
    for option in group_options(map(Word, words)):
        if option.rule.action is not Action.OPTIONS_FILE:
            yield option
            continue
        for name in split_commas(option.value):
            path = os.path.join(folder, name)
            opened.append(path)
            if len(opened) > _FILES_LIMIT:
                raise ArgumentError(f"with {path}, the command is over the limit of {_FILES_LIMIT} options files")
            yield from _with_options_files(_read_options_file(path), folder, opened)


def _read_options_file(path: str) -> list[str]:
    """Return the words in an options file. Raise `ArgumentError`."""
    is_readable = os.path.isfile(path) and os.access(path, os.R_OK)
    if not is_readable or os.path.getsize(path) > _FILE_BYTES_LIMIT:
        raise ArgumentError(f"the options file {path} is missing, unreadable or over 1 MiB; run CMake again")
    with open(path, "rb") as file:
        return _shell_words(os.fsdecode(file.read()))
