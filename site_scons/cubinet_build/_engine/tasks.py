"""A build's images: which ones the stores have, and compiling the rest, here or on a farm."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from cubinet.base import ArgumentError, CompileError, Error, abbreviate, count, digest
from cubinet.compiler import (
    CUDA_RUNTIME,
    Nvcc,
    Rejected,
    Runner,
    Shard,
    Supplier,
    SupportJob,
    default_jobs,
    explain,
    look_up,
    obtain_shard,
    plan_shards,
    remember_image,
    reuse_images,
    warnings_for_user,
)
from cubinet.model import Arch, EncodedImage, Variant
from cubinet.store import CompiledShard, StoredShard, Stores, transfer_pool

from .._manifest import Plan
from .checks import check_shadows
from .extensions import LeftOut, is_linked_into, link_extension
from .failures import Failures
from .progress import Progress
from .settings import is_job_count
from .variables import Homes, UnitOfImage

if TYPE_CHECKING:
    from .farm import Farm

_FARM_THREADS = 256  # they only wait: every job is queued on the farm at once
_LONG_BUILD_SECONDS = 10  # a shorter build is not worth a note about idle cores
_BUSY_ENOUGH = 0.6  # of the cores' time
_ENTRIES_SHOWN = 3
_OUTCOMES = {"store": "compiled by another process", "reused": "found unchanged"}  # by origin; else "compiled"


class ImagePart(NamedTuple):
    """One fatbin of an image. An image has several only if the compiler could not take its shard whole."""

    size: int  # its number of instances
    table_digest: str


class ShardImage:
    """One shard for one target. Its code stays in the store, so that a build's memory does not grow with it."""

    def __init__(self, shard: Shard, arch: Arch, key: str) -> None:
        self.shard = shard
        self.arch = arch
        self.key = key
        # The rest is known once the image is there.
        self.origin: str | None = None  # as in `StoredShard`
        self.parts: list[ImagePart] = []
        self.least_driver = 0
        self.dtypes: dict[str, str] = {}
        self.variables: Mapping[str, Sequence[int]] = {}
        self.unstored_code: CompiledShard | None = None  # only if the store could not take it

    def __str__(self) -> str:
        return f"{_describe(self.shard)} for {self.arch}"

    @property
    def is_counted(self) -> bool:
        """Whether a summary counts it. The object files of cubinet's own code and of CUDA sources do not count."""
        return not isinstance(self.shard.job, SupportJob) and not (self.arch.is_host and self.arch.source)

    def fill(self, stored: StoredShard) -> None:
        """Keep what a bundle's index needs to know of the image's code. `origin` comes last, as it marks it done."""
        compiled = stored.compiled
        self.parts = _parts_of(compiled)
        self.least_driver = compiled.least_driver
        self.dtypes = compiled.dtypes
        self.variables = compiled.variables
        self.unstored_code = None if stored.kept else compiled
        self.origin = stored.origin

    @property
    def unit(self) -> UnitOfImage:
        """What `Homes` must know of a finished image."""
        return UnitOfImage(self.shard, self.arch, [part.size for part in self.parts], self.variables)


class Task:
    """The missing images of one shard that share a run of the front end, as sm_80 and compute_80 do."""

    def __init__(self, images: list[ShardImage]) -> None:
        self.images = images
        self.shard = images[0].shard
        self.archs = [image.arch for image in images]
        self.lock = threading.Lock()
        self.error: Error | None = None
        self.rejection: Rejected | None = None  # what the error stands for, if the code is at fault
        self.seconds = 0.0
        self.reused: list[StoredShard] | None = None  # None until reuse has been tried, and empty if that failed

    def __str__(self) -> str:
        targets = [arch.code if arch.is_host else str(arch) for arch in self.archs]
        return f"{_describe(self.shard)} for {' and '.join(targets)}"

    @property
    def effort(self) -> int:
        """A guess at its time. A host library's lead target builds the library, whose errors fail all the others."""
        library = self.shard.job.library
        is_lead = library is not None and library.lead == self.archs[0].virtual
        return 2 * self.shard.effort if is_lead else self.shard.effort

    @property
    def is_finished(self) -> bool:
        """Whether it has failed, or has all its images."""
        return self.error is not None or all(image.origin for image in self.images)


