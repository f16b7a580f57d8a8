"""Writes the manual's reference of the commands from their help texts. Run it after a change to `_cli/parser.py`."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

from cubinet_build._cli import make_parser

PAGE = Path(__file__).resolve().parent.parent / "docs" / "reference" / "commands.md"

_OPENING = """\
# Commands

<!-- tools/command_reference.py writes this page from the commands' help texts. -->

Every command takes `--help`, and `--json` to print its result as JSON and nothing else. In the JSON of `build`,
`compiled` and `cached` count images. `cubinet --version` shows the version.

The exit status is 0 if all is well, 1 if the build or the check failed, and 2 for bad usage or a bad manifest.

A wheel will do wherever a bundle is read, whichever tool packed it. If it holds several bundles, `list`, `verify`,
`coverage` and `diff` report on each, and their JSON is one list whose items have a `bundle`. A path into the wheel,
such as `dist/mylib.whl/mylib/kernels.cubinet`, names one of them.

Tables fit the terminal's width, or 80 columns in a pipe, and cut nothing off. Only a terminal gets colours and live
progress; see the [variables](environment.md#the-terminal) that decide this.

A command replaces only an empty file or the kind that it writes, even a damaged one: `build` a bundle, `wheel` a wheel
of cubinet's, and `misses` its own manifest. Any other file is left alone, whatever its name.
"""
_COMMON_OPTIONS = ("help", "json")


def page_text() -> str:
    """Return the whole page."""
    sections = [_section(command) for command in _commands(make_parser())]
    return "\n".join([_OPENING, *sections])


def _commands(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    """Yield the parser of each command that does something itself, such as `build` or `cache trim`."""
    groups = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    if not groups:
        yield parser
    for group in groups:
        for command in group.choices.values():
            yield from _commands(command)


def _section(command: argparse.ArgumentParser) -> str:
    """Return a command's heading, its summary, its example, and a list of its arguments."""
    _, example, *_ = str(command.epilog).splitlines()
    lines = [f"## {command.prog}", "", str(command.description), "", "```console", f"$ {example.strip()}", "```", ""]
    arguments = [action for action in command._actions if action.dest not in _COMMON_OPTIONS]
    if arguments:
        lines += [*map(_list_item, arguments), ""]
    return "\n".join(lines)


def _list_item(argument: argparse.Action) -> str:
    """Return a line such as "- `-o DIR`, `--output DIR` (required): the folder to write the wheel in"."""
    value = argument.metavar or argument.dest.upper()
    if argument.choices:
        value = "|".join(argument.choices)
    if argument.nargs == "+":
        value = f"{value}..."
    elif argument.nargs == "*":
        value = f"[{value}]..."

    if not argument.option_strings:
        spellings = [value]
    elif argument.nargs == 0:
        spellings = list(argument.option_strings)
    else:
        spellings = [f"{option} {value}" for option in argument.option_strings]
    names = ", ".join(f"`{spelling}`" for spelling in spellings)
    if argument.option_strings and argument.required:
        names += " (required)"
    return f"- {names}: {argument.help}"


if __name__ == "__main__":
    PAGE.write_text(page_text(), "utf-8")
