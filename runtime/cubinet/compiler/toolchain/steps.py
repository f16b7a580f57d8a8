"""The steps of an nvcc command, as its dry run lists them, so that each can be run or spared by itself."""

from __future__ import annotations

import copy
import os
import shlex

from ...base import ToolchainError, regex
from .workspace import Workspace

_LINE = regex.lazy(r"(?m)^#\$ (.*)$")  # a dry run prints each setting and each command after this mark
_SETTING = regex.lazy(r"(\w+)=(.*)")
_VARIABLE = regex.lazy(r"^\$(\w+)")  # as in `$CICC_PATH/cicc`


class RefusedCommand(Exception):
    """nvcc does not take a command's options. The argument is what it said."""


class Steps:
    """The programs that `nvcc ARGUMENTS` would run in a work folder. No shell is involved in running them."""

    def __init__(self, work: Workspace, *arguments: str) -> None:
        status, dry_run = work.nvcc("--dryrun", *arguments)
        if status:
            raise RefusedCommand(_LINE.sub("", dry_run).strip())
        self.warnings = "".join(line for line in dry_run.splitlines(keepends=True) if not line.startswith("#$"))
        self._work = work
        self._environment = dict(work.toolchain.environment)
        self._commands: list[list[str]] = []
        for line in _LINE.findall(dry_run):
            setting = _SETTING.fullmatch(line)
            if setting:
                self._environment[setting[1]] = setting[2]
            else:
                program, *words = shlex.split(line)
                self._commands.append([_VARIABLE.sub(lambda name: self._environment[name[1]], program), *words])

    def moved_to(self, work: Workspace) -> Steps:
        """Return the same steps for another work folder. Only --orig_src_path_name still names the first one."""
        steps = copy.copy(self)
        steps._work = work
        return steps

    def of_program(self, name: str) -> list[str]:
        """Return the first command that runs the program `name`, such as "cicc"."""
        return self._first([command for command in self._commands if os.path.basename(command[0]) == name], name)

    def with_option(self, option: str) -> list[str]:
        """Return the first command that has `option`. The host compiler preprocesses with -E, and compiles with -c."""
        return self._first([command for command in self._commands if option in command[1:]], option)

    def run(self, command: list[str]) -> tuple[int, str]:
        """Run one of the commands, or a variation of it, with the settings that nvcc would give it."""
        return self._work.run(*command, environment=self._environment)

    def _first(self, commands: list[list[str]], what: str) -> list[str]:
        if not commands:
            raise ToolchainError(f"{self._work.toolchain} has no step with {what}, which cubinet expects")
        return commands[0]


def preprocess(work: Workspace, *arguments: str) -> str | None:
    """Run only the preprocessor's step of `nvcc ARGUMENTS`. Return its log, or None unless it succeeds."""
    try:
        steps = Steps(work, *arguments)
    except RefusedCommand:
        return None
    status, log = steps.run(steps.with_option("-E"))
    return None if status else log
