"""What a build tells its user: its progress, live on a terminal or as plain lines in a log, and a summary."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import NamedTuple, TextIO

from cubinet.base import count, show_size
from cubinet.compiler import split_log

from .._terminal import State, status_for


class Progress:
    """Shows how many images are done, out of `total`, and prints messages above that. Threads may share it."""

    def __init__(self, stream: TextIO, quiet: bool = False, *, is_alone: bool = False) -> None:
        """With `quiet`, only messages are printed. `is_alone` says that nothing else will print on `stream`."""
        self.total = 0
        self._status = status_for(stream, is_alone)
        self._quiet = quiet
        self._lock = threading.RLock()
        self._done = 0
        self._running: list[str] = []
        self._warnings_shown: set[str] = set()  # the main line of each

    def started(self, task: str) -> None:
        """Show that `task` is running."""
        with self._lock:
            self._running.append(task)
            self._redraw()

    def finished(self, task: str, image_count: int, outcome: str) -> None:
        """Count the images of `task` as done. A log also gets a line with its `outcome`."""
        with self._lock:
            self._running.remove(task)
            self._done += image_count
            if self._status.is_drawn:
                self._redraw()
            elif not self._quiet:
                self.line(f"[{self._done}/{self.total}] {task}: {outcome}")

    @contextlib.contextmanager
    def step(self, task: str) -> Iterator[None]:
        """Show `task` as running inside the block, and then count it as one. A log gets no line for it."""
        self.started(task)
        try:
            yield
        finally:
            with self._lock:
                self._running.remove(task)
                self._done += 1
                self._redraw()

    def warning(self, text: str) -> None:
        """Print one of cubinet's own warnings."""
        self.line(f"cubinet: warning: {text}")

    def error(self, text: str) -> None:
        """Print an error that the build goes on after."""
        self.line(f"cubinet: error: {text}")

    def compiler_warnings(self, log: str) -> None:
        """Print those of the warnings in `log` that are new, since every shard and target repeats them."""
        with self._lock:
            for message in split_log(log):
                if message.line not in self._warnings_shown:
                    self._warnings_shown.add(message.line)
                    self.line(message.text.rstrip())

    def line(self, text: str) -> None:
        """Print a line, above whatever shows the work."""
        with self._lock:
            self._status.print(text)

    def _redraw(self) -> None:
        """Show what is running now."""
        if not self._quiet:
            total = max(self.total, self._done + len(self._running))  # some steps cannot be foreseen
            self._status.show(State(self._done, total, list(self._running)))


class Summary(NamedTuple):
    """What a build did. `compiled`, `cached` and `fetched` count images."""

    bundle: str
    variants: int
    compiled: int
    cached: int
    fetched: int  # those of the cached that came from the shared store
    size: int
    seconds: float

    def __str__(self) -> str:
        images = f"{count(self.compiled, 'image')} compiled, {self.cached:,} cached"
        if self.fetched:
            images += f", {self.fetched:,} of them from the shared store"
        contents = f"{count(self.variants, 'variant')}, {show_size(self.size)}"
        return f"{self.bundle}: {contents}; {images}; {self.seconds:.1f} s"
