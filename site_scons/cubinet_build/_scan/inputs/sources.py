"""The sources to scan, each with its options and targets, from the command line and from compile_commands.json."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from cubinet.base import ArgumentError
from cubinet.compiler import IncludeDir, Options, compile_options, parse_options
from cubinet.formats import ForcedInclude
from cubinet.model import Arch, parse_arch

from ..._manifest import split_targets
from .database import CompiledFile, read_database

_DEFAULT_ARCHS = (parse_arch("sm_80"), parse_arch("sm_90"), parse_arch("compute_80"))


class SourceSettings(NamedTuple):
    """How a source is compiled. Paths are absolute."""

    archs: tuple[Arch, ...]
    words: tuple[str, ...]  # the nvcc options that no other field holds
    defines: tuple[tuple[str, str], ...]
    include_dirs: tuple[IncludeDir, ...]
    forced: tuple[ForcedInclude, ...]
    headers: tuple[str, ...] = ()  # those that a macro names, so that only the compiler finds them


class ScanSource(NamedTuple):
    """A file to scan, by its absolute path."""

    path: str
    settings: SourceSettings
    is_spare: bool = False  # a database's file of plain C++, which is scanned only if a launcher needs it


def read_sources(
    paths: Sequence[str], options: str, archs: tuple[Arch, ...], notes: list[str], with_spares: bool = False
) -> list[ScanSource]:
    """Return the sources that `paths` name, directly or in a compile_commands.json.

    `options` follow each file's own, and `archs`, if any, replace the targets that the options name.
    """
    given = parse_options(options)
    given = given._replace(
        include_dirs=[folder._replace(path=os.path.abspath(folder.path)) for folder in given.include_dirs],
        forced=[include.within(os.getcwd(), os.path.isfile) for include in given.forced],
    )
    sources = []
    for path in paths:
        for file in _files_in(path, notes, with_spares):
            settings = _settings(file.options, given, archs, notes if file.is_cuda else [])
            sources.append(ScanSource(_absolute(file.path), settings, is_spare=not file.is_cuda))
    return list(dict.fromkeys(sources))


def _files_in(path: str, notes: list[str], with_cxx: bool) -> list[CompiledFile]:
    """Return the files that one argument of the command stands for, each with its own options."""
    if os.path.isdir(path):
        raise ArgumentError(f"cannot scan {path}: it is a folder; name the sources in it")
    if not os.path.isfile(path):
        raise ArgumentError(f"cannot scan {path}: it is no file")
    if path.lower().endswith(".json"):
        return read_database(path, notes, with_cxx)
    return [CompiledFile(path, parse_options(""))]


def _absolute(file: str) -> str:
    """Resolve the folder of `file`. A file that is itself a link stays one, since its includes are found beside it."""
    folder, name = os.path.split(os.path.join(os.getcwd(), file))
    return os.path.join(os.path.realpath(folder), name)


def _settings(first: Options, second: Options, archs: tuple[Arch, ...], notes: list[str]) -> SourceSettings:
    """Join two lists of options, as if nvcc were given one after the other."""
    notes += [remark.text for remark in (*first.notes, *second.notes)]
    if not archs:
        names = first.targets.then(second.targets).names()
        archs = tuple(sorted({arch for name in names for arch in split_targets(name, notes)}))
    flags = compile_options(second.words_after(first.words)).flags
    defines = first.defines | second.defines  # with None for one that -U takes back
    folders = [IncludeDir(os.path.realpath(path), kind) for path, kind in (*first.include_dirs, *second.include_dirs)]
    existing = [folder for folder in folders if os.path.isdir(folder.path)]  # nvcc passes over the rest too
    return SourceSettings(
        archs=archs or _DEFAULT_ARCHS,
        words=tuple(word for flag in flags for word in flag.words),
        defines=tuple(sorted((name, text) for name, text in defines.items() if text is not None)),
        include_dirs=tuple(dict.fromkeys(existing)),
        forced=(*first.forced, *second.forced),
    )
