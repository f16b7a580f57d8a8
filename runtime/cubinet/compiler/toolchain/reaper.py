"""Ends the compilers in a work folder.

It is also the program that clears up after a process that died: `reaper.py FOLDER GROUP`. So it imports only the
standard library.
"""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import signal
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

FOLDER_NAME = re.compile("cubinet-work-[0-9a-f]{16}")  # such as cubinet-work-0123456789abcdef


class _Process(NamedTuple):
    """The ids of a running process, of its parent and of its process group."""

    pid: int
    parent: int
    group: int


def end_compilers(folder: str, group: int, roots: Iterable[int] = ()) -> None:
    """Kill `roots`, the members of the process `group` that work in `folder`, and all that they started.

    The folder finds those whose parent has died. Each process is stopped before its children are looked for, so that
    none can start another unseen.
    """
    folder = os.path.realpath(folder)
    stopped = set(roots)
    _send(stopped, signal.SIGSTOP)
    while True:
        more = {process.pid for process in _processes() if _is_compiler(process, stopped, folder, group)} - stopped
        if not more:
            break
        _send(more, signal.SIGSTOP)
        stopped |= more
    _send(stopped, signal.SIGKILL)


def _is_compiler(process: _Process, known: set[int], folder: str, group: int) -> bool:
    """Return whether a `known` compiler started `process`, or it is another member of `group` in the work folder."""
    if process.parent in known:
        return True
    if process.group != group or process.pid == os.getpid():
        return False
    if not FOLDER_NAME.fullmatch(os.path.basename(folder)):  # in any other, the user's own programs may work
        return False
    try:
        working_folder = os.readlink(f"/proc/{process.pid}/cwd")
    except OSError:
        return False
    return f"{working_folder}/".startswith(folder + "/")


def _send(pids: set[int], signal_number: int) -> None:
    """Send a signal to each process that is still there."""
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, signal_number)


def _processes() -> Iterator[_Process]:
    """Yield the processes on this machine, or none in a chroot that has no /proc."""
    if not os.path.isdir("/proc"):
        return
    for name in os.listdir("/proc"):
        if not name.isdigit():
            continue
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            # "PID (COMMAND) STATE PARENT GROUP ...", where the command may itself hold spaces and parentheses.
            after_command = file.read().rpartition(b")")[2].split()
            yield _Process(int(name), parent=int(after_command[1]), group=int(after_command[2]))


if __name__ == "__main__":
    end_compilers(sys.argv[1], int(sys.argv[2]))
    shutil.rmtree(sys.argv[1], ignore_errors=True)
