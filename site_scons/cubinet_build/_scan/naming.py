"""Gives each entry a name of its own, as near to its function's as can be."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from .functions import ManifestFunction

_TYPE_WORD = re.compile(r"\b[^\W\d]\w*\b(?!::)")  # `Box` and `float` in `ns::Box<float,2>`


class Unnamed(NamedTuple):
    """What an entry's name can be made from."""

    function: ManifestFunction
    path: str  # of its source


def unique_names(entries: Sequence[Unnamed]) -> list[str]:
    """Return each function's name. Entries that share one add their namespace, file or types, and last a number."""
    names = [entry.function.name.rpartition("::")[2] for entry in entries]
    function_names = set(names)  # which no other function's entry may take
    for find_marks, pattern in (_namespaces, "{mark}_{name}"), (_files, "{name}_{mark}"), (_types, "{name}_{mark}"):
        for clash in _clashes(names):
            marks = find_marks([entries[index] for index in clash])
            if len(set(marks)) == 1:
                continue
            for index, mark in zip(clash, marks, strict=True):
                longer = pattern.format(name=names[index], mark=mark)
                if mark and longer not in function_names:
                    names[index] = longer
    for clash in _clashes(names):
        for index in clash[1:]:
            names[index] = _numbered(names[index], names)
    return names


def _clashes(names: list[str]) -> list[list[int]]:
    """Return the indices of each name that occurs more than once."""
    indices: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        indices.setdefault(name, []).append(index)
    return [clash for clash in indices.values() if len(clash) > 1]


def _numbered(name: str, taken: list[str]) -> str:
    """Return the first of `name_2`, `name_3` and so on that is free."""
    number = 2
    while f"{name}_{number}" in taken:
        number += 1
    return f"{name}_{number}"


def _namespaces(entries: list[Unnamed]) -> list[str]:
    """Return each entry's namespaces, as in `a_b` for `a::b::k`."""
    return ["_".join(entry.function.name.split("::")[:-1]) for entry in entries]


def _files(entries: list[Unnamed]) -> list[str]:
    """Return the name of each entry's source, as in `my_file` for `src/my-file.cu`."""
    stems = [os.path.splitext(os.path.basename(entry.path))[0] for entry in entries]
    return [re.sub(r"\W+", "_", stem) for stem in stems]


def _types(entries: list[Unnamed]) -> list[str]:
    """Return the first word of each entry's signature that not all of the signatures have."""
    signatures = [_TYPE_WORD.findall(entry.function.signature or "") for entry in entries]
    ignored = set(signatures[0]).intersection(*signatures) | {"const", "typename"}
    marks = []
    for words in signatures:
        first = next((word for word in words if word not in ignored), "")
        marks.append(first.strip("_"))
    return marks
