"""Runs pytest and the builds in processes of their own, and ends them from outside when their time is up."""

import asyncio
import contextlib
import json
import os
import re
import signal
import sys
import tempfile
import time
from typing import NamedTuple

from .builds import ROOT
from .results import FAILED, NOT_RUN, PASSED, Result

IDLE_LIMIT = 60  # seconds before a process's first test, between two, and after the last
DYING_LIMIT = 5  # seconds to print its stacks and go. One that is stuck in the driver may never do so.

# pytest's own frames in a stack, its marks of progress, and Python's list of modules after a crash.
NOISE = re.compile(r'^(  File ".*/(_pytest|pytest|pluggy)/.*|[.sFE]+|Extension modules: .*)$\n?', re.MULTILINE)


class Case(NamedTuple):
    """A test that pytest found."""

    name: str
    limit: float  # in seconds
    builds: tuple[str, ...]


class Child:
    """A Python process, with the file that has its output."""

    def __init__(self, process, file):
        self.process = process
        self._file = file

    def output(self, start=0):
        """Return what it has printed, from a byte on."""
        size = os.fstat(self._file.fileno()).st_size
        return NOISE.sub("", os.pread(self._file.fileno(), size, start).decode(errors="replace")).strip()

    async def wait(self, limit):
        """Return the exit status, or None if there is none after `limit` seconds."""
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self.process.wait(), limit)
        return self.process.returncode

    async def abort(self):
        """End it, with the stack of each thread in its output. That works even if a thread holds the GIL."""
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.process.pid, signal.SIGABRT)
        await self.wait(DYING_LIMIT)


@contextlib.asynccontextmanager
async def python(*arguments, **keywords):
    """Start Python in the checkout. Afterwards, kill it and all that it started."""
    with tempfile.TemporaryFile() as file:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-u", *map(str, arguments)),
            cwd=ROOT,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            preexec_fn=os.setpgrp,
            **keywords,
        )
        child = Child(process, file)
        try:
            yield child
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await child.wait(DYING_LIMIT)


def ending(status):
    """Say how a process ended."""
    if status is None:
        return "did not end"
    if status < 0:
        return f"died of {signal.Signals(-status).name}"
    return f"exited with status {status}"


class Pytest:
    """Runs pytest with the user's arguments. Every time limit is multiplied by `patience`."""

    def __init__(self, arguments, environment, patience):
        self._arguments = arguments
        self._environment = environment
        self._patience = patience

    @contextlib.asynccontextmanager
    async def _start(self, path, *arguments):
        """Give the process, and a function that returns its next event: None at the end, or a time-out."""
        reading, writing = os.pipe()
        reader = asyncio.StreamReader(limit=2**26)
        pipe = open(reading, "rb")  # noqa: SIM115 - the transport closes it
        protocol = asyncio.StreamReaderProtocol(reader)
        transport, _ = await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, pipe)

        async def next_event(limit):
            line = await asyncio.wait_for(reader.readline(), limit)
            return json.loads(line) if line.endswith(b"\n") else None

        with contextlib.closing(transport), tempfile.TemporaryDirectory(prefix="cubinet-gpu-") as scratch:
            command = [
                *("-m", "pytest", "--gpu", "-p", "gpu.events", "-p", "no:cacheprovider", f"--events={writing}"),
                *("-q", "--tb=short", "--capture=no", "--no-summary", f"--basetemp={scratch}/tests"),
                *("-o", f"testpaths={path}", *self._arguments, *arguments),
            ]
            async with python(*command, env=self._environment, pass_fds=[writing]) as child:
                os.close(writing)
                yield child, next_event

    async def collect(self, known_builds):
        """Return the tests that the arguments choose. Raise RuntimeError with pytest's words if there are none."""
        cases = []
        async with self._start("tests/gpu", "--collect-only", "-q") as (child, next_event):
            while event := await next_event(IDLE_LIMIT * self._patience):
                builds = tuple(name for name in known_builds if name in event["fixtures"])
                cases.append(Case(event["test"], event["limit"] * self._patience, builds))
            if await child.wait(IDLE_LIMIT * self._patience) != 0:
                raise RuntimeError(child.output())
        return cases

    async def run(self, cases, add):
        """Run some tests of one file, and call `add` with each result. After a failure, a new process goes on."""
        waiting = {case.name: case for case in cases}
        while waiting:
            await self._run_until_failure(waiting, add)

    async def _run_until_failure(self, waiting, add):
        """Run tests in one process, and take each from `waiting`. At least one is taken."""
        file = next(iter(waiting)).partition("::")[0]
        idle_limit = IDLE_LIMIT * self._patience
        async with self._start(file, *(f"--only={name}" for name in waiting)) as (child, next_event):
            while waiting:
                try:
                    event = await next_event(idle_limit)
                except asyncio.TimeoutError:
                    event = None
                if not event:
                    await child.abort()
                    for name in waiting:
                        add(Result(name, FAILED, "pytest never came to it", child.output()))
                    waiting.clear()
                    return
                result = await _follow(waiting.pop(event["test"]), event["printed"], child, next_event)
                add(result)
                if result.outcome == FAILED:
                    return
            # Destructors run now, and CUDA shuts down.
            status = await child.wait(idle_limit)
            if status != 0:
                await child.abort()
                add(Result(file, FAILED, f"after its tests, the process {ending(status)}", child.output()))


async def _follow(case, printed, child, next_event):
    """Return the result of a test that has just started, after its process had printed so many bytes."""
    start = time.monotonic()

    def result(outcome, reason="", detail=""):
        if outcome == FAILED:
            detail = f"{detail}\n{child.output(printed)}".strip()
        return Result(case.name, outcome, reason, detail, round(time.monotonic() - start, 2))

    skipped_because = None
    while True:
        try:
            event = await next_event(start + case.limit - time.monotonic())
        except asyncio.TimeoutError:
            await child.abort()
            return result(FAILED, f"it ran past its limit of {case.limit:g} s")
        if not event:
            return result(FAILED, f"the process {ending(await child.wait(DYING_LIMIT))}")
        if event["event"] == "failed":
            return result(FAILED, event["reason"], event["detail"])
        if event["event"] == "skipped":
            skipped_because = event["reason"]
        elif skipped_because is not None:
            return result(NOT_RUN, skipped_because)
        else:
            return result(PASSED)
