"""Takes the names of parameters from a snapshot's text, since no output of the compiler has them."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping, Sequence

from ...base import regex
from ...cxx import SourceDeclaration, SourceSearch, agreed_names, are_kernels, bare_name, find_declarations, tokens
from ...model import Param
from ..instances import Instance
from ..sources.snapshot import Snapshot

_STREAM = "CUstream_st*"
# The ways to write the null stream, without spaces.
_NULL_STREAM = regex.lazy(
    r"(\(?(cudaStream_t|CUstream)\)?)?[({]?(0L?|nullptr|NULL|cudaStreamDefault|cudaStreamLegacy)?[)}]?"
)
_DEFINITION = regex.lazy(rb"^[ \t]*#[ \t]*define[ \t]+(\w+)((?:.*\\\n)*.*)", re.MULTILINE)
_COMMENT_OR_DIRECTIVE = regex.lazy(rb"//.*|/\*(?s:.*?)\*/|^[ \t]*#(?:.*\\\n)*.*", re.MULTILINE)
_WORD = regex.lazy(rb"\w+")


def is_host_function(snapshot: Snapshot, function: str, macros: Mapping[str, str]) -> bool:
    """Tell whether the sources declare `function`, and only as host code. In any doubt it counts as a kernel."""
    sources = list(snapshot.contents().values())
    heads: list[set[bytes]] = []
    for launcher in False, True:
        heads += map(_words_before, find_declarations(sources, function, launcher))
        if any(b"__global__" in head or b"global" in head for head in heads):  # the second is the attribute's name
            return False
    if not heads:
        return False
    bodies = [(name.encode(), body.encode()) for name, body in macros.items()]
    bodies += [definition for source in sources for definition in _DEFINITION.findall(source)]
    kernel_words = _words_for(b"__global__", bodies)
    is_device_code = all(b"__device__" in head and b"__host__" not in head for head in heads)
    return not is_device_code and all(map(kernel_words.isdisjoint, heads))


def _words_before(declaration: SourceDeclaration) -> set[bytes]:
    """Return the words of a declaration that come before the function's name."""
    text = _COMMENT_OR_DIRECTIVE.sub(b" ", declaration.content[: declaration.offset])
    start = max(map(text.rfind, (b";", b"{", b"}"))) + 1
    return set(_WORD.findall(text, start))


def _words_for(keyword: bytes, macros: Sequence[tuple[bytes, bytes]]) -> set[bytes]:
    """Return `keyword`, and the name of each macro that may expand to it. `macros` has names and bodies."""
    words = {keyword}
    while True:
        more = {name for name, body in macros if name not in words and not words.isdisjoint(_WORD.findall(body))}
        if not more:
            return words
        words |= more


class SourceNames:
    """Reads the declarations of functions. Each function's are searched for once."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._find = functools.cache(SourceSearch(snapshot.contents().values()).declarations)

    def parameters(self, instance: Instance, count: int) -> list[str | None]:
        """Return the names of a function's `count` parameters, with None wherever the sources do not make it plain."""
        return agreed_names(self._declarations(instance), count)

    def seems_misfiled(self, instance: Instance) -> bool:
        """Return whether what should be a host function is declared only as a kernel."""
        return instance.launcher and are_kernels(self._declarations(instance))

    def optional_count(self, instance: Instance, params: Sequence[Param], required: int) -> int:
        """Return how many of a launcher's last arguments can be left out. The compiler takes a call with `required`."""
        optional = len(params) - required
        if not optional:
            return 0
        lists = [declaration.parsed.parameters for declaration in self._declarations(instance)]
        lists = [parameters for parameters in lists if len(parameters) == len(params)]
        # A shorter call may be one of another overload or template.
        if instance.signature:
            optional = min(optional, self.defaults_of_overload(instance))
        elif instance.is_template and lists:
            optional = min(optional, max(sum(1 for each in parameters if each.default) for parameters in lists))

        # The stream is left out with any argument before it. Only a null one then leads to the call's own stream.
        types = [param.type for param in params]
        if _STREAM in types:
            position = types.index(_STREAM)
            defaults = ["".join(parameters[position].default) for parameters in lists if parameters[position].default]
            if not defaults or not all(map(_NULL_STREAM.fullmatch, defaults)):
                optional = min(optional, len(params) - position - 1)
        return optional

    def defaults_of_overload(self, instance: Instance) -> int:
        """Return how many default arguments the overload has that is declared just as the instance's signature."""
        [signature] = instance.signature
        most = 0
        for declaration in self._declarations(instance):
            parameters = declaration.parsed.parameters
            if tokens(",".join(" ".join(parameter.type) for parameter in parameters)) == tokens(signature):
                most = max(most, sum(1 for parameter in parameters if parameter.default))
        return most

    def _declarations(self, instance: Instance) -> list[SourceDeclaration]:
        return self._find(bare_name(instance.expression), instance.launcher)
