"""Matches a manifest's template parameters with the C++'s by name, since YAML's tools do not keep a mapping's order."""

from __future__ import annotations

from collections.abc import Sequence

from cubinet.base import ArgumentError, abbreviate


def matched_order(names: tuple[str, ...], declared: Sequence[Sequence[str | None]]) -> tuple[str, ...]:
    """Return the manifest's `names` in the C++'s order. Raise `ArgumentError`.

    `declared` has the template parameters of each declaration of the function. Only those that have most of the
    `names` count. If one of them agrees with the manifest's order, that order stays.
    """
    matches = [_positions(names, parameters) for parameters in declared]
    most = max(map(len, matches), default=0)
    best = [positions for positions in matches if len(positions) == most]
    listed = _positions(names, names)
    if not most or any(positions.items() <= listed.items() for positions in best):
        return names
    if any(positions != best[0] for positions in best):
        raise ArgumentError(
            f"its overloads have {abbreviate(best[0])} in different places, none as listed; "
            "list them in the order of one"
        )
    return _reordered(names, best[0])


def _positions(names: tuple[str, ...], parameters: Sequence[str | None]) -> dict[str, int]:
    """Return the position among `parameters` of each of `names` that is there."""
    return {name: parameters.index(name) for name in names if name in parameters}


def _reordered(names: tuple[str, ...], positions: dict[str, int]) -> tuple[str, ...]:
    """Put some of `names` at their `positions`, and let the others fill the places that are left."""
    placed = {position: name for name, position in positions.items()}
    last = max(placed)
    if last >= len(names):
        raise ArgumentError(
            f"{placed[last]} is template parameter {last + 1} in the C++, so each one before it needs a value too; "
            "list them, or write the arguments out in 'function'"
        )
    others = (name for name in names if name not in positions)
    return tuple(placed.get(position) or next(others) for position in range(len(names)))
