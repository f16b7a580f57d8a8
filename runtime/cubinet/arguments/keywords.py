"""Puts the arguments that a launcher's call gives by name in their places."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..base import ArgumentError, suggest
from ..model import Param


def bind_keywords(
    label: str, params: Sequence[Param], args: Sequence[object], keywords: Mapping[str, object]
) -> tuple[object, ...]:
    """Return the values for the first parameters, in order. Any others are left to their default arguments.

    `params` are those that a caller passes, and `label` names the launcher in errors.
    """
    names = [param.name for param in params]
    for name in keywords:
        if name not in names:
            raise ArgumentError(_why_unknown(label, name, names))
        if names.index(name) < len(args):
            raise ArgumentError(f"{label} got '{name}' both by position and by name")
    values = list(args)
    for position in range(len(args), len(args) + len(keywords)):
        wanted = names[position]
        if wanted is None or wanted not in keywords:
            last = max(keywords, key=names.index)
            missing = f"'{wanted}'" if wanted else f"parameter {position + 1}"
            raise ArgumentError(
                f"{label} got '{last}', so it needs {missing} too: C++ can leave out only the last arguments"
            )
        values.append(keywords[wanted])
    return tuple(values)


def _why_unknown(label: str, name: str, names: Sequence[str | None]) -> str:
    """Return the message for a keyword that names no parameter."""
    known = [each for each in names if each]
    message = f"{label} has no parameter '{name}'"
    if known:
        message += f"; {suggest(name, known)}"
    if len(known) < len(names):
        message += "; a parameter that the source does not plainly name goes by position"
    return message
