"""A job, which is all that a compile needs, and the protocol of what compiles one: nvcc, NVRTC or a farm."""

from __future__ import annotations

import re
from typing import ClassVar, Literal, NamedTuple, Protocol

from ..base import record_key
from ..model import Arch
from ..store import CompiledShard
from .instances import Instance
from .options.record import CompileOptions, compile_options
from .probes.unit import defines_text, unit_text
from .sources import special_functions
from .sources.snapshot import Snapshot
from .toolchain import Runner

RECIPE = "3"  # raise it whenever the same job would give other bytes; tests/compiler/test_version.py holds this

_STANDARD_OPTION = re.compile(r"-std(?!\s*:)")

# A stage that only some jobs have. It runs programs of its own, which are in the keys of those jobs alone.
Stage = Literal["host", "link"]


class Library(NamedTuple):
    """What all the targets of a `HostJob` have in common. They share one host library."""

    targets: tuple[Arch, ...]  # their virtual architectures
    lead: Arch  # the one whose launch stubs the library has; nvcc takes the newest
    elsewhere: tuple[Instance, ...] = ()  # the library's instances that only other targets have


class _JobFields(NamedTuple):
    """The fields of `Job`. They stand apart because a named tuple can have no class variables."""

    snapshot: Snapshot
    defines: tuple[tuple[str, str], ...]
    options: tuple[str, ...]  # as the entry stores them
    mode: str
    instances: tuple[Instance, ...]
    library: Library | None = None  # only for a `HostJob`; without it, the job's one target is all


class Job(_JobFields):
    """All that a compile of some kernels needs, beside a toolchain and a target. Host code has a `HostJob`."""

    kind: ClassVar[str] = "kernels"
    relative_cost: ClassVar[int] = 1  # of compiling one instance

    @property
    def compile_options(self) -> CompileOptions:
        """The entry's options, parsed, with what the mode and any linked files add. Raises `CompileError`."""
        options = compile_options(self.options).in_mode(self.mode)
        return options._replace(relocatable=options.links or bool(self.device_files))

    @property
    def stages(self) -> tuple[Stage, ...]:
        """The optional stages that this job has."""
        if self.device_files or compile_options(self.options).links:
            return ("link",)
        return ()

    @property
    def device_files(self) -> list[str]:
        """The files whose device code is compiled apart, and linked with the main unit's."""
        return list(self.snapshot.linked)

    def prelude(self) -> str:
        """Return the macros that come before all else."""
        return defines_text(self.defines)

    def mentions(self) -> special_functions.Mentions:
        """Return what the job's sources, defines, options and instances could spell of the standard library."""
        generated = [defines_text(self.defines), *(_STANDARD_OPTION.sub("", word) for word in self.options)]
        for instance in self.instances:
            generated += [instance.expression, *instance.signature, *instance.globals]
            generated += [text for _, text in (*instance.bindings, *instance.constants)]
        return special_functions.mentions_of(self.snapshot, ["\n".join(generated)])

    def unit_text(self) -> str:
        """Return the translation unit that holds the job's instances."""
        return unit_text(self.snapshot.mains, self.instances)


class Compiler(Protocol):
    """Turns a job into compiled shards. `str` gives its name and version, for messages."""

    kind: str  # "nvcc" or "nvrtc"
    fields: list[tuple[str, str]]  # its part of an image key's record
    headers: str | None  # the folder of the toolkit's headers, if its images record which they read

    def stage_fields(self, stage: Stage) -> list[tuple[str, str]]:
        """Return what a job with this stage adds to `fields`."""

    def require(self, arch: Arch) -> None:
        """Raise `ToolchainError` unless it can compile for `arch`."""

    def compile(self, job: Job, archs: list[Arch], runner: Runner) -> list[CompiledShard]:
        """Return a result for each of `archs`, which share a virtual architecture.

        Raise `Rejected` if the code is at fault.
        """


def compiler_fields(compiler: Compiler, job: Job) -> list[tuple[str, str]]:
    """Return all of `compiler` that decides what it makes of `job`, as fields of a key."""
    return _fields(compiler, job.stages)


def fingerprint_of(compiler: Compiler, stages: tuple[Stage, ...] = ()) -> str:
    """Return the compiler's kind, a space, and a digest that tells it from every other, for jobs with these stages."""
    key = record_key(f"toolchain {RECIPE}", _fields(compiler, stages))
    return f"{compiler.kind} {key}"


def _fields(compiler: Compiler, stages: tuple[Stage, ...]) -> list[tuple[str, str]]:
    fields = list(compiler.fields)
    for stage in stages:
        fields += compiler.stage_fields(stage)
    return fields
