"""Chooses between the two drivers."""

from __future__ import annotations

import sys

from .libcuda import LibCuda
from .protocol import AnyDriver


def choose_driver(name: str | None) -> AnyDriver:
    """Return the driver of this name. By default that is PyCUDA if it made the context current, and else libcuda."""
    # PyCUDA is optional and slow to import, so it is never imported just to ask about the context.
    if name == "pycuda" or (name is None and "pycuda.driver" in sys.modules):
        from .pycuda import PyCuda, owns_context

        if name == "pycuda" or owns_context():
            return PyCuda()
    return LibCuda()
