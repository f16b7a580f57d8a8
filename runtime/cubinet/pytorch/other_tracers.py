"""Refuses a call under those of PyTorch's tracers that record only operators, and would leave the call out.

`launch/c/tracers.h` has a quicker and rougher test, and leaves a call to Python if there is any doubt.
"""

from __future__ import annotations

import inspect
import sys
from collections.abc import Container, Iterator
from types import CodeType, FrameType

from ..base import ArgumentError

USE_AN_OPERATOR = "wrap the call in a torch.library.custom_op, which is recorded by its name, or use torch.compile"


def refuse_if_traced(handle: object) -> None:
    """Raise `ArgumentError` if this thread is being traced. PyTorch hides a tracer while a custom operator runs."""
    tracer = _active_tracer()
    if tracer:
        raise ArgumentError(f"{tracer} cannot record a call of {handle!r}; {USE_AN_OPERATOR}")


def _active_tracer() -> str | None:
    """Return the name of the tracer that is at work, if any is."""
    symbolic = sys.modules.get("torch.fx._symbolic_trace")
    if symbolic is None:  # PyTorch is still being imported
        return None
    torch = sys.modules["torch"]
    if torch._C._is_tracing() and not _is_within(set(_forward_methods(torch.autograd.Function))):
        return "torch.jit.trace"
    if sys.modules["torch.utils._python_dispatch"]._is_in_torch_dispatch_mode:
        return _active_mode()
    if getattr(symbolic, "CURRENT_PATCHER", None) and _is_within([inspect.unwrap(symbolic.Tracer.trace).__code__]):
        return "torch.fx.symbolic_trace"
    return None


def _active_mode() -> str | None:
    """Return the name of the tracer whose dispatch mode is on. One that only watches, as a profiler does, is none."""
    torch = sys.modules["torch"]
    proxies = sys.modules.get("torch.fx.experimental.proxy_tensor")
    if proxies and proxies.get_proxy_mode():
        return "torch.export" if torch.compiler.is_exporting() else "make_fx"
    if torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE):
        return "FakeTensorMode"
    return None


def _forward_methods(function_class: type) -> Iterator[CodeType]:
    """Yield the code of `forward` in each class below this one. `torch.jit.trace` records a call of one whole."""
    subclass: type
    for subclass in function_class.__subclasses__():
        forward = inspect.unwrap(subclass.forward)  # type: ignore[attr-defined]
        if hasattr(forward, "__code__"):
            yield forward.__code__
        yield from _forward_methods(subclass)


def _is_within(functions: Container[CodeType]) -> bool:
    """Return whether this thread is within any of these functions."""
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code in functions:
            return True
        frame = frame.f_back
    return False
