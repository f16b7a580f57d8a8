"""Holds back setuptools' log, which has a line for each file that it copies, until it can help with a failure."""

from __future__ import annotations

import logging
import os
import sys


class HeldLog(logging.Handler):
    """Takes this process's log and warnings. Those of the project's own code are still shown at once."""

    def __init__(self, project: str) -> None:
        super().__init__()
        self._project = project + os.sep
        self._lines: list[str] = []

    def start(self) -> None:
        """Become the handler. setuptools then adds none of its own."""
        logging.getLogger().addHandler(self)
        logging.captureWarnings(True)

    def emit(self, record: logging.LogRecord) -> None:
        """Show or hold one record."""
        text = record.getMessage().rstrip("\n")
        if record.name == "py.warnings":  # whose text starts with the place of the warning
            is_own = os.path.abspath(text.partition(":")[0]).startswith(self._project)
        else:
            is_own = os.path.abspath(record.pathname).startswith(self._project)
        if is_own:
            print(text, file=sys.stderr)
        else:
            self._lines.append(text)

    def show(self) -> None:
        """Write all that was held to standard error."""
        for line in self._lines:
            print(line, file=sys.stderr)
