"""What a command's handler returns."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple


class Result(NamedTuple):
    """The outcome of a command, for programs and for people."""

    data: object  # what --json prints
    text: Callable[[], str]  # a function, since a large table is slow to make and --json has no need of it
    passed: bool = True  # otherwise the exit status is 1
