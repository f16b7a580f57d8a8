"""What nvcc, NVRTC and a farm have in common: they turn a job into compiled shards."""

from __future__ import annotations

from typing import Literal, NamedTuple, Protocol

from ..base import record_key
from ..model import Arch
from ..store import CompiledShard
from .options.parser import effective_options, links_device_code
from .probes.unit import Instance
from .sources.snapshot import Snapshot
from .toolchain import Runner

RECIPE = "2"  # raise it whenever the same job would give other bytes; a test holds this
MODE_OPTIONS = {"release": [], "lineinfo": ["-lineinfo"], "debug": ["-G"]}
Stage = Literal["host", "link"]  # those that only some jobs have


class Job(NamedTuple):
    """All that a compile needs, beside a toolchain and a target."""

    snapshot: Snapshot
    defines: tuple[tuple[str, str], ...]
    options: tuple[str, ...]
    mode: str
    instances: tuple[Instance, ...]

    @property
    def compiler_options(self) -> list[str]:
        """The mode's options and the entry's, together. -dlto is a stage, and is not passed on."""
        words = effective_options([*MODE_OPTIONS[self.mode], *self.options, *["-rdc=true"] * self.links])
        return [word for word in words if word != "-dlto"]

    @property
    def links(self) -> bool:
        return _links(self.snapshot, self.options)

    @property
    def stages(self) -> tuple[Stage, ...]:
        return stages_of(self.instances[0].launcher, self.snapshot, self.options)


class Compiler(Protocol):
    """`str` gives its name and version, for messages."""

    kind: str  # "nvcc" or "nvrtc"
    fields: list[tuple[str, str]]  # its part of an image key's record
    headers: str | None  # the folder of the toolkit's headers, if its images record which they read

    def stage_fields(self, stage: Stage) -> list[tuple[str, str]]:
        """What it adds to that for a job with this stage."""

    def require(self, arch: Arch) -> None:
        """Raises `ToolchainError` unless it can compile for `arch`."""

    def compile(self, job: Job, archs: list[Arch], runner: Runner) -> list[CompiledShard]:
        """One result for each target. They share a virtual architecture. Raises `Rejected` if the code is at fault."""


def stages_of(launcher: bool, snapshot: Snapshot, options: tuple[str, ...]) -> tuple[Stage, ...]:
    """Those of the optional stages that such a job has."""
    stages: dict[Stage, bool] = {"host": launcher, "link": _links(snapshot, options)}
    return tuple(stage for stage in stages if stages[stage])


def _links(snapshot: Snapshot, options: tuple[str, ...]) -> bool:
    return bool(snapshot.linked) or links_device_code(options)


def _fields(compiler: Compiler, stages: tuple[Stage, ...]) -> list[tuple[str, str]]:
    return compiler.fields + [field for stage in stages for field in compiler.stage_fields(stage)]


def compiler_fields(compiler: Compiler, job: Job) -> list[tuple[str, str]]:
    """All of `compiler` that decides what it makes of `job`."""
    return _fields(compiler, job.stages)


def fingerprint_of(compiler: Compiler, stages: tuple[Stage, ...] = ()) -> str:
    """Its kind, a space, and a digest that tells it from every other compiler of jobs with these stages."""
    return f"{compiler.kind} {record_key(f'toolchain {RECIPE}', _fields(compiler, stages))}"
