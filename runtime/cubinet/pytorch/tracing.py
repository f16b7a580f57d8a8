"""The hooks that the public objects carry for `torch.compile`. A bundle hit imports this, so it imports no PyTorch."""

from __future__ import annotations

import functools
import itertools
import sys
from _weakref import ReferenceType  # this is `weakref.ref`, without two modules that a hit would load only for it
from collections.abc import Callable, Sequence
from types import CodeType

from ..base import TYPE_CHECKING, NamedTuple
from ..model import Image, Param

if TYPE_CHECKING:
    from typing import TypeVar

    _Function = TypeVar("_Function", bound=Callable[..., object])

_enrolled: dict[str, ReferenceType[object]] = {}  # by token
_serial_numbers = itertools.count()
_awaiting_shield: list[CodeType] = []  # of the `shielded` functions that PyTorch has not been told of


class CallSignature(NamedTuple):
    """What the compiler must know of a kernel or a launcher."""

    params: Sequence[Param]  # one for each argument
    has_state: bool  # it has memory of its own, such as globals
    result: Param | None = None
    image: Image | None = None  # which says what else a call does


def enrol(handle: object) -> str:
    """Return a token that names `handle` in this process, for as long as it lives.

    The compiler can guard on text and put it in a graph, which it cannot do with the object itself.
    """
    token = f"{type(handle).__name__}{next(_serial_numbers)}"
    enrolled = _enrolled  # the module's globals may be gone when the last handles die
    enrolled[token] = ReferenceType(handle, lambda _: enrolled.pop(token))
    apply_shields()  # PyTorch may have been imported since cubinet was
    return token


def enrolled_as(token: str) -> object:
    """Return the bundle, kernel or launcher that `token` names."""
    return _enrolled[token]()


def enrolled_handles() -> list[object]:
    """Return the bundles, kernels and launchers that are alive."""
    handles = [reference() for reference in list(_enrolled.values())]  # a copy, since other threads may add
    return [handle for handle in handles if handle is not None]


def compiling() -> bool:
    """Return whether `torch.compile` is tracing the caller. If it is, it reads another function in place of this."""
    return False


def _compiling_when_traced() -> bool:
    """Stand for `compiling` while `torch.compile` traces."""
    return True


vars(compiling)["_torchdynamo_inline"] = _compiling_when_traced


def refuse_tracers(handle: object) -> None:
    """Raise `ArgumentError` if one of PyTorch's other tracers is at work, since it would miss a call of `handle`."""
    if "torch" in sys.modules:
        _tracer_check()(handle)


@functools.cache
def _tracer_check() -> Callable[[object], None]:
    from .other_tracers import refuse_if_traced

    return refuse_if_traced


def shielded(function: _Function) -> _Function:
    """Mark a function that the compiler may trace into from a caller, but must leave alone when it really runs.

    Otherwise, after a graph break, it would try to compile the function, and all the checks that this calls.
    """
    _awaiting_shield.append(function.__code__)
    apply_shields()
    return function


def apply_shields() -> None:
    """Tell PyTorch of the `shielded` functions. Until it has been imported, they go on waiting."""
    eval_frame = sys.modules.get("torch._C._dynamo.eval_frame")
    if _awaiting_shield and eval_frame and hasattr(eval_frame, "_FrameExecStrategy"):
        skip = eval_frame._FrameAction.SKIP
        for code in list(_awaiting_shield):
            # The first is for the function's own frame, and the second for those that it calls.
            eval_frame.set_code_exec_strategy(code, eval_frame._FrameExecStrategy(skip, skip))
        _awaiting_shield.clear()
