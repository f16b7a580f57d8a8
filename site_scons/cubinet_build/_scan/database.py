"""Reads the nvcc commands in a compile_commands.json."""

from __future__ import annotations

import json
import os
from typing import NamedTuple

from cubinet.base import ArgumentError, abbreviate, show_path
from cubinet.compiler import Options, parse_command

from .._manifest import decode_text

_LIMIT_MIB = 256
_DOS_END_OF_FILE = "\x1a"
_WORDS_UP_TO_COMPILER = 4  # it may follow wrappers such as ccache
_HOST_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".o")  # which nvcc only takes for CUDA if it is told to
_AS_CUDA = {"cu", "-x=cu", "--x=cu"}  # the first is from `-x cu`


class _CompileCommand(NamedTuple):
    """One item of the database."""

    place: str  # for messages
    folder: str  # in which it runs
    file: str
    command: str | list[str]

    @property
    def words(self) -> list[str]:
        """The command's words, split well enough to look for one."""
        return self.command.split() if isinstance(self.command, str) else self.command

    def runs_nvcc(self) -> bool:
        """Tell whether the compiler is nvcc."""
        programs = [word for word in self.words[:_WORDS_UP_TO_COMPILER] if not word.startswith("-")]
        return any("nvcc" in os.path.basename(program).lower() for program in programs)

    def is_cuda(self) -> bool:
        """Tell whether nvcc would compile the file as CUDA."""
        return not self.file.endswith(_HOST_SUFFIXES) or not _AS_CUDA.isdisjoint(self.words)

    def options(self) -> Options:
        """Parse the options of an nvcc command."""
        if not os.path.isfile(self.file):
            raise ArgumentError(f"{self.place}: there is no file {self.file}; write the database again here")
        try:
            return parse_command(self.command, self.folder)
        except ArgumentError as error:
            raise ArgumentError(f"{self.place}, {show_path(self.file)}: {error}") from None


def read_database(path: str, notes: list[str]) -> list[tuple[str, Options]]:
    """Return the files that nvcc compiles as CUDA, with their options. `notes` gets the other `.cu` files."""
    compiled = []
    without_nvcc = set()
    for number, item in enumerate(_load_items(path), 1):
        command = _parse_item(item, path, number)
        if not command.runs_nvcc():
            without_nvcc.add(command.file)
        elif command.is_cuda():
            compiled.append((command.file, command.options()))
    if not compiled:
        raise ArgumentError(f"{path} has no command in which nvcc compiles CUDA; name the sources, with --options")
    without_nvcc -= {file for file, _ in compiled}
    skipped = [show_path(file) for file in sorted(without_nvcc) if file.endswith(".cu")]
    if skipped:
        notes.append(f"{path}: left out, since nvcc does not compile it there: {abbreviate(skipped)}")
    return compiled


def _load_items(path: str) -> list[object]:
    """Return the list that the database holds."""
    if os.path.getsize(path) > _LIMIT_MIB * 2**20:
        raise ArgumentError(f"{path} is over the limit of {_LIMIT_MIB} MiB")
    try:
        with open(path, "rb") as stream:
            items = json.loads(decode_text(stream.read()).rstrip(_DOS_END_OF_FILE))
    except (ValueError, RecursionError) as error:
        raise ArgumentError(f"{path} is not JSON: {error}") from None
    if not isinstance(items, list):
        raise ArgumentError(f"{path} is no compile_commands.json, which is a list of commands")
    return items


def _parse_item(item: object, path: str, number: int) -> _CompileCommand:
    """Check one item of the database at `path`, and make its paths absolute."""
    place = f"{path}, item {number}"
    fields = item if isinstance(item, dict) else {}
    folder = fields.get("directory", ".")
    file = fields.get("file")
    command = fields.get("arguments") or fields.get("command")
    command_texts = command if isinstance(command, list) else [command]
    if not all(isinstance(text, str) and "\0" not in text for text in (folder, file, *command_texts)):
        raise ArgumentError(f"{place}: it needs text for 'file', and for 'command' or 'arguments'")
    folder = os.path.join(os.path.dirname(os.path.abspath(path)), folder)
    return _CompileCommand(place, folder, os.path.join(folder, str(file)), command or "")
