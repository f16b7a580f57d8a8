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
from typing import Any, NamedTuple

from cubinet_build import default_jobs

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
PYTHON = sys.executable
CUBINET = (PYTHON, "-m", "cubinet_build")
SCONS = (PYTHON, "-m", "SCons", "-Q")

# Nothing else gets through: no shared store, cloud settings, compiler flags or PYTHONDONTWRITEBYTECODE.
_INHERITED = ("LANG", "LD_LIBRARY_PATH", "CUBINET_NVCC", "CUBINET_CXX", "CUDA_HOME", "CUDA_PATH")


class Failure(Exception):
    """A command failed, or did not do the work that it was being timed for."""


class Run(NamedTuple):
    seconds: float
    cpu: float  # with that of its children
    memory: int  # peak resident bytes
    output: str


class Bench:
    def __init__(self, scratch: Path, quick: bool) -> None:
        self.scratch, self.quick = scratch, quick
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
        return quick if self.quick else full

    def fresh(self, name: str) -> Path:
        """An empty folder, at the same path each time."""
        folder = self.scratch / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        return folder

    def start(self, *command: object, cwd: Path | None = None, env: Any = None, **options: Any) -> subprocess.Popen:
        added = {name: str(value) for name, value in (env or {}).items()}
        return subprocess.Popen(
            list(map(str, command)), cwd=cwd or self.scratch, env=self.environment | added, **options
        )

    def run(self, *command: object, cwd: Path | None = None, env: Any = None) -> Run:
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            start = time.perf_counter()
            child = self.start(*command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
            _, status, usage = os.wait4(child.pid, 0)
            seconds = time.perf_counter() - start
            child.returncode = os.waitstatus_to_exitcode(status)
            output.seek(0)
            errors.seek(0)
            if child.returncode:
                log = (output.read() + errors.read())[-4000:]
                raise Failure(f"{shlex.join(child.args)} exited with status {child.returncode}:\n{log}")
            return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss << 10, output.read())

    def build(self, folder: Path, *options: str, store: Path | None = None) -> tuple[Run, dict[str, int]]:
        """Builds a folder's kernels.yaml into its kernels.cubinet. Also returns the command's counts."""
        command = (*CUBINET, "build", "kernels.yaml", "-o", "kernels.cubinet", "--json", *options)
        run = self.run(*command, cwd=folder, env={"CUBINET_CACHE": store or self.store})
        return run, json.loads(run.output)

    @contextlib.contextmanager
    def server(self, *command: object, ready: Callable[[str], object], env: Any = None) -> Iterator[int]:
        """Runs a server for the length of a block, once `ready` accepts its log. Yields its process id."""
        with tempfile.NamedTemporaryFile(dir=self.scratch) as file:
            child = self.start(*command, env=env, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
            try:
                deadline = time.monotonic() + 60
                while not ready(log := Path(file.name).read_text()):
                    if child.poll() is not None or time.monotonic() > deadline:
                        raise Failure(f"{shlex.join(child.args)} did not start:\n{log}")
                    time.sleep(0.05)
                yield child.pid
            finally:
                child.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(10)
                child.kill()
                child.wait()

    @functools.cached_property
    def toolchain(self) -> dict[str, Any]:
        """What `cubinet doctor` finds, so that the peers run the very same compilers."""
        return json.loads(self.run(*CUBINET, "doctor", "--json").output)["toolchain"]

    @functools.cached_property
    def standin(self) -> dict[str, str]:
        """The variables that give a process the tests' stand-in driver."""
        sys.path.append(str(ROOT / "tests"))
        import standin

        library = standin.build()
        folders = [str(library.parent), self.environment.get("LD_LIBRARY_PATH")]
        return {
            "LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders)),
            "XDG_CACHE_HOME": str(library.parents[2]),  # so that standin.load() finds the same copy
            "STANDIN_GPUS": "9.0",
        }


@contextlib.contextmanager
def open_bench(quick: bool) -> Iterator[Bench]:
    for package in "cubinet", "cubinet_build":  # pip does this for the peers, but not for an editable install
        compileall.compile_dir(package_folder(package), quiet=1)
    with tempfile.TemporaryDirectory(prefix="cubinet-bench-") as scratch:
        yield Bench(Path(scratch), quick)


def package_folder(name: str) -> Path:
    if not (spec := importlib.util.find_spec(name)):
        raise Failure(f"the package {name} is not installed; ./dev bench installs what the benchmarks need")
    return Path(spec.submodule_search_locations[0])


def require(condition: object, problem: str) -> None:
    if not condition:
        raise Failure(problem)


def medians(rounds: int, *contenders: Callable[[], Any]) -> list[Any]:
    """Runs the contenders in turn, so that a slow spell of the machine hits them alike.

    Each returns a figure or a tuple of figures, and gets the median of each.
    """
    samples = zip(*([contender() for contender in contenders] for _ in range(rounds)), strict=True)
    return [
        tuple(map(statistics.median, zip(*own, strict=True))) if isinstance(own[0], tuple) else statistics.median(own)
        for own in samples
    ]
