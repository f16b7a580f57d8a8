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


def stamp() -> str:
    """What `launch/extension.py` expects the extension to say of its sources."""
    return f"sources {zlib.crc32(b''.join(map(Path.read_bytes, sorted(FOLDER.glob('c/*.[ch]'))))):08x}"


def compiler() -> list[str]:
    """The compiler that built this Python may not be on this machine."""
    if chosen := os.environ.get("CC"):
        return shlex.split(chosen)
    return [next(filter(shutil.which, ("cc", "gcc", "clang")), "cc")]


def build(folder: Path, *flags: str) -> str | None:
    """Puts the extension in `folder`, or returns why it cannot."""
    if sys.platform != "linux" or sys.implementation.name != "cpython" or sysconfig.get_config_var("Py_GIL_DISABLED"):
        return "it needs CPython with the GIL, on Linux"
    headers = [f"-I{sysconfig.get_path(name)}" for name in ("include", "platinclude")]
    options = ["-std=c11", "-O2", "-shared", "-fPIC", "-fno-plt", "-s", f'-DSOURCES="{stamp()}"', *headers, *flags]
    try:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            made = Path(scratch, NAME)
            command = [*compiler(), *options, "c/module.c", "-o", made]
            result = subprocess.run(command, cwd=FOLDER, capture_output=True, text=True, errors="replace")
            if result.returncode:
                return result.stderr.strip() or f"{command[0]} exited with status {result.returncode}"
            made.replace(folder / NAME)  # a process that has the old one loaded keeps it whole
    except (OSError, ValueError) as error:
        return str(error)
    return None


def refresh() -> str | None:
    """`build` for the checkout, unless it has the extension for these sources."""
    built = FOLDER / NAME
    return None if built.exists() and stamp().encode() in built.read_bytes() else build(FOLDER)


def warning(reason: str) -> str:
    return f"cubinet's extension was not built, so launches will be slower: {reason}"


if __name__ == "__main__" and (reason := refresh()):
    print(warning(reason), file=sys.stderr)
