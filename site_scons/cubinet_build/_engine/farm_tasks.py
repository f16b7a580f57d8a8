"""What a Dask worker runs.

These are nested functions, which travel by value: the scheduler needs no cubinet, and a worker can say that it has
none. So they may use no global name of this module.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from cubinet.compiler import Reply, Request


class WorkerFunctions(NamedTuple):
    """The functions that a build sends to its workers."""

    vet: Callable[[], Awaitable[str | None]]
    compile: Callable[[bytes, Request, str], tuple[str, Reply]]


def worker_functions(requirements: dict[str, str]) -> WorkerFunctions:
    """Return the functions for a build whose workers must meet `requirements`: the same cubinet and toolchain."""

    def why_refused() -> str | None:
        """Return why this worker can compile nothing for the build, or None if it can."""
        try:
            from cubinet.compiler import vet_worker
        except ImportError as error:
            return f"it cannot import this version of cubinet ({error})"
        return vet_worker(requirements)

    async def vet() -> str | None:
        """Ask `why_refused` on a thread of its own, since the worker's threads for jobs may all be busy."""
        import asyncio

        return await asyncio.to_thread(why_refused)

    def compile_on_worker(snapshot: bytes, request: Request, task_key: str) -> tuple[str, Reply]:
        """Return the worker's address and its reply. The compile ends as soon as no client wants the task."""
        import threading

        from distributed import get_worker

        worker = get_worker()
        reason = why_refused()  # a worker can get a job before the build has learnt of it
        if reason:
            return worker.address, {"refused": reason}

        from cubinet.compiler import Runner, compile_job

        runner = Runner()
        done = threading.Event()

        def cancel_when_unwanted() -> None:
            """Watch the task's state, because Dask cannot stop a thread, and only marks its task."""
            while not done.wait(timeout=0.1):
                task = worker.state.tasks.get(task_key)
                if task is None or task.state == "cancelled" or worker.status.name in ("closing", "closed"):
                    runner.cancel()
                    return

        threading.Thread(target=cancel_when_unwanted, daemon=True, name="cubinet-cancel").start()
        try:
            return worker.address, compile_job(snapshot, request, runner)
        finally:
            done.set()

    return WorkerFunctions(vet, compile_on_worker)
