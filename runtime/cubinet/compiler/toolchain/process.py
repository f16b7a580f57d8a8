"""Runs compiler processes, and ends them with all that they started when the work is interrupted."""

from __future__ import annotations

import contextlib
import os
import shlex
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from typing import TypeVar

from ...base import CompileError, ToolchainError, debug
from .reaper import end_compilers

_POLL_SECONDS = 0.25
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Runner:
    """Children stay in our process group, so that a terminal's Ctrl-C and Ctrl-Z reach them directly."""

    def __init__(self) -> None:
        self.cancelled = False
        self._running: dict[int, str] = {}  # each child's folder
        self._lock = threading.Lock()

    def run(self, command: list[str], folder: str, environment: Mapping[str, str]) -> tuple[int, str]:
        """The exit status, and all that was printed. `folder` is a `work_folder` that nothing else is running in."""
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
            self._running[child.pid] = folder
        with child:
            try:
                output = _output_of(child)
                if child.returncode:  # if a signal ended it, its own children live on
                    end_compilers(folder, os.getpgrp())
            except BaseException:
                end_compilers(folder, os.getpgrp(), [child.pid] if child.poll() is None else [])
                child.wait()
                raise
            finally:
                with self._lock:
                    del self._running[child.pid]
        return child.returncode, output.decode("utf-8", "replace")

    def cancel(self) -> None:
        """Ends what is running, and lets nothing more start."""
        with self._lock:
            self.cancelled = True
            for pid, folder in self._running.items():
                end_compilers(folder, os.getpgrp(), [pid])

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


def _output_of(child: subprocess.Popen[bytes]) -> bytes:
    """A process that `child` leaves behind can keep the pipe open, and is not waited for."""
    while True:
        ended = child.poll() is not None
        try:
            return child.communicate(timeout=_POLL_SECONDS)[0]
        except subprocess.TimeoutExpired as late:
            if ended:
                return late.output or b""
