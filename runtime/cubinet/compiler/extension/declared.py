"""Gives cubinet's headers as one source sees them, and keeps that in the local store.

Working out which operators a source can name is slow, and a build with nothing to do must scan every source again.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

from ...base import digest, record_key
from ...store import LocalStore, Memo
from .headers import header_texts
from .pruning import pruned


def headers_for(sources: Sequence[bytes]) -> dict[str, str]:
    """Return the text of each header by its name. `sources` are as for `header_texts`."""
    plainest = _plainest()

    def differences() -> dict[str, str]:
        texts = _texts_for([source.decode("latin-1") for source in sources])
        return {name: text for name, text in texts.items() if text != plainest.get(name)}

    return plainest | _remembered([("source", _digest(source)) for source in sources], differences)


@functools.cache
def _plainest() -> dict[str, str]:
    """Return the headers for a source that names nothing."""
    return _remembered([("whole", "yes")], lambda: _texts_for([]))


def _texts_for(sources: list[str]) -> dict[str, str]:
    return pruned(header_texts(sources), sources)


def _remembered(fields: list[tuple[str, str]], make: Callable[[], dict[str, str]]) -> dict[str, str]:
    """Return what the store has for these `fields`, or else what `make` gives."""
    question = [("cubinet", _own_digest()), *fields]
    memo: Memo[dict[str, str]] = Memo(LocalStore(), "extension headers", question, shape={str: str})
    texts = memo.recall()
    if texts is None:
        texts = make()
        memo.keep(texts)
    return texts


@functools.cache
def _own_digest() -> str:
    """Return a key for all that the headers are made from: this folder's code, listings and schemas."""
    folder = Path(__file__).parent
    paths = sorted(path for path in folder.rglob("*") if path.suffix in (".py", ".txt", ".h"))
    fields = [("file", f"{digest(path.read_bytes())} {path.relative_to(folder)}") for path in paths]
    return record_key("extension folder 1", fields)


_digest = functools.lru_cache(maxsize=4096)(digest)  # most files are in many snapshots
