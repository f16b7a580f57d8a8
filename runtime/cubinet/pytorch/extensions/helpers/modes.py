"""Helpers for PyTorch's settings, and for the modes that C++ enters with a guard."""

from __future__ import annotations

import contextlib
import operator
from contextlib import AbstractContextManager

import torch

from ..callees import reads_only

default_dtype = reads_only(torch.get_default_dtype)


def call(name: str, *arguments: object) -> object:
    """Call the function of `torch` that has this dotted name."""
    return operator.attrgetter(name)(torch)(*arguments)


@reads_only
def setting(name: str) -> bool:
    """Return one of the switches of PyTorch's global context."""
    value = getattr(torch._C, f"_get_{name}")()
    return bool(value[0] if isinstance(value, tuple) else value)  # some have gained a second part


def set_deterministic(enabled: bool, warn_only: bool) -> None:
    """Say whether only deterministic algorithms are allowed."""
    torch._C._set_deterministic_algorithms(enabled, warn_only=warn_only)


def _recording(name: str) -> AbstractContextManager[object]:
    """Return a range for the profiler, which costs nothing unless that is running."""
    if not torch.autograd._profiler_enabled():
        return contextlib.nullcontext()
    recording: AbstractContextManager[object] = torch.autograd.profiler.record_function(name)
    return recording


def _below_views() -> AbstractContextManager[object]:
    """Return the mode in which operators neither record gradients nor count versions."""
    stack = contextlib.ExitStack()
    stack.enter_context(torch._C._AutoDispatchBelowAutograd())
    stack.enter_context(torch._C._ExcludeDispatchKeyGuard(torch.DispatchKeySet(torch.DispatchKey.ADInplaceOrView)))
    return stack


@reads_only
def enter(name: str, argument: bool | str | None) -> AbstractContextManager[object]:
    """Enter a mode, and return what `leave` needs."""
    manager: AbstractContextManager[object]
    if name == "grad":
        manager = torch.set_grad_enabled(bool(argument))
    elif name == "inference":
        manager = torch.inference_mode(bool(argument))
    elif name == "record":
        manager = _recording(str(argument))
    elif name == "below_autograd":
        manager = torch._C._AutoDispatchBelowAutograd()
    elif name == "below_views":
        manager = _below_views()
    else:
        raise NotImplementedError(f"the extension needs the mode {name}, which this cubinet lacks; upgrade cubinet")
    manager.__enter__()
    return manager


@reads_only
def leave(manager: AbstractContextManager[object]) -> None:
    """Leave a mode."""
    manager.__exit__(None, None, None)
