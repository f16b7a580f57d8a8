"""Finds the compiler's own arguments in a command of a compile_commands.json, however that is wrapped.

    cd build && env NVCC_APPEND_FLAGS=-DA ccache nvcc @flags.rsp -c k.cu

No part of a command is ever run.
"""

from __future__ import annotations

import itertools
import os
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from cubinet.base import ArgumentError

from ..._manifest import decode_text

_FILES_LIMIT = 64  # of response files in one command; one can name itself
_FILE_BYTES_LIMIT = 1 << 20
_DOS_END_OF_FILE = "\x1a"

_OPERATOR = re.compile(r"[;&|]+")
_CONTINUED_LINE = re.compile(r"\\\r?\n")
_ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.DOTALL)
_SHELL = re.compile(r"(ba|da|z|k)?sh")
_RUNS_A_STRING = re.compile(r"-[a-z]*c[a-z]*")  # a shell's `-c`, or `-ec`
_NVCC = re.compile(r"(?i)[\w.+-]*nvcc[\w+-]*(\.[\d.]+|\.sh|\.py|\.exe)?")  # nvcc, nvcc-12.4 or nvcc_wrapper
_HOST_COMPILER = re.compile(r"(.*-)?(g\+\+|c\+\+|gcc|cc|clang|clang\+\+)(-[\d.]+)?")
_LEFT_TO_SHELL = re.compile(r"`|\$(?!\{?ORIGIN)")  # how `$FLAGS` and `$(cat flags)` start
_FOR_HOST_COMPILER = re.compile(r"-Xcompiler|--compiler-options")
_INCLUDE_VARIABLES = {"CPATH": "-I", "CPLUS_INCLUDE_PATH": "-isystem"}


class CompilerCall(NamedTuple):
    """One run of a compiler."""

    program: str  # its file's name
    arguments: list[str]
    folder: str
    variables: dict[str, str]  # those that the command sets

    @property
    def is_nvcc(self) -> bool:
        """Whether the program is nvcc, or a script that stands for it."""
        return _NVCC.fullmatch(self.program) is not None

    def expanded(self) -> list[str]:
        """Return the arguments, with what response files and variables add. Raise `ArgumentError`."""
        words = [
            *_split(self.variables.get("NVCC_PREPEND_FLAGS", "")),
            *self.arguments,
            *_split(self.variables.get("NVCC_APPEND_FLAGS", "")),
        ]
        for name, option in _INCLUDE_VARIABLES.items():
            for folder in self.variables.get(name, "").split(os.pathsep):
                if folder and not _LEFT_TO_SHELL.match(folder):  # as the end of `CPATH=include:$CPATH` is
                    words += [option, folder]
        for word in words:
            if _LEFT_TO_SHELL.match(word):
                raise ArgumentError(f"the command leaves {word!r} to a shell; write its value in the database")
        return list(_with_response_files(words, self.folder, opened=[]))


def find_compiler_call(command: str | list[str], folder: str, file: str) -> CompilerCall | None:
    """Return the call that compiles `file` in a command that starts in `folder`, if cubinet knows its compiler."""
    calls = list(_calls_in(_split(command) if isinstance(command, str) else command, folder, {}))
    name = os.path.basename(file)
    naming_file = [call for call in calls if name in map(os.path.basename, call.arguments)]
    candidates = naming_file or calls  # a response file may hold the name
    return max(candidates, key=lambda call: call.is_nvcc, default=None)


def _calls_in(words: list[str], folder: str, variables: dict[str, str]) -> Iterator[CompilerCall]:
    """Yield the calls of compilers in a list of commands, such as `cd build && nvcc k.cu`."""
    for program, *arguments in _simple_commands(words):
        if program == "cd" and arguments:
            folder = os.path.join(folder, arguments[-1])
        elif program == "export":
            variables = variables | {match[1]: match[2] for match in map(_ASSIGNMENT.fullmatch, arguments) if match}
        else:
            yield from _unwrapped([program, *arguments], folder, dict(variables))


