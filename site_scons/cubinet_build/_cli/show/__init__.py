"""`cubinet show`: one variant's signature, layouts and resources, or its code."""

from __future__ import annotations

from argparse import Namespace

from cubinet.formats import open_bundles

from ..result import Result
from .choice import choose
from .code import code_of
from .facts import facts_of


def show(arguments: Namespace) -> Result:
    """Find the variant, and describe it or print its code."""
    readers = open_bundles(arguments.bundle, arguments.bundle)
    chosen = choose(readers, arguments.entry, arguments.values)
    kinds = [kind for kind in ("ptx", "sass") if getattr(arguments, kind)]
    if kinds:
        return code_of(chosen, arguments.arch, kinds)
    return facts_of(chosen, arguments.arch)
