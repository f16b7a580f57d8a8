"""Compiles on a Dask cluster. Jobs are plain data, so workers need cubinet and the toolchain, but no files."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable
from typing import Any

from cubinet._arch import Arch
from cubinet._cache import Cache
from cubinet._errors import CompileError, ToolchainError
from cubinet._product import Product
from cubinet.compiler.failure import Rejected
from cubinet.compiler.process import Runner
from cubinet.compiler.shards import Job
from cubinet.compiler.toolchain import Toolchain
from cubinet.compiler.worker import requirements

from ._report import Report

_CONNECT_SECONDS = 10
_POLL_SECONDS = 1.0
_SILENCE_SECONDS = 60


def _portable_job() -> Callable[[bytes, dict[str, Any]], tuple[str, str, Any]]:
    """A nested function travels by value, so the scheduler needs no cubinet and a worker can say it has none."""

    def run(packed: bytes, request: dict[str, Any]) -> tuple[str, str, Any]:
        from distributed import get_worker

        try:
            from cubinet.compiler.worker import compile_job
        except ImportError as error:
            return get_worker().address, "refused", f"it cannot import cubinet ({error})"
        return get_worker().address, *compile_job(packed, request)

    return run


class Farm:
    def __init__(self, address: str, toolchain: Toolchain, cache: Cache, report: Report, runner: Runner) -> None:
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
        self._address, self._toolchain, self._cache, self._report, self._runner = (
            address,
            toolchain,
            cache,
            report,
            runner,
        )
        self._snapshots: dict[str, Any] = {}
        self._refused: dict[str, str] = {}  # a worker's address: its name, and why
        self._lock = threading.Lock()
        self._workers: tuple[float, dict[str, Any]] = 0.0, {}
        self._lost: CompileError | None = None
        self._was_empty = False
        self._run = _portable_job()

    def submit(self, job: Job, archs: list[Arch]) -> Callable[[], list[Product]]:
        """Queues the job now, and returns a function that waits for its products."""
        import msgpack

        snapshot = job.snapshot
        if snapshot.digest not in self._snapshots:
            packed = msgpack.packb([snapshot.listing, snapshot.contents()])
            # As a task's result, it is sent once, and the scheduler can make it again if its holders die.
            self._snapshots[snapshot.digest] = self._client.submit(
                bytes, packed, key=f"cubinet-snapshot-{snapshot.digest}"
            )
        request = {
            "toolchain": requirements(self._toolchain),
            "job": (job.defines, job.options, job.mode, [tuple(instance) for instance in job.instances]),
            "archs": list(map(str, archs)),
        }

        def send(workers: list[str] | None) -> Any:
            key = f"cubinet-compile-{os.urandom(12).hex()}"
            return self._client.submit(self._run, self._snapshots[snapshot.digest], request, key=key, workers=workers)

        pending = [send(None)]
        return lambda: self._collect(pending.pop(), send)

    def _collect(self, future: Any, send: Callable[[list[str]], Any]) -> list[Product]:
        allowed: list[str] | None = None
        failures: dict[str, CompileError] = {}  # a worker can run out of memory or disk, so another gets one try
        while True:
            if result := self._wait(future, allowed):
                address, outcome, details = result
                if outcome == "rejected":
                    raise Rejected(*details)
                if outcome == "failed":
                    failures[address] = CompileError(f"on the worker {self._name(address)}: {details}")
                elif outcome == "refused":
                    self._refuse(address, details)
                else:
                    products = list(map(Product.decode, details))
                    if not (header := self._cache.changed_header(products[0])):
                        return products
                    self._refuse(address, f"its system header {header} differs")
            allowed = sorted(self._current_workers().keys() - self._refused.keys() - failures.keys())
            if len(failures) > 1 or (failures and not allowed):
                raise failures.popitem()[1]
            if not allowed:
                raise ToolchainError(
                    f"no Dask worker has this build's {self._toolchain}: {'; '.join(self._refused.values())}"
                )
            future = send(allowed)

    def _wait(self, future: Any, allowed: list[str] | None) -> Any:
        """The job's result, or None if all the workers that it was confined to are gone."""
        from distributed import TimeoutError

        while not self._runner.cancelled:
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

    def _current_workers(self) -> dict[str, Any]:
        with self._lock:
            if not self._lost and time.monotonic() - self._workers[0] > _POLL_SECONDS / 4:
                try:
                    info = self._client.sync(
                        self._client.scheduler.identity, n_workers=-1, callback_timeout=_SILENCE_SECONDS
                    )
                except Exception as error:
                    self._lost = CompileError(f"lost the Dask scheduler at {self._address}: {error!r}")
                else:
                    self._workers = time.monotonic(), info["workers"]
                    if not info["workers"] and not self._was_empty:
                        self._report.warning(f"the Dask cluster at {self._address} has no workers; waiting for some")
                    self._was_empty = not info["workers"]
            if self._lost:
                raise self._lost
            return self._workers[1]

    def _name(self, address: str) -> str:
        name = self._current_workers().get(address, {}).get("name", address)
        return address if name == address else f"{name} ({address})"

    def _refuse(self, address: str, reason: str) -> None:
        message = f"refused the worker {self._name(address)}: {reason}"
        if self._refused.setdefault(address, message) is message:
            self._report.warning(message)

    def close(self) -> None:
        with contextlib.suppress(Exception):  # the scheduler may be gone
            self._client.close(timeout=_CONNECT_SECONDS)
