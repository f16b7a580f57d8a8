"""Compiles the extension that makes launches fast. Run as a script, it brings the checkout's own copy up to date.

It needs a C compiler, which `CC` may name, and Python's headers. Without them cubinet still works, in Python.
"""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zlib
from pathlib import Path

FOLDER = Path(__file__).resolve().parent.parent / "runtime" / "cubinet" / "launch"
NAME = "_native.abi3.so"
OPTIONS = ["-std=c11", "-O2", "-shared", "-fPIC", "-fno-plt", "-s"]


def stamp() -> str:
    """Return the checksum of the C sources, as `launch/extension.py` expects to find it in the extension."""
    sources = b"".join(path.read_bytes() for path in sorted(FOLDER.glob("c/*.[ch]")))
    return f"sources {zlib.crc32(sources):08x}"


def compiler() -> list[str]:
    """Return the command of a C compiler. The one that built this Python may not be on this machine."""
    if os.environ.get("CC"):
        return shlex.split(os.environ["CC"])
    for name in "cc", "gcc", "clang":
        if shutil.which(name):
            return [name]
    return ["cc"]  # running it gives the message that it is missing


def build(folder: Path) -> str | None:
    """Put the extension in `folder`. Return None, or the reason why it cannot be built."""
    if sys.implementation.name != "cpython" or sysconfig.get_config_var("Py_GIL_DISABLED"):
        return "it needs CPython with the GIL"
    includes = [f"-I{sysconfig.get_path(name)}" for name in ("include", "platinclude")]
    try:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            output = Path(scratch, NAME)
            command = [*compiler(), *OPTIONS, f'-DSOURCES="{stamp()}"', *includes, "c/module.c", "-o", output]
            result = subprocess.run(command, cwd=FOLDER, capture_output=True, text=True, errors="replace")
            if result.returncode:
                return result.stderr.strip() or f"{command[0]} exited with status {result.returncode}"
            output.replace(folder / NAME)  # a process that has the old one loaded keeps it whole
    except (OSError, ValueError) as error:
        return str(error)
    return None


def refresh() -> str | None:
    """Build the checkout's own extension, unless it is up to date. Return None, or why it cannot be built."""
    extension = FOLDER / NAME
    if extension.exists() and stamp().encode() in extension.read_bytes():
        return None
    return build(FOLDER)


def warning(reason: str) -> str:
    """Return what to tell a user whose extension was not built."""
    return f"cubinet's extension was not built, so launches will be slower: {reason}"


def main() -> None:
    """Refresh the checkout's extension. A failure is only a warning."""
    reason = refresh()
    if reason:
        print(warning(reason), file=sys.stderr)


if __name__ == "__main__":
    main()
