"""Makes the wheel of a project's folder: it runs the `setup.py` in a copy, with a stand-in for PyTorch."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence

import cubinet
from cubinet.base import ArgumentError, CompileError, settings, show_path
from cubinet.model import Arch

from ..._pack import WHEEL, Write, publish
from ..._terminal import Relay
from ..loading import AT_RUN_TIME
from ..targets import ARCH_LIST, as_arch_list, listed_targets
from ..toolkit import toolchain
from .requirements import declared_requirements, provide
from .scratch_copy import copy_project
from .script import other_scripts
from .stand_in import write_package

# The current folder is not on the path until the script starts, as the project may have a module of any name.
_START = "import sys; sys.path[:] = filter(None, sys.path); from cubinet_build._setup.folder.script import main; main()"
_EARLIEST_DATE = "315532800"  # that a ZIP file can hold
_CHUNK_SIZE = 1 << 20


def build_project(folder: str, archs: Sequence[Arch], output: str) -> str:
    """Write the wheel of the project in `folder` into the folder `output`, and return its path."""
    project = os.path.realpath(folder)
    if not os.path.isfile(os.path.join(project, "setup.py")):
        raise ArgumentError(f"{folder} has no setup.py.{other_scripts(project)} {AT_RUN_TIME}")
    if os.path.exists(output) and not os.path.isdir(output):
        raise ArgumentError(f"the output '{output}' is not a folder")
    with tempfile.TemporaryDirectory(prefix="cubinet-wheel-") as temporary:
        script = _Script(project, os.path.realpath(temporary), archs)
        provide(declared_requirements(project), script.packages)
        provide(script.requirements(), script.packages)
        built = script.wheel()
        path = os.path.join(output, os.path.basename(built))
        publish(path, WHEEL, lambda write: _copy(built, write))
    return path


class _Script:
    """A project's `setup.py`, ready to be run in a copy of its folder."""

    def __init__(self, project: str, work: str, archs: Sequence[Arch]) -> None:
        self.packages = os.path.join(work, "packages")
        self._work = work
        self._shown = show_path(os.path.join(project, "setup.py"))
        self._mirror = os.path.join(work, "copy")
        stand_in = os.path.join(work, "stand-in")
        self._environment = _environment([stand_in, self.packages], archs)
        os.mkdir(self.packages)
        write_package(stand_in, archs)
        self._copy = copy_project(project, self._mirror)

    def requirements(self) -> list[str]:
        """Return what the script itself asks for, as in `setup_requires`."""
        result = self._run("requirements", is_quiet=True)
        assert isinstance(result, list)
        return result

    def wheel(self) -> str:
        """Build the wheel, and return its path."""
        return str(self._run("wheel", is_quiet=False))

    def _run(self, step: str, is_quiet: bool) -> object:
        """Run one step of `script`. Its output goes to standard error; if `is_quiet`, only when it fails."""
        answer_path = os.path.join(self._work, "answer.json")
        held = []
        relay = Relay(sys.stderr)
        with subprocess.Popen(
            [sys.executable, "-c", _START, step, self._work],
            cwd=self._copy,
            env=self._environment if is_quiet else self._environment | relay.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process:
            assert process.stdout
            try:
                for line in map(self._with_real_paths, process.stdout):
                    if is_quiet:
                        held.append(line)
                    else:
                        relay.line(line)
            except BaseException:
                process.send_signal(signal.SIGINT)  # on which a build ends its compilers
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(10)
                process.kill()
                raise
            finally:
                relay.close()
        if not os.path.exists(answer_path):
            sys.stderr.writelines(held)
            raise CompileError(f"{self._shown} stopped before it made a wheel; its own message is above")
        with open(answer_path, encoding="utf-8") as file:
            answer = json.load(file)
        os.unlink(answer_path)
        if "error" in answer:
            raise getattr(cubinet, answer["kind"], cubinet.Error)(self._with_real_paths(answer["error"]))
        return answer["result"]

    def _with_real_paths(self, text: str) -> str:
        """Return `text` with the project's own paths in place of its copy's."""
        return text.replace(self._mirror, "")


def _environment(first_on_path: Sequence[str], archs: Sequence[Arch]) -> dict[str, str]:
    """Return the script's environment. Raise if there is no compiler, or the targets are wrong."""
    programs = os.path.normpath(toolchain().programs_folder)
    environment = dict(os.environ)
    inherited = [os.path.abspath(path) for path in environment.get("PYTHONPATH", "").split(os.pathsep) if path]
    environment["PYTHONPATH"] = os.pathsep.join([*first_on_path, *inherited])
    # These come last, since they are only for scripts that run `nvcc -V`, or a program of a package.
    extra_programs = [programs, *(os.path.join(folder, "bin") for folder in first_on_path)]
    environment["PATH"] = os.pathsep.join([environment.get("PATH", os.defpath), *extra_programs])
    environment["CUDA_HOME"] = os.path.dirname(programs)
    # The script runs in another folder, and may change any variable that these were found by.
    environment["CUBINET_NVCC"] = toolchain().nvcc
    environment["CUBINET_CXX"] = toolchain().host
    store = settings.store_folder()
    if store:
        environment["CUBINET_CACHE"] = store
    shared_store = settings.shared_store_url()
    if shared_store and "://" not in shared_store:
        environment["CUBINET_REMOTE"] = os.path.abspath(os.path.expanduser(shared_store))
    listed = archs or listed_targets()
    if listed:
        environment[ARCH_LIST] = as_arch_list(listed)  # scripts read it too, and know fewer spellings
    environment.setdefault("FORCE_CUDA", "1")  # by which many scripts are told to build their CUDA code
    environment.setdefault("SOURCE_DATE_EPOCH", _EARLIEST_DATE)
    environment["PYTHONHASHSEED"] = "0"  # scripts make lists of sets
    environment["PYTHONDONTWRITEBYTECODE"] = "1"  # it has the copy's path in it, and a pattern may put it in the wheel
    environment["PYTHONUNBUFFERED"] = "1"
    environment["GIT_OPTIONAL_LOCKS"] = "0"  # or `git status` would rewrite the index of a repository above the copy
    return environment


def _copy(path: str, write: Write) -> None:
    """Pass the bytes of a file to `write`."""
    with open(path, "rb") as file:
        while chunk := file.read(_CHUNK_SIZE):
            write(chunk)
