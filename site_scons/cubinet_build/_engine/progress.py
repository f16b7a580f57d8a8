"""What a build tells its user: one line that rewrites itself on a terminal, or plain lines in a log; and a summary."""

from __future__ import annotations

import os
import shutil
import threading
from typing import NamedTuple, TextIO

from cubinet.base import count, show_size
from cubinet.compiler import split_log

_ERASE_LINE = "\r\x1b[K"


class Progress:
    """Shows how many images are done, out of `total`, and prints messages above that. Threads may share it."""

    def __init__(self, stream: TextIO, quiet: bool = False) -> None:
        """With `quiet`, only messages are printed."""
        self.total = 0
        self._stream = stream
        self._quiet = quiet
        self._is_terminal = stream.isatty() and os.environ.get("TERM") != "dumb"
        self._lock = threading.RLock()
        self._done = 0
        self._running: list[str] = []
        self._status = ""  # the line that a terminal shows last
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
            if self._is_terminal:
                self._redraw()
            elif not self._quiet:
                self.line(f"[{self._done}/{self.total}] {task}: {outcome}")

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
        """Print a line, above the status line if one is shown."""
        with self._lock:
            if self._status:
                self._write(f"{_ERASE_LINE}{text}\n{self._status}")
            else:
                self._write(f"{text}\n")

    def _redraw(self) -> None:
        """Replace a terminal's status line. It is cut to the width, as a line that wraps cannot be erased."""
        if self._quiet or not self._is_terminal:
            return
        self._status = ""
        if self._running:
            status = f"[{self._done}/{self.total}] {'; '.join(self._running)}"
            self._status = status[: shutil.get_terminal_size().columns - 1]
        self._write(_ERASE_LINE + self._status)

    def _write(self, text: str) -> None:
        """Write `text` at once, with escapes for any character that the stream's encoding lacks."""
        encoding = getattr(self._stream, "encoding", None) or "utf-8"
        self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        self._stream.flush()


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
