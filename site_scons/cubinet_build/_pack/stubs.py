"""The stubs of a wheel, which give editors and type checkers its entries' names and parameters."""

from __future__ import annotations

import keyword
from collections.abc import Sequence
from typing import NamedTuple

from cubinet.model import Entry

# The subclass narrows its methods on purpose. mypy would also compare each pair of overloads, unless it ignores errors.
_PACKAGE_STUB = '''\
"""CUDA kernels, compiled ahead of time by cubinet."""

# mypy: ignore-errors
# pyright: reportIncompatibleMethodOverride=false

from collections.abc import Mapping
from types import ModuleType
from typing import Any, Literal, NoReturn, overload, type_check_only

import cubinet

__version__: str
__all__ = ["open"]

@type_check_only
class _Bundle(cubinet.Bundle):
    # The keys are str. As Any, they can be passed to the methods below.
    @property
    def entries(self) -> Mapping[Any, cubinet.EntryInfo]: ...
{methods}
def open(jit: str | None = None, driver: str | None = None) -> _Bundle:
    """The bundle of kernels, opened once. Takes the options of `cubinet.open`.

    Type checkers let it take only its own entries' names. Declare it as `cubinet.Bundle` to pass any `str`.
    """
'''

# Without this, a type checker would take the module that loads an extension for all that the extension has.
EXTENSION_STUB = '''\
"""A PyTorch extension, compiled ahead of time by cubinet."""

from typing import Any

def __getattr__(name: str) -> Any: ...
'''


class _Keywords(NamedTuple):
    """The keywords that an entry takes."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    has_others: bool  # some cannot be written in Python, so a call passes them with `**`


def package_stub(entries: Sequence[Entry]) -> str:
    """Return the `__init__.pyi` of a wheel whose bundle has these entries."""
    kernels = [entry for entry in entries if not entry.launcher and not entry.extension]
    launchers = [entry for entry in entries if entry.launcher and not entry.extension]
    extensions = [entry.name for entry in entries if entry.name == entry.extension]
    lines = [
        *_overloads("kernel", kernels, "cubinet.Kernel"),
        *_overloads("launcher", launchers, "cubinet.Launcher"),
        f"def extension(self, name: {_one_of(extensions)}) -> ModuleType: ...",
    ]
    return _PACKAGE_STUB.format(methods="".join(f"    {line}\n" for line in lines))


def _overloads(method: str, entries: Sequence[Entry], result: str) -> list[str]:
    """Return the lines that declare `method`. Entries with the same keywords share an overload, to keep those few."""
    names_by_keywords: dict[_Keywords, list[str]] = {}
    for entry in entries:
        names_by_keywords.setdefault(_keywords(entry), []).append(entry.name)
    if not entries:
        names_by_keywords[_Keywords((), (), has_others=False)] = []
    lines = []
    for keywords, names in names_by_keywords.items():
        if len(names_by_keywords) > 1:  # a lone overload is an error
            lines.append("@overload")
        lines.append(f"def {method}({_parameter_list(names, keywords)}) -> {result}: ...")
    return lines


def _keywords(entry: Entry) -> _Keywords:
    """Return the keywords of `entry`."""
    writable = [name for name in entry.names if _can_be_keyword(name)]
    return _Keywords(
        required=tuple(name for name in writable if name not in entry.defaults),
        optional=tuple(name for name in writable if name in entry.defaults),
        has_others=len(writable) < len(entry.names),
    )


def _can_be_keyword(name: str) -> bool:
    """Tell whether a stub can declare a keyword of this name. Two underscores would make it private to the class."""
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name) and not name.startswith("__")


def _parameter_list(names: Sequence[str], keywords: _Keywords) -> str:
    """Return the parameters of the overload for the entries with these `names`.

    A value may be text, a number or any library's dtype, whether or not it is listed, so its type is `object`.
    """
    named = [f"{name}: object" for name in keywords.required]
    named += [f"{name}: object = ..." for name in keywords.optional]
    parameters = [_unused("self", keywords), f"{_unused('name', keywords)}: {_one_of(names)}", "/"]
    if named:
        parameters += ["*", *named]
    if keywords.has_others:
        parameters.append(f"**{_unused('params', keywords)}: object")
    return ", ".join(parameters)


def _unused(name: str, keywords: _Keywords) -> str:
    """Return `name`, with as many underscores after it as it takes to differ from each of `keywords`."""
    while name in keywords.required or name in keywords.optional:
        name += "_"
    return name


def _one_of(names: Sequence[str]) -> str:
    """Return the type that has only these strings."""
    if not names:
        return "NoReturn"
    return f"Literal[{', '.join(map(repr, names))}]"
