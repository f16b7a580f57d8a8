"""The ways to show work that is going on, beneath the messages that it prints. Their callers hold a lock."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TextIO

from cubinet.base import settings

from .styles import is_terminal, width_of, with_severities

if TYPE_CHECKING:
    from .board import Board

# A command sets this to its own process id, for a script whose output it passes on and whose progress it draws.
_RELAY_VARIABLE = "_RELAY_PROGRESS_TO"
_RELAY_MARK = "\x1ecubinet:"  # starts a line that holds a `State`
_ERASE_LINE = "\r\x1b[K"


class State(NamedTuple):
    """How far some work has come."""

    done: int
    total: int
    running: Sequence[str]  # nothing is shown while this is empty


class Status:
    """A log, which shows messages alone. The other ways add to it."""

    is_drawn = False  # if not, the caller says in messages how far it is

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def show(self, state: State) -> None:
        """Replace what is shown of the work."""

    def print(self, text: str) -> None:
        """Print a message, which stays."""
        self._write(f"{self._shown(text)}\n")

    def _shown(self, text: str) -> str:
        """Return a message with its colours, and with escapes for any character that the stream's encoding lacks."""
        encoding = getattr(self._stream, "encoding", None) or "utf-8"
        return with_severities(text.encode(encoding, "backslashreplace").decode(encoding), self._stream)

    def _write(self, text: str) -> None:
        """Write `text` at once."""
        self._stream.write(text)
        self._stream.flush()


class OneLine(Status):
    """One line that rewrites itself. It suits a terminal on which others print too, as SCons and scripts do."""

    is_drawn = True
    _line = ""

    def show(self, state: State) -> None:
        """Replace the line. It is cut to the width, as a line that wraps cannot be erased."""
        self._line = ""
        if state.running:
            line = f"[{state.done}/{state.total}] {'; '.join(state.running)}"
            self._line = self._shown(line[: width_of(self._stream) - 1])
        self._write(_ERASE_LINE + self._line)

    def print(self, text: str) -> None:
        """Print a message above the line."""
        if self._line:
            self._write(f"{_ERASE_LINE}{self._shown(text)}\n{self._line}")
        else:
            super().print(text)


class Animated(Status):
    """A bar, and each task with its time. It moves the cursor up, so nothing else may print meanwhile."""

    is_drawn = True

    def __init__(self, stream: TextIO) -> None:
        super().__init__(stream)
        self._board: Board | None = None

    def show(self, state: State) -> None:
        """Draw the work. Rich is imported here, so a build with nothing to compile does without it."""
        if self._board is None:
            from .board import Board

            self._board = Board(self._stream)
        self._board.show(state.done, state.total, state.running)

    def print(self, text: str) -> None:
        """Print a message above the drawing."""
        if self._board:
            self._board.print(self._shown(text))
        else:
            super().print(text)


class Relayed(Status):
    """Lines for the command that started this process, whose `Relay` draws them."""

    is_drawn = True

    def show(self, state: State) -> None:
        """Send the state."""
        self._write(f"{_RELAY_MARK}{json.dumps(state)}\n")


def status_for(stream: TextIO, is_alone: bool) -> Status:
    """Return the best way to show work on `stream`. `is_alone` says that nothing else will print there meanwhile."""
    if os.environ.get(_RELAY_VARIABLE) == str(os.getppid()) and stream is sys.__stderr__:
        return Relayed(stream)
    if not is_terminal(stream):
        return Status(stream)
    if settings.debug_flags():  # traces are printed at any moment
        return Status(stream)
    return Animated(stream) if is_alone else OneLine(stream)


class Relay:
    """Passes a script's output on to `stream`. On a terminal, it draws the progress of the script's builds."""

    def __init__(self, stream: TextIO) -> None:
        self._status = status_for(stream, is_alone=True)
        self._is_showing = False
        self.variables = {}  # to be added to the script's environment
        if self._status.is_drawn:
            self.variables[_RELAY_VARIABLE] = str(os.getpid())

    def line(self, line: str) -> None:
        """Pass on one line. A state may follow text that the script left unfinished."""
        text, mark, state = line.removesuffix("\n").partition(_RELAY_MARK)
        if text or not mark:
            self._status.print(text)
        if mark:
            self._is_showing = True
            with contextlib.suppress(ValueError, TypeError):  # another process has written into the middle of it
                self._status.show(State(*json.loads(state)))

    def close(self) -> None:
        """Erase the progress of a script that ended before its work did."""
        if self._is_showing:
            self._status.show(State(0, 0, ()))
