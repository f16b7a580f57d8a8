"""Compiles on a Dask cluster. Jobs are plain data, so workers need cubinet and the toolchain, but no files.

A worker with another cubinet, toolchain or system header is *refused*: the user is told why, and it gets no more jobs.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from typing import Protocol

from cubinet.base import CompileError, Error, ToolchainError, count
from cubinet.compiler import (
    Compiler,
    Job,
    Rejected,
    Reply,
    Runner,
    Snapshot,
    Stage,
    pack_snapshot,
    request_for,
    requirements,
)
from cubinet.model import Arch
from cubinet.store import CompiledShard, Stores

from .farm_tasks import worker_functions
from .progress import Progress

CONNECT_SECONDS = 10
_POLL_SECONDS = 1.0  # between looks at whether a job is still worth waiting for
_WORKER_LIST_SECONDS = 0.25  # for which the list of workers counts as fresh
_NOTICE_SECONDS = 30  # without a result, before the user is told that the build is waiting
_SILENCE_SECONDS = 60  # without an answer, before the scheduler counts as lost
_WORKERS_TRIED = 2  # for each job: a worker can run out of memory or disk, so another gets one try


class _DaskFuture(Protocol):
    """The part of Dask's `Future` that is used here."""

    key: str

    def result(self, timeout: float) -> tuple[str, Reply]: ...
    def done(self) -> bool: ...
    def cancel(self) -> None: ...


