"""Macro definitions, as `-D` and a manifest's `defines` write them."""

from __future__ import annotations

import re

from ...base import ArgumentError, regex
from ...cxx import canonical, tokens

_MACRO_NAME = regex.lazy(r"[A-Za-z_]\w*(?:\([\w, .]*\))?", re.ASCII)  # `N`, or `MAX(a, b)`
_ANOTHER_DEFINE = regex.lazy(r"[,\s]\s*\w+=")  # the `,B=` in `A=1,B=2`


def parse_define(text: str) -> tuple[str, str]:
    """Return the name and the canonical value of `NAME=VALUE`. A bare `NAME` is 1. Raise `ArgumentError`."""
    name, equals, value = text.partition("=")
    has_brackets = "(" in value or "{" in value  # which may hold an assignment, as in `A=f(x, y=1)`
    if "=" in tokens(value) and _ANOTHER_DEFINE.search(value) and not has_brackets:
        raise ArgumentError(f"'{text}' looks like several defines; give each as an item of its own")
    name = define_name(name.strip())
    if not equals:
        return name, "1"
    return name, canonical(value)


def define_name(name: str) -> str:
    """Return a macro's name, with its parameters if it has any, without spaces. Raise `ArgumentError`."""
    if not _MACRO_NAME.fullmatch(name):
        raise ArgumentError(f"'{name}' is no macro name")
    return name.replace(" ", "")
