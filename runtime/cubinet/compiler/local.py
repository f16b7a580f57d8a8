"""`Nvcc`, the compiler on this machine. It picks the recipe for a job, and runs it in a new work folder.

Each recipe is imported when a job first needs it. Most builds use one, and a build with nothing to do uses none.
"""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..base import CompileError, debug
from ..model import HOST_ARCH, Arch, EncodedImage
from ..store import CompiledShard, LocalStore
from .extension.job import SourceJob
from .failure import Rejected
from .halving import compile_halving
from .host.job import HostJob
from .job import RECIPE, Job, Stage
from .nvcc.audit import HeadersChanged
from .toolchain import Fingerprint, Runner, Toolchain, Workspace

if TYPE_CHECKING:
    from .extension.left_out import Use
    from .extension.link import ObjectFile
    from .host.library import HostLibraries

_ATTEMPTS = 4  # at one unit, while an installer is still changing the toolchain's headers


class _Recipe(NamedTuple):
    """How to compile one kind of job, and how to run only the preprocessor's part of that."""

    compile: Callable[[Workspace, Job, list[Arch]], list[CompiledShard]]
    preprocess: Callable[[Workspace, Job, Arch, Collection[str] | None], tuple[str, str]]


class Nvcc:
    """A `Compiler` that runs a toolchain's programs on this machine. It serves one build, or one round of misses.

    With `afresh` it takes no step of a host library from the store, and leaves none there.
    """

    kind = "nvcc"

    def __init__(self, toolchain: Toolchain, afresh: bool = False) -> None:
        self._afresh = afresh
        self._libraries: HostLibraries | None = None
        self._lock = threading.Lock()
        self.toolchain = toolchain
        self.fields = toolchain.fields
        self.headers = toolchain.headers

    def __str__(self) -> str:
        return str(self.toolchain)

    @property
    def summary(self) -> dict[str, str]:
        """What a bundle records of the compiler that built it."""
        return {"recipe": RECIPE, **self.toolchain.summary}

    def stage_fields(self, stage: Stage) -> list[tuple[str, str]]:
        """Return what a job with this stage adds to `fields`."""
        return self._host_fields if stage == "host" else self._link_fields

    @functools.cached_property
    def _host_fields(self) -> list[tuple[str, str]]:
        from .host.programs import host_programs, runtime_digest

        programs = host_programs(self.toolchain, LocalStore())
        return [("host runtime", runtime_digest()), ("linker", _digest_of(programs))]

    @functools.cached_property
    def _link_fields(self) -> list[tuple[str, str]]:
        from .nvcc.link import link_files

        return [("device linker", _digest_of(list(link_files(self.toolchain).values())))]

    def capabilities(self) -> list[int]:
        """Return the GPUs that it knows."""
        return self.toolchain.capabilities

    def least_driver(self, arch: Arch) -> int:
        """Return the oldest driver that takes its code for `arch`, when no option asks for a newer one."""
        return self.toolchain.least_driver(arch)

    def require(self, arch: Arch) -> None:
        """Raise `ToolchainError` unless it can compile for `arch`."""
        if not arch.is_host:
            self.toolchain.require(arch)

    def compile(self, job: Job, archs: list[Arch], runner: Runner) -> list[CompiledShard]:
        """Return a result for each of `archs`, or raise `Rejected`."""
        shards = compile_halving(functools.partial(self._compile_unit, runner), job, archs)
        if all(len(shard.parts) == 1 for shard in shards):
            return shards
        # It was halved, so no run has preprocessed the whole unit, which is what a later build will compare.
        digest, _ = self.preprocess(job, archs[0].virtual, runner)
        return [shard._replace(preprocessed_digest=digest) for shard in shards]

    def preprocess(
        self, job: Job, virtual: Arch, runner: Runner, earlier: Collection[str] | None = None
    ) -> tuple[str, str]:
        """Return the `preprocessed_digest` that `compile` would give, or "", and the preprocessor's warnings.

        With `earlier`, it may also return "" in place of any digest but those.
        """
        with self._workspace(runner) as work, debug.phase(f"preprocessor, {virtual}"):
            with contextlib.suppress(HeadersChanged):
                return self._recipe(job).preprocess(work, job, virtual, earlier)
            return "", ""

    def link(self, name: str, objects: list[ObjectFile], runtime: bytes, runner: Runner) -> EncodedImage:
        """Return the image that holds the library of the extension `name`. Raise `CompileError`."""
        from .extension.link import link_extension
        from .extension.stages import host_image

        with self._workspace(runner) as work, debug.phase(f"link, {name}"):
            return host_image(name, HOST_ARCH, link_extension(work, name, objects, runtime))

    def left_out(self, job: SourceJob, runner: Runner) -> list[Use]:
        """Return a source's uses of what cubinet leaves out. There are none to tell if it cannot be preprocessed."""
        from .extension.left_out import may_have_uses, uses_in
        from .extension.stages import stage_source

        if not may_have_uses(job.snapshot):
            return []
        with self._workspace(runner) as work:
            compiler = stage_source(self._host_libraries().cache, work, job)
            try:
                text = compiler.preprocessed(job.unit_file, job.library.lead if job.library else HOST_ARCH)
            except Rejected:
                return []
        return list(uses_in(text, job.snapshot))

    def _recipe(self, job: Job) -> _Recipe:
        """Return the stages for this kind of job."""
        if not isinstance(job, HostJob):
            from .nvcc.stages import run_preprocessor, run_stages

            return _Recipe(run_stages, run_preprocessor)
        libraries = self._host_libraries()
        if isinstance(job, SourceJob):
            from .extension.stages import never_reuse, run_source_stages

            return _Recipe(functools.partial(run_source_stages, libraries.cache), never_reuse)
        from .host.stages import run_host_preprocessor, run_host_stages

        return _Recipe(
            functools.partial(run_host_stages, libraries), functools.partial(run_host_preprocessor, libraries)
        )

    def _host_libraries(self) -> HostLibraries:
        from .host.cache import StepCache
        from .host.library import HostLibraries

        with self._lock:
            if self._libraries is None:
                store = None if self._afresh or "force-recomp" in debug.flags else LocalStore()
                fields = [("recipe", RECIPE), *self.fields, *self._host_fields]
                self._libraries = HostLibraries(self.toolchain, StepCache(store, fields, self.headers))
        return self._libraries

    def _compile_unit(self, runner: Runner, job: Job, archs: list[Arch]) -> list[CompiledShard]:
        """Compile a job as one unit, and start again if a header changes meanwhile."""
        for _ in range(_ATTEMPTS):
            with self._workspace(runner) as work, contextlib.suppress(HeadersChanged):
                return self._recipe(job).compile(work, job, archs)
            if self._libraries:
                self._libraries.cache.recent.forget()
        raise CompileError("the toolkit's or the system's headers keep changing; try again once they are installed")

    @contextlib.contextmanager
    def _workspace(self, runner: Runner) -> Iterator[Workspace]:
        with self.toolchain.workspace() as folder:
            yield Workspace(self.toolchain, runner, Path(folder))


def _digest_of(files: list[str]) -> str:
    return Fingerprint(LocalStore(), files).programs
