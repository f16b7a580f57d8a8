"""Writes a variant's C++ declaration for people to read, from what the compiler said of it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ..cxx import tokens, with_template_arguments
from .entry import Variant
from .image import LauncherFacts
from .params import Param

# The compiler sees through typedefs, but people know these types by no other name.
_USUAL_NAMES = {
    "CUstream_st*": "cudaStream_t",
    "CUevent_st*": "cudaEvent_t",
    "CUtensorMap_st": "CUtensorMap",
    "cudaError": "cudaError_t",
    "cudaError_enum": "CUresult",
}
_ANONYMOUS_NAMESPACE = re.compile(r"(\b_GLOBAL__N_\w+|<unnamed>)::")  # in host code, and in a kernel
_ENDS_IN_POINTER = re.compile(r"[*&](\s*(const|volatile|__restrict__))*\s*\Z")
_COMMA_OR_CHARACTER = re.compile(r"('(?:\\.|[^'])+')|,")
_LONGEST_BRIEF_TYPE = 60


def declaration(variant: Variant, params: Sequence[Param], launcher: LauncherFacts | None, brief: bool = False) -> str:
    """Return text such as `void scale<float, 2>(float* x, float a)`. `launcher` is None for a kernel.

    A default argument is shown as `...`. If the text is to be `brief`, so are the template arguments of a long type.
    """
    required = len(params) - launcher.optional if launcher else len(params)
    declared = []
    for position, param in enumerate(params):
        text = _with_name(_spelling(param, brief), param.name)
        if position >= required:
            text += " = ..."
        declared.append(text)
    result = _spelling(launcher.result, brief) if launcher and launcher.result else "void"
    function, remark = _function(variant)
    return _with_name(result, f"{function}({', '.join(declared)})") + remark


def _function(variant: Variant) -> tuple[str, str]:
    """Return the function's name with its template arguments, and what must follow the declaration to explain them."""
    entry = variant.entry
    if entry.template is None:
        return _spaced(entry.function), ""
    values = dict(zip(entry.template, variant.values, strict=False))  # the defines come after these
    arguments = entry.function.partition("<")[2]
    if values.keys().isdisjoint(tokens(arguments)):
        return _spaced(with_template_arguments(entry.function, values)), ""
    # Pasting `1+2` into `W*2` would change its meaning, so the values go apart, as in a compiler's messages.
    bindings = ", ".join(f"{name} = {_spaced(value)}".rstrip() for name, value in values.items())
    return _spaced(entry.function), f" [with {bindings}]"


def _spaced(text: str) -> str:
    """Return canonical C++ text with a space after each comma."""
    return _COMMA_OR_CHARACTER.sub(lambda match: match[1] or ", ", text)


def _spelling(param: Param, brief: bool) -> str:
    """Return the name of a parameter's type."""
    spelling = _ANONYMOUS_NAMESPACE.sub("", _USUAL_NAMES.get(param.type, param.type))
    if not brief or len(spelling) <= _LONGEST_BRIEF_TYPE:
        return spelling
    outside = [spelling[index] for index in _outside_angle_brackets(spelling)]
    return "".join(outside).replace("<>", "<...>")


def _with_name(spelling: str, name: str | None) -> str:
    """Return the declaration of `name` with this type. In `void (*f)(int)` and `int (&x)[4]` it goes in the middle."""
    if not name:
        return spelling
    for index in _outside_angle_brackets(spelling):
        before = spelling[:index]
        if spelling[index] == ")" and _ENDS_IN_POINTER.search(before):
            space = "" if before.endswith(("*", "&")) else " "
            return before + space + name + spelling[index:]
    return f"{spelling} {name}"


def _outside_angle_brackets(spelling: str) -> list[int]:
    """Return the index of each character that is in no list of template arguments."""
    indices = []
    depth = 0
    for index, character in enumerate(spelling):
        if character == ">":
            depth -= 1
        if depth <= 0:
            indices.append(index)
        if character == "<":
            depth += 1
    return indices
