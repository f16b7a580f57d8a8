"""The two files of an installed extension: its bundle, and the small shared object by which Python imports that."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile

from cubinet.base import ArgumentError, ToolchainError, atomic, file_digest, record_key
from cubinet.compiler import Nvcc, Toolchain, fingerprint_of
from cubinet.store import LocalStore

from .toolkit import toolchain

_SOURCE = os.path.join(os.path.dirname(__file__), "importer.cpp")
# With no library named, it needs no version of one. The few C functions that it calls are in every Python process.
_OPTIONS = (
    *("-std=c++17", "-O1", "-Wall", "-Wextra", "-Werror", "-fPIC", "-fno-exceptions", "-fno-stack-protector"),
    *("-U_FORTIFY_SOURCE", "-shared", "-nostdlib", "-s", "-Wl,--build-id=none"),
)
_MODULE_NAME = re.compile(r"([\w-]+\.)*\w+", re.ASCII)


def bundle_beside(importer: str) -> str:
    """Return the path of the bundle that the shared object at `importer` opens."""
    return os.path.splitext(importer)[0] + ".cubinet"


def write_importer(name: str, path: str) -> None:
    """Write the shared object for the module `name`. The store keeps it, since it is the same for every Python."""
    if not _MODULE_NAME.fullmatch(name):
        raise ArgumentError("that is no name of a module; use letters, digits and '_', with '.' after each package")
    tools = toolchain()
    fields = [("name", name), ("source", file_digest(_SOURCE)), ("options", " ".join(_OPTIONS))]
    key = record_key("importer 1", [*fields, ("programs", fingerprint_of(Nvcc(tools), ("host",)))])
    store = LocalStore()
    data = store.get(key)
    if data is None:
        data = _compile(name, tools)
        store.put(key, data, quiet=True)
    store.touch(key)
    with atomic.replacing(path) as file:
        file.write(data)


def _compile(name: str, tools: Toolchain) -> bytes:
    """Return the shared object for the module `name`."""
    defines = [f'-DMODULE_NAME="{name}"', f"-DMODULE_INIT=PyInit_{name.rpartition('.')[2]}"]
    with tempfile.TemporaryDirectory(prefix="cubinet-") as folder:
        built = os.path.join(folder, "importer.so")
        command = [tools.host, *_OPTIONS, *defines, _SOURCE, "-o", built]
        result = subprocess.run(command, env=tools.environment, capture_output=True, text=True, errors="replace")
        if result.returncode:
            raise ToolchainError(f"{tools.host} cannot compile the file that Python imports:\n{result.stderr}")
        with open(built, "rb") as file:
            return file.read()


def copy_in_one_step(source: str, destination: str) -> None:
    """Copy a file, so that a process which has the old one open is not disturbed."""
    with open(source, "rb") as old, atomic.replacing(destination) as new:
        shutil.copyfileobj(old, new)


def remove_shadows(importer: str) -> list[str]:
    """Delete what other builders left under the same module's name, which Python would prefer. Return their paths."""
    folder, name = os.path.split(os.path.abspath(importer))
    tagged = re.compile(re.escape(name.removesuffix(".so")) + r"\.(abi3|cpython-|pypy)[^.]*\.so")
    shadows = [os.path.join(folder, other) for other in sorted(os.listdir(folder)) if tagged.fullmatch(other)]
    for path in shadows:
        os.unlink(path)
    return shadows
