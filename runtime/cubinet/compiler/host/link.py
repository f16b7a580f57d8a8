"""Links a host library from its units' object files and cubinet's own small CUDA runtime."""

from __future__ import annotations

import re
from typing import NamedTuple

from ...base import CompileError
from ...cxx import demangled
from ..failure import Rejected
from ..toolchain import Workspace
from .flags import LINK_OPTIONS
from .reach import Reach
from .runtime_object import RUNTIME_FOLDER, RUNTIME_OBJECT, wrapped_functions

MERGED_OBJECT = "cubinet_host.o"  # all the user's code; runtime/object.ld names it
_SHARED_OBJECT = "cubinet_host.so"

UNDEFINED = re.compile(r"(?m)undefined references? to (?:hidden symbol )?[`'](.*?)'|hidden symbol [`'](.*)' isn't")
DEFINED_TWICE = re.compile(r"multiple definition of [`'](.*?)'")
CUDA_CALL = re.compile(r"(__cuda|cuda|cu)[A-Z]\w*")
CALL_SUFFIX = re.compile(r"(_v\d)?(_ptsz|_ptds)?$")  # which the toolkit's macros add
OPENMP_CALL = re.compile(r"(GOMP|omp|__kmpc)_\w+")
_SANITIZER_CALL = re.compile(r"__(asan|tsan|ubsan|lsan|sanitizer|gcov)_\w+")


class LinkedLibrary(NamedTuple):
    """What the linker gives."""

    data: bytes
    reach: Reach  # of `MERGED_OBJECT`, which stays in the work folder
    warnings: str


def link_library(work: Workspace, objects: list[bytes], runtime: bytes) -> LinkedLibrary:
    """Link a shared object. If something is undefined, raise `Rejected` with a fault for each launcher that needs it.

    The linker drops what no launcher reaches before it looks for what is undefined, so a source may hold other code
    that calls any library.
    """
    reach = Reach(_merge_objects(work, objects))
    data, log = run_linker(work, [MERGED_OBJECT], runtime)
    if data:
        return LinkedLibrary(data, reach, log)

    missing = {name or hidden_name for name, hidden_name in UNDEFINED.findall(log)}
    if not missing:
        raise CompileError("interrupted" if work.runner.cancelled else f"the linker failed:\n{log}".strip())
    raise _rejection(missing, reach)


def run_linker(work: Workspace, files: list[str], runtime: bytes) -> tuple[bytes | None, str]:
    """Link some object files in the work folder with the runtime. Return the shared object or None, and the log."""
    (work.folder / RUNTIME_OBJECT).write_bytes(runtime)
    command = [work.toolchain.host, *LINK_OPTIONS.split(), f"-Wl,-T,{RUNTIME_FOLDER}/object.ld"]
    command += [f"-Wl,--wrap={name}" for name in wrapped_functions(runtime)]
    command += [*files, RUNTIME_OBJECT, "-lstdc++", "-lm", "-ldl", "-o", _SHARED_OBJECT]
    status, log = work.runner.run(command, str(work.folder), work.toolchain.environment)
    if status:
        return None, log
    return (work.folder / _SHARED_OBJECT).read_bytes(), log


def _merge_objects(work: Workspace, objects: list[bytes]) -> bytes:
    """Write `MERGED_OBJECT`, which is all that `Reach` and the linker script expect, and return its content."""
    if len(objects) == 1:
        (work.folder / MERGED_OBJECT).write_bytes(objects[0])
        return objects[0]
    names = [f"cubinet_part{index}.o" for index in range(len(objects))]
    for name, data in zip(names, objects, strict=True):
        (work.folder / name).write_bytes(data)
    # With --unique, two units' statics of one name keep sections of their own.
    options = ["-r", "-nostdlib", "-fuse-ld=bfd", "-Wl,-S,--unique"]
    status, log = work.run(work.toolchain.host, *options, *names, "-o", MERGED_OBJECT)
    if status:
        errors = [
            f"error: {name} is defined twice among the source and the files under 'link'; "
            "keep one definition, or make it inline or static\n"
            for name in dict.fromkeys(map(demangled, DEFINED_TWICE.findall(log)))
        ]
        raise Rejected("".join(errors) or log, general=True, is_late=True)
    return (work.folder / MERGED_OBJECT).read_bytes()


def _rejection(missing: set[str], reach: Reach) -> Rejected:
    """Return the rejection for some undefined symbols. What a static initialiser needs is the whole source's fault."""
    faults = {}
    for entry_point, names in reach.undefined_symbols().items():
        if names & missing:
            faults[entry_point] = _errors(names & missing)
    general = not faults or bool(missing & reach.undefined_at_start())
    return Rejected(_errors(missing), min(faults, default=None), general, faults, is_late=True)


def _errors(symbols: set[str]) -> str:
    """Return a line for each symbol. Several can have the same cause, which is then said once."""
    reasons = dict.fromkeys(_why_missing(name) for name in sorted(map(demangled, symbols)))
    return "\n".join(f"error: {reason}" for reason in reasons)


def _why_missing(name: str) -> str:
    """Say what it means that the linker found no `name`, and what to do."""
    if name == "__cudaInitModule":
        return (
            "the launcher's host code uses a __managed__ variable, which cubinet's runtime lacks; "
            "use cudaMallocManaged, or a __device__ variable and cudaMemcpyToSymbol"
        )
    if CUDA_CALL.fullmatch(name):
        call = CALL_SUFFIX.sub("", name)
        return f"the launcher uses {call}, a CUDA call that cubinet's runtime lacks; make that call from Python instead"
    if OPENMP_CALL.fullmatch(name):
        return (
            "the launcher uses OpenMP, whose library it cannot link; remove -fopenmp from 'options', which makes its "
            "loops serial, and put any call such as omp_get_thread_num behind #ifdef _OPENMP"
        )
    if _SANITIZER_CALL.fullmatch(name):
        return "the launcher is instrumented for a library that it cannot link; remove -fsanitize or -fprofile-arcs"
    return (
        f"the launcher uses {name}, which its source does not define; "
        "a launcher cannot link another library, so list the file that has it under 'link', or leave the call out"
    )
