"""Reads the nvcc commands in a compile_commands.json."""

from __future__ import annotations

import contextlib
import json
import os
from typing import NamedTuple

from cubinet.base import ArgumentError, abbreviate, show_path
from cubinet.compiler import Options, parse_command

from ..._manifest import decode_text
from .commands import find_compiler_call

_LIMIT_MIB = 256
_DOS_END_OF_FILE = "\x1a"
_CXX_SUFFIXES = (".cc", ".cpp", ".cxx")
_HOST_SUFFIXES = (".c", ".o", *_CXX_SUFFIXES)  # which nvcc only takes for CUDA if it is told to
_AS_CUDA = {"cu", "-x=cu", "--x=cu"}  # the first is from `-x cu`
# Kokkos's script tells nvcc that every file is CUDA. These are its own options.
_KOKKOS_WRAPPER = "nvcc_wrapper"
_KOKKOS_OPTIONS = {"--show", "--nvcc-wrapper-show", "--nvcc-only", "--remove-duplicate-link-files"}
_PREPROCESSOR_OPTIONS = ("-D", "-U", "-I", "-isystem", "-iquote", "-include")


class CompiledFile(NamedTuple):
    """A file that the database compiles."""

    path: str
    options: Options
    is_cuda: bool = True  # or else it is plain C++


class _CompileCommand(NamedTuple):
    """One item of the database."""

    place: str  # for messages
    folder: str  # in which it starts
    file: str  # as it is written there
    command: str | list[str]

    @property
    def path(self) -> str:
        """The file's path."""
        return os.path.join(self.folder, self.file)

    def compiled_file(self, with_cxx: bool) -> CompiledFile | None:
        """Return the file with its options, if nvcc compiles it as CUDA, or `with_cxx` if it is C++."""
        is_wanted_cxx = with_cxx and self.file.endswith(_CXX_SUFFIXES)
        if not is_wanted_cxx and "nvcc" not in str(self.command).lower():  # most of a large database
            return None
        call = find_compiler_call(self.command, self.folder, self.file)
        if call is None:
            return None
        path = self.path if os.path.isfile(self.path) else os.path.join(call.folder, self.file)
        if call.is_nvcc:
            words = [word for word in call.expanded() if word not in _KOKKOS_OPTIONS]
            is_told = call.program == _KOKKOS_WRAPPER or not _AS_CUDA.isdisjoint(words)
            if "--host-only" not in words and (is_told or not path.endswith(_HOST_SUFFIXES)):
                return CompiledFile(path, parse_command([call.program, *words], call.folder))
        if is_wanted_cxx and os.path.isfile(path):
            # Most such files are never needed. If this one is, the launcher that lacks it gets a note.
            with contextlib.suppress(ArgumentError):
                return CompiledFile(path, parse_command(_for_preprocessor(call.expanded()), call.folder), False)
        return None


def read_database(path: str, notes: list[str], with_cxx: bool = False) -> list[CompiledFile]:
    """Return the files that nvcc compiles as CUDA, and `with_cxx` those of C++. `notes` gets the other `.cu` files."""
    compiled = []
    without_nvcc = set()
    for number, item in enumerate(_load_items(path), 1):
        command = _parse_item(item, path, number)
        try:
            file = command.compiled_file(with_cxx)
        except ArgumentError as error:
            raise ArgumentError(f"{command.place}, {show_path(command.path)}: {error}") from None
        if file and not os.path.isfile(file.path):
            raise ArgumentError(f"{command.place}: there is no file {file.path}; write the database again here")
        if file:
            compiled.append(file)
        else:
            without_nvcc.add(command.path)
    if not any(file.is_cuda for file in compiled):
        raise ArgumentError(f"{path} has no command in which nvcc compiles CUDA; name the sources, with --options")
    without_nvcc -= {file.path for file in compiled}
    skipped = [show_path(file) for file in sorted(without_nvcc) if file.endswith(".cu")]
    if skipped:
        notes.append(f"{path}: left out, since nvcc does not compile it there: {abbreviate(skipped)}")
    return compiled


def _for_preprocessor(words: list[str]) -> list[str]:
    """Return those of a host compiler's arguments that set macros and find headers."""
    kept = []
    previous = ""
    for word in words:
        if word.startswith(_PREPROCESSOR_OPTIONS) or previous in _PREPROCESSOR_OPTIONS:
            kept.append(word)
        previous = word
    return kept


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
    """Check one item of the database at `path`, and make its folder absolute."""
    place = f"{path}, item {number}"
    fields = item if isinstance(item, dict) else {}
    folder = fields.get("directory", ".")
    file = fields.get("file")
    command = fields.get("arguments") or fields.get("command")
    command_texts = command if isinstance(command, list) else [command]
    if not all(isinstance(text, str) and "\0" not in text for text in (folder, file, *command_texts)):
        raise ArgumentError(f"{place}: it needs text for 'file', and for 'command' or 'arguments'")
    folder = os.path.join(os.path.dirname(os.path.abspath(path)), folder)
    return _CompileCommand(place, folder, str(file), command or "")
