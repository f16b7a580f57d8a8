"""The process in which `cubinet wheel` runs a `setup.py`: its arguments are a step and a work folder.

The step `requirements` asks the script what it needs, and `wheel` builds. The current folder is the project's copy.
The answer is JSON in the work folder's `answer.json`: either `result`, or `error` and its `kind`.
"""

from __future__ import annotations

import glob
import importlib
import json
import os
import re
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import FrameType, ModuleType

from cubinet.base import ArgumentError, Error, abbreviate

from ..loading import AT_RUN_TIME
from ..patches import NO_NINJA
from ..run import RUN
from ..toolkit import BUILDER
from .held_log import HeldLog
from .requirements import USUALLY_THERE, provide

# A variable that a script reads, and whose name suggests that it turns extensions on or off.
_SWITCH = re.compile(r"""(?:getenv|environ\.get|environ)[(\[]\s*["'](\w*(?:CUDA|BUILD|EXT|OPS)\w*)["']""")


class _InstallWhenImported:
    """The last finder of modules. It installs one of the usual packages when the project's own code imports it."""

    def __init__(self, work: str) -> None:
        self._packages = os.path.join(work, "packages")
        self._project = os.getcwd()

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name not in USUALLY_THERE:
            return None
        frame: FrameType | None = sys._getframe(1)
        while frame and frame.f_globals.get("__name__", "").startswith("importlib"):
            frame = frame.f_back
        if not frame or not os.path.abspath(frame.f_code.co_filename).startswith(self._project + os.sep):
            return None
        provide([USUALLY_THERE[name]], self._packages)
        return PathFinder.find_spec(name)


def _no_extension() -> ArgumentError:
    """Return the error for a script that gave setuptools no PyTorch extension."""
    with open("setup.py", encoding="utf-8", errors="replace") as script:
        switches = sorted(set(_SWITCH.findall(script.read())))
    message = "setup.py lists no CppExtension or CUDAExtension, so there is nothing for cubinet to build."
    if switches:
        message += f" It reads {abbreviate(switches, 8)} from the environment, which may turn one on."
    return ArgumentError(f"{message}{other_scripts('.')} {AT_RUN_TIME}")


def other_scripts(project: str) -> str:
    """Return a sentence, after a space, on the folders within `project` that have a `setup.py`. It may be empty."""
    folders = []
    for pattern in "*/setup.py", "*/*/setup.py", "*/*/*/setup.py":
        folders += sorted(os.path.dirname(path) for path in glob.glob(pattern, root_dir=project))
    return f" Name a folder that has the extension's own: {abbreviate(folders, 8)}." if folders else ""


def _build_wheel(work: str) -> str:
    """Run the script for its wheel, and return the wheel's path."""
    from setuptools import Distribution, build_meta

    from ..build_ext import is_for_pytorch
    from ..distribution import watch

    watch()
    run_commands = Distribution.run_commands

    def check_and_run(distribution: Distribution) -> None:
        if not any(map(is_for_pytorch, distribution.ext_modules or ())):
            raise _no_extension()
        run_commands(distribution)

    Distribution.run_commands = check_and_run
    folder = os.path.join(work, "wheel")
    try:
        return os.path.join(folder, build_meta.__legacy__.build_wheel(folder))
    finally:
        if RUN.failures:  # even if the script went on without that extension
            raise RUN.failures[0]


def _run_step(step: str, work: str) -> object:
    """Return the result of one step."""
    importlib.import_module("torch")  # the stand-in, which also sets the targets
    sys.meta_path.append(_InstallWhenImported(work))
    if step == "wheel":
        return _build_wheel(work)
    from setuptools import build_meta

    return build_meta.__legacy__.get_requires_for_build_wheel()


def _is_missing_from_builder(error: BaseException) -> bool:
    """Tell whether an error comes of importing or reading a name that cubinet's `cpp_extension` lacks."""
    if isinstance(error, AttributeError):
        return isinstance(error.obj, ModuleType) and error.obj.__name__ == BUILDER
    return isinstance(error, ImportError) and error.name == BUILDER


def main() -> None:
    """Run the step that the command line names, and write its answer."""
    _, step, work = sys.argv
    os.umask(0o022)  # a wheel records the mode of each file
    log = HeldLog(os.getcwd())
    log.start()
    answer: dict[str, object]
    try:
        answer = {"result": _run_step(step, work)}
    except Error as error:
        answer = {"error": str(error), "kind": type(error).__name__}
    except (Exception, SystemExit) as error:
        if not _is_missing_from_builder(error):
            log.show()  # the script's own error may make sense only with the steps that led to it
            raise
        cause = str(error).partition(" (")[0]  # without the module's path
        message = f"setup.py needs more of torch.utils.cpp_extension than its stand-in has: {cause}. {NO_NINJA}"
        answer = {"error": message, "kind": ArgumentError.__name__}
    with open(os.path.join(work, "answer.json"), "w", encoding="utf-8") as file:
        json.dump(answer, file)
