"""Refuses a script that changes how PyTorch's builder writes its commands, since cubinet would build something else."""

from __future__ import annotations

import sys

from cubinet.base import ArgumentError

from .toolkit import BUILDER

NO_NINJA = (
    "cubinet has none of the inner parts of PyTorch's builder, and writes no Ninja file. So it cannot follow a script "
    "that changes them, as some do to give each file its own targets or flags. Remove that from the script, or build "
    "it with PyTorch."
)
_COMMAND_WRITERS = ("_write_ninja_file", "_write_ninja_file_and_compile_objects", "_is_cuda_file")


def refuse_patched_builder() -> None:
    """Raise `ArgumentError` if the script has replaced such a function, in cubinet's builder or in a real PyTorch's."""
    for module in filter(None, map(sys.modules.get, [BUILDER, "torch.utils.cpp_extension"])):
        members = vars(module)
        for name in _COMMAND_WRITERS:
            if name in members and getattr(members[name], "__globals__", None) is not members:
                raise ArgumentError(f"setup.py replaces {name} in torch.utils.cpp_extension. {NO_NINJA}")
