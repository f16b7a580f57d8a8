"""Helpers for the exceptions that cross between C++ and Python."""

from __future__ import annotations

import builtins
import functools
import warnings

import torch

# Those that have a subclass of `c10::Error` of the same name.
_CXX_CLASSES = (
    IndexError,
    ValueError,
    TypeError,
    NotImplementedError,
    torch.linalg.LinAlgError,
    torch.OutOfMemoryError,
)


def message_of(error: BaseException) -> str:
    """Return what C++ gives as an exception's `what()`."""
    return str(error).encode("utf-8", "backslashreplace").decode()


def cxx_class_of(error: BaseException) -> str:
    """Return the name of the class in `c10` that an operator throws where Python sees `error`."""
    return next((kind.__name__ for kind in _CXX_CLASSES if isinstance(error, kind)), "Error")


def new_exception(type_name: str, message: bytes) -> BaseException:
    """Return an exception of a builtin type, or of one such as "torch.OutOfMemoryError".

    Where PyTorch is too old to have that, it is a `RuntimeError`, as it was then.
    """
    first, *rest = type_name.split(".")
    try:
        kind = functools.reduce(getattr, rest, torch) if first == "torch" else getattr(builtins, first)
    except AttributeError:
        kind = RuntimeError
    error: BaseException = kind(message.decode("utf-8", "replace"))
    return error


def warn(category: str, message: bytes) -> None:
    """Give a warning of a builtin category, at the line of Python that called the extension."""
    warnings.warn(message.decode("utf-8", "replace"), getattr(builtins, category), stacklevel=2)
