"""Links an extension's object files into its one shared object."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...base import CompileError
from ...cxx import demangled
from ..host.link import CALL_SUFFIX, CUDA_CALL, DEFINED_TWICE, OPENMP_CALL, UNDEFINED, run_linker
from ..host.runtime_object import write_runtime
from ..sources.snapshot import Snapshot
from ..toolchain import Workspace
from .left_out import Use, describe_uses, part_of

_OBJECT = re.compile(r"cubinet_host_(\d+)\.o")  # runtime/object.ld finds the static initialisers by such names
_FUNCTION_NAME = re.compile(r"(\w+)(?:\[abi:\w+\])?(?:<.*>)?(?:\(|$)")


class ObjectFile(NamedTuple):
    """The host code of one source."""

    data: bytes
    snapshot: Snapshot
    source: str  # its name in the snapshot


def link_extension(work: Workspace, name: str, objects: Sequence[ObjectFile], runtime: bytes) -> bytes:
    """Return the shared object of the extension `name`. Raise `CompileError`, with all that is missing."""
    write_runtime(work)
    files = [f"cubinet_host_{index}.o" for index in range(len(objects))]
    for file, object_file in zip(files, objects, strict=True):
        (work.folder / file).write_bytes(object_file.data)
    data, log = run_linker(work, files, runtime)
    if data:
        return data
    if work.runner.cancelled:
        raise CompileError("interrupted")

    uses = list(_undefined(log, objects))
    if uses:
        raise CompileError(describe_uses(name, uses))

    def source_of(match: re.Match[str]) -> str:
        object_file = objects[int(match[1])]
        return object_file.snapshot.place(object_file.source)

    log = DEFINED_TWICE.sub(lambda match: f"multiple definition of '{demangled(match[1])}'", log)
    raise CompileError(f"cannot link {name}:\n{_OBJECT.sub(source_of, log)}".strip())


def _undefined(log: str, objects: Sequence[ObjectFile]) -> Iterator[Use]:
    """Yield each symbol that the linker missed. Its log names an object file before the errors in it."""
    current = objects[-1]
    for line in log.splitlines():
        named = _OBJECT.search(line)
        if named:
            current = objects[int(named[1])]
        for symbol, hidden_symbol in UNDEFINED.findall(line):
            name = demangled(symbol or hidden_symbol)
            if CUDA_CALL.fullmatch(name) or part_of(name):
                name = CALL_SUFFIX.sub("", name)
            yield Use(_part_of_symbol(name), name, _first_mention(name, current))


def _part_of_symbol(name: str) -> str:
    """Return the heading under which an undefined symbol is listed."""
    if name == "__cudaInitModule":
        return "__managed__ variables in host code"
    if CUDA_CALL.fullmatch(name):
        return "CUDA calls that cubinet's runtime lacks"
    if OPENMP_CALL.fullmatch(name):
        return "OpenMP"
    return part_of(name) or "what none of its sources defines (it can link no other library)"


def _first_mention(symbol: str, object_file: ObjectFile) -> str:
    """Return the line of the source that first has the name of `symbol`, or else just the source."""
    snapshot = object_file.snapshot
    place = snapshot.place(object_file.source)
    name = _FUNCTION_NAME.search(symbol)
    text = snapshot.sources.content(snapshot.files[object_file.source].digest).decode("latin-1")
    mention = re.search(rf"\b{name[1]}\b", text) if name else None
    if not mention:
        return place
    line = 1 + text.count("\n", 0, mention.start())
    return f"{place}:{line}"
