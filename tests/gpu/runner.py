"""Runs the GPU tests so that a short time on a machine gives the most evidence. `tools/gpu_suite.py` starts it.

The smoke test comes first, alone. Then all that the chosen tests need is built side by side, and they run in batches,
each in a process of its own, as soon as its builds are there. Arguments that it does not know go to pytest.
"""

import argparse
import asyncio
import contextlib
import importlib.util
import json
import os
import signal
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from unittest import mock

import standin

from . import builds
from .processes import IDLE_LIMIT, Pytest, ending, python
from .results import FAILED, NOT_RUN, PASSED, Result, Results, tally

SMOKE_FILE = "tests/gpu/test_smoke.py"
SMOKE_SECONDS = 45  # which leaves some of the first minute for installing
BATCH = 12  # the most tests in one process
MOST_PROCESSES = 8  # on the GPU at once; they take turns on it, and each has a context
REHEARSAL_PATIENCE = 10  # the interpreter is slow


class CannotStart(Exception):
    """There is no GPU, or no test to run on it."""


class Run:
    """One run of the tests, or of the builds alone."""

    def __init__(self, options, pytest_arguments, scratch):
        self._options = options
        self._environment = make_environment(options.rehearse, scratch)
        self._patience = REHEARSAL_PATIENCE if options.rehearse else 1
        arguments = [f"--builds={options.builds}", *pytest_arguments]
        if options.rehearse:
            arguments.append("--rehearse")
        self._pytest = Pytest(arguments, self._environment, self._patience)
        self._builders = asyncio.Semaphore(options.jobs)
        self._testers = asyncio.Semaphore(min(options.jobs, MOST_PROCESSES))
        self._builds = {}
        self._machine = {"arch": options.prepare, "version": 0, "description": "no GPU"}
        self._cases = []
        self.results = Results(options.results)

    async def _find_machine(self):
        """Ask in another process, since even starting a driver can hang."""
        arguments = ["--rehearse"] if self._options.rehearse else []
        async with python("-m", "gpu.machine", *arguments, env=self._environment) as child:
            status = await child.wait(IDLE_LIMIT * self._patience)
            if status != 0:
                raise CannotStart(child.output() or f"the search for a GPU {ending(status)}")
            [description] = [line for line in child.output().splitlines() if line.startswith("{")]
            self._machine = json.loads(description)
        self.results.say(f"on {self._machine['description']}")

    async def _collect(self):
        try:
            self._cases = await self._pytest.collect(builds.BUILDS)
        except (RuntimeError, asyncio.TimeoutError) as error:
            raise CannotStart(f"pytest found no tests to run:\n{error}") from None

    async def _build(self, name):
        """Bring a build up to date. Return None, or the result for each test that needs it."""
        arguments = [self._options.builds, name, self._machine["arch"], self._machine["version"]]
        async with self._builders, python("-m", "gpu.builds", *arguments) as child:
            status = await child.wait(None)
            output = child.output()
        if status == 0:
            self.results.say(f"the build {name} is ready")
            return None
        if status == builds.CANNOT_BUILD:
            return Result(name, NOT_RUN, output)
        self.results.add(Result(f"the build {name}", FAILED, f"it {ending(status)}", output))
        return Result(name, NOT_RUN, f"the build {name} failed")

    def _start_builds(self, names):
        for name in builds.BUILDS:
            if name in names and name not in self._builds:
                self._builds[name] = asyncio.create_task(self._build(name))

    async def _run_batch(self, cases):
        for name in cases[0].builds:
            obstacle = await self._builds[name]
            if obstacle:
                for case in cases:
                    self.results.add(obstacle._replace(test=case.name))
                return
        async with self._testers:
            await self._pytest.run(cases, self.results.add)

    async def _run_all(self, cases):
        self._start_builds({name for case in cases for name in case.builds})
        await asyncio.gather(*map(self._run_batch, batches(cases)))

    async def _save_doctor(self):
        """Keep a description of the machine's tools for whoever reads the log."""
        async with python("-m", "cubinet_build", "doctor", env=self._environment) as child:
            await child.wait(IDLE_LIMIT * self._patience)
            self.results.save("log.txt", child.output())

    async def test(self):
        await asyncio.gather(self._find_machine(), self._collect())
        smoke_cases = [case for case in self._cases if case.name.startswith(SMOKE_FILE)]
        smoke = asyncio.create_task(self._run_all(smoke_cases))
        await asyncio.wait([smoke], timeout=SMOKE_SECONDS * self._patience)
        if smoke_cases:
            so_far = tally(result for result in self.results.all if result.test.startswith(SMOKE_FILE))
            self.results.say(f"the smoke test {'has ended' if smoke.done() else 'is overdue'}: {so_far}")
        others = [case for case in self._cases if case not in smoke_cases]
        await asyncio.gather(smoke, self._run_all(others), self._save_doctor())

    async def prepare(self):
        """Make those of the chosen tests' builds that can travel. Return whether none failed."""
        await self._collect()
        self._start_builds({name for case in self._cases for name in case.builds if builds.BUILDS[name].travels})
        for name, build in self._builds.items():
            obstacle = await build
            if obstacle:
                self.results.say(f"{name} is not built: {obstacle.reason}")
        return not self.results.with_outcome(FAILED)

    def finish(self):
        """Account for the tests that have no result, and sum up. Return whether the run counts as a success."""
        known = {result.test for result in self.results.all}
        unfinished = [case for case in self._cases if case.name not in known]
        for case in unfinished:
            self.results.add(Result(case.name, NOT_RUN, "the run was stopped first"), quietly=True)
        self.results.summarise(self._machine["description"])
        return bool(self.results.with_outcome(PASSED)) and not self.results.with_outcome(FAILED) and not unfinished


