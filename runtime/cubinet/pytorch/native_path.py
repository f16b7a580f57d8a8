"""Keeps `torch.compile` and cubinet's C code out of each other's way. It imports no PyTorch."""

from __future__ import annotations

from ..launch import DirectLaunch, call_back
from .tracing import apply_shields, shielded

_traced_tokens: set[str] = set()

# C reaches Python only through these two.
shielded(call_back)
shielded(DirectLaunch.__call__)


def note_traced(token: str) -> None:
    """Remember that a graph has a call of the kernel or launcher with this token."""
    _traced_tokens.add(token)


def may_go_direct(token: str) -> bool:
    """Return whether this kernel or launcher may be called with no Python frame. Each asks before its first load.

    One that has been traced may not: the compiler guards on its attributes and its class, and would compile again.
    """
    apply_shields()  # for the calls that C is about to make, direct or not
    return token not in _traced_tokens
