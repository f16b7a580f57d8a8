"""Updates one entry of a shared store from many machines at once, and loses no update.

The least of the stores can only read and write whole entries: it has no lock, no conditional write and no listing. So
an update is first written to a numbered slot that no other writer can get. Then the writer folds every slot into the
entry, and does so again for as long as it finds new ones afterwards. Whoever writes the entry last has thus seen all.

    the entry       JSON: its `value`, the first slot that it has not looked at, and the earlier ones that were empty
    slot N          three entries: `name` and `door`, which make Lamport's splitter, and the winner's `update`

Readers need only the entry. A writer that is killed leaves an empty slot, or an update that the next one folds in.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ..base import Malformed, parse_json, record_key, to_json

if TYPE_CHECKING:
    from .shared import SharedStore

_SLOTS = 1024  # that one writer tries
_EMPTY_SLOTS = 32  # that are watched for a slow writer's update

Fold = Callable[[str, str], str]  # a value and an update give the next value; doing it twice changes nothing


class _State(NamedTuple):
    value: str = ""
    end: int = 0
    empty: tuple[int, ...] = ()


def read(store: SharedStore, key: str) -> str:
    """The entry's value, which is at first empty."""
    return _state(store, key).value


def update(store: SharedStore, key: str, change: str, fold: Fold) -> None:
    state = _state(store, key)
    if fold(state.value, change) == state.value:
        return
    _record(store, key, state.end, change)
    state, _ = _catch_up(store, key, state, fold)
    state, news = state._replace(value=fold(state.value, change)), True  # even if it got no slot
    while news and store.put(key, to_json(state)):
        state, news = _catch_up(store, key, state, fold)


def _state(store: SharedStore, key: str) -> _State:
    try:
        value, end, empty = parse_json(store.get(key) or b"", (str, int, [int]))
    except Malformed:
        return _State()
    return _State(value, end, tuple(empty[-_EMPTY_SLOTS:]))


def _part(key: str, slot: int, part: str) -> str:
    return record_key("journal 1", [("of", key), ("slot", str(slot)), ("part", part)])


def _record(store: SharedStore, key: str, first: int, change: str) -> None:
    """Of the writers that find a slot's door open, at most one still finds its own name there once it has shut it."""
    own = os.urandom(16)
    for slot in range(first, first + _SLOTS):
        name, door = _part(key, slot, "name"), _part(key, slot, "door")
        if not store.put(name, own):
            return
        if store.get(door) is None:
            if not store.put(door, b"shut") or (last := store.get(name)) is None:
                return  # the store does not give back what it was given
            if last == own:
                store.put(_part(key, slot, "update"), change.encode())
                return


def _catch_up(store: SharedStore, key: str, state: _State, fold: Fold) -> tuple[_State, bool]:
    """`state` with the updates that it has not seen, and whether there were any."""
    value, end, empty, news = state.value, state.end, [], False
    while store.get(_part(key, end, "door")) is not None:
        end += 1
    for slot in *state.empty, *range(state.end, end):
        if (change := store.get(_part(key, slot, "update"))) is None:
            empty.append(slot)
        else:
            value, news = fold(value, change.decode("utf-8", "replace")), True
    return _State(value, end, tuple(empty[-_EMPTY_SLOTS:])), news
