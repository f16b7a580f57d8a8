"""Finds the variables in a library's host code, who uses each, and whether anything can write it.

Two libraries would each have their own copy of such a variable. So where several entries use one that is written, they
must come from the same library.
"""

from __future__ import annotations

import collections
import re
from typing import NamedTuple

from ...cxx import demangled
from ..nvcc.preprocessed import project_text
from ..toolchain import Workspace
from .link import MERGED_OBJECT, LinkedLibrary
from .reach import DataSymbol
from .signatures import constant_objects

# What the compiler, CUDA and the standard library keep for themselves. A copy of these changes no result.
# Projects have namespaces called `cuda` and `nv` too, so only the toolkit's parts of those are here.
_NOT_THE_PROJECTS = re.compile(
    r"(std|__gnu_cxx|cub|thrust|cuda::(std|__\w+)|nv::target|nvtx\d*)::"
    r"|nvtx|__(nv|cuda|fat|device_stub|wrapper|dso|sti_)|cubinet_|DW\.ref\."
    r"|(guard variable|vtable|typeinfo|TLS init function|reference temporary)\b|__tls_guard"
)
# The same in a mangled name, since one as long as a CUTLASS kernel's cannot be demangled.
_NOT_THE_PROJECTS_SYMBOL = re.compile(
    r"_Z(GV|Z*(L?\d+__(device_stub|wrapper)_|N?K?St|NK?(9__gnu_cxx|3cub|6thrust|4cuda(3std|\d+__))))"
)
_MUTABLE = re.compile(rb"\bmutable\b")
_RESULT_TYPE = re.compile(r"^[^(<]* ")  # which comes before the name of a function template
# An instruction, and under it the relocation of its operand: "mov 0x0(%rip),%eax" and "  2: R_X86_64_PC32 n-0x4".
_RELOCATED = re.compile(r"(?m)^\s*[0-9a-f]+:\t(?P<instruction>.*)\n\s*(?P<offset>[0-9a-f]+): R_X86_64_PC32\b")
_SECTION = re.compile(r"(?m)^Disassembly of section (.*):$")
# In AT&T syntax the destination comes last. `lea` takes the address, and the others change their source too.
_LOAD = re.compile(r"(?!lea|lock|xchg|xadd|cmpxchg)\S+\s+(\S+,)?0x0\(%rip\),|(cmp|test|push|i?div|i?mul|fld|fild)\w*\s")


class HostVariable(NamedTuple):
    """A variable in host code that is not const."""

    symbol: str
    users: list[int]  # the entry points that can reach it
    is_written: bool  # or it may be, since its address is taken


def host_variables(work: Workspace, library: LinkedLibrary, main_object: bytes, main_text: bytes) -> list[HostVariable]:
    """Return the project's variables that some launcher uses.

    `main_object` has the debug information, and was compiled from the preprocessed `main_text`.
    """
    candidates = [symbol for symbol in library.reach.writable_data() if _is_the_projects(symbol.name)]
    if not candidates:
        return []
    counts = collections.Counter(_plain_name(symbol.name) for symbol in candidates)
    names = {name for name, count in counts.items() if count == 1}  # else one may be another unit's, and not const
    constants = constant_objects(main_object, names, bool(_MUTABLE.search(project_text(main_text))))
    candidates = [symbol for symbol in candidates if _plain_name(symbol.name) not in constants]
    loads = _loads(work, candidates)

    # An initialiser can leave in one variable a pointer to any other that it reaches, or to a function that uses one.
    indirect_users = {user for symbol in candidates if symbol.is_initialised for user in symbol.users}
    variables = []
    for symbol in candidates:
        users = sorted(indirect_users) if symbol.is_initialised else symbol.users
        variables.append(HostVariable(symbol.name, users, is_written=not symbol.mentions <= loads))
    return variables


def _plain_name(symbol: str) -> str:
    return demangled(symbol).replace("[abi:cxx11]", "")


def _is_the_projects(symbol: str) -> bool:
    if _NOT_THE_PROJECTS_SYMBOL.match(symbol):
        return False
    name = _plain_name(symbol)
    return not _NOT_THE_PROJECTS.match(name) and not _NOT_THE_PROJECTS.match(_RESULT_TYPE.sub("", name))


def _loads(work: Workspace, variables: list[DataSymbol]) -> set[tuple[str, int]]:
    """Return the places that mention these variables only to read them, each as a section's name and an offset.

    Whatever is not understood counts as a write. That is every place if there is no objdump, or on another processor.
    """
    sections = sorted({section for variable in variables for section, _ in variable.mentions})
    work.write("objdump.rsp", " ".join(f"--section={name}" for name in sections))
    command = ["env", "objdump", "--disassemble", "--reloc", "--no-show-raw-insn", "@objdump.rsp", MERGED_OBJECT]
    _, listing = work.runner.run(command, str(work.folder), work.toolchain.environment)
    _, *parts = _SECTION.split(listing)
    loads = set()
    for section, text in zip(parts[::2], parts[1::2], strict=True):
        for match in _RELOCATED.finditer(text):
            if _LOAD.match(match["instruction"]):
                loads.add((section, int(match["offset"], 16)))
    return loads
