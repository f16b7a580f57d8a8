"""An environment's `CPPPATH` and `CPPDEFINES`, as the C++ compiler would get them from SCons."""

from __future__ import annotations

import shlex

from cubinet.base import ArgumentError
from cubinet.compiler import parse_define

from .._manifest import Presets
from .internals import Environment, SConsNode, command_text, search_path


def presets_of(env: Environment, folder: SConsNode, target: SConsNode, sources: list[SConsNode]) -> Presets:
    """Return what `env` gives to the manifests `sources`. `folder` is that of the SConscript. Raise `ArgumentError`."""
    include_dirs = search_path(env, "CPPPATH", folder, target, sources)
    return Presets(tuple(include_dirs), tuple(_defines(env, target, sources)))


def _defines(env: Environment, target: SConsNode, sources: list[SConsNode]) -> list[tuple[str, str]]:
    """Return each macro's name and value. Their quotes are written for a shell, so they are read as one would."""
    if not env.get("CPPDEFINES"):
        return []
    # Only a compiler's tool sets the prefix, and the environment may have none.
    with_prefix = env.Override({"CPPDEFPREFIX": "-D", "CPPDEFSUFFIX": ""})
    text = command_text(with_prefix, "$_CPPDEFFLAGS", target, sources)
    try:
        return [parse_define(word.removeprefix("-D")) for word in shlex.split(text)]
    except (ArgumentError, ValueError) as error:
        raise ArgumentError(f"cannot use CPPDEFINES, which gives {text}: {error}") from None
