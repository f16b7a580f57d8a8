"""What a command's handler makes of its parsed arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple


class Result(NamedTuple):
    """`text` is made only if it is wanted."""

    data: object  # for --json
    text: Callable[[], str]
    passed: bool = True
