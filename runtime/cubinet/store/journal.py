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

_TRIED_SLOTS = 1024  # by one writer
_WATCHED_SLOTS = 32  # how many empty ones are watched for a slow writer's update
_WRITER_NAME_BYTES = 16

Fold = Callable[[str, str], str]  # a value and an update give the next value; doing it twice changes nothing


class _JournalEntry(NamedTuple):
    """What the entry holds."""

    value: str = ""
    next_slot: int = 0  # the first that it has not looked at
    empty_slots: tuple[int, ...] = ()  # earlier ones that had no update yet


def read(store: SharedStore, key: str) -> str:
    """Return the entry's value, which is at first empty."""
    return _read_entry(store, key).value


def update(store: SharedStore, key: str, change: str, fold: Fold) -> None:
    """Fold `change` into the entry's value, along with the changes of any writers that race with this one."""
    entry = _read_entry(store, key)
    if fold(entry.value, change) == entry.value:
        return
    _write_to_free_slot(store, key, entry.next_slot, change)
    entry, _ = _catch_up(store, key, entry, fold)
    entry = entry._replace(value=fold(entry.value, change))  # in case it got no slot
    while store.put(key, to_json(entry)):
        entry, had_updates = _catch_up(store, key, entry, fold)
        if not had_updates:
            return


def _read_entry(store: SharedStore, key: str) -> _JournalEntry:
    """Return the entry, or a new one if it is missing or damaged."""
    try:
        value, next_slot, empty_slots = parse_json(store.get(key) or b"", (str, int, [int]))
    except Malformed:
        return _JournalEntry()
    return _JournalEntry(value, next_slot, tuple(empty_slots[-_WATCHED_SLOTS:]))


def _slot_key(key: str, slot: int, part: str) -> str:
    """Return the key of a slot's "name", "door" or "update"."""
    return record_key("journal 1", [("of", key), ("slot", str(slot)), ("part", part)])


def _write_to_free_slot(store: SharedStore, key: str, first_slot: int, change: str) -> None:
    """Write `change` to a slot that no other writer gets, unless the store fails.

    A writer puts its name in a slot, and shuts the slot's door if that is open. Of the writers that found it open, at
    most one then still finds its own name there. That one has the slot, and the others try the next.
    """
    writer_name = os.urandom(_WRITER_NAME_BYTES)
    for slot in range(first_slot, first_slot + _TRIED_SLOTS):
        name_key = _slot_key(key, slot, "name")
        door_key = _slot_key(key, slot, "door")
        if not store.put(name_key, writer_name):
            return
        if store.get(door_key) is not None:
            continue
        if not store.put(door_key, b"shut"):
            return
        last_name = store.get(name_key)
        if last_name is None:  # the store does not give back what it was given
            return
        if last_name == writer_name:
            store.put(_slot_key(key, slot, "update"), change.encode())
            return


def _catch_up(store: SharedStore, key: str, entry: _JournalEntry, fold: Fold) -> tuple[_JournalEntry, bool]:
    """Return `entry` with the updates that it has not seen, and whether there were any."""
    next_slot = entry.next_slot
    while store.get(_slot_key(key, next_slot, "door")) is not None:
        next_slot += 1

    value = entry.value
    empty_slots = []
    had_updates = False
    for slot in [*entry.empty_slots, *range(entry.next_slot, next_slot)]:
        change = store.get(_slot_key(key, slot, "update"))
        if change is None:
            empty_slots.append(slot)
        else:
            value = fold(value, change.decode("utf-8", "replace"))
            had_updates = True
    return _JournalEntry(value, next_slot, tuple(empty_slots[-_WATCHED_SLOTS:])), had_updates
