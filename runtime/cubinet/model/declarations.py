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


def declaration(
    variant: Variant, params: Sequence[Param], launcher: LauncherFacts | None, brief: bool = False, width: int = 0
) -> str:
    """Return text such as `void scale<float, 2>(float* x, float a)`. `launcher` is None for a kernel.

    A default argument is shown as `...`. If the text is to be `brief`, so are the template arguments of a long type.
    If it is longer than a `width` that is given, each parameter gets a line.
    """
    required = len(params) - launcher.optional if launcher else len(params)
    declared = []
    for position, spelling in enumerate(declared_types(params, launcher)):
        text = _with_name(_shortened(spelling) if brief else spelling, params[position].name)
        if position >= required:
            text += " = ..."
        declared.append(text)
    result = type_name(launcher.result) if launcher and launcher.result else "void"
    if brief:
        result = _shortened(result)
    function, remark = _function(variant)
    text = _with_name(result, f"{function}({', '.join(declared)})") + remark
    if declared and 0 < width < len(text):
        lines = ",".join(f"\n    {parameter}" for parameter in declared)
        return _with_name(result, f"{function}({lines})") + remark
    return text


def declared_types(params: Sequence[Param], launcher: LauncherFacts | None) -> list[str]:
    """Return the type of each parameter, with the references that a launcher declares."""
    spellings = []
    references = iter(launcher.references if launcher else ())
    for param in params:
        spelling = type_name(param)
        reference = next(references, "")
        if reference and param.kind != "reference":  # it refers to a const, so the caller gives a value
            spelling = _const_reference(spelling, reference)
        elif reference == "&&":
            place = _place_of_name(spelling)
            spelling = f"{spelling[:place]}&{spelling[place:]}"
        spellings.append(spelling)
    return spellings


def type_name(param: Param) -> str:
    """Return the type of a parameter or a field, as people know it."""
    spelling = _ANONYMOUS_NAMESPACE.sub("", _USUAL_NAMES.get(param.type, param.type))
    while param.element:
        param = param.element
    if param.kind == "enum":  # the debug information may lack its name
        return spelling.replace("<unnamed>", "enum")
    return spelling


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


def _shortened(spelling: str) -> str:
    """Return the name of a type, without its template arguments if it is long."""
    if len(spelling) <= _LONGEST_BRIEF_TYPE:
        return spelling
    outside = [spelling[index] for index in _outside_angle_brackets(spelling)]
    return "".join(outside).replace("<>", "<...>")


def _const_reference(spelling: str, reference: str) -> str:
    """Return the type of a reference to a const of this type: `const int&`, `int* const&` or `const int (&)[2]`."""
    place = _place_of_name(spelling)
    before = spelling[:place].rstrip()
    after = spelling[place:]
    if _ENDS_IN_POINTER.search(before):
        before += " const"
    else:
        before = f"const {before}"
    if after.startswith("["):
        return f"{before} ({reference}){after}"
    return before + reference + after


def _with_name(spelling: str, name: str | None) -> str:
    """Return the declaration of `name` with this type."""
    if not name:
        return spelling
    place = _place_of_name(spelling)
    before = spelling[:place].rstrip()
    after = spelling[place:]
    is_in_parentheses = after.startswith(")") and before.endswith(("*", "&"))
    return before + ("" if is_in_parentheses else " ") + name + after


def _place_of_name(spelling: str) -> int:
    """Return where in a type the name goes. In `void (*f)(int)`, `int (&x)[4]` and `int x[4]` that is not its end."""
    for index in _outside_angle_brackets(spelling):
        if spelling[index] == "[" or (spelling[index] == ")" and _ENDS_IN_POINTER.search(spelling[:index])):
            return index
    return len(spelling)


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
