"""One compile's work folder, and nvcc as it is run there."""

from __future__ import annotations

import math
import os
import re
import signal
from collections.abc import Mapping
from pathlib import Path

from ...base import CompileError, regex
from .process import Runner
from .tools import Toolchain

EPOCH = 946684800  # the mtime of the files in a work folder: the start of the year 2000

_PREPROCESSED_FILES = "*.cpp?.ii"  # unit.cpp1.ii for the device, and unit.cpp4.ii for the host

# A shell adds 128 to the number of the signal that ended a program, and gives 126 or 127 if it cannot run one.
_SHELL_SIGNAL_BASE = 128
_SHELL_FAILURES = range(126, 160)

# Lines that may hold the user's own words: quoted source, and diagnostics such as `0/k.cu(3): error: out of memory`.
_ABOUT_THE_CODE = regex.lazy(r"^\s.*|^(?:\./)?\d+/.*: (?:warning|error(?!: error writing)).*", re.M)
# What the compiler's programs say when the machine is at fault, and not the code.
_KILLED = regex.lazy(
    r"died due to signal 9|Killed signal|^Killed$|out of memory|memory exhausted|bad_alloc|Cannot allocate memory"
    r"|memory allocation fail|failed to map segment",
    re.M | re.I,
)
_CRASHED = regex.lazy(r"died due to signal|terminated program|internal compiler error|^Segmentation fault", re.M)
_STARVED = regex.lazy(
    r"Too many open files|Resource temporarily unavailable|can(no|')t fork|error while loading shared libraries"
    r"|Read-only file system|Stale file handle|Text file busy|CPU time limit|cannot execute|^\S*sh: \d+: "
    r"|(could not|cannot|failed to|unable to) (open|write|create) (the )?(output|temporary)",
    re.M | re.I,
)
_IO_ERROR = regex.lazy("No space left on device|Disk quota exceeded|Input/output error|File too large|File size limit")


class Workspace:
    """A folder from `Toolchain.workspace`, with the means to write files and run the compilers in it."""

    def __init__(self, toolchain: Toolchain, runner: Runner, folder: Path) -> None:
        self.toolchain = toolchain
        self.runner = runner
        self.folder = folder
        self.inputs_read_since = math.inf  # if it takes over a text that was preprocessed elsewhere, when that began

    def write(self, name: str, text: str) -> None:
        """Write a file. It gets a fixed mtime, because ptxas records that of each file in its line table."""
        (self.folder / name).write_bytes(text.encode("utf-8", "surrogateescape"))
        os.utime(self.folder / name, (EPOCH, EPOCH))

    def read(self, name: str) -> str:
        """Return a file's text, in a form that `write` turns back into the same bytes."""
        return (self.folder / name).read_bytes().decode("utf-8", "surrogateescape")

    def nvcc(self, *arguments: str) -> tuple[int, str]:
        """Run nvcc, as `run` does."""
        return self.run(*self.toolchain.command, *arguments)

    def preprocessed(self) -> list[bytes]:
        """Return and delete the preprocessor's outputs, which `--keep` has left since the last call."""
        texts = []
        for path in sorted(self.folder.glob(_PREPROCESSED_FILES)):
            texts.append(path.read_bytes())
            path.unlink()
        return texts

    def run(self, *command: str, environment: Mapping[str, str] | None = None) -> tuple[int, str]:
        """Run a command, and return its exit status and log. Raise `CompileError` if the code is not why it failed."""
        status, log = self.runner.run(list(command), str(self.folder), environment or self.toolchain.environment)
        if status:
            if self.runner.cancelled or _ended_by(signal.SIGINT, status):
                raise CompileError("interrupted")
            _raise_if_machine_at_fault(status, log)
        return status, log

    def portable(self, path: str) -> str:
        """Return a name for a file that the compiler read, which is the same on every machine."""
        path = self.toolchain.resolve(path.removeprefix("/proc/self/cwd/"))
        labelled = {"cuda/include": self.toolchain.include_dirs, "system": self.toolchain.system_dirs}
        for label, folders in labelled.items():
            for folder in sorted(folders, key=len):  # the outermost that holds it
                if (path + "/").startswith(folder + "/"):
                    return label + path.removeprefix(folder)
        return path.removeprefix(f"{self.folder}/")


def _ended_by(signal_number: int, status: int) -> bool:
    """Return whether an exit status means that a signal ended the program, or a step that it ran by a shell."""
    return status in (-signal_number, _SHELL_SIGNAL_BASE + signal_number)


def _raise_if_machine_at_fault(status: int, log: str) -> None:
    """Raise `CompileError` if a compiler failed for want of memory or disk, or crashed."""
    about_the_compiler = _ABOUT_THE_CODE.sub("", log)
    if _ended_by(signal.SIGKILL, status) or _KILLED.search(about_the_compiler):
        raise CompileError(
            "the compiler was killed, most likely for lack of memory; "
            f"try fewer jobs (-j) or a smaller 'shard'\n{log}".strip()
        )
    ended_abruptly = status < 0 or status in _SHELL_FAILURES or not log.strip()
    says_so = _CRASHED.search(about_the_compiler) or _STARVED.search(about_the_compiler) or _IO_ERROR.search(log)
    if ended_abruptly or says_so:
        raise CompileError(f"the compiler could not finish (exit status {status})\n{log}".strip())
