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

FOLDER_NAME = re.compile("cubinet-work-[0-9a-f]{16}")


def end_compilers(folder: str, group: int, roots: Iterable[int] = ()) -> None:
    """Kills `roots`, the members of the process `group` that work in `folder`, and all that they started.

    The folder finds those whose parent has died. Each process is stopped before its children are looked for, so that
    none can start another unseen.
    """
    folder = os.path.realpath(folder)
    is_ours = FOLDER_NAME.fullmatch(os.path.basename(folder))  # in any other, the user's own programs may work
    doomed = set(roots)
    _send(doomed, signal.SIGSTOP)
    while found := {
        pid
        for pid, parent, own_group in _processes()
        if pid not in doomed and (parent in doomed or (is_ours and own_group == group and _works_in(pid, folder)))
    }:
        _send(found, signal.SIGSTOP)
        doomed |= found
    _send(doomed, signal.SIGKILL)


def _works_in(pid: int, folder: str) -> bool:
    try:
        return pid != os.getpid() and f"{os.readlink(f'/proc/{pid}/cwd')}/".startswith(folder + "/")
    except OSError:
        return False


def _send(pids: set[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, number)


def _processes() -> Iterator[tuple[int, int, int]]:
    """The id, the parent and the group of each."""
    for name in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
            yield int(name), int(fields[1]), int(fields[2])


if __name__ == "__main__":
    end_compilers(sys.argv[1], int(sys.argv[2]))
    shutil.rmtree(sys.argv[1], ignore_errors=True)
