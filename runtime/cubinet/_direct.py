"""Lets calls of a kernel or a launcher reach the C extension with no Python frame, which would cost as much again.

`torch.compile` still finds the Python function, and traces that. So does a call that the extension declines.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from ._tracing import shield, shielded


class Launch:
    """Stands for one kernel's bound `launch`."""

    __wrapped__: Callable[..., None]

    def __init__(self, method: Callable[..., None], targets: dict[int, object]) -> None:
        functools.update_wrapper(self, method)
        self._targets = targets
        shield()

    @shielded
    def __call__(self, *args: object, **options: object) -> None:
        self.__wrapped__(*args, **options)
