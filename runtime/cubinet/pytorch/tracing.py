"""What the public objects need for `torch.compile` to find `_torch`. It imports no PyTorch."""

from __future__ import annotations

import itertools
import sys
import weakref
from collections.abc import Callable, Sequence
from types import CodeType

from ..base import TYPE_CHECKING, NamedTuple
from ..model import Param

if TYPE_CHECKING:
    from typing import TypeVar

    _Function = TypeVar("_Function", bound=Callable[..., object])

enrolled: weakref.WeakValueDictionary[str, object] = weakref.WeakValueDictionary()
_numbers = itertools.count()
_unshielded: list[CodeType] = []


class Signature(NamedTuple):
    """What the compiler must know of a kernel or a launcher."""

    params: Sequence[Param]  # one for each argument
    stateful: bool  # it has memory of its own, such as globals
    result: Param | None = None


def enrol(owner: object) -> str:
    """A name for `owner` in this process. The compiler can guard on text, and put it in a graph."""
    token = f"{type(owner).__name__}{next(_numbers)}"
    enrolled[token] = owner
    shield()
    return token


def compiling() -> bool:
    """True only in code that `torch.compile` is tracing, where it reads another function in place of this one."""
    return False


def _traced() -> bool:
    return True


vars(compiling)["_torchdynamo_inline"] = _traced


def shielded(function: _Function) -> _Function:
    """Marks a function that the compiler may trace into from a caller, but must leave alone when it really runs."""
    _unshielded.append(function.__code__)
    shield()
    return function


def shield() -> None:
    """Tells PyTorch of the `shielded` functions, once it has been imported."""
    frames = sys.modules.get("torch._C._dynamo.eval_frame")
    if _unshielded and frames and hasattr(frames, "_FrameExecStrategy"):
        skip = frames._FrameAction.SKIP
        for code in _unshielded[:]:
            frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))
        _unshielded.clear()
