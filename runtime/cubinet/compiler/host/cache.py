"""Keeps what the costly steps of a host library gave, so that a unit which an edit did not reach is not compiled again.

An entry's key covers the step's whole input, which is mostly preprocessed text. So it serves any job that comes to the
same step: another target of the same library, or the same source after a change to another file.

An entry is a line of JSON, and then the step's main output.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...base import Malformed, parse_json, record_key, to_json
from ...store import SYSTEM_HEADERS_SHAPE, HeaderChecker, LocalStore, SystemHeaders
from ..toolchain import Runner

NO_HEADERS = SystemHeaders((), ())
_SUMMARY = {"stub": str, "warnings": str, "source": str, "headers": SYSTEM_HEADERS_SHAPE}


class StepOutput(NamedTuple):
    """What one step made."""

    data: bytes  # PTX, or an object file
    stub: str = ""  # from the front end: the C++ through which host code launches the unit's kernels
    warnings: str = ""
    source: str = ""  # a digest of the very text that the warnings' line numbers refer to
    system_headers: SystemHeaders = NO_HEADERS  # what the step read beside the input that its key covers


class StepCache:
    """The steps' outputs in the local store. With no `store`, they last only as long as this object.

    `toolchain` has the fields that tell one compiler from another, and `toolkit` is the folder of its headers.
    """

    def __init__(self, store: LocalStore | None, toolchain: list[tuple[str, str]], toolkit: str | None) -> None:
        self._store = store
        self._toolchain = toolchain
        self._checker = HeaderChecker(store, toolkit) if store else None
        self._unstored: dict[str, StepOutput] = {}

    def key(self, step: str, fields: Iterable[tuple[str, str]]) -> str:
        """Return the key of a step with this input."""
        return record_key("host step 1", [("step", step), *self._toolchain, *fields])

    def obtain(self, key: str, runner: Runner, run_step: Callable[[], StepOutput]) -> StepOutput:
        """Return the output for `key`. `run_step` is called if there is none, once for all who ask together."""
        if self._store is None:
            if key not in self._unstored:
                self._unstored[key] = run_step()
            return self._unstored[key]
        with self._store.lock(key, lambda: runner.cancelled):
            output = self._stored(self._store, key)
            if output is None:
                output = run_step()
                summary = dict(zip(_SUMMARY, output[1:], strict=True))
                self._store.put(key, to_json(summary) + b"\n" + output.data, quiet=True)
            return output

    def _stored(self, store: LocalStore, key: str) -> StepOutput | None:
        """Return what the store has for `key`, unless a header that it depended on has changed."""
        line, _, data = (store.get(key) or b"").partition(b"\n")
        try:
            summary = parse_json(line, _SUMMARY)
        except Malformed:
            return None
        system_headers = SystemHeaders.from_json(*summary["headers"])
        if self._checker and self._checker.changed(system_headers):
            return None
        store.touch(key)
        return StepOutput(data, summary["stub"], summary["warnings"], summary["source"], system_headers)
