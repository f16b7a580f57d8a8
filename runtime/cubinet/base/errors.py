"""The exceptions and warnings that cubinet raises.

Each sets `__module__`, so that tracebacks and pickles use its public name, such as `cubinet.Error`.
"""

from __future__ import annotations

import sys

_OWN_PACKAGES = ("cubinet", "contextlib")  # contextlib's frames lie between those of cubinet's context managers


class Error(Exception):
    """The base of every error that cubinet raises."""

    __module__ = "cubinet"


class ManifestError(Error):
    """A manifest, or a file that it names, is wrong."""

    __module__ = "cubinet"


class CompileError(Error):
    """The compiler rejected a kernel or could not finish, or a kernel is over its budget."""

    __module__ = "cubinet"


class BundleError(Error):
    """A bundle cannot be read or written, is damaged, or has a newer format."""

    __module__ = "cubinet"


class KernelNotFound(Error):
    """There is no such entry or key, or no usable image and no way to compile one."""

    __module__ = "cubinet"


class ToolchainError(Error):
    """A compiler is missing, broken, or lacks an architecture."""

    __module__ = "cubinet"


class DriverError(Error):
    """The CUDA driver is missing, or refused a call."""

    __module__ = "cubinet"


class LauncherError(Error):
    """A launcher threw a C++ exception, called `exit()` or `abort()`, or failed an `assert`."""

    __module__ = "cubinet"


class ArgumentError(Error, TypeError):
    """A call got a wrong argument."""

    __module__ = "cubinet"


class JitWarning(UserWarning):
    """A kernel was not prebuilt and is being compiled."""

    __module__ = "cubinet"


def warn_caller(message: str, category: type[Warning] = RuntimeWarning) -> None:
    """Give a warning that points at the first caller outside cubinet."""
    import warnings

    frame = sys._getframe()
    level = 1
    while frame.f_back:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in _OWN_PACKAGES:
            break
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
