"""Runs compiler processes, and ends them with all that they started when the work is interrupted."""

from __future__ import annotations

import contextlib
import os
import shlex
import signal
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from typing import TypeVar

from ...base import CompileError, ToolchainError, debug

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Runner:
    """Children stay in our process group, so that a terminal's Ctrl-C and Ctrl-Z reach them directly."""

    def __init__(self) -> None:
        self.cancelled = False
        self._running: set[int] = set()
        self._lock = threading.Lock()

    def run(self, command: list[str], folder: str, environment: Mapping[str, str]) -> tuple[int, str]:
        """The exit status, and all that was printed."""
        debug.log("cc", "%s", shlex.join(command))
        with self._lock:
            if self.cancelled:
                raise CompileError("interrupted")
            try:
                child = subprocess.Popen(
                    command,
                    cwd=folder,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                )
            except OSError as error:
                raise ToolchainError(f"cannot run {command[0]}: {error.strerror}") from None
            self._running.add(child.pid)
        with child:
            try:
                output = child.communicate()[0]
            except BaseException:
                _kill_tree(child.pid)
                child.wait()
                raise
            finally:
                with self._lock:
                    self._running.discard(child.pid)
        return child.returncode, output.decode("utf-8", "replace")

    def cancel(self) -> None:
        """Ends what is running, and lets nothing more start."""
        with self._lock:
            self.cancelled = True
            for pid in self._running:
                _kill_tree(pid)

    @contextlib.contextmanager
    def parallel(
        self, work: Callable[[_Item], _Result], items: Iterable[_Item], jobs: int
    ) -> Iterator[Iterator[tuple[_Item, Future[_Result]]]]:
        """Yields results as they finish. Leaving drops the work not begun; an exception also ends the rest."""
        pool = ThreadPoolExecutor(jobs, "cubinet")
        try:
            futures = {pool.submit(work, item): item for item in items}
            yield ((futures[future], future) for future in as_completed(futures))
            pool.shutdown(cancel_futures=True)
        except BaseException:
            self.cancel()
            pool.shutdown(cancel_futures=True)
            raise


def _kill_tree(root: int) -> None:
    """Stops each process before looking for its children, so that none can start another unseen."""
    doomed: set[int] = set()
    found = {root}
    while found:
        _send(found, signal.SIGSTOP)
        doomed |= found
        found = {pid for pid, parent in _parents() if parent in doomed} - doomed
    _send(doomed, signal.SIGKILL)


def _send(pids: set[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, number)


def _parents() -> Iterator[tuple[int, int]]:
    for name in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            yield int(name), int(file.read().rpartition(b")")[2].split()[1])
