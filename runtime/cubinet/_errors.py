"""The exceptions and warnings that cubinet raises."""

from __future__ import annotations

from collections.abc import Iterable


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


class ArgumentError(Error, TypeError):
    """A call got a wrong argument."""

    __module__ = "cubinet"


class JitWarning(UserWarning):
    """A kernel was not prebuilt and is being compiled."""

    __module__ = "cubinet"


def suggest(word: str, choices: Iterable[str]) -> str:
    """The tail of a message about an unknown `word`: its likely spelling, else what exists."""
    import difflib

    known = sorted(choices)
    folded = {choice.lower(): choice for choice in known}
    if close := difflib.get_close_matches(word[:200].lower(), folded, n=1):
        return f"did you mean '{folded[close[0]]}'?"
    return f"expected one of: {some(known, 16)}" if known else "there are none"


def some(items: Iterable[object], limit: int = 4) -> str:
    """The first few of `items`, and a count of the rest."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - limit} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
