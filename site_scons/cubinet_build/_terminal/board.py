"""Draws work that is going on, with Rich: a bar with the elapsed time, and a line for each running task."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Sequence
from typing import TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from .styles import has_colour, width_of

_SECONDS_BETWEEN_DRAWINGS = 0.25
_MOST_TASKS = 8  # the rest are counted
_BAR_WIDTH = 30
_MARGIN = 3  # room for the `^C` that a terminal echoes. If that wrapped, a line of the drawing would stay behind


class Board:
    """The drawing at the foot of a terminal. It is erased whenever nothing is running, so it needs no closing."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._console = _console_for(stream)
        self._live: Live | None = None
        self._start = time.monotonic()
        self._counts = (0, 0)  # done and total
        self._task_starts: dict[str, float] = {}
        # Rich's own timer can redraw in the middle of a message, and then erases the wrong number of lines.
        self._lock = threading.Lock()

    def show(self, done: int, total: int, running: Sequence[str]) -> None:
        """Draw how far the work is."""
        with self._lock:
            now = time.monotonic()
            self._counts = (done, total)
            self._task_starts = {task: self._task_starts.get(task, now) for task in running}
            if running:
                self._live = self._live or self._start_drawing()
                self._live.refresh()
            elif self._live:
                self._live.stop()
                self._live = None

    def print(self, text: str) -> None:
        """Print `text` above the drawing, exactly as it is: a compiler's caret must stay under its column."""
        with self._lock:
            self._console.print(Segments([Segment(f"{text}\n")]), crop=False)

    def _start_drawing(self) -> Live:
        """Return a new drawing, with a thread that keeps its clocks going."""
        live = Live(
            console=self._console,
            get_renderable=self._drawing,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        live.start()
        self._console.show_cursor()  # Rich hides it, and Ctrl-Z or a kill would leave the shell without one
        threading.Thread(target=self._tick, args=(live,), name="cubinet-progress", daemon=True).start()
        return live

    def _tick(self, live: Live) -> None:
        """Draw `live` again and again, until it is stopped or the terminal is gone."""
        with contextlib.suppress(OSError):
            while live.is_started:
                time.sleep(_SECONDS_BETWEEN_DRAWINGS)
                with self._lock:
                    if live.is_started:
                        live.refresh()

    def _drawing(self) -> RenderableType:
        """Return what is to be seen at this moment."""
        now = time.monotonic()
        done, total = self._counts
        width = max(width_of(self._stream) - _MARGIN, 1)
        bar = Table.grid(padding=(0, 2))
        bar.add_row(
            Text(_clock(now - self._start), "bold", no_wrap=True),
            ProgressBar(max(total, 1), done, min(_BAR_WIDTH, width // 3), complete_style="green"),
            Text(f"{done}/{total}", no_wrap=True),
        )

        tasks = list(self._task_starts.items())
        room = max(min(_MOST_TASKS, self._console.height - 3), 1)
        lines = [
            Text.assemble((_clock(now - start), "dim"), "  ", self._printable(task)) for task, start in tasks[:room]
        ]
        if len(tasks) > room:
            lines.append(Text(f"{'':7}and {len(tasks) - room} more", "dim"))
        for line in lines:
            if line.cell_len > width:
                line.truncate(max(width - 3, 0))
                line.append("...")
        return Group(bar, *lines)

    def _printable(self, task: str) -> str:
        """Return `task` with escapes for any character that the terminal's encoding lacks."""
        encoding = self._console.encoding
        return task.encode(encoding, "backslashreplace").decode(encoding)


def _console_for(stream: TextIO) -> Console:
    """Return a console for a terminal. It reads no text as markup, and only `has_colour` decides on its colours."""
    return Console(
        file=stream,
        force_terminal=True,
        force_interactive=True,
        force_jupyter=False,
        color_system="standard" if has_colour(stream) else None,
        no_color=not has_colour(stream),
        markup=False,
        emoji=False,
        highlight=False,
    )


def _clock(seconds: float) -> str:
    """Return a time as minutes and seconds, such as ` 1:05`."""
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes:2}:{rest:02}"
