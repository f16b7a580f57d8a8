"""What a Dask worker runs.

These are nested functions, which travel by value: the scheduler needs no cubinet, and a worker can say that it has
none. So they may use no global name of this module.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from cubinet.compiler import Reply, Request


def vetting() -> Callable[[dict[str, str]], Awaitable[str | None]]:
    """Gives the reason to refuse the worker. It takes none of the threads for jobs, which may all be busy."""

    def vet(toolchain: dict[str, str]) -> str | None:
        try:
            from cubinet.compiler import vet_worker
        except ImportError as error:
            return f"it cannot import this version of cubinet ({error})"
        return vet_worker(toolchain)

    async def run(toolchain: dict[str, str]) -> str | None:
        import asyncio

        return await asyncio.to_thread(vet, toolchain)

    return run


def compiling() -> Callable[[bytes, Request, str], tuple[str, Reply]]:
    """Gives the worker's address and its reply. The compile ends as soon as no client wants the task `key`."""

    def run(packed: bytes, request: Request, key: str) -> tuple[str, Reply]:
        import threading

        from distributed import get_worker

        worker = get_worker()
        try:
            from cubinet.compiler import Runner, compile_job
        except ImportError as error:
            return worker.address, {"refused": f"it cannot import this version of cubinet ({error})"}
        runner, done = Runner(), threading.Event()

        def watch() -> None:
            while not done.wait(0.1):  # Dask cannot stop a thread, and only marks its task
                task = worker.state.tasks.get(key)
                if task is None or task.state == "cancelled" or worker.status.name in ("closing", "closed"):
                    runner.cancel()
                    return

        threading.Thread(target=watch, daemon=True, name="cubinet-cancel").start()
        try:
            return worker.address, compile_job(packed, request, runner)
        finally:
            done.set()

    return run
