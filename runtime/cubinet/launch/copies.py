"""Keeps count of which module or host library has each variable, and refuses a second copy that could differ.

A build puts all the users of a variable in one image. This guards what it cannot foresee: a JIT, a stored image, or a
driver that takes an image for one kernel and refuses it for the next.
"""

from __future__ import annotations

from typing import NamedTuple

from ..base import abbreviate
from ..drivers import Refused
from ..model import HOST, SET, Image, Scope, Variant, copies_can_differ, jit_may_copy, row_to_add

PROCESS = 0  # in place of a context, for the host's variables


class SecondCopy(Refused):
    """An image has its own copy of a variable that is in use already."""

    by = "cubinet"


class _Use(NamedTuple):
    """How the variants of one entry use one copy."""

    holder: str  # names the module or the host library
    entry: str
    use: str
    is_prebuilt: bool


class _User(NamedTuple):
    """The first variant that made some use, and its image's target, for a message."""

    variant: Variant
    arch: str


class _Variable:
    """The copies of a variable, in one context or in the process."""

    def __init__(self) -> None:
        self.users: dict[_Use, _User] = {}
        self.is_exposed = False  # the application has its address, and so can write one copy alone


class Copies:
    """The variables that one bundle has loaded. The caller keeps threads apart."""

    def __init__(self) -> None:
        self._variables: dict[tuple[int, Scope, str], _Variable] = {}

    def claim(self, variant: Variant, image: Image, context: int, holder: str, exposes: bool = False) -> None:
        """Note that `variant` uses the variables that `holder` has in `context`, or raise `SecondCopy`.

        With `exposes`, the application is about to get the address of one of its globals.
        """
        user = _User(variant, image.arch)
        claims = []
        for name, kind in (image._state or {}).items():
            if name.startswith(HOST) == (context == PROCESS):
                variable = self._variables.setdefault((context, variant.scope, name), _Variable())
                use = _Use(holder, variant.entry.name, kind, image.origin == "bundle")
                is_exposed = variable.is_exposed or (exposes and kind == SET)
                _check(name, {**variable.users, use: user}, is_exposed)
                claims.append((variable, use, is_exposed))
        for variable, use, is_exposed in claims:
            variable.users.setdefault(use, user)
            variable.is_exposed = is_exposed


def _check(name: str, users: dict[_Use, _User], is_exposed: bool) -> None:
    """Raise `SecondCopy` if the variable `name` may not have these users."""
    if len({use.holder for use in users}) == 1:
        return
    if not is_exposed and not copies_can_differ({use.use for use in users}):
        return
    prebuilt_holders = {use.holder for use in users if use.is_prebuilt}
    if len(prebuilt_holders) <= 1 and jit_may_copy(name, {use.entry for use in users}):
        return
    variants = abbreviate(sorted({str(user.variant) for user in users.values()}))
    rows = dict.fromkeys(row_to_add(*user) for use, user in users.items() if not use.is_prebuilt)
    advice = "; ".join(rows) or "give them the same 'archs' and 'exclude'"
    raise SecondCopy(
        f"{variants} share the variable {name.removeprefix(HOST)}, but come from images that each have a copy; {advice}"
    )