class Tasks:
    """All the `images` that a plan needs. After `survey`, `pending` has the work that is left, longest first.

    Once they are all there, they show who shares variables. If one is split, its users are planned again as one unit,
    and the images that this replaces become `drafts`. So `images` is final only when the tasks are settled.
    """

    def __init__(self, plan: Plan, mode: str, stores: Stores, compiler: Nvcc, progress: Progress) -> None:
        self._plan = plan
        self._mode = mode
        self._stores = stores
        self._compiler = compiler
        self._progress = progress
        self._farm: Farm | None = None
        self.homes = Homes(plan)
        self.runner = Runner()
        self._left_out = LeftOut(plan, mode, compiler, self.runner)
        self.pending: list[Task] = []
        self.images: list[ShardImage] = []
        self.drafts: list[ShardImage] = []
        self.is_settled = False
        self._plan_images()

    def _plan_images(self) -> None:
        """Make `images` those that the plan and the homes ask for. Those that were there before stay finished."""
        earlier = {image.key: image for image in (*self.drafts, *self.images)}
        plan = self._plan
        self.images = []
        for shard in plan_shards(plan.variants, plan.snapshots.__getitem__, self._mode, homes=self.homes.keys):
            for arch in shard.archs:
                key = shard.key(arch, self._compiler)
                image = earlier.pop(key, None) or ShardImage(shard, arch, key)
                image.shard = shard
                self.images.append(image)
        self.drafts = list(earlier.values())

    def survey(self, fetch: bool) -> None:
        """Take what the local store has, and with `fetch`, what the shared one has. Make tasks of the rest."""
        while True:
            for image in self._missing_images():
                self._take_from_store(image, shared=False)
            if fetch and self._stores.shared and self._missing_images():
                self._fetch(self._missing_images())
            if self._missing_images():
                self._make_tasks()
                return
            if not self.homes.learn([image.unit for image in self.images if image.variables]):
                self.is_settled = True
                return
            self._plan_images()

    def _make_tasks(self) -> None:
        """Make `pending` the tasks for the images that are missing."""
        missing = self._missing_images()
        by_front_end: dict[tuple[Shard, Arch], list[ShardImage]] = {}
        for image in missing:
            self._compiler.require(image.arch)
            by_front_end.setdefault((image.shard, image.arch.virtual), []).append(image)
        self.pending = [Task(images) for images in by_front_end.values()]
        self.pending.sort(key=lambda task: task.effort, reverse=True)
        self._progress.total += len(missing)

    def _missing_images(self) -> list[ShardImage]:
        return [image for image in self.images if not image.origin]

    def _fetch(self, images: list[ShardImage]) -> None:
        """Take those of `images` that the shared store has, several at once."""
        with transfer_pool("fetch") as pool, self._stores.transferring():
            list(pool.map(lambda image: self._take_from_store(image, shared=True), images))

    def _take_from_store(self, image: ShardImage, shared: bool) -> None:
        """Fill `image` from the local store, or with `shared` from either, if it is there."""
        stored = look_up(self._stores, image.shard, image.key, shared)
        if stored:
            self._accept(image, stored)

    def _accept(self, image: ShardImage, stored: StoredShard) -> None:
        """Check `stored` against the project's folders, and make it the code of `image`."""
        compiled = stored.compiled
        check_shadows(self._plan, image.shard, compiled.system_headers, self._compiler.headers)
        if stored.kept and stored.origin != "store":  # it is new to the local store, and a later edit may reuse it
            remember_image(self._stores, self._compiler, image.shard, image.arch, compiled.preprocessed_digest)
        image.fill(stored)

    def send_to_farm(self, address: str) -> None:
        """Queue all the work that needs a compile at once, however few threads will wait for it."""
        if not self.pending:
            return
        from .farm import Farm

        self._farm = Farm(address, self._compiler, self._stores, self._progress)
        try:
            with self.runner.parallel(self._try_reuse, self.pending, default_jobs()) as finished:
                for _, future in finished:
                    future.result()
            for task in self.pending:
                if not task.reused:
                    self._farm.queue(task.shard.job, task.archs)
        except BaseException:
            self._farm.close()
            raise

    def run(self, jobs: int, keep_going: bool = False) -> None:
        """Do every task, `jobs` at once. After a failure no other is started, unless `keep_going`."""
        failures = Failures(self._plan.place, self._progress)
        started: list[Task] = []

        def attempt(task: Task) -> None:
            """Do `task` on one of the threads, and show its error soon."""
            if failures and not keep_going:
                return
            started.append(task)
            try:
                self.do(task)
            except Error as error:
                if failures and self.runner.cancelled:
                    return
                self._note_failure(failures, task, error, keep_going)
                if self._farm and not keep_going:  # every job is queued there already
                    self.runner.cancel()
                elif not all(other.is_finished for other in (self.pending if keep_going else started)):
                    failures.print_now()

        try:
            if not is_job_count(jobs):
                raise ArgumentError(f"the number of jobs must be a positive integer, not {jobs!r}")
            threads = _FARM_THREADS if self._farm else jobs
            while not self.is_settled:
                with self.runner.parallel(attempt, self.pending, threads) as finished:
                    for _, future in finished:
                        future.result()
                failures.raise_any()
                self.survey(fetch=True)
        except BaseException:
            self.close()
            raise

    def _note_failure(self, failures: Failures, task: Task, error: Error, keep_going: bool) -> None:
        """Keep the error of `task`. With `keep_going`, also look for those that it hides, unless another task has."""
        arch = task.archs[0]
        is_news = failures.add(error, task.shard, arch, task.rejection)
        if keep_going and is_news and task.rejection:
            compiler = self._farm or self._compiler
            failures.look_for_more(
                task.rejection, task.shard, arch, lambda rest: compiler.compile(rest.job, task.archs, self.runner)
            )

    def do(self, task: Task) -> None:
        """Do `task` once, however many threads ask. If it fails, each of them gets its error."""
        with task.lock:
            if not task.is_finished:
                self._do_with_progress(task)
            if task.error:
                raise task.error

    def _do_with_progress(self, task: Task) -> None:
        """Get the images of `task`, and note its time and any error in it."""
        start = time.monotonic()
        outcome = "failed"
        self._progress.started(str(task))
        try:
            outcome = self._get_images(task)
        except Error as error:
            task.error = error
        finally:
            task.seconds = time.monotonic() - start
            self._progress.finished(str(task), len(task.images), f"{outcome} in {task.seconds:.1f} s")

    def _get_images(self, task: Task) -> str:
        """Reuse or compile the images of `task`, and return a phrase that says which it was."""
        results = self._try_reuse(task) or self._obtain(task)
        task.reused = None  # so that the code does not stay in memory
        for image, stored in zip(task.images, results, strict=True):
            self._accept(image, stored)
            if stored.origin != "store":
                self._show_warnings(task.shard, stored.compiled)
        return _OUTCOMES.get(results[0].origin, "compiled")

    def _show_warnings(self, shard: Shard, compiled: CompiledShard) -> None:
        """Print the compiler's warnings, with the user's own paths in them."""
        self._progress.compiler_warnings(warnings_for_user(compiled.warnings, shard, self._plan.place))

    def _try_reuse(self, task: Task) -> list[StoredShard]:
        """Return earlier images for `task` if an edit left its preprocessed text alone, else an empty list."""
        if task.reused is None:
            try:
                task.reused = reuse_images(self._stores, self._compiler, task.shard, task.archs, self.runner)
            except CompileError as error:
                raise CompileError(f"cannot compile {task}: {error}") from None
        return task.reused

    def _obtain(self, task: Task) -> list[StoredShard]:
        """Compile the images of `task`, or wait for another process that is compiling them."""
        supplier = Supplier(self._stores, self._farm or self._compiler, self.runner)
        notice = f"waiting for another process to compile {task}"
        try:
            return obtain_shard(supplier, task.shard, task.archs, waiting=lambda: self._progress.line(notice))
        except Rejected as error:
            left_out = self._left_out.error_for(task.shard)
            if left_out:
                raise left_out from None
            task.rejection = error
            raise explain(error, task.shard, task.archs[0], self._plan.place) from None
        except CompileError as error:
            raise CompileError(f"cannot compile {task}: {error}") from None

    def read_back(self, image: ShardImage) -> CompiledShard:
        """Return the code of a finished image. If the store was trimmed meanwhile, it is compiled again."""
        if image.unstored_code:
            return image.unstored_code
        # This build has compiled it or checked its headers, and the next one will check them again.
        stored = self._stores.find(image.key, shared=False, check_headers=False)
        if stored is None:
            [stored] = self._obtain(Task([image]))
        if _parts_of(stored.compiled) != image.parts:
            raise CompileError(f"{image} changed in the store during the build; build again")
        if stored.origin != "store":  # the store has lost it once, and may again
            image.unstored_code = stored.compiled
        return stored.compiled

    def link(self, variant: Variant) -> EncodedImage:
        """Return the library of the extension whose own `variant` this is, once every task is done."""
        needed = [image for image in self.images if image.arch.is_host and is_linked_into(variant, image.shard)]
        objects = [(image.shard, self.read_back(image).parts[0].host) for image in needed]
        return link_extension(self._plan, variant, objects, self._compiler, self.runner)

    def note_idle_cores(self, jobs: int, elapsed: float) -> None:
        """Say how a long build on this machine could have used its cores better."""
        if self._farm or not self.pending or elapsed < _LONG_BUILD_SECONDS:
            return
        cores = default_jobs()
        if jobs == 1 and cores > 1 and len(self.pending) > 1:
            self._progress.line(f"cubinet: note: this build left cores idle; it has room for -j {cores}")
            return

        busy_seconds = sum(task.seconds for task in self.pending)
        available_seconds = elapsed * min(jobs, cores)
        longest = max(self.pending, key=lambda task: task.seconds)
        if busy_seconds < _BUSY_ENOUGH * available_seconds and _can_be_split(longest.shard):
            self._progress.line(
                f"cubinet: note: this build left cores idle while {longest} took {longest.seconds:.0f} s; "
                "a smaller 'shard' would spread it"
            )

    def close(self) -> None:
        """Finish the uploads, and leave the farm."""
        self._stores.close(wait=not self.runner.cancelled)
        if self._farm:
            self._farm.close()


def _parts_of(compiled: CompiledShard) -> list[ImagePart]:
    return [ImagePart(size, digest(part.table)) for size, part in zip(compiled.sizes, compiled.parts, strict=True)]


def _describe(shard: Shard) -> str:
    """Return what messages call `shard`, such as `scale (4 variants)`."""
    if isinstance(shard.job, SupportJob):
        return "cubinet's CUDA runtime" if shard.job.name == CUDA_RUNTIME else "a part of cubinet's library"
    if any(entry.extension for entry in shard.entries.values()):
        return min(shard.entries)
    variant_count = sum(len(variants) for variants in shard.variants)
    return f"{abbreviate(sorted(shard.entries), _ENTRIES_SHOWN)} ({count(variant_count, 'variant')})"


def _can_be_split(shard: Shard) -> bool:
    """Return whether `shard` has several instances of templates. Other kernels always stay together."""
    templates = [instance for instance in shard.job.instances if "<" in instance.expression]
    return len(templates) > 1
