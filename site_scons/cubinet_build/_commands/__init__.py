"""One module for each command. Each takes the parsed arguments and returns a `Result`."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple


class Result(NamedTuple):
    data: object  # for --json
    text: Callable[[], str]
    passed: bool = True
