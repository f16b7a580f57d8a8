"""A build's progress: one line that rewrites itself on a terminal, and plain lines in a log."""

from __future__ import annotations

import os
import re
import shutil
import threading
from typing import TextIO


class Progress:
    """Counts images, out of `total`. Threads may share it."""

    def __init__(self, stream: TextIO, quiet: bool = False) -> None:
        self._stream, self._quiet = stream, quiet
        self._live = stream.isatty() and os.environ.get("TERM") != "dumb"
        self._lock = threading.RLock()
        self._status = ""
        self._said: set[str] = set()
        self._running: list[str] = []
        self._done = self.total = 0

    def started(self, what: str) -> None:
        with self._lock:
            self._running.append(what)
            self._redraw()

    def finished(self, what: str, images: int, outcome: str) -> None:
        with self._lock:
            self._running.remove(what)
            self._done += images
            if self._live:
                self._redraw()
            elif not self._quiet:
                self.line(f"[{self._done}/{self.total}] {what}: {outcome}")

    def warning(self, text: str) -> None:
        self.line(f"cubinet: warning: {text}")

    def compiler_warnings(self, log: str) -> None:
        """Each is shown once, though every shard and architecture repeats it."""
        with self._lock:
            for message in re.split(r"\n(?=\S)", log):
                if message.strip() and (first := message.partition("\n")[0]) not in self._said:
                    self._said.add(first)
                    self.line(message.rstrip())

    def line(self, text: str) -> None:
        with self._lock:
            self._write(("\r\x1b[K" if self._status else "") + text + "\n" + self._status)

    def _redraw(self) -> None:
        if self._live and not self._quiet:
            status = f"[{self._done}/{self.total}] {'; '.join(self._running)}" if self._running else ""
            self._status = status[: shutil.get_terminal_size().columns - 1]
            self._write("\r\x1b[K" + self._status)

    def _write(self, text: str) -> None:
        encoding = getattr(self._stream, "encoding", None) or "utf-8"
        self._stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        self._stream.flush()
