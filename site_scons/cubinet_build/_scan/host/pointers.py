"""Finds the pointers that a host function itself reads or writes through, which its entry lists under `host`.

A type does not say where a pointer leads, so this goes by what the function's text does with it. One that it misses is
taken for device memory, and a call that gives it a NumPy array is refused.
"""

from __future__ import annotations

from collections.abc import Iterator

from cubinet.cxx import Group, flatten, split_groups, split_list, tokens

from ..outline import KernelDeclaration
from .outline import HostOutline

# The arguments that are host memory, by the function, or by the direction that a copy names.
_HOST_ARGUMENTS = {
    "cudaMemcpyToSymbol": (1,),
    "cudaMemcpyToSymbolAsync": (1,),
    "cudaMemcpyFromSymbol": (0,),
    "cudaMemcpyFromSymbolAsync": (0,),
    "cudaMalloc": (0,),
    "memcpy": (0, 1),
    "memset": (0,),
    "strlen": (0,),
    "strcmp": (0, 1),
}
_NOT_HOST_DIRECTIONS = {"cudaMemcpyDeviceToDevice", "cudaMemcpyDefault"}
_NOT_EVALUATED = {"sizeof", "decltype", "alignof", "__typeof__"}
_CASTS = {"static_cast", "reinterpret_cast", "const_cast"}
_CALLS_DEEP = 8


def host_pointers(function: KernelDeclaration, outline: HostOutline, depth: int = 0) -> list[str]:
    """Return the names of the parameters of `function` that point to host memory."""
    pointers = [each.name for each in function.parameters if each.name and not {"*", "["}.isdisjoint(each.type)]
    if not pointers or depth > _CALLS_DEEP:
        return []
    words = _host_words(tokens(outline.body(function)))
    on_host = set(_dereferenced(words))
    launched = set()  # a pointer that both sides use is to managed memory
    for callee, arguments in _calls(words):
        names = [_pointer_in(argument) for argument in arguments]
        if callee == ">":  # the end of `<<<...>>>`
            launched.update(names)
        elif not set(pointers).isdisjoint(names) and callee != function.function.rpartition("::")[2]:
            places = _host_places(callee, arguments, outline, depth)
            on_host.update(name for place, name in enumerate(names) if place in places)
    return [name for name in pointers if name in on_host and name not in launched]


def _host_words(words: list[str]) -> list[str]:
    """Return a body without its device lambdas, and without what is never evaluated."""
    kept = []
    index = 0
    while index < len(words):
        if words[index] in _NOT_EVALUATED and words[index + 1 : index + 2] == ["("]:
            index = _end_of_brackets(words, index + 1)
        elif words[index : index + 4] == ["__attribute__", "(", "(", "device"] and "{" in words[index:]:
            index = _end_of_brackets(words, words.index("{", index))
        else:
            kept.append(words[index])
            index += 1
    return kept


def _end_of_brackets(words: list[str], start: int) -> int:
    """Return the index after the bracket that closes the one at `start`."""
    depth = 0
    for index in range(start, len(words)):
        if words[index] in ("(", "[", "{"):
            depth += 1
        elif words[index] in (")", "]", "}"):
            depth -= 1
            if depth == 0:
                return index + 1
    return len(words)


def _dereferenced(words: list[str]) -> Iterator[str]:
    """Yield the `p` of each `*p`, `p[i]` and `p->x`, unless `&` only takes the address of that."""
    padded = ["", "", *words, ""]
    for second_before, before, word, after in zip(padded, padded[1:], padded[2:], padded[3:], strict=False):
        if before in (".", "->", "::", "&") or (before == "(" and second_before == "&"):
            continue
        follows_operand = second_before not in ("return", "else") and (
            second_before.isidentifier() or second_before in (">", "*", "&")
        )
        if after in ("[", "->") or (before == "*" and not follows_operand):
            yield word


def _calls(words: list[str]) -> Iterator[tuple[str, list[list[Group]]]]:
    """Yield the name and the arguments of each call. A launch has the name `>`."""
    for index, word in enumerate(words):
        if word != "(" or index == 0:
            continue
        callee = words[index - 1]
        statement = words[max(0, index - 256) : index]
        if callee == ">" and not _ends_launch(statement):
            groups = split_groups(statement)
            callee = groups[-2][0] if len(groups) > 1 else ""
        yield callee, split_list(words[index : _end_of_brackets(words, index)])


def _ends_launch(words: list[str]) -> bool:
    """Tell whether `words` end with `<<<...>>>`, and not with template arguments."""
    statement = "".join(words).rpartition(";")[2]
    return "<<<" in statement and statement.endswith(">>>")


def _pointer_in(argument: list[Group]) -> str:
    """Return the `p` of an argument such as `p`, `(void*)p`, `static_cast<void*>(p)` or `p + 1`."""
    if argument[0][0] in _CASTS and len(argument) > 2:
        return _pointer_in(split_groups(argument[2][1:-1]) or [[""]])
    if argument[0][0] == "(":
        is_cast = argument[0][-2:] == ["*", ")"]
        return _pointer_in((argument[1:] if is_cast else split_groups(argument[0][1:-1])) or [[""]])
    if len(argument) == 1 or argument[1] in (["+"], ["-"]):
        return argument[0][0]
    return ""


def _host_places(callee: str, arguments: list[list[Group]], outline: HostOutline, depth: int) -> set[int]:
    """Return the places of the arguments of a call that must be host memory."""
    words = {word for argument in arguments for word in flatten(argument)}
    if callee in _HOST_ARGUMENTS:
        return set(_HOST_ARGUMENTS[callee]) if words.isdisjoint(_NOT_HOST_DIRECTIONS) else set()
    if callee.startswith("cudaMemcpy"):
        source = 2 if "2D" in callee else 1
        if "cudaMemcpyHostToDevice" in words:
            return {source}
        return {0} if "cudaMemcpyDeviceToHost" in words else set()
    # Which overload is called is not known, so they must agree.
    answers = []
    for definition in outline.definitions_named(callee):
        if len(definition.parameters) >= len(arguments):
            names = host_pointers(definition, outline, depth + 1)
            answers.append({place for place, each in enumerate(definition.parameters) if each.name in names})
    return set.intersection(*answers) if answers else set()
