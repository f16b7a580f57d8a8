"""A build's images: which ones the stores have, and compiling the rest, here or on a farm."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from cubinet.base import ArgumentError, CompileError, Error, abbreviate, count, digest
from cubinet.compiler import (
    Nvcc,
    Rejected,
    Runner,
    Shard,
    Supplier,
    default_jobs,
    explain,
    look_up,
    obtain,
    plan_shards,
    remember,
    reuse,
    with_user_paths,
)
from cubinet.model import Arch
from cubinet.store import TRANSFERS, CompiledShard, StoredShard, Stores

from .._manifest import Plan
from .checks import check_shadows
from .progress import Progress

if TYPE_CHECKING:
    from .farm import Farm

_FARM_THREADS = 256  # which only wait: every job is queued on the farm at once
_IDLE_SECONDS = 10


class ShardImage:
    """One shard for one target. Its code stays in the store, so that a build's memory does not grow with it."""

    def __init__(self, shard: Shard, arch: Arch, key: str) -> None:
        self.shard, self.arch, self.key = shard, arch, key
        self.origin: str | None = None  # as in `StoredShard`, once it is there
        self.parts: list[tuple[int, str]] = []  # each part's number of instances, and its table's digest
        self.least_driver = 0
        self.dtypes: dict[str, str] = {}
        self.variables: Mapping[str, Sequence[int]] = {}
        self.held: CompiledShard | None = None  # only if the store could not take it

    def __str__(self) -> str:
        return f"{_describe(self.shard)} for {self.arch}"


class Task:
    """The missing images of one shard that share a run of the front end, as sm_80 and compute_80 do."""

    def __init__(self, images: list[ShardImage]) -> None:
        self.images, self.shard = images, images[0].shard
        self.archs = [image.arch for image in images]
        self.lock = threading.Lock()
        self.error: Error | None = None
        self.seconds = 0.0
        self.reused: list[StoredShard] | None = None  # once that has been tried

    def __str__(self) -> str:
        return f"{_describe(self.shard)} for {' and '.join(map(str, self.archs))}"


