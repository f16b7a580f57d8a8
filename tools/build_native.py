"""Compiles cubinet's C modules. Run as a script, it brings the checkout's own copies up to date.

One makes launches fast, and the other runs PyTorch extensions. They need a C compiler, which `CC` may name, and
Python's headers. Without them cubinet still launches kernels, in Python.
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

RUNTIME = Path(__file__).resolve().parent.parent / "runtime"
MODULES = ["cubinet/launch/_native.abi3.so", "cubinet/pytorch/extensions/_bridge.abi3.so"]  # each is beside its `c`
OPTIONS = ["-std=c11", "-O2", "-shared", "-fPIC", "-fno-plt", "-pthread", "-s"]


def stamp(module: str) -> str:
    """Return the checksum of a module's C sources, as the Python that imports it expects to find it there."""
    sources = b"".join(path.read_bytes() for path in sorted((RUNTIME / module).parent.glob("c/*.[ch]")))
    return f"sources {zlib.crc32(sources):08x}"


def compiler() -> list[str]:
    """Return the command of a C compiler. The one that built this Python may not be on this machine."""
    if os.environ.get("CC"):
        return shlex.split(os.environ["CC"])
    for name in "cc", "gcc", "clang":
        if shutil.which(name):
            return [name]
    return ["cc"]  # running it gives the message that it is missing


def build(root: Path, modules: list[str] = MODULES) -> str | None:
    """Put the modules at their paths under `root`. Return None, or the reason why they cannot be built."""
    if sys.implementation.name != "cpython" or sysconfig.get_config_var("Py_GIL_DISABLED"):
        return "it needs CPython with the GIL"
    try:
        for module in modules:
            failure = _compile(module, root / module)
            if failure:
                return failure
    except (OSError, ValueError) as error:
        return str(error)
    return None


def _compile(module: str, target: Path) -> str | None:
    """Compile one module. Return None, or what the compiler said against it."""
    includes = [f"-I{sysconfig.get_path(name)}" for name in ("include", "platinclude")]
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        output = Path(scratch, target.name)
        command = [*compiler(), *OPTIONS, f'-DSOURCES="{stamp(module)}"', *includes, "c/module.c", "-o", output]
        folder = (RUNTIME / module).parent
        result = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if result.returncode:
            return result.stderr.strip() or f"{command[0]} exited with status {result.returncode}"
        output.replace(target)  # a process that has the old one loaded keeps it whole
    return None


def refresh() -> str | None:
    """Build those of the checkout's own modules that are out of date. Return None, or why they cannot be built."""
    stale = [module for module in MODULES if not _is_current(module)]
    return build(RUNTIME, stale) if stale else None


def _is_current(module: str) -> bool:
    path = RUNTIME / module
    return path.exists() and stamp(module).encode() in path.read_bytes()


def warning(reason: str) -> str:
    """Return what to tell a user whose extension was not built."""
    effects = "launches will be slower, and PyTorch extensions will not run"
    return f"cubinet's C extension was not built, so {effects}: {reason}"


def main() -> None:
    """Refresh the checkout's extension. A failure is only a warning."""
    reason = refresh()
    if reason:
        print(warning(reason), file=sys.stderr)


if __name__ == "__main__":
    main()
