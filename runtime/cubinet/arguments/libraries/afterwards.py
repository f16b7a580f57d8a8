"""What the libraries of a call's arrays are owed once the call has been made."""

from __future__ import annotations

import functools

from ..converter import Streams


class Afterwards(functools.partial[None]):
    """A step that is added to a call's streams, and is taken only if the call reaches the GPU or the launcher."""

    __slots__ = ()


def finish_call(streams: Streams) -> None:
    """Take the steps that follow a launch that was queued, or a launcher that ran, even if that then failed."""
    for entry in streams:
        if type(entry) is Afterwards:
            entry()
