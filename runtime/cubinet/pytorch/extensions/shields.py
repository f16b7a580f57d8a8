"""Keeps `torch.compile` out of the Python that an extension calls, which it would otherwise try to compile."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import TypeVar

from ..tracing import shielded

_Result = TypeVar("_Result")


def shield(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """Return a function that does the same, with the compiler off. PyTorch must have been imported."""
    eval_frame = _eval_frame()
    if hasattr(eval_frame, "_FrameExecStrategy"):
        return shielded(function)

    # PyTorch 2.6 can skip a function, but not all that it calls.
    def call(*args: object) -> _Result:
        hook = eval_frame.set_eval_frame(None)
        try:
            return function(*args)
        finally:
            eval_frame.set_eval_frame(hook)

    eval_frame.skip_code(call.__code__)
    return call


@functools.cache  # since destructors run after Python has emptied `sys.modules`
def _eval_frame() -> ModuleType:
    return sys.modules["torch._C._dynamo.eval_frame"]
