"""Compiles on a Dask cluster. Jobs are plain data, so workers need cubinet and the toolchain, but no files."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from typing import Protocol

from cubinet.base import CompileError, Error, ToolchainError, count
from cubinet.compiler import Compiler, Job, Rejected, Reply, Runner, Stage, pack_snapshot, request_for, requirements
from cubinet.model import Arch
from cubinet.store import CompiledShard, Stores

from .farm_tasks import compiling, vetting
from .progress import Progress

_CONNECT_SECONDS = 10
_POLL_SECONDS = 1.0
_NOTICE_SECONDS = 30
_SILENCE_SECONDS = 60


class _Future(Protocol):
    """What is used of Dask's."""

    key: str

    def result(self, timeout: float) -> tuple[str, Reply]: ...
    def done(self) -> bool: ...
    def cancel(self) -> None: ...


class _Order:
    """A job that the farm has yet to answer."""

    future: _Future  # its latest attempt
    allowed: list[str] | None = None  # the workers that this is confined to

    def __init__(self, job: Job, archs: list[Arch]) -> None:
        self.job, self.archs = job, archs
        self.failures: dict[str, CompileError] = {}  # a worker can run out of memory or disk, so another gets one try


class Farm:
    """A `Compiler` that gives the same results as `local`, from the workers that have the same one."""

    def __init__(self, address: str, local: Compiler, stores: Stores, progress: Progress) -> None:
        try:
            from distributed import Client, Security
        except ImportError:
            raise ToolchainError("compiling on Dask needs distributed: install cubinet's 'dask' extra") from None
        try:
            if address.startswith("tls://") and not Security().get_connection_args("client")["ssl_context"]:
                raise ValueError("Dask's TLS settings (distributed.comm.tls) name no certificates")
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except Exception as error:
            raise CompileError(f"cannot reach the Dask scheduler at {address}: {error}") from None
        self.kind, self.fields, self.headers = local.kind, local.fields, local.headers
        self._address, self._local, self._stores, self._progress = address, local, stores, progress
        self._snapshots: dict[str, _Future] = {}
        self._queued: dict[tuple[Job, tuple[Arch, ...]], _Order] = {}  # those that no thread waits for yet
        self._open: set[_Order] = set()
        self._refused: dict[str, str] = {}  # a worker's address: its name, and why
        self._lock = threading.RLock()
        self._workers: dict[str, str] = {}  # names by address
        self._workers_asked = 0.0
        self._lost: CompileError | None = None
        self._was_empty = False
        self._last_news = time.monotonic()
        self._run = compiling()
        self._vetted: set[str] = set()

    def stage_fields(self, stage: Stage) -> list[tuple[str, str]]:
        return self._local.stage_fields(stage)

    def require(self, arch: Arch) -> None:
        self._local.require(arch)

    def queue(self, job: Job, archs: list[Arch]) -> None:
        """Starts a job that `compile` will be asked for."""
        self._queued[job, tuple(archs)] = self._send(_Order(job, archs))

    def compile(self, job: Job, archs: list[Arch], runner: Runner) -> list[CompiledShard]:
        order = self._queued.pop((job, tuple(archs)), None) or self._send(_Order(job, archs))
        try:
            while True:
                if result := self._wait(order, runner):
                    address, reply = result
                    if "rejected" in reply:
                        raise Rejected(*reply["rejected"])
                    if "failed" in reply:
                        name = self._name(address)
                        order.failures[address] = CompileError(f"on the worker {name}: {reply['failed']}")
                    elif "refused" in reply:
                        self._refuse(address, reply["refused"])
                    else:
                        results = list(map(CompiledShard.decode, reply["compiled"]))
                        if not (header := self._stores.changed_header(results[0])):
                            return results
                        self._refuse(address, f"its header {header} differs")
                if len(order.failures) > 1 or (order.failures and not self._eligible(order)):
                    raise order.failures.popitem()[1]
                self._send(order)
        finally:
            with self._lock:
                self._open.discard(order)

    def _eligible(self, order: _Order) -> list[str]:
        return sorted(self._current_workers().keys() - self._refused.keys() - order.failures.keys())

    def _send(self, order: _Order) -> _Order:
        """Until a worker is refused or fails, any may take it, so that a cluster can grow to meet the work."""
        job = order.job
        with self._lock, self._asking():
            eligible = self._eligible(order)
            if self._workers and not eligible:
                raise ToolchainError(
                    f"no Dask worker has this build's {self._local}: {'; '.join(self._refused.values())}"
                )
            order.allowed = eligible if eligible and (self._refused or order.failures) else None
            if (digest := job.snapshot.digest) not in self._snapshots:
                # As a task's result, it is sent once, and the scheduler can make it again if its holders die.
                packed = pack_snapshot(job.snapshot)
                self._snapshots[digest] = self._client.submit(bytes, packed, key=f"cubinet-snapshot-{digest}")
            request, key = request_for(self, job, order.archs), f"cubinet-compile-{os.urandom(12).hex()}"
            snapshot = self._snapshots[digest]
            order.future = self._client.submit(self._run, snapshot, request, key, key=key, workers=order.allowed)
            self._open.add(order)
        return order

    def _wait(self, order: _Order, runner: Runner) -> tuple[str, Reply] | None:
        """The worker's address and reply, or None if all the workers that the job was confined to are gone."""
        from distributed import TimeoutError

        while not runner.cancelled:
            future = order.future
            try:
                result = future.result(timeout=_POLL_SECONDS)
                self._last_news = time.monotonic()
                return result
            except TimeoutError:
                with self._lock:
                    present = self._current_workers().keys()
                    if order.allowed and not present & order.allowed:
                        order.future.cancel()
                        return None
                    if present and time.monotonic() - self._last_news > _NOTICE_SECONDS:
                        self._last_news = time.monotonic()
                        self._progress.line(f"waiting for {count(len(self._open), 'job')} on the Dask cluster")
            except Exception as error:  # whatever the cluster or a worker's Python raised
                with self._lock:
                    if order.future is not future:  # it was taken from a refused worker
                        continue
                if self._client.status != "running":
                    raise CompileError(f"lost the Dask scheduler at {self._address}") from None
                raise CompileError(f"the Dask cluster at {self._address} could not run it: {error!r}") from None
        raise CompileError("interrupted")

    @contextlib.contextmanager
    def _asking(self) -> Iterator[None]:
        """Any fault but cubinet's own means that the scheduler is lost, for good."""
        if not self._lost:
            try:
                yield
                return
            except Error:
                raise
            except Exception as error:
                self._lost = CompileError(f"lost the Dask scheduler at {self._address}: {error!r}")
        raise self._lost

    def _current_workers(self) -> dict[str, str]:
        with self._lock, self._asking():
            if time.monotonic() - self._workers_asked > _POLL_SECONDS / 4:
                scheduler = self._client.scheduler
                info = self._client.sync(scheduler.identity, n_workers=-1, callback_timeout=_SILENCE_SECONDS)
                self._workers = {address: one.get("name", address) for address, one in info["workers"].items()}
                if not self._workers and not self._was_empty:
                    self._progress.warning(f"the Dask cluster at {self._address} has no workers; waiting for some")
                self._was_empty = not self._workers
                if newcomers := sorted(self._workers.keys() - self._vetted):
                    self._vet(newcomers)
                self._workers_asked = time.monotonic()
            return self._workers

    def _vet(self, newcomers: list[str]) -> None:
        """Each job checks its worker too, so one that is slow to answer here is let through."""

        async def ask() -> object:  # on the client's own thread, where its methods can be awaited
            return await self._client.run(vetting(), wanted, workers=newcomers, on_error="ignore")

        wanted = requirements(self._local, None)
        self._vetted.update(newcomers)
        reasons: dict[str, object] = {}
        with contextlib.suppress(Exception):
            reasons = self._client.sync(ask, callback_timeout=_CONNECT_SECONDS)
        for address, reason in reasons.items():
            if isinstance(reason, str):
                self._note_refusal(address, reason)
        self._confine()

    def _name(self, address: str) -> str:
        name = self._workers.get(address, address)
        return address if name == address else f"{name} ({address})"

    def _note_refusal(self, address: str, reason: str) -> None:
        self._refused[address] = f"refused the worker {self._name(address)}: {reason}"
        self._progress.warning(self._refused[address])

    def _refuse(self, address: str, reason: str) -> None:
        with self._lock, self._asking():
            if address not in self._workers:  # a newcomer, whose name is not yet known
                self._workers_asked = 0.0
                self._current_workers()
            if address not in self._refused:
                self._note_refusal(address, reason)
                self._confine()

    def _confine(self) -> None:
        """Keeps the open jobs from the refused workers, and lets the others take them, newcomers too."""
        good = sorted(self._workers.keys() - self._refused.keys())
        if not self._refused or not good or not self._open:
            return
        scheduler = self._client.scheduler
        assigned = self._client.sync(scheduler.processing, workers=None, callback_timeout=_SILENCE_SECONDS)
        placed = {key for address in good for key in assigned.get(address, ())}
        restrictions = {}
        for order in [order for order in self._open if not order.future.done() and not order.failures]:
            if order.future.key in placed:
                order.allowed = restrictions[order.future.key] = good
            else:  # the scheduler does not look again at the restrictions of a task that is in its queue
                self._workers_asked = time.monotonic()
                stale = order.future
                self._send(order)
                stale.cancel()
        self._client.sync(scheduler.set_restrictions, worker=restrictions, callback_timeout=_SILENCE_SECONDS)

    def close(self) -> None:
        with contextlib.suppress(Exception):  # the scheduler may be gone
            if self._client.status != "closed":
                self._client.close(timeout=_CONNECT_SECONDS)
