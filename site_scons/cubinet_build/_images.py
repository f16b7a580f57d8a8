"""A build's images: which ones the stores have, and compiling the rest, here or on a farm."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from cubinet import _debug
from cubinet._arch import Arch
from cubinet._cache import TRANSFERS, Cache
from cubinet._errors import CompileError, Error, count, some
from cubinet._product import Outside, Product
from cubinet._record import digest
from cubinet.compiler.failure import Rejected, explain, localise
from cubinet.compiler.nvcc import compile_shard
from cubinet.compiler.process import Runner
from cubinet.compiler.shards import Shard, plan_shards
from cubinet.compiler.snapshot import shown
from cubinet.compiler.toolchain import Toolchain

from ._plan import Plan
from ._report import Report

if TYPE_CHECKING:
    from ._farm import Farm

_WAIT_NOTICE_SECONDS = 10


class Target:
    """One shard for one architecture."""

    def __init__(self, shard: Shard, arch: Arch, key: str) -> None:
        self.shard, self.arch, self.key = shard, arch, key
        self.origin: str | None = None  # "store", "remote" or "compiled"
        self.changed_header: str | None = None
        self.parts: list[tuple[int, str]] = []  # each image's number of instances, and its table's digest
        self.driver = 0
        self.held: Product | None = None  # only if the store could not take it

    def __str__(self) -> str:
        return f"{describe(self.shard)} for {self.arch}"


class Task:
    """The missing targets of one shard that share a run of the front end, as sm_80 and compute_80 do."""

    def __init__(self, targets: list[Target]) -> None:
        self.targets, self.shard = targets, targets[0].shard
        self.archs = [target.arch for target in targets]
        self.lock = threading.Lock()
        self.error: Error | None = None
        self.seconds = 0.0
        self.on_farm: Callable[[], list[Product]] | None = None

    def __str__(self) -> str:
        return f"{describe(self.shard)} for {' and '.join(map(str, self.archs))}"


def _parts(product: Product) -> list[tuple[int, str]]:
    return [(part.size, digest(part.table)) for part in product.parts]


def describe(shard: Shard) -> str:
    return f"{some(sorted(shard.entries), 3)} ({count(sum(map(len, shard.variants)), 'variant')})"


class Images:
    def __init__(
        self, plan: Plan, mode: str, cache: Cache, toolchain: Toolchain, report: Report, use_store: bool
    ) -> None:
        self._plan, self._cache, self._toolchain, self._report = plan, cache, toolchain, report
        self._read_store = use_store and "force-recomp" not in _debug.flags
        self._write_store = use_store
        self.runner = Runner()
        self.targets = [
            Target(shard, arch, shard.key(arch, toolchain.fields))
            for shard in plan_shards(plan.variants, plan.snapshots.__getitem__, mode)
            for arch in shard.archs
        ]
        self._audited: set[tuple[str, Outside]] = set()
        self._farm: Farm | None = None
        self._uploads = ThreadPoolExecutor(TRANSFERS, "cubinet-upload")

    def survey(self, fetch: bool) -> list[Task]:
        """Takes what the stores have, and returns the rest of the work, largest first."""
        missing = [target for target in self.targets if not self._take(target, self._cache.local, "store")]
        if fetch and missing and self._cache.remote:
            with ThreadPoolExecutor(TRANSFERS, "cubinet-fetch") as pool:
                list(pool.map(lambda target: self._take(target, self._cache.shared, "remote"), missing))
        groups: dict[tuple[Shard, Arch], list[Target]] = {}
        for target in missing:
            if not target.origin:
                self._toolchain.require(target.arch)
                groups.setdefault((target.shard, target.arch.virtual), []).append(target)
        self._report.total = sum(map(len, groups.values()))
        return sorted(map(Task, groups.values()), key=lambda task: -len(task.shard.variants))

    def _take(self, target: Target, source: Callable[[str], Product | None], origin: str) -> bool:
        product = source(target.key) if self._read_store else None
        if product is None or sum(part.size for part in product.parts) != len(target.shard.variants):
            return False
        if header := self._cache.changed_header(product):
            target.changed_header = header
            return False
        self._accept(target, product, origin)
        return True

    def _accept(self, target: Target, product: Product, origin: str) -> None:
        if origin == "store":
            self._cache.store.touch(target.key)
        elif not (self._write_store and self._cache.store.put(target.key, product.encode())):
            target.held = product
        self._audit(target.shard, product.outside)
        target.parts = _parts(product)
        target.driver, target.origin = product.driver, origin

    def _audit(self, shard: Shard, outside: Outside) -> None:
        """Refuses a toolkit or system header that, in place, one of the project's would have shadowed.

        It runs on hits too, since a header that nothing in the snapshot names can appear at any time.
        """
        snapshot, files = shard.job.snapshot, self._plan.files
        if (snapshot.digest, outside) in self._audited:
            return
        for folder, staged in zip(snapshot.search_path, snapshot.include_dirs, strict=False):
            names = [name for name in outside.names if f"{staged}/{name}" not in snapshot.files]
            if shadows := [path for name in names if (path := files.locate(f"{folder}/{name}"))]:
                raise CompileError(
                    f"{self._plan.place(shard.variants[0][0])}: the compiler read the toolkit's or the system's "
                    f"copy of {some(map(shown, shadows))}, since no plain #include in the project names it; "
                    "list it in 'headers' to use the project's copy"
                )
        self._audited.add((snapshot.digest, outside))

    def send_to_farm(self, address: str, tasks: list[Task]) -> None:
        from ._farm import Farm

        self._farm = Farm(address, self._toolchain, self._cache, self._report, self.runner)
        for task in tasks:
            task.on_farm = self._farm.submit(task.shard.job, task.archs)

    def make(self, task: Task) -> None:
        """Does `task` once, however many threads ask."""
        with task.lock:
            if task.error is None and not all(target.origin for target in task.targets):
                start, outcome = time.monotonic(), "failed"
                self._report.started(str(task))
                try:
                    outcome = self._make(task)
                except Error as error:
                    task.error = error
                finally:
                    task.seconds = time.monotonic() - start
                    self._report.finished(str(task), len(task.targets), f"{outcome} in {task.seconds:.1f} s")
            if task.error:
                raise task.error

    def _make(self, task: Task) -> str:
        notice = threading.Timer(
            _WAIT_NOTICE_SECONDS, self._report.line, [f"waiting for another process to compile {task}"]
        )
        notice.daemon = True
        notice.start()
        with self._cache.store.lock(task.targets[0].key, lambda: self.runner.cancelled):
            notice.cancel()
            if all(self._take(target, self._cache.local, "store") for target in task.targets):
                return "compiled by another process"
            for target, product in zip(task.targets, self._compile(task), strict=True):
                self._accept(target, product, "compiled")
                place = self._plan.place(task.shard.variants[0][0])
                self._report.compiler_warnings(localise(product.warnings, task.shard.job.snapshot, place))
                if self._write_store and self._cache.remote and self._cache.sharing:
                    self._uploads.submit(self._cache.remote.put, target.key, product.encode())
        return "compiled"

    def _compile(self, task: Task) -> list[Product]:
        try:
            if task.on_farm:
                return task.on_farm()
            return compile_shard(self._toolchain, self.runner, task.shard.job, task.archs)
        except Rejected as error:
            raise explain(error, task.shard, task.archs[0], self._plan.place) from None
        except CompileError as error:
            raise CompileError(f"cannot compile {task}: {error}") from None

    def product(self, target: Target) -> Product:
        """Reads a finished target back. If the store was trimmed meanwhile, it is compiled again."""
        product = target.held or self._cache.local(target.key)
        if product is None or _parts(product) != target.parts:
            product = target.held = self._compile(Task([target]))[0]
        if _parts(product) == target.parts:
            return product
        raise CompileError(f"{target} changed in the store during the build; build again")

    def share(self) -> None:
        """Uploads what the local store had and the shared one lacks."""
        remote = self._cache.remote

        def offer(key: str) -> None:
            if remote and remote.writable and not remote.has(key) and (payload := self._cache.store.get(key)):
                remote.put(key, payload)

        if self._cache.sharing:
            list(self._uploads.map(offer, [target.key for target in self.targets if target.origin == "store"]))

    def close(self) -> None:
        self._uploads.shutdown(wait=not self.runner.cancelled, cancel_futures=self.runner.cancelled)
        if self._farm:
            self._farm.close()
            self._farm = None
