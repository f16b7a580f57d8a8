"""Keeps what the costly steps of a host library gave, so that a unit which an edit did not reach is not compiled again.

An entry's key covers the step's whole input, which is mostly preprocessed text. So it serves any job that comes to the
same step: another target of the same library, or the same source after a change to another file.

An entry is a line of JSON, and then the step's main output.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from typing import NamedTuple

from ...base import Malformed, parse_json, record_key, to_json
from ...store import SYSTEM_HEADERS_SHAPE, HeaderChecker, LocalStore, SystemHeaders
from ..toolchain import Runner, Steps, Workspace

NO_HEADERS = SystemHeaders((), ())
_SUMMARY = {"stub": str, "warnings": str, "source": str, "headers": SYSTEM_HEADERS_SHAPE}


class StepOutput(NamedTuple):
    """What one step made."""

    data: bytes  # PTX, or an object file
    stub: str = ""  # from the front end: the C++ through which host code launches the unit's kernels
    warnings: str = ""
    source: str = ""  # a digest of the very text that the warnings' line numbers refer to
    system_headers: SystemHeaders = NO_HEADERS  # what the step read beside the input that its key covers


class Preprocessed(NamedTuple):
    """What the preprocessor made of one unit."""

    text: bytes
    depfile: str  # a make rule, with all that it read
    warnings: str
    started: float  # a header that has changed since may not be as the text has it


class RecentTexts(threading.local):
    """The device code that this thread last preprocessed: the units of one job, for one target.

    After an edit, those are preprocessed to see whether an image can be reused, and the compile goes on from there.
    """

    def __init__(self) -> None:
        self._setting: tuple[str, ...] = ()
        self._by_unit: dict[tuple[str, ...], Preprocessed] = {}

    def under(self, setting: tuple[str, ...]) -> dict[tuple[str, ...], Preprocessed]:
        """Return the table of the texts that were made in this `setting`, and drop those of any other."""
        if setting != self._setting:
            self._setting = setting
            self.forget()
        return self._by_unit

    def forget(self) -> None:
        """Drop the texts, as when a header has changed."""
        self._by_unit = {}


class StepCache:
    """The steps' outputs in the local store. With no `store`, they last only as long as this object.

    `toolchain` has the fields that tell one compiler from another, and `toolkit` is the folder of its headers.
    It serves one build, or one round of misses.
    """

    def __init__(self, store: LocalStore | None, toolchain: list[tuple[str, str]], toolkit: str | None) -> None:
        self._store = store
        self._toolchain = toolchain
        self._checker = HeaderChecker(store, toolkit) if store else None
        self._unstored: dict[str, StepOutput] = {}
        self._dry_runs: dict[tuple[str, ...], Steps] = {}
        self.recent = RecentTexts()

    def steps(self, work: Workspace, *arguments: str) -> Steps:
        """Return the steps of an nvcc command. nvcc is asked once, however many sources have that command."""
        if arguments not in self._dry_runs:
            self._dry_runs[arguments] = Steps(work, *arguments)
        return self._dry_runs[arguments].moved_to(work)

    def key(self, step: str, fields: Iterable[tuple[str, str]]) -> str:
        """Return the key of a step with this input."""
        return record_key("host step 1", [("step", step), *self._toolchain, *fields])

    def may_have(self, key: str) -> bool:
        """Return whether there is an entry for `key`, without reading it."""
        if self._store is None:
            return key in self._unstored
        return self._store.has(key)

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
