"""The bench: a scratch folder and a scrubbed environment, in which commands are run and timed."""

from __future__ import annotations

import compileall
import contextlib
import functools
import importlib.util
import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from cubinet_build import default_jobs

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
PYTHON = sys.executable
CUBINET = (PYTHON, "-m", "cubinet_build")
SCONS = (PYTHON, "-m", "SCons", "-Q")

# Nothing else gets through: no shared store, cloud settings, compiler flags or PYTHONDONTWRITEBYTECODE.
_INHERITED = ("LANG", "LD_LIBRARY_PATH", "CUBINET_NVCC", "CUBINET_CXX", "CUDA_HOME", "CUDA_PATH")
_LOG_TAIL = 4000  # how many characters of a failed command's output are shown
_SERVER_START_SECONDS = 60
_SERVER_STOP_SECONDS = 10


class Failure(Exception):
    """A command failed, or did not do the work that it was being timed for."""


class Times(NamedTuple):
    """How long something took, in seconds."""

    wall: float
    cpu: float  # with that of its children


class CommandResult(NamedTuple):
    """What a command that succeeded cost, and what it printed."""

    times: Times
    memory: int  # peak resident bytes
    output: str
    errors: str


class Bench:
    """Runs and times commands in the folder `scratch`. With `quick`, the benchmarks use their small sizes."""

    def __init__(self, scratch: Path, quick: bool) -> None:
        self.scratch = scratch
        self.quick = quick
        self.jobs = default_jobs()
        self.store = scratch / "store"
        self.environment = {
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
            "PATH": os.pathsep.join([os.path.dirname(PYTHON), os.environ.get("PATH", os.defpath)]),
            "HOME": str(self.fresh("home")),
            "TMPDIR": str(self.fresh("tmp")),
            "CUBINET_CACHE": str(self.store),
        }

    def size(self, full: int, quick: int) -> int:
        """Return the size that this run uses: the full one, or the one for --quick."""
        return quick if self.quick else full

    def fresh(self, name: str) -> Path:
        """Return an empty folder, which is at the same path each time."""
        folder = self.scratch / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return folder

    def start(self, *command: object, cwd: Path | None = None, env: Any = None, **options: Any) -> subprocess.Popen:
        """Start a command, with the variables `env` added to the scrubbed environment. `options` go to Popen."""
        words = [str(word) for word in command]
        added = {name: str(value) for name, value in (env or {}).items()}
        return subprocess.Popen(words, cwd=cwd or self.scratch, env=self.environment | added, **options)

    def run(self, *command: object, cwd: Path | None = None, env: Any = None) -> CommandResult:
        """Run a command to its end, and measure it. Raise Failure if it fails."""
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            start = time.perf_counter()
            child = self.start(*command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
            _, status, usage = os.wait4(child.pid, 0)  # unlike Popen.wait, this tells what the child used
            seconds = time.perf_counter() - start
            child.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            errors.seek(0)
            if child.returncode:
                log = (output.read() + errors.read())[-_LOG_TAIL:]
                raise Failure(f"{shlex.join(child.args)} exited with status {child.returncode}:\n{log}")
            times = Times(wall=seconds, cpu=usage.ru_utime + usage.ru_stime)
            return CommandResult(times, memory=usage.ru_maxrss * 1024, output=output.read(), errors=errors.read())

    def build(self, folder: Path, *options: str, store: Path | None = None) -> tuple[CommandResult, dict[str, int]]:
        """Build a folder's kernels.yaml into its kernels.cubinet. Return the command's result and its counts."""
        command = (*CUBINET, "build", "kernels.yaml", "-o", "kernels.cubinet", "--json", *options)
        run = self.run(*command, cwd=folder, env={"CUBINET_CACHE": store or self.store})
        return run, json.loads(run.output)

    @contextlib.contextmanager
    def server(self, *command: object, ready: Callable[[str], object], env: Any = None) -> Iterator[int]:
        """Run a server for the length of a block. Yield its process id once `ready` accepts its log."""
        with tempfile.NamedTemporaryFile(dir=self.scratch) as log:
            child = self.start(*command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            try:
                _wait_until_ready(child, Path(log.name), ready)
                yield child.pid
            finally:
                child.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(_SERVER_STOP_SECONDS)
                child.kill()
                child.wait()

    @functools.cached_property
    def toolchain(self) -> dict[str, Any]:
        """What `cubinet doctor` finds, so that the peers run the very same compilers."""
        return json.loads(self.run(*CUBINET, "doctor", "--json").output)["toolchain"]

    @functools.cached_property
    def standin(self) -> dict[str, str]:
        """The variables that give a process the tests' stand-in driver."""
        library = import_standin().build()
        folders = [str(library.parent), self.environment.get("LD_LIBRARY_PATH")]
        return {
            "LD_LIBRARY_PATH": os.pathsep.join(folder for folder in folders if folder),
            "XDG_CACHE_HOME": str(library.parents[2]),  # so that standin.load() finds the same copy
            "STANDIN_GPUS": "9.0",
        }


def _wait_until_ready(server: subprocess.Popen, log: Path, ready: Callable[[str], object]) -> None:
    """Wait until `ready` accepts the text of a server's log. Raise Failure if the server ends or takes too long."""
    deadline = time.monotonic() + _SERVER_START_SECONDS
    while not ready(log.read_text()):
        if server.poll() is not None or time.monotonic() > deadline:
            raise Failure(f"{shlex.join(server.args)} did not start:\n{log.read_text()}")
        time.sleep(0.05)


def import_standin() -> ModuleType:
    """Import the tests' package `standin`, which only some benchmarks need."""
    tests = str(ROOT / "tests")
    if tests not in sys.path:
        sys.path.append(tests)
    return importlib.import_module("standin")


@contextlib.contextmanager
def open_bench(quick: bool) -> Iterator[Bench]:
    """Yield a bench in a temporary folder, which is removed afterwards."""
    for package in "cubinet", "cubinet_build":  # pip does this for the peers, but not for an editable install
        compileall.compile_dir(package_folder(package), quiet=1)
    with tempfile.TemporaryDirectory(prefix="cubinet-bench-") as scratch:
        yield Bench(Path(scratch), quick)


def package_folder(name: str) -> Path:
    """Return the folder of an installed package, without importing it."""
    spec = importlib.util.find_spec(name)
    if not spec:
        raise Failure(f"the package {name} is not installed; ./dev bench installs what the benchmarks need")
    return Path(spec.submodule_search_locations[0])


def require(condition: object, problem: str) -> None:
    """Raise Failure with `problem` unless `condition` holds."""
    if not condition:
        raise Failure(problem)


def medians(rounds: int, *contenders: Callable[[], Any]) -> list[Any]:
    """Run the contenders in turn, so that a slow spell of the machine hits them alike, and return their medians.

    A contender is a function that measures once, and returns a named tuple of figures. Its result here is a tuple of
    the same type, with the median of each field.
    """
    samples = [[] for _ in contenders]
    for _ in range(rounds):
        for contender, its_samples in zip(contenders, samples, strict=True):
            its_samples.append(contender())
    return [_median_by_field(its_samples) for its_samples in samples]


def _median_by_field(samples: list[Any]) -> Any:
    """Return a named tuple like those in `samples`, with the median of each field."""
    record_type = type(samples[0])
    columns = zip(*samples, strict=True)
    return record_type(*(statistics.median(column) for column in columns))
