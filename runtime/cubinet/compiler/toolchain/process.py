"""Runs compiler processes, and ends them with all that they started when the work is interrupted."""

from __future__ import annotations

import contextlib
import os
import shlex
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, TypeVar

from ...base import CompileError, ToolchainError, debug
from .reaper import end_compilers

if TYPE_CHECKING:
    from concurrent.futures import Future

_POLL_SECONDS = 0.25
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Runner:
    """Runs the processes of one build or one JIT, from any number of threads, so that `cancel` can end them all.

    They stay in our process group, so that a terminal's Ctrl-C and Ctrl-Z reach them directly.
    """

    def __init__(self) -> None:
        self.cancelled = False
        self._running: dict[int, str] = {}  # each child's folder, by its id
        self._lock = threading.Lock()

    def run(self, command: list[str], folder: str, environment: Mapping[str, str]) -> tuple[int, str]:
        """Run `command`, and return its exit status and all that it printed.

        `folder` is a `work_folder` that nothing else is running in, since a failure ends every process there.
        """
        debug.log("cc", "%s", shlex.join(command))
        with self._start(command, folder, environment) as child:
            try:
                output = _wait_for_output(child)
                if child.returncode:  # if a signal ended it, its own children live on
                    end_compilers(folder, os.getpgrp())
            except BaseException:
                # Once it has been waited for, its id may be another process's.
                alive = [child.pid] if child.poll() is None else []
                end_compilers(folder, os.getpgrp(), alive)
                child.wait()
                raise
            finally:
                with self._lock:
                    del self._running[child.pid]
        return child.returncode, output.decode("utf-8", "replace")

    def _start(self, command: list[str], folder: str, environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
        """Start a child and list it. The lock keeps `cancel` from coming between the two."""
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
            self._running[child.pid] = folder
            return child

    def cancel(self) -> None:
        """End what is running, and let nothing more start."""
        with self._lock:
            self.cancelled = True
            for pid, folder in self._running.items():
                end_compilers(folder, os.getpgrp(), [pid])

    @contextlib.contextmanager
    def parallel(
        self, work: Callable[[_Item], _Result], items: Iterable[_Item], jobs: int
    ) -> Iterator[Iterator[tuple[_Item, Future[_Result]]]]:
        """Call `work` for each item on `jobs` threads, and give the block each item and its future as they finish.

        Leaving the block drops the work that has not begun. Leaving it by an exception also cancels the rest.
        """
        from concurrent.futures import ThreadPoolExecutor, as_completed  # slow, and only a compile needs it

        pool = ThreadPoolExecutor(jobs, "cubinet")
        try:
            item_of = {pool.submit(work, item): item for item in items}
            yield ((item_of[future], future) for future in as_completed(item_of))
            pool.shutdown(cancel_futures=True)  # inside the `try`, since this wait can be interrupted too
        except BaseException:
            self.cancel()
            pool.shutdown(cancel_futures=True)
            raise


def _wait_for_output(child: subprocess.Popen[bytes]) -> bytes:
    """Wait for `child` to end, and return its output. Do not wait for a daemon that it leaves holding the pipe."""
    while True:
        had_ended = child.poll() is not None
        try:
            output, _ = child.communicate(timeout=_POLL_SECONDS)
            return output
        except subprocess.TimeoutExpired as timeout:
            if had_ended:
                return timeout.output or b""
