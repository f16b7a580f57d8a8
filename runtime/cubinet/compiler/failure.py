"""A compiler's complaint, and how it is put to the user: with their file names, variant and manifest line."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Sequence

from ..base import CompileError
from ..model import Arch, Variant
from .probes.unit import DEFINES, UNIT, Instance, instances_on
from .shards import Shard
from .sources.snapshot import FORCED, Snapshot

_LOG_LIMIT = 20_000
_HINTS = {
    r"cannot deduce \"auto\"|cannot determine which instance|more than one instance": (
        "{} is not one function: check its template arguments, or if it is overloaded, pick one with 'signature'"
    ),
    rf"{UNIT}\(\d+\): error: identifier .* is undefined\n": (
        "names in {} are looked up from the global namespace, after the source and what it includes"
    ),
    rf"{UNIT}.* is undefined in device code": "{} must be declared __global__, or be listed under 'launchers'",
    r'(?s)\A(?:(?!: error).)*: error: no instance of function template "cubinet_signature"': "{} is not a function",
    r"Undefined reference to|Unresolved extern": (
        "{} uses a device function or variable that its source only declares; list the file that has it under 'link'"
    ),
    r"requires separate compilation|calling a __global__ function.*from a __global__": "add -rdc=true to 'options'",
    r"No such file or directory|(?:cannot|could not) open source file": (
        "add the header's folder to 'include_dirs'; if a macro computes the #include, list the file in 'headers'"
    ),
}


class Rejected(Exception):
    """The compiler refused the code. Unlike after a signal or an I/O error, a smaller unit may pass."""

    def __init__(self, log: str, instance: int | None = None, general: bool = False) -> None:
        super().__init__(log, instance, general)
        self.log = log
        self.instance = instance  # the one that the log points to
        self.general = general  # the source itself is wrong, whatever is instantiated

    @classmethod
    def by_front_end(cls, log: str, unit: str, instances: Sequence[Instance]) -> Rejected:
        """The log gives a line of the unit, or for a template's body, only its arguments."""
        errors = log[log.rfind("\n", 0, max(0, log.find(" error"))) + 1 :]
        lines = [int(a or b) for a, b in re.findall(rf"{UNIT}\((\d+)\)|at line (\d+) of \S*{UNIT}", errors)]
        suspects = instances_on(lines, unit, len(instances))
        numbers = {instance.expression.partition("<")[2].replace(" ", ""): at for at, instance in enumerate(instances)}
        for arguments in re.findall(r'\[with ([^\n]*)\]"', errors):
            spelled = re.sub(r"\w+=| ", "", arguments) + ">"
            suspects += [numbers[spelled]] if spelled in numbers else []
        return cls(log, next(iter(suspects), None), general=not suspects and "detected during" not in errors)


def with_user_paths(log: str, snapshot: Snapshot, manifest: str | None = None) -> str:
    """`log` with the user's names for the staged files."""

    def place(match: re.Match[str]) -> str:
        text = match[0]
        for end in range(len(text), 0, -1):  # a name can hold any character, so try the longest first
            if text[end : end + 1] in "():,\"' " and (name := posixpath.normpath(text[:end])) in snapshot.files:
                return snapshot.place(name) + re.sub(staged, place, text[end:])
        return text

    staged = r"(?<![\w/.-])\d+/[^\n]{1,300}"
    log = re.sub(staged, place, log)
    where = manifest or "<generated>"
    log = re.sub(
        rf"(at line \d+ of )?(?<![^\s\"])[^\s\"]*(?:{UNIT}|{DEFINES}|{FORCED}|cubinet_linked\d+\.cu)(\(\d+\)|(:\d+)+)?",
        lambda m: f"at {where}" if m[1] else where,
        log,
    )
    log = re.sub(r"(?m)^\S.*\"cubinet_(signature|export)\".*\n(?:\s.*\n)*", "", log)  # which only follow from another
    log = re.sub(r"(?m)^\s.*\bcubinet_[a-z].*\n(\s*\^\n)?", "", log)
    log = re.sub(r"(?m)^\d+ errors? detected in the compilation of .*\n?", "", log)
    return "\n\n".join(dict.fromkeys(log.split("\n\n")))  # a unit names each variant twice


def explain(error: Rejected, shard: Shard, arch: Arch, where: Callable[[Variant], str | None]) -> CompileError:
    """`where` gives the manifest line of a variant, if it has one."""
    variant = shard.variants[error.instance or 0][0]
    log = with_user_paths(head := error.log[:_LOG_LIMIT], shard.job.snapshot, where(variant)).strip()
    if len(error.log) > _LOG_LIMIT:
        log += f"\n[... {len(error.log) - _LOG_LIMIT:,} more characters]"
    expression = shard.job.instances[error.instance or 0].expression
    hints = [hint.format(expression) for pattern, hint in _HINTS.items() if re.search(pattern, head)]
    if error.general and re.search(r"/include/\S*\(\d+\): error", head):
        hints += [
            f"the define {name} also applies to CUDA's own headers, which may use that name; rename it"
            for name, _ in shard.job.defines
            if len(name) <= 2 or not name.isupper()
        ]
    prefix = f"{place}: " if (place := where(variant)) else ""
    return CompileError(
        "\n".join([f"{prefix}cannot compile {variant} for {arch}:", log, *(f"hint: {h}" for h in hints)])
    )
