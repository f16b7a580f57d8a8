"""nvcc as a `Compiler`. `stages` has the recipe."""

from __future__ import annotations

import contextlib
import functools
from pathlib import Path

from ...base import CompileError, debug
from ...model import Arch
from ...store import CompiledShard, LocalStore
from ..halving import compile_halving
from ..host.compiler import host_programs, runtime_digest
from ..job import RECIPE, Job, Stage
from ..options.parser import parse_options
from ..toolchain import Fingerprint, Runner, Toolchain, Workspace
from .audit import Unsettled
from .link import link_files
from .stages import preprocess, run_stages

_ATTEMPTS = 4


class Nvcc:
    """Compiles on this machine."""

    kind = "nvcc"

    def __init__(self, toolchain: Toolchain) -> None:
        self.toolchain, self.fields, self.headers = toolchain, toolchain.fields, toolchain.headers

    def __str__(self) -> str:
        return str(self.toolchain)

    @property
    def summary(self) -> dict[str, str]:
        """What a bundle records of the compiler that built it."""
        return {"recipe": RECIPE, **self.toolchain.summary}

    def stage_fields(self, stage: Stage) -> list[tuple[str, str]]:
        return self._host_fields if stage == "host" else self._link_fields

    @functools.cached_property
    def _host_fields(self) -> list[tuple[str, str]]:
        return [("host runtime", runtime_digest()), ("linker", _digest(host_programs(self.toolchain, LocalStore())))]

    @functools.cached_property
    def _link_fields(self) -> list[tuple[str, str]]:
        return [("device linker", _digest(list(link_files(self.toolchain).values())))]

    def capabilities(self) -> list[int]:
        """The GPUs that it knows."""
        return self.toolchain.capabilities

    def least_driver(self, arch: Arch) -> int:
        return self.toolchain.least_driver(arch, ())

    def require(self, arch: Arch) -> None:
        self.toolchain.require(arch)

    def compile(self, job: Job, archs: list[Arch], runner: Runner) -> list[CompiledShard]:
        _check_options(job)

        def compile_unit(part: Job, targets: list[Arch]) -> list[CompiledShard]:
            for _ in range(_ATTEMPTS):
                with self.toolchain.workspace() as folder, contextlib.suppress(Unsettled):
                    return run_stages(Workspace(self.toolchain, runner, Path(folder)), part, targets)
            raise CompileError("the toolkit's or the system's headers keep changing; try again once they are installed")

        results = compile_halving(compile_unit, job, archs)
        if any(len(one.parts) > 1 for one in results):  # no run took the whole unit, whose gist covers its halves
            preprocessed_digest = self.preprocess(job, archs[0].virtual, runner)[0]
            return [one._replace(preprocessed_digest=preprocessed_digest) for one in results]
        return results

    def preprocess(self, job: Job, virtual: Arch, runner: Runner) -> tuple[str, str]:
        """The gist that `compile` would give, if any, and the preprocessor's warnings."""
        _check_options(job)
        with self.toolchain.workspace() as folder, debug.phase(f"preprocessor, {virtual}"):
            return preprocess(Workspace(self.toolchain, runner, Path(folder)), job, virtual)


def _check_options(job: Job) -> None:
    if parse_options(job.options).words != job.options:  # a bundle's options are checked nowhere else
        raise CompileError(f"cannot pass on the options {job.options!r}")


def _digest(programs: list[str]) -> str:
    return Fingerprint(LocalStore(), programs, [], []).digests["programs"]