def batches(cases):
    """Yield lists of tests that are of one file and need the same builds."""
    groups = defaultdict(list)
    for case in cases:
        groups[case.name.partition("::")[0], case.builds].append(case)
    for group in groups.values():
        for start in range(0, len(group), BATCH):
            yield group[start : start + BATCH]


def make_environment(rehearse, scratch):
    """Return the tests' environment. The caches are new, so that the driver and PyTorch really compile."""
    environment = {
        **os.environ,
        "CUDA_LOG_FILE": "stderr",  # a recent driver then says why it refused a call, which a failure's report shows
        "CUDA_CACHE_PATH": str(scratch / "driver"),
        "TORCHINDUCTOR_CACHE_DIR": str(scratch / "inductor"),
    }
    if rehearse and importlib.util.find_spec("torch"):
        # The stand-in for its runtime needs nvcc's headers, which PyTorch's wheels lack.
        with contextlib.suppress(builds.CannotBuild):
            headers = os.pathsep.join(builds.toolchain().include_dirs)
            with mock.patch.dict(os.environ, C_INCLUDE_PATH=headers):
                environment["LD_PRELOAD"] = str(standin.build_runtime(scratch))
    return environment


async def stop_others():
    """Cancel every other task, and wait while each kills its processes."""
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    await asyncio.gather(*others, return_exceptions=True)


async def supervise(run, options):
    """Do the work until it ends, the time is up, or a signal comes. Return whether it succeeded."""
    work = asyncio.create_task(run.prepare() if options.prepare else run.test())
    for number in signal.SIGINT, signal.SIGTERM:
        asyncio.get_running_loop().add_signal_handler(number, work.cancel)
    await asyncio.wait([work], timeout=options.minutes * 60 or None)
    if not work.done():
        run.results.say(f"the {options.minutes:g} minutes that --minutes allows are over")
    await stop_others()
    try:
        is_prepared = not work.cancelled() and work.result()
    except CannotStart as error:
        run.results.say(f"nothing was run: {error}")
        return False
    return is_prepared if options.prepare else run.finish()


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--prepare", metavar="ARCH", help="only make the builds that can travel, for this GPU")
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("--minutes", type=float, default=0)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--builds", type=Path, default=builds.FOLDER)
    parser.add_argument("--results", type=Path, default=builds.ROOT / "build" / "gpu" / "results")
    options, pytest_arguments = parser.parse_known_args()
    options.builds = options.builds.resolve()
    return options, pytest_arguments


async def main():
    options, pytest_arguments = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="cubinet-gpu-") as scratch:
        return 0 if await supervise(Run(options, pytest_arguments, Path(scratch)), options) else 1


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