class Tasks:
    """All the `images` that a plan needs. After `survey`, `pending` has the work that is left, longest first."""

    def __init__(self, plan: Plan, mode: str, stores: Stores, compiler: Nvcc, progress: Progress) -> None:
        self._plan, self._stores, self._compiler, self._progress = plan, stores, compiler, progress
        self.runner = Runner()
        self.images = [
            ShardImage(shard, arch, shard.key(arch, compiler))
            for shard in plan_shards(plan.variants, plan.snapshots.__getitem__, mode)
            for arch in shard.archs
        ]
        self.pending: list[Task] = []
        self._farm: Farm | None = None

    def survey(self, fetch: bool) -> None:
        """Takes what the local store has, and with `fetch`, what the shared one has."""

        def take(image: ShardImage, shared: bool) -> bool:
            if found := look_up(self._stores, image.shard, image.key, shared):
                self._accept(image, found)
            return bool(found)

        missing = [image for image in self.images if not take(image, False)]
        if fetch and missing and self._stores.shared:
            with ThreadPoolExecutor(TRANSFERS, "cubinet-fetch") as pool, self._stores.transferring():
                list(pool.map(take, missing, itertools.repeat(True)))
        groups: dict[tuple[Shard, Arch], list[ShardImage]] = {}
        for image in missing:
            if not image.origin:
                self._compiler.require(image.arch)
                groups.setdefault((image.shard, image.arch.virtual), []).append(image)
        self._progress.total = sum(map(len, groups.values()))
        self.pending = sorted(map(Task, groups.values()), key=lambda task: -task.shard.effort)

    def _accept(self, image: ShardImage, found: StoredShard) -> None:
        compiled = found.compiled
        check_shadows(self._plan, image.shard, compiled.system_headers, self._compiler.headers)
        if found.kept and found.origin != "store":
            remember(self._stores, self._compiler, image.shard, image.arch, compiled.preprocessed_digest)
        image.dtypes, image.variables = compiled.dtypes, compiled.variables
        image.held = None if found.kept else compiled
        image.parts, image.least_driver, image.origin = _parts(compiled), compiled.least_driver, found.origin

    def send_to_farm(self, address: str) -> None:
        """Queues all the work at once, however few threads will wait for it."""
        if self.pending:
            from .farm import Farm

            self._farm = Farm(address, self._compiler, self._stores, self._progress)
            try:
                with self.runner.parallel(self._reuse, self.pending, default_jobs()) as finished:
                    reused = {task for task, future in finished if future.result()}
                for task in (task for task in self.pending if task not in reused):
                    self._farm.queue(task.shard.job, task.archs)
            except BaseException:
                self._farm.close()
                raise

    def run(self, jobs: int, keep_going: bool = False) -> None:
        """Does every task, `jobs` at once."""
        failures: list[Error] = []

        def attempt(task: Task) -> None:
            if keep_going or not failures:
                try:
                    self.do(task)
                except Error as error:
                    failures.append(error)

        try:
            if type(jobs) is not int or jobs < 1:
                raise ArgumentError(f"the number of jobs must be a positive integer, not {jobs!r}")
            with self.runner.parallel(attempt, self.pending, _FARM_THREADS if self._farm else jobs) as finished:
                for _, future in finished:
                    future.result()
            if failures:
                raise _together(failures) if keep_going else failures[0]
        except BaseException:
            self.close()
            raise

    def do(self, task: Task) -> None:
        """Does `task` once, however many threads ask."""
        with task.lock:
            if task.error is None and not all(image.origin for image in task.images):
                start, outcome = time.monotonic(), "failed"
                self._progress.started(str(task))
                try:
                    outcome = self._do(task)
                except Error as error:
                    task.error = error
                finally:
                    task.seconds = time.monotonic() - start
                    self._progress.finished(str(task), len(task.images), f"{outcome} in {task.seconds:.1f} s")
            if task.error:
                raise task.error

    def _do(self, task: Task) -> str:
        results, task.reused = self._reuse(task) or self._obtain(task), None
        for image, found in zip(task.images, results, strict=True):
            self._accept(image, found)
            if found.origin != "store":
                place = self._plan.place(task.shard.variants[0][0])
                self._progress.compiler_warnings(
                    with_user_paths(found.compiled.warnings, task.shard.job.snapshot, place)
                )
        return {"store": "compiled by another process", "reused": "found unchanged"}.get(results[0].origin, "compiled")

    def _reuse(self, task: Task) -> list[StoredShard]:
        if task.reused is None:
            try:
                task.reused = reuse(self._stores, self._compiler, task.shard, task.archs, self.runner)
            except CompileError as error:
                raise CompileError(f"cannot compile {task}: {error}") from None
        return task.reused

    def _obtain(self, task: Task) -> list[StoredShard]:
        supplier = Supplier(self._stores, self._farm or self._compiler, self.runner)
        notice = f"waiting for another process to compile {task}"
        try:
            return obtain(supplier, task.shard, task.archs, waiting=lambda: self._progress.line(notice))
        except Rejected as error:
            raise explain(error, task.shard, task.archs[0], self._plan.place) from None
        except CompileError as error:
            raise CompileError(f"cannot compile {task}: {error}") from None

    def read_back(self, image: ShardImage) -> CompiledShard:
        """The code of a finished image. If the store was trimmed meanwhile, it is compiled again."""
        if not image.held:
            found = self._stores.find(image.key, shared=False) or self._obtain(Task([image]))[0]
            if _parts(found.compiled) != image.parts:
                raise CompileError(f"{image} changed in the store during the build; build again")
            if found.origin == "store":
                return found.compiled
            image.held = found.compiled
        return image.held

    def note_idle_cores(self, jobs: int, elapsed: float) -> None:
        """Says how a long build could have used the machine better."""
        if self._farm or not self.pending or elapsed < _IDLE_SECONDS:
            return
        cores, longest = default_jobs(), max(self.pending, key=lambda task: task.seconds)
        busy = sum(task.seconds for task in self.pending)
        divisible = sum("<" in instance.expression for instance in longest.shard.job.instances) > 1
        if jobs == 1 < cores and len(self.pending) > 1:
            self._progress.line(f"cubinet: note: this build left cores idle; it has room for -j {cores}")
        elif busy < 0.6 * elapsed * min(jobs, cores) and divisible:
            self._progress.line(
                f"cubinet: note: this build left cores idle while {longest} took {longest.seconds:.0f} s; "
                "a smaller 'shard' would spread it"
            )

    def close(self) -> None:
        """Finishes the uploads, and leaves the farm."""
        self._stores.close(wait=not self.runner.cancelled)
        if self._farm:
            self._farm.close()


def _parts(compiled: CompiledShard) -> list[tuple[int, str]]:
    return [(size, digest(part.table)) for size, part in zip(compiled.sizes, compiled.parts, strict=True)]


def _describe(shard: Shard) -> str:
    return f"{abbreviate(sorted(shard.entries), 3)} ({count(sum(map(len, shard.variants)), 'variant')})"


def _together(failures: list[Error]) -> Error:
    """Targets mostly fail alike, so messages that differ only in their first line count as one."""
    distinct = {str(error).partition("\n")[2] or str(error): error for error in reversed(failures)}
    return type(failures[0])("\n\n".join(map(str, reversed(distinct.values()))))
