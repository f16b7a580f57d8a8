"""One compile's work folder, and nvcc as it is run there."""

from __future__ import annotations

import os
import re
import shlex
from pathlib import Path

from ...base import CompileError
from .process import Runner
from .tools import Toolchain

EPOCH = 946684800  # the mtime of the files in a work folder
_KILLED = re.compile(
    r"died due to signal 9|Killed signal|^Killed$|out of memory|memory exhausted|bad_alloc|Cannot allocate memory"
    r"|memory allocation fail|failed to map segment",
    re.M | re.I,
)
_CRASHED = re.compile(r"died due to signal|terminated program|internal compiler error|^Segmentation fault", re.M)
_STARVED = re.compile(
    r"Too many open files|Resource temporarily unavailable|can(no|')t fork|error while loading shared libraries"
    r"|Read-only file system|Stale file handle|Text file busy|CPU time limit|cannot execute|^\S*sh: \d+: "
    r"|(could not|cannot|failed to|unable to) (open|write|create) (the )?(output|temporary)",
    re.M | re.I,
)
_IO_ERROR = re.compile("No space left on device|Disk quota exceeded|Input/output error|File too large|File size limit")


class Workspace:
    """`folder` comes from `Toolchain.workspace`."""

    def __init__(self, toolchain: Toolchain, runner: Runner, folder: Path) -> None:
        self.toolchain, self.runner, self.folder = toolchain, runner, folder

    def write(self, name: str, text: str) -> None:
        (self.folder / name).write_bytes(text.encode("utf-8", "surrogateescape"))
        os.utime(self.folder / name, (EPOCH, EPOCH))  # ptxas records the mtime of each file in its line table

    def read(self, name: str) -> str:
        return (self.folder / name).read_bytes().decode("utf-8", "surrogateescape")

    def nvcc(self, *arguments: str) -> tuple[int, str]:
        return self.run(*self.toolchain.command, *arguments)

    def preprocess(self, *arguments: str) -> str | None:
        """Takes only the preprocessor's steps of an nvcc command. Returns their log, or None if one fails."""
        steps = re.findall(r"(?m)^#\$ (.* -E .*)$", self.nvcc("--dryrun", *arguments)[1])
        results = [self.run(*shlex.split(step)) for step in steps]
        return "".join(log for _, log in results) if results and not any(status for status, _ in results) else None

    def preprocessed(self) -> list[bytes]:
        """Takes away the preprocessor's outputs, which `--keep` has left since the last call."""
        texts = []
        for path in sorted(self.folder.glob("*.cpp?.ii")):
            texts.append(path.read_bytes())
            path.unlink()
        return texts

    def run(self, *command: str) -> tuple[int, str]:
        """The exit status and the log. It returns a failure only if that is the code's fault."""
        status, log = self.runner.run(list(command), str(self.folder), self.toolchain.environment)
        if status:
            if self.runner.cancelled or status in (-2, 130):
                raise CompileError("interrupted")
            own_words = re.sub(r"(?m)^\s.*|^\d+/.*: (?:warning|error(?!: error writing)).*", "", log)
            if status in (-9, 137) or _KILLED.search(own_words):
                raise CompileError(
                    "the compiler was killed, most likely for lack of memory; "
                    f"try fewer jobs (-j) or a smaller 'shard'\n{log}".strip()
                )
            unexplained = status < 0 or 125 < status < 160 or not log.strip()
            if unexplained or _CRASHED.search(own_words) or _STARVED.search(own_words) or _IO_ERROR.search(log):
                raise CompileError(f"the compiler could not finish (exit status {status})\n{log}".strip())
        return status, log

    def portable(self, path: str) -> str:
        """A name for `path` that is the same on every machine."""
        path = self.toolchain.resolve(path.removeprefix("/proc/self/cwd/"))
        for label, folders in (("cuda/include", self.toolchain.include_dirs), ("system", self.toolchain.system_dirs)):
            for folder in sorted(folders, key=len):
                if (path + "/").startswith(folder + "/"):
                    return label + path[len(folder) :]
        return path.removeprefix(f"{self.folder}/")