def _simple_commands(words: list[str]) -> list[list[str]]:
    """Cut `words` at each operator such as `&&`."""
    commands: list[list[str]] = [[]]
    for word in words:
        if _OPERATOR.fullmatch(word):
            commands.append([])
        else:
            commands[-1].append(word)
    return [command for command in commands if command]


def _unwrapped(words: list[str], folder: str, variables: dict[str, str]) -> Iterator[CompilerCall]:
    """Yield the call that one command comes to. What precedes the compiler is a wrapper's, such as `nice -n 5`."""
    previous = ""
    for index, word in enumerate(words):
        name = os.path.basename(word)
        rest = words[index + 1 :]
        assignment = _ASSIGNMENT.fullmatch(word)
        if assignment:
            variables[assignment[1]] = assignment[2]
        elif previous in ("-C", "--chdir", "chdir"):  # of `env`, or of `cmake -E`
            folder = os.path.join(folder, word)
        elif word.startswith("--chdir="):
            folder = os.path.join(folder, word.partition("=")[2])
        elif word.startswith("-") or previous in ("-u", "--unset"):
            pass
        elif _SHELL.fullmatch(name) and _shell_script(rest):
            yield from _calls_in(_split(_shell_script(rest)), folder, variables)
            return
        elif _NVCC.fullmatch(name) or _HOST_COMPILER.fullmatch(name):
            yield CompilerCall(name, rest, folder, variables)
            return
        previous = word


def _shell_script(arguments: list[str]) -> str:
    """Return the text that a shell with these arguments would run, or "" if it runs a file."""
    for option, value in itertools.pairwise(arguments):
        if _RUNS_A_STRING.fullmatch(option):
            return value
        if not option.startswith("-") and option != "pipefail":
            break
    return ""


def _split(text: str, operators: str = ";&|") -> list[str]:
    """Split `text` into words and `operators`, as a shell does. Raise `ArgumentError`."""
    lexer = shlex.shlex(_CONTINUED_LINE.sub("", text), posix=True, punctuation_chars=operators)
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        return list(lexer)
    except ValueError as error:
        raise ArgumentError(f"cannot split the command {text[:200]!r}: {error}") from None


def _with_response_files(words: list[str], folder: str, opened: list[str]) -> Iterator[str]:
    """Yield `words`, with each `@file` replaced by those that it holds. `opened` collects the files' paths."""
    remaining = iter(words)
    for word in remaining:
        option, equals, value = word.partition("=")
        if _FOR_HOST_COMPILER.fullmatch(option):
            value = value if equals else next(remaining, "")
            if value.startswith("@"):
                for host_word in _with_response_files([value], folder, opened):
                    yield f'{option}="{host_word}"' if re.search("[ ,]", host_word) else f"{option}={host_word}"
            else:
                yield f"{option}={value}"
        elif word.startswith("@"):
            path = os.path.join(folder, word[1:])
            opened.append(path)
            if len(opened) > _FILES_LIMIT:
                raise ArgumentError(f"with {path}, the command is over the limit of {_FILES_LIMIT} response files")
            yield from _with_response_files(_read_response_file(path), folder, opened)
        else:
            yield word


def _read_response_file(path: str) -> list[str]:
    """Return the words in a response file. Raise `ArgumentError`."""
    if not os.path.isfile(path) or os.path.getsize(path) > _FILE_BYTES_LIMIT:
        raise ArgumentError(
            f"the response file {path} is missing or over 1 MiB; "
            "if your build deletes such files, have it keep them, as `ninja -d keeprsp` does"
        )
    try:
        with open(path, "rb") as file:
            text = decode_text(file.read())
    except (OSError, ValueError) as error:
        raise ArgumentError(f"cannot read the response file {path}: {error}") from None
    return _split(text.rstrip(_DOS_END_OF_FILE), operators="")
