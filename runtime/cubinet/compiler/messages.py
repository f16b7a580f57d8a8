"""Puts a compiler's log to the user: with their own file names, their variant, their manifest's line, and a hint."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable

from ..base import CompileError
from ..model import Arch, Variant
from .failure import Rejected
from .job import Job
from .probes.unit import DEFINES, UNIT
from .shards import Shard
from .sources.snapshot import FORCED, Snapshot

_LOG_LIMIT = 20_000  # characters

# A pattern in a log, and the advice that goes with it, in which {} stands for the function.
_HINTS = {
    r"cannot deduce \"auto\"|cannot determine which instance|more than one instance": (
        "{} is not one function: check its template arguments, or if it is overloaded, pick one with 'signature'"
    ),
    rf"{UNIT}\(\d+\): error: identifier .* is undefined\n": (
        "names in {} are looked up from the global namespace, after the source and what it includes"
    ),
    rf"{UNIT}.* is undefined in device code": "{} must be declared __global__, or be listed under 'launchers'",
    # This one counts only as the log's first error.
    r'(?s)\A(?:(?!: error).)*: error: no instance of function template "cubinet_signature"': "{} is not a function",
    r"Undefined reference to|Unresolved extern": (
        "{} uses a device function or variable that its source only declares; list the file that has it under 'link'"
    ),
    r"requires separate compilation|calling a __global__ function.*from a __global__": "add -rdc=true to 'options'",
    r"No such file or directory|(?:cannot|could not) open source file": (
        "add the header's folder to 'include_dirs'; if a macro computes the #include, list the file in 'headers'"
    ),
}
_ERROR_IN_TOOLKIT = re.compile(r"/include/\S*\(\d+\): error")

_STAGED_NAME = re.compile(r"(?<![\w/.-])\d+/[^\n]{1,300}")  # from what may be `0/k.cu` to the end of its line
_AFTER_A_NAME = "():,\"' "
_GENERATED_PLACE = re.compile(  # as in `cubinet_unit.cu(12)` and `at line 12 of cubinet_unit.cu`
    rf"(?P<at_line>at line \d+ of )?(?<![^\s\"])[^\s\"]*(?:{UNIT}|{DEFINES}|{FORCED}|cubinet_linked\w+\.c(?:u|pp))"
    r"(\(\d+\)|(:\d+)+)?"
)
_NOISE = [
    re.compile(r"(?m)^\S.*\"cubinet_(signature|export)\".*\n(?:\s.*\n)*"),  # errors that only follow from another
    re.compile(r"(?m)^\s.*\bcubinet_[a-z].*\n(\s*\^\n)?"),  # a quoted line of generated code, and its caret
    re.compile(r"(?m)^\d+ errors? detected in the compilation of .*\n?"),
]


def explain(error: Rejected, shard: Shard, arch: Arch, where: Callable[[Variant], str | None]) -> CompileError:
    """Return the error to show for a rejection. `where` gives the manifest line of a variant, if it has one."""
    index = error.instance or 0
    variant = shard.variants[index][0]
    place = where(variant)
    log = error.log[:_LOG_LIMIT]

    heading = f"cannot compile {variant} for {arch}:"
    if place:
        heading = f"{place}: {heading}"
    lines = [heading, with_user_paths(log, shard.job.snapshot, place).strip()]
    if len(error.log) > _LOG_LIMIT:
        lines.append(f"[... {len(error.log) - _LOG_LIMIT:,} more characters]")

    function = shard.job.instances[index].expression
    hints = [hint.format(function) for pattern, hint in _HINTS.items() if re.search(pattern, log)]
    if error.general and _ERROR_IN_TOOLKIT.search(log):
        hints += _hints_about_defines(shard.job)
    return CompileError("\n".join([*lines, *(f"hint: {hint}" for hint in hints)]))


def with_user_paths(log: str, snapshot: Snapshot, manifest: str | None = None) -> str:
    """Return `log` with the user's names for the staged files, and the `manifest`'s line for the generated ones."""
    place = manifest or "<generated>"
    log = _rename_staged(log, snapshot)
    log = _GENERATED_PLACE.sub(lambda match: f"at {place}" if match["at_line"] else place, log)
    for pattern in _NOISE:
        log = pattern.sub("", log)
    # A unit names each variant twice, so the same message can come twice.
    messages = dict.fromkeys(log.split("\n\n"))
    return "\n\n".join(messages)


def _rename_staged(log: str, snapshot: Snapshot) -> str:
    """Replace the name of each of the snapshot's files."""

    def rename(match: re.Match[str]) -> str:
        text = match[0]
        for end in range(len(text), 0, -1):  # a name can hold any character, so try the longest first
            if end == len(text) or text[end] in _AFTER_A_NAME:
                name = posixpath.normpath(text[:end])
                if name in snapshot.files:
                    return snapshot.place(name) + _rename_staged(text[end:], snapshot)
        return text

    return _STAGED_NAME.sub(rename, log)


def _hints_about_defines(job: Job) -> list[str]:
    """Return a hint for each define whose name is short, or not in capitals, and so may be a name in a header."""
    return [
        f"the define {name} also applies to CUDA's own headers, which may use that name; rename it"
        for name, _ in job.defines
        if len(name) <= 2 or not name.isupper()
    ]
