"""Matches a manifest's template parameters with the C++'s by name, since YAML's tools do not keep a mapping's order."""

from __future__ import annotations

from collections.abc import Sequence

from cubinet.base import ArgumentError, abbreviate


def matched_order(names: tuple[str, ...], declared: Sequence[Sequence[str | None]]) -> tuple[str, ...]:
    """`names` in the order of the function's `declared` parameters. Names that it lacks fill the places left.

    If one declaration agrees with the given order, that order stays. Raises `ArgumentError`.
    """
    places = [{name: theirs.index(name) for name in names if name in theirs} for theirs in declared]
    most = max(map(len, places), default=0)
    places = [one for one in places if len(one) == most]
    if not most or any(all(names[at : at + 1] == (name,) for name, at in one.items()) for one in places):
        return names
    if any(one != places[0] for one in places):
        raise ArgumentError(
            f"its overloads have {abbreviate(places[0])} in different places, none as listed; "
            "list them in the order of one"
        )
    by_place = {at: name for name, at in places[0].items()}
    if (last := max(by_place)) >= len(names):
        raise ArgumentError(
            f"{by_place[last]} is template parameter {last + 1} in the C++, so each one before it needs a value too; "
            "list them, or write the arguments out in 'function'"
        )
    others = (name for name in names if name not in places[0])
    return tuple(by_place.get(at) or next(others) for at in range(len(names)))
