"""The errors of one build: each is shown once, and as soon as it is known."""

from __future__ import annotations

import threading
from collections.abc import Callable

from cubinet.base import CompileError, Error, abbreviate
from cubinet.compiler import Explainer, Rejected, Shard
from cubinet.model import Arch, Variant

from .progress import Progress

_MOST_RECOMPILES = 4  # of one shard. The front end stops at 100 errors, and each step hides the errors of the next


class Failures:
    """Collects what the tasks raise. Threads may share it.

    An error is printed at once if the build has work left. Otherwise it is kept for `raise_any`.
    """

    def __init__(self, where: Callable[[Variant], str | None], progress: Progress) -> None:
        self._explainer = Explainer(where)
        self._progress = progress
        self._lock = threading.Lock()
        self._first: Error | None = None
        self._failed: list[str] = []  # the entries
        self._details: set[str] = set()  # of the errors that are no rejections
        self._unprinted: list[str] = []

    def __bool__(self) -> bool:
        return self._first is not None

    def add(self, error: Error, shard: Shard, arch: Arch, rejection: Rejected | None) -> bool:
        """Keep the error of a shard, which may stand for a `rejection`. Return whether the compiler's words are new."""
        with self._lock:
            self._first = self._first or error
            self._failed += shard.entries
            known = len(self._explainer.errors)
            if rejection:
                self._unprinted.append(self._explainer.explain(rejection, shard, arch))
                return len(self._explainer.errors) > known
            # Targets mostly fail alike, so messages that differ only in line one count as one.
            details = str(error).partition("\n")[2] or str(error)
            if details not in self._details:
                self._details.add(details)
                self._unprinted.append(str(error))
            return False

    def look_for_more(
        self, rejection: Rejected, shard: Shard, arch: Arch, compile_shard: Callable[[Shard], object]
    ) -> None:
        """Compile a shard without the variants that failed, for the errors that theirs have hidden."""
        for _ in range(_MOST_RECOMPILES):
            others_are_unknown = rejection.faults and not (rejection.is_late or rejection.general)
            if not others_are_unknown or any(error.severity for error in rejection.unowned_errors()):
                return
            shard = shard.without(rejection.faults)
            if not shard.variants:
                return
            self.print_now()
            try:
                compile_shard(shard)
                return
            except Rejected as later:
                rejection = later
                self.add(CompileError(later.log), shard, arch, later)
            except Error as error:
                self.add(error, shard, arch, None)
                return

    def print_now(self) -> None:
        """Print the errors so far, since the end of the build may be far off."""
        with self._lock:
            text = self._take_unprinted()
            if text:
                self._progress.error(text)

    def raise_any(self) -> None:
        """Raise the errors that have yet to be shown, or else one that points back to them."""
        if self._first is not None:
            entries = abbreviate(sorted(set(self._failed)))
            raise type(self._first)(self._take_unprinted() or f"the build of {entries} failed; the errors are above")

    def _take_unprinted(self) -> str:
        text = "\n\n".join(filter(None, self._unprinted))
        self._unprinted.clear()
        return text
