"""What nvcc, NVRTC and a farm have in common: they turn a job into compiled shards."""

from __future__ import annotations

from typing import Literal, NamedTuple, Protocol

from ..base import record_key
from ..model import Arch
from ..store import CompiledShard
from .options import effective_options, links_device_code
from .snapshot import Snapshot
from .toolchain import Runner
from .unit import Instance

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
        return bool(self.snapshot.linked) or links_device_code(self.options)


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


def fields_for(compiler: Compiler, job: Job) -> list[tuple[str, str]]:
    """All of `compiler` that decides what it makes of `job`."""
    stages: dict[Stage, bool] = {"host": job.instances[0].launcher, "link": job.links}
    return compiler.fields + [field for stage in stages if stages[stage] for field in compiler.stage_fields(stage)]


def fingerprint_of(compiler: Compiler, launcher: bool = False) -> str:
    """Its kind, a space, and a digest that tells it from every other compiler of kernels, or of launchers."""
    fields = compiler.fields + (compiler.host_fields() if launcher else [])
    return f"{compiler.kind} {record_key(f'toolchain {RECIPE}', fields)}"
