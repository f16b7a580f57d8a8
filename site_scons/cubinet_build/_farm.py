"""Compiles on a Dask cluster. Jobs are plain data, so workers need cubinet and the toolchain, but no files."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from typing import Any

from cubinet._arch import Arch
from cubinet._cache import Cache
from cubinet._errors import CompileError, ToolchainError
from cubinet._product import Product
from cubinet.compiler import worker
from cubinet.compiler.failure import Rejected
from cubinet.compiler.process import Runner
from cubinet.compiler.shards import RECIPE, Job
from cubinet.compiler.toolchain import Toolchain

from ._report import Report

_CONNECT_SECONDS = 10
_POLL_SECONDS = 1.0


class Farm:
    def __init__(self, address: str, toolchain: Toolchain, cache: Cache, report: Report, runner: Runner) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise ToolchainError("compiling on Dask needs distributed: install cubinet's 'dask' extra") from None
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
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
        if not self._current_workers():
            report.warning(f"the Dask cluster at {address} has no workers yet; waiting for some")

    def submit(self, job: Job, archs: list[Arch]) -> Callable[[], list[Product]]:
        """Queues the job now, and returns a function that waits for its products."""
        import msgpack

        snapshot = job.snapshot
        if snapshot.digest not in self._snapshots:
            packed = msgpack.packb([snapshot.listing, snapshot.contents()])
            self._snapshots[snapshot.digest] = self._client.submit(
                worker.hold, packed, key=f"cubinet-snapshot-{snapshot.digest}"
            )
        request = {
            "toolchain": dict([("cubinet recipe", RECIPE), *self._toolchain.fields]),
            "job": (job.defines, job.options, job.mode, [tuple(instance) for instance in job.instances]),
            "archs": list(map(str, archs)),
        }

        def send(workers: list[str] | None) -> Any:
            key = f"cubinet-compile-{os.urandom(12).hex()}"
            return self._client.submit(worker.run, self._snapshots[snapshot.digest], request, key=key, workers=workers)

        pending = [send(None)]
        return lambda: self._collect(pending.pop(), send)

    def _collect(self, future: Any, send: Callable[[list[str]], Any]) -> list[Product]:
        allowed: list[str] | None = None
        while True:
            if result := self._wait(future, allowed):
                address, outcome, details = result
                if outcome == "rejected":
                    raise Rejected(*details)
                if outcome == "failed":
                    raise CompileError(f"on the worker {self._name(address)}: {details}")
                if outcome == "compiled":
                    products = list(map(Product.decode, details))
                    if not (header := self._cache.changed_header(products[0])):
                        return products
                    details = f"its system header {header} differs"
                self._refuse(address, details)
            allowed = [address for address in self._current_workers() if address not in self._refused]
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
                if allowed and not self._current_workers().keys() & allowed:
                    future.cancel()
                    return None
            except Exception as error:  # whatever the cluster or a worker's Python raised
                raise CompileError(f"the Dask cluster at {self._address} could not run it: {error!r}") from None
        raise CompileError("interrupted")

    def _current_workers(self) -> dict[str, Any]:
        with self._lock:
            if time.monotonic() - self._workers[0] > _POLL_SECONDS / 4:
                try:
                    self._workers = time.monotonic(), self._client.scheduler_info(n_workers=-1)["workers"]
                except Exception as error:
                    raise CompileError(f"lost the Dask scheduler at {self._address}: {error!r}") from None
            return self._workers[1]

    def _name(self, address: str) -> str:
        name = self._current_workers().get(address, {}).get("name", address)
        return address if name == address else f"{name} ({address})"

    def _refuse(self, address: str, reason: str) -> None:
        message = f"refused the worker {self._name(address)}: {reason}"
        if self._refused.setdefault(address, message) is message:
            self._report.warning(message)

    def close(self) -> None:
        self._client.close()
