"""Lets calls of a kernel or a launcher reach the C extension with no Python frame, which would cost as much again.

`torch.compile` still finds the Python function, and traces that. So does a call that the extension declines.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import MethodType
from typing import TypeVar, cast

from ..launch import call_back, direct_class
from ..pytorch import shield, shielded

_Launcher = TypeVar("_Launcher")

shielded(call_back)


class _Launch:
    """Stands for one kernel's bound `launch`."""

    __wrapped__: Callable[..., None]

    def __init__(self, method: Callable[..., None], targets: dict[int, object]) -> None:
        functools.update_wrapper(self, method)
        self.__self__, self._targets = cast("MethodType", method).__self__, targets

    def __reduce__(self) -> tuple[object, ...]:
        """As for any bound method, its kernel decides what copying and pickling do."""
        return getattr, (self.__self__, "launch")

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    @shielded
    def __call__(self, /, *args: object, **options: object) -> None:
        self.__wrapped__(*args, **options)


def direct_launch(method: Callable[..., None], targets: dict[int, object]) -> Callable[..., None]:
    """What a kernel keeps in place of its bound `launch`."""
    shield()
    return direct_class(_Launch, is_kernel=True)(method, targets)


def direct_launcher(kind: type[_Launcher]) -> type[_Launcher]:
    """The class that a launcher takes in place of its own."""
    shield()
    return direct_class(kind, is_kernel=False)
