"""The sources to scan, each with its options and targets, from the command line and from compile_commands.json."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cubinet.base import ArgumentError, abbreviate, show_path
from cubinet.compiler import ForcedInclude, IncludeDir, Options, effective_options, parse_command, parse_options
from cubinet.model import Arch, parse_arch

from .._manifest import decode_text, split_targets

DEFAULT_ARCHS = tuple(map(parse_arch, ("sm_80", "sm_90", "compute_80")))
_DATABASE_LIMIT = 256 << 20


class Settings(NamedTuple):
    """How a source is compiled. Paths are absolute."""

    archs: tuple[Arch, ...]
    words: tuple[str, ...]
    defines: tuple[tuple[str, str], ...]
    include_dirs: tuple[IncludeDir, ...]
    forced: tuple[ForcedInclude, ...]
    headers: tuple[str, ...] = ()


class Source(NamedTuple):
    """A file, by its absolute path."""

    path: str
    settings: Settings


def read_sources(paths: Sequence[str], options: str, archs: tuple[Arch, ...], notes: list[str]) -> list[Source]:
    """`options` follow each file's own, and `archs`, if any, replace the targets that those name."""
    given = parse_options(options)
    given = given._replace(
        include_dirs=[one._replace(path=os.path.abspath(one.path)) for one in given.include_dirs],
        forced=[one.within(os.getcwd(), os.path.isfile) for one in given.forced],
    )
    found = []
    for path in paths:
        if not os.path.isfile(path):
            kind = "a folder; name the sources in it" if os.path.isdir(path) else "no file"
            raise ArgumentError(f"cannot scan {path}: it is {kind}")
        for file, own in _database(path, notes) if path.lower().endswith(".json") else [(path, parse_options(""))]:
            folder, name = os.path.split(os.path.join(os.getcwd(), file))
            found.append(Source(os.path.join(os.path.realpath(folder), name), _settings([own, given], archs, notes)))
    return list(dict.fromkeys(found))


def _settings(lists: list[Options], archs: tuple[Arch, ...], notes: list[str]) -> Settings:
    own, given = lists
    notes += [remark.text for one in lists for remark in one.notes]
    names = [] if archs else own.targets.then(given.targets).names()
    folders = dict.fromkeys(
        IncludeDir(os.path.realpath(path), kind) for one in lists for path, kind in one.include_dirs
    )
    return Settings(
        archs=archs or tuple(sorted({arch for name in names for arch in split_targets(name, notes)})) or DEFAULT_ARCHS,
        words=tuple(effective_options(own.words + given.words)),
        defines=tuple(sorted((name, text) for name, text in (own.defines | given.defines).items() if text is not None)),
        include_dirs=tuple(folder for folder in folders if os.path.isdir(folder.path)),  # as nvcc passes over the rest
        forced=(*own.forced, *given.forced),
    )


def _database(path: str, notes: list[str]) -> list[tuple[str, Options]]:
    """The files that nvcc compiles, with their options."""
    found, others = [], []
    for number, folder, file, command in _commands(path):
        words = command.split() if isinstance(command, str) else command
        if not any("nvcc" in os.path.basename(word).lower() for word in words[:4] if not word.startswith("-")):
            others += [file] * file.endswith(".cu")
        elif not file.endswith((".c", ".cc", ".cpp", ".cxx", ".o")) or {"cu", "-x=cu", "--x=cu"} & set(words):
            if not os.path.isfile(file):
                raise ArgumentError(f"{path}, item {number}: there is no file {file}; write the database again here")
            try:
                found.append((file, parse_command(command, folder)))
            except ArgumentError as error:
                raise ArgumentError(f"{path}, item {number}, {show_path(file)}: {error}") from None
    if not found:
        raise ArgumentError(f"{path} has no command in which nvcc compiles CUDA; name the sources, with --options")
    if skipped := sorted(set(others) - {file for file, _ in found}):
        notes.append(f"{path}: left out, since nvcc does not compile it there: {abbreviate(map(show_path, skipped))}")
    return found


def _commands(path: str) -> Iterator[tuple[int, str, str, str | list[str]]]:
    """Each item's number, folder, file and command."""
    if os.path.getsize(path) > _DATABASE_LIMIT:
        raise ArgumentError(f"{path} is over the limit of {_DATABASE_LIMIT >> 20} MiB")
    try:
        with open(path, "rb") as stream:
            items = json.loads(decode_text(stream.read()).rstrip("\x1a"))
    except (ValueError, RecursionError) as error:
        raise ArgumentError(f"{path} is not JSON: {error}") from None
    if not isinstance(items, list):
        raise ArgumentError(f"{path} is no compile_commands.json, which is a list of commands")
    for number, item in enumerate(items, 1):
        fields = item if isinstance(item, dict) else {}
        folder, file = fields.get("directory", "."), fields.get("file")
        command = fields.get("arguments") or fields.get("command")
        texts = [folder, file, *(command if isinstance(command, list) else [command])]
        if not all(isinstance(text, str) and "\0" not in text for text in texts):
            raise ArgumentError(f"{path}, item {number}: it needs text for 'file', and for 'command' or 'arguments'")
        folder = os.path.join(os.path.dirname(os.path.abspath(path)), folder)
        yield number, folder, os.path.join(folder, str(file)), command or ""
