"""Lets calls of a kernel or a launcher reach the C extension with no Python frame, which would cost as much again.

The extension makes a subclass whose instances are called in C. It reads the instance's slot `_targets`, which is its
loader's list, and never changes that. A call that it declines goes on to the Python `__call__` of the base class,
which is also what `inspect` and tracing compilers find.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from types import MethodType
from typing import TypeVar, cast

_Base = TypeVar("_Base")
_subclasses: dict[type, type] = {}  # by base class
_installed: weakref.WeakValueDictionary[int, DirectLaunch] = weakref.WeakValueDictionary()  # by id


class DirectLaunch:
    """Stands for one kernel's bound `launch`, and looks like it."""

    __slots__ = ("__dict__", "__weakref__", "_targets")
    __wrapped__: Callable[..., None]

    def __init__(self, method: Callable[..., None], targets: list[object]) -> None:
        functools.update_wrapper(self, method)
        self.__self__ = cast("MethodType", method).__self__
        self._targets = targets

    def __reduce__(self) -> tuple[object, ...]:
        """Let the kernel decide what copying and pickling do, as a bound method does."""
        return getattr, (self.__self__, "launch")

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __call__(self, /, *args: object, **options: object) -> None:
        self.__wrapped__(*args, **options)


def install_direct_launch(method: Callable[..., None], targets: list[object]) -> None:
    """Give the kernel whose bound `launch` is `method` an attribute that hides it, and goes straight to C."""
    launch = _direct_subclass(DirectLaunch, is_kernel=True)(method, targets)
    vars(launch.__self__)["launch"] = launch
    _installed[id(launch)] = launch


def remove_direct_launches() -> None:
    """Give every kernel the `launch` of its class back, unless the application has set one on the kernel itself."""
    for reference in _installed.valuerefs():  # a copy, since other threads may be adding to it
        launch = reference()
        if launch is None:
            continue
        attributes = vars(launch.__self__)
        if attributes.get("launch") is launch:
            del attributes["launch"]


def install_direct_call(launcher: object) -> None:
    """Make calls of `launcher` go straight to C. Python finds `__call__` only on a class, so it gets another class."""
    launcher.__class__ = _direct_subclass(type(launcher), is_kernel=False)


def _direct_subclass(base: type[_Base], is_kernel: bool) -> type[_Base]:
    """Return the subclass of `base` whose instances are called in C."""
    from . import _native

    if base not in _subclasses:
        subclass = _native.direct_class(base, is_kernel)
        subclass.__doc__ = vars(base).get("__doc__")  # as it is stored, since it may be a descriptor
        _subclasses.setdefault(base, subclass)
    return cast("type[_Base]", _subclasses[base])
