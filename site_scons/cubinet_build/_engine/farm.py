"""Compiles on a Dask cluster. Jobs are plain data, so workers need cubinet and the toolchain, but no files."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable
from typing import Protocol

from cubinet.base import CompileError, ToolchainError
from cubinet.compiler import Compiler, Job, Rejected, Reply, Request, Runner, Stage, pack_snapshot, request_for
from cubinet.model import Arch
from cubinet.store import CompiledShard, Stores

from .progress import Progress

_CONNECT_SECONDS = 10
_POLL_SECONDS = 1.0
_SILENCE_SECONDS = 60


class _Future(Protocol):
    """What is used of Dask's."""

    def result(self, timeout: float) -> tuple[str, Reply]: ...
    def cancel(self) -> None: ...


def _portable_job() -> Callable[[bytes, Request], tuple[str, Reply]]:
    """A nested function travels by value, so the scheduler needs no cubinet and a worker can say it has none."""

    def run(packed: bytes, request: Request) -> tuple[str, Reply]:
        from distributed import get_worker

        try:
            from cubinet.compiler import compile_job
        except ImportError as error:
            return get_worker().address, {"refused": f"it cannot import cubinet ({error})"}
        return get_worker().address, compile_job(packed, request)

    return run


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
        self._queued: dict[tuple[Job, tuple[Arch, ...]], _Future] = {}
        self._refused: dict[str, str] = {}  # a worker's address: its name, and why
        self._lock = threading.Lock()
        self._workers: dict[str, str] = {}  # names by address
        self._workers_asked = 0.0
        self._lost: CompileError | None = None
        self._was_empty = False
        self._run = _portable_job()

    def stage_fields(self, stage: Stage) -> list[tuple[str, str]]:
        return self._local.stage_fields(stage)

    def require(self, arch: Arch) -> None:
        self._local.require(arch)

    def queue(self, job: Job, archs: list[Arch]) -> None:
        """Starts a job that `compile` will be asked for."""
        self._queued[job, tuple(archs)] = self._send(job, archs, None)

    def compile(self, job: Job, archs: list[Arch], runner: Runner) -> list[CompiledShard]:
        future = self._queued.pop((job, tuple(archs)), None) or self._send(job, archs, None)
        allowed: list[str] | None = None
        failures: dict[str, CompileError] = {}  # a worker can run out of memory or disk, so another gets one try
        while True:
            if result := self._wait(future, allowed, runner):
                address, reply = result
                if "rejected" in reply:
                    raise Rejected(*reply["rejected"])
                if "failed" in reply:
                    failures[address] = CompileError(f"on the worker {self._name(address)}: {reply['failed']}")
                elif "refused" in reply:
                    self._refuse(address, reply["refused"])
                else:
                    results = list(map(CompiledShard.decode, reply["compiled"]))
                    if not (header := self._stores.changed_header(results[0])):
                        return results
                    self._refuse(address, f"its header {header} differs")
            allowed = sorted(self._current_workers().keys() - self._refused.keys() - failures.keys())
            if len(failures) > 1 or (failures and not allowed):
                raise failures.popitem()[1]
            if not allowed:
                raise ToolchainError(
                    f"no Dask worker has this build's {self._local}: {'; '.join(self._refused.values())}"
                )
            future = self._send(job, archs, allowed)

    def _send(self, job: Job, archs: list[Arch], workers: list[str] | None) -> _Future:
        if (digest := job.snapshot.digest) not in self._snapshots:
            # As a task's result, it is sent once, and the scheduler can make it again if its holders die.
            packed = pack_snapshot(job.snapshot)
            self._snapshots[digest] = self._client.submit(bytes, packed, key=f"cubinet-snapshot-{digest}")
        request, key = request_for(self, job, archs), f"cubinet-compile-{os.urandom(12).hex()}"
        future: _Future = self._client.submit(self._run, self._snapshots[digest], request, key=key, workers=workers)
        return future

    def _wait(self, future: _Future, allowed: list[str] | None, runner: Runner) -> tuple[str, Reply] | None:
        """The worker's address and reply, or None if all the workers that the job was confined to are gone."""
        from distributed import TimeoutError

        while not runner.cancelled:
            try:
                return future.result(timeout=_POLL_SECONDS)
            except TimeoutError:
                present = self._current_workers().keys()
                if allowed and not present & allowed:
                    future.cancel()
                    return None
            except Exception as error:  # whatever the cluster or a worker's Python raised
                if self._client.status != "running":
                    raise CompileError(f"lost the Dask scheduler at {self._address}") from None
                raise CompileError(f"the Dask cluster at {self._address} could not run it: {error!r}") from None
        raise CompileError("interrupted")

    def _current_workers(self) -> dict[str, str]:
        with self._lock:
            if not self._lost and time.monotonic() - self._workers_asked > _POLL_SECONDS / 4:
                try:
                    info = self._client.sync(
                        self._client.scheduler.identity, n_workers=-1, callback_timeout=_SILENCE_SECONDS
                    )
                except Exception as error:
                    self._lost = CompileError(f"lost the Dask scheduler at {self._address}: {error!r}")
                else:
                    self._workers_asked = time.monotonic()
                    self._workers = {address: one.get("name", address) for address, one in info["workers"].items()}
                    if not info["workers"] and not self._was_empty:
                        self._progress.warning(f"the Dask cluster at {self._address} has no workers; waiting for some")
                    self._was_empty = not info["workers"]
            if self._lost:
                raise self._lost
            return self._workers

    def _name(self, address: str) -> str:
        name = self._current_workers().get(address, address)
        return address if name == address else f"{name} ({address})"

    def _refuse(self, address: str, reason: str) -> None:
        message = f"refused the worker {self._name(address)}: {reason}"
        if self._refused.setdefault(address, message) is message:
            self._progress.warning(message)

    def close(self) -> None:
        with contextlib.suppress(Exception):  # the scheduler may be gone
            if self._client.status != "closed":
                self._client.close(timeout=_CONNECT_SECONDS)