class _FarmJob:
    """A job that the farm has yet to answer."""

    future: _DaskFuture  # of its latest attempt

    def __init__(self, job: Job, archs: list[Arch]) -> None:
        self.job = job
        self.archs = archs
        self.allowed_workers: list[str] | None = None  # their addresses; None allows any
        self.failures: dict[str, CompileError] = {}  # by the worker's address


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
            self._client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except Exception as error:
            raise CompileError(f"cannot reach the Dask scheduler at {address}: {error}") from None

        self.kind = local.kind
        self.fields = local.fields
        self.headers = local.headers
        self._address = address
        self._local = local
        self._stores = stores
        self._progress = progress
        self._functions = worker_functions(requirements(local, None))
        self._lock = threading.RLock()

        self._snapshots: dict[str, _DaskFuture] = {}  # by digest
        self._queued: dict[tuple[Job, tuple[Arch, ...]], _FarmJob] = {}  # those that no thread waits for yet
        self._unanswered: set[_FarmJob] = set()
        self._last_news = time.monotonic()  # when a result last came, or the user was told of the wait
        self._lost_error: CompileError | None = None

        # Workers are known by their addresses.
        self._worker_names: dict[str, str] = {}
        self._workers_listed_at = 0.0
        self._had_no_workers = False
        self._vetted: set[str] = set()
        self._refusals: dict[str, str] = {}  # a message with the worker's name and the reason

    def stage_fields(self, stage: Stage) -> list[tuple[str, str]]:
        """Return the local compiler's, which a worker's must equal."""
        return self._local.stage_fields(stage)

    def require(self, arch: Arch) -> None:
        """Raise `ToolchainError` unless the local compiler, and so every worker's, can compile for `arch`."""
        self._local.require(arch)

    def queue(self, job: Job, archs: list[Arch]) -> None:
        """Start a job that `compile` will be asked for."""
        farm_job = _FarmJob(job, archs)
        self._submit(farm_job)
        self._queued[job, tuple(archs)] = farm_job

    def compile(self, job: Job, archs: list[Arch], runner: Runner) -> list[CompiledShard]:
        """Wait for a worker's results, and send the job again if that worker fails, is refused or leaves."""
        farm_job = self._queued.pop((job, tuple(archs)), None)
        if farm_job is None:
            farm_job = _FarmJob(job, archs)
            self._submit(farm_job)
        try:
            while True:
                answer = self._wait(farm_job, runner)
                if answer:
                    worker, reply = answer
                    results = self._read_reply(farm_job, worker, reply)
                    if results:
                        return results
                self._raise_unless_worth_retrying(farm_job)
                self._submit(farm_job)
        finally:
            with self._lock:
                self._unanswered.discard(farm_job)

    def close(self) -> None:
        """Leave the cluster, which then drops this build's jobs."""
        with contextlib.suppress(Exception):  # the scheduler may be gone
            if self._client.status != "closed":
                self._client.close(timeout=CONNECT_SECONDS)

    def _read_reply(self, farm_job: _FarmJob, worker: str, reply: Reply) -> list[CompiledShard] | None:
        """Return the results in `reply`, or None if the worker is at fault. Raise `Rejected` if the code is."""
        if "rejected" in reply:
            raise Rejected(*reply["rejected"])
        if "failed" in reply:
            farm_job.failures[worker] = CompileError(f"on the worker {self._describe(worker)}: {reply['failed']}")
            return None
        if "refused" in reply:
            self._refuse(worker, reply["refused"])
            return None
        results = [CompiledShard.decode(encoded) for encoded in reply["compiled"]]
        # Only a compile shows which system headers matter, so they cannot be compared before it.
        header = self._stores.changed_header(results[0])
        if header:
            self._refuse(worker, f"its header {header} differs")
            return None
        return results

    def _raise_unless_worth_retrying(self, farm_job: _FarmJob) -> None:
        """Raise the job's latest failure, if enough workers have tried it or none is left to."""
        failures = list(farm_job.failures.values())
        if failures and (len(failures) >= _WORKERS_TRIED or not self._eligible_workers(farm_job)):
            raise failures[-1]

    def _submit(self, farm_job: _FarmJob) -> None:
        """Send an attempt at `farm_job` to the scheduler."""
        with self._lock, self._talking_to_scheduler():
            eligible = self._eligible_workers(farm_job)
            if self._worker_names and not eligible:
                refusals = "; ".join(self._refusals.values())
                raise ToolchainError(f"no Dask worker has this build's {self._local}: {refusals}")
            # Until a worker is refused or fails, any may take the job, so that a cluster can grow to meet the work.
            farm_job.allowed_workers = None
            if eligible and (self._refusals or farm_job.failures):
                farm_job.allowed_workers = eligible

            snapshot = self._snapshot_task(farm_job.job.snapshot)
            request = request_for(self, farm_job.job, farm_job.archs)
            key = f"cubinet-compile-{os.urandom(12).hex()}"
            farm_job.future = self._client.submit(
                self._functions.compile, snapshot, request, key, key=key, workers=farm_job.allowed_workers
            )
            self._unanswered.add(farm_job)

    def _snapshot_task(self, snapshot: Snapshot) -> _DaskFuture:
        """Return a task whose result is `snapshot`, packed.

        That way it is sent once for all its jobs, and the scheduler can make it again if its holders die.
        """
        if snapshot.digest not in self._snapshots:
            key = f"cubinet-snapshot-{snapshot.digest}"
            self._snapshots[snapshot.digest] = self._client.submit(bytes, pack_snapshot(snapshot), key=key)
        return self._snapshots[snapshot.digest]

    def _wait(self, farm_job: _FarmJob, runner: Runner) -> tuple[str, Reply] | None:
        """Return a worker's address and reply, or None if all the workers that the job was confined to are gone."""
        from distributed import TimeoutError

        while not runner.cancelled:
            future = farm_job.future
            try:
                answer = future.result(timeout=_POLL_SECONDS)
            except TimeoutError:
                if not self._keep_waiting(farm_job):
                    return None
            except Exception as error:  # whatever the cluster or a worker's Python raised
                with self._lock:
                    if farm_job.future is not future:  # it was taken from a refused worker, and sent again
                        continue
                if self._client.status != "running":
                    raise CompileError(f"lost the Dask scheduler at {self._address}") from None
                raise CompileError(f"the Dask cluster at {self._address} could not run it: {error!r}") from None
            else:
                self._last_news = time.monotonic()
                return answer
        raise CompileError("interrupted")

    def _keep_waiting(self, farm_job: _FarmJob) -> bool:
        """Return whether a worker can still answer `farm_job`, and cancel it if not. Tell the user of a long wait."""
        with self._lock:
            workers = self._current_workers()
            if farm_job.allowed_workers and workers.isdisjoint(farm_job.allowed_workers):
                farm_job.future.cancel()
                return False
            if workers and time.monotonic() - self._last_news > _NOTICE_SECONDS:
                self._last_news = time.monotonic()
                self._progress.line(f"waiting for {count(len(self._unanswered), 'job')} on the Dask cluster")
            return True

    @contextlib.contextmanager
    def _talking_to_scheduler(self) -> Iterator[None]:
        """Take any fault but cubinet's own to mean that the scheduler is lost, so that no later call waits for it."""
        if self._lost_error:
            raise self._lost_error
        try:
            yield
        except Error:
            raise
        except Exception as error:
            self._lost_error = CompileError(f"lost the Dask scheduler at {self._address}: {error!r}")
            raise self._lost_error from None

    def _eligible_workers(self, farm_job: _FarmJob) -> list[str]:
        """Return the workers that are not refused, and have not failed at this job."""
        return sorted(self._current_workers().difference(self._refusals, farm_job.failures))

    def _current_workers(self) -> set[str]:
        """Return the cluster's workers, from a list that is asked for again once it is no longer fresh."""
        with self._lock, self._talking_to_scheduler():
            if time.monotonic() - self._workers_listed_at > _WORKER_LIST_SECONDS:
                self._list_workers()
            return set(self._worker_names)

    def _list_workers(self) -> None:
        """Ask the scheduler for all its workers, and vet those that are new."""
        cluster = self._client.sync(self._client.scheduler.identity, n_workers=-1, callback_timeout=_SILENCE_SECONDS)
        self._worker_names = {worker: facts.get("name", worker) for worker, facts in cluster["workers"].items()}
        if not self._worker_names and not self._had_no_workers:
            self._progress.warning(f"the Dask cluster at {self._address} has no workers; waiting for some")
        self._had_no_workers = not self._worker_names

        newcomers = sorted(self._worker_names.keys() - self._vetted)
        if newcomers:
            self._vet(newcomers)
        self._workers_listed_at = time.monotonic()

    def _vet(self, newcomers: list[str]) -> None:
        """Refuse those of `newcomers` that have another cubinet or toolchain, before they draw any jobs.

        Each job makes the same check, so a worker that is slow to answer here is let through.
        """

        async def ask() -> object:
            """Run on the client's own thread, where its methods can be awaited."""
            return await self._client.run(self._functions.vet, workers=newcomers, on_error="ignore")

        self._vetted.update(newcomers)
        reasons: dict[str, object] = {}
        with contextlib.suppress(Exception):
            reasons = self._client.sync(ask, callback_timeout=CONNECT_SECONDS)
        for worker, reason in reasons.items():
            if isinstance(reason, str):
                self._note_refusal(worker, reason)
        self._avoid_refused_workers()

    def _refuse(self, worker: str, reason: str) -> None:
        """Give `worker` no more jobs, after one of them showed `reason`."""
        with self._lock, self._talking_to_scheduler():
            if worker not in self._worker_names:  # a newcomer, whose name is not yet known
                self._list_workers()
            if worker not in self._refusals:
                self._note_refusal(worker, reason)
                self._avoid_refused_workers()

    def _note_refusal(self, worker: str, reason: str) -> None:
        self._refusals[worker] = f"refused the worker {self._describe(worker)}: {reason}"
        self._progress.warning(self._refusals[worker])

    def _avoid_refused_workers(self) -> None:
        """Keep the unanswered jobs from the refused workers, and let all the others take them, newcomers too."""
        accepted = sorted(self._worker_names.keys() - self._refusals.keys())
        if not self._refusals or not accepted or not self._unanswered:
            return
        scheduler = self._client.scheduler
        keys_by_worker = self._client.sync(scheduler.processing, workers=None, callback_timeout=_SILENCE_SECONDS)
        well_placed = {key for worker in accepted for key in keys_by_worker.get(worker, ())}

        restrictions = {}
        for farm_job in list(self._unanswered):
            if farm_job.future.done() or farm_job.failures:  # one that failed has its own list of workers
                continue
            if farm_job.future.key in well_placed:
                farm_job.allowed_workers = accepted
                restrictions[farm_job.future.key] = accepted
            else:  # the scheduler does not look again at the restrictions of a task that is in its queue
                self._resubmit(farm_job)
        self._client.sync(scheduler.set_restrictions, worker=restrictions, callback_timeout=_SILENCE_SECONDS)

    def _resubmit(self, farm_job: _FarmJob) -> None:
        """Replace the job's attempt with a new one."""
        self._workers_listed_at = time.monotonic()  # a new listing could lead back here
        earlier = farm_job.future
        self._submit(farm_job)
        earlier.cancel()

    def _describe(self, worker: str) -> str:
        """Return what messages call a worker: its name if it has one, and its address."""
        name = self._worker_names.get(worker, worker)
        return worker if name == worker else f"{name} ({worker})"
