"""`cubinet doctor`: shows what cubinet finds on this machine, and how. What is missing is reported, and no failure."""

from __future__ import annotations

import importlib.metadata
import os
import platform
from argparse import Namespace
from collections.abc import Callable, Mapping
from typing import NamedTuple

import cubinet
from cubinet.base import Error, ToolchainError, settings
from cubinet.compiler import IGNORED_VARIABLES, Nvcc, Nvrtc, default_jobs, find_toolchain, fingerprint_of
from cubinet.drivers import cuda
from cubinet.launch import why_not_native
from cubinet.model import cuda_version, dotted
from cubinet.store import LocalStore, redact

from .display import Cells, Styled, table
from .result import Result

_FINGERPRINT_DIGITS = 16  # that the table shows


class _Finding(NamedTuple):
    """One thing that was looked for."""

    data: object  # for --json
    rows: list[tuple[str, object]]  # for the table


def doctor(arguments: Namespace) -> Result:
    """Look for everything that a build, a JIT or a launch may need."""
    store = LocalStore()
    findings = {
        "toolchain": _or_why_not("nvcc", lambda: _toolchain(store)),
        "nvrtc": _or_why_not("NVRTC", lambda: _nvrtc(store)),
        "driver": _or_why_not("driver", _driver),
        "pycuda": _or_why_not("PyCUDA", _pycuda),
        "launches": _launch_path(),
        "store": _setting("store", store.root),
        "remote": _setting("shared store", redact(settings.shared_store_url()) or None),
        "jit": _setting("JIT", settings.jit_policy()),
        "jobs": _setting("default -j", default_jobs()),
        "ignored": _ignored_variables(),
    }
    python = platform.python_version()
    data: dict[str, object] = {"cubinet": cubinet.__version__, "python": python}
    rows: list[Cells] = [(Styled("cubinet", "name"), f"{cubinet.__version__} on Python {python}")]
    for name, finding in findings.items():
        data[name] = finding.data
        rows += [(Styled(label, "name"), value) for label, value in finding.rows]
    return Result(data, lambda: table((), rows))


def _setting(label: str, value: object) -> _Finding:
    """Report a value that needs no search."""
    return _Finding(value, [(label, value)])


def _or_why_not(label: str, find: Callable[[], _Finding]) -> _Finding:
    """Report what `find` finds, or the error that it raises."""
    try:
        return find()
    except Error as error:
        return _Finding({"error": str(error)}, [(label, Styled(f"none: {error}", "doubtful"))])


def _program_rows(label: str, program: Mapping[str, object]) -> list[tuple[str, object]]:
    """Return a compiler's version and how it was found, and under that its path."""
    return [(label, f"{program['version']}, from {program['found_by']}"), ("", Styled(str(program["path"]), "faint"))]


def _toolchain(store: LocalStore) -> _Finding:
    """Report nvcc, the host compiler, and the fingerprint that they give to keys."""
    toolchain = find_toolchain(store)
    nvcc = {"version": toolchain.version, "path": toolchain.nvcc, "found_by": toolchain.nvcc_how}
    host = {"version": toolchain.host_version, "path": toolchain.host, "found_by": toolchain.host_how}
    fingerprint = fingerprint_of(Nvcc(toolchain)).partition(" ")[2]  # without the compiler's name
    rows: list[tuple[str, object]] = [
        *_program_rows("nvcc", nvcc),
        *_program_rows("host compiler", host),
        ("fingerprint", fingerprint[:_FINGERPRINT_DIGITS]),
    ]
    return _Finding({"nvcc": nvcc, "host": host, "fingerprint": fingerprint}, rows)


def _nvrtc(store: LocalStore) -> _Finding:
    """Report the compiler that a JIT uses where there is no nvcc."""
    nvrtc = Nvrtc.find(store)
    data = {"version": nvrtc.version, "path": nvrtc.path, "found_by": nvrtc.found_by}
    return _Finding(data, _program_rows("NVRTC", data))


def _driver() -> _Finding:
    """Report the driver and its GPUs."""
    gpus = []
    for device in cuda.devices():
        gpus.append({"name": cuda.device_name(device), "capability": dotted(cuda.capability(device))})
    version = cuda_version(cuda.driver_version())
    rows: list[tuple[str, object]] = [("driver", f"for CUDA {version}")]
    for number, gpu in enumerate(gpus):
        rows.append((f"GPU {number}", f"{gpu['name']}, compute capability {gpu['capability']}"))
    return _Finding({"version": version, "gpus": gpus}, rows)


def _pycuda() -> _Finding:
    """Report PyCUDA's version, without importing it."""
    try:
        version = importlib.metadata.version("pycuda")
    except importlib.metadata.PackageNotFoundError:
        raise ToolchainError("launches go through libcuda") from None
    return _Finding({"version": version}, [("PyCUDA", version)])


def _launch_path() -> _Finding:
    """Report whether launches go through the C extension, or why they stay in Python."""
    reason = why_not_native()
    if reason:
        return _Finding({"path": "python", "reason": reason}, [("launch path", f"Python: {reason}")])
    return _Finding({"path": "native"}, [("launch path", "native")])


def _ignored_variables() -> _Finding:
    """Report the environment variables that would change a plain nvcc run, but never reach cubinet's."""
    names = [name for name in IGNORED_VARIABLES if os.environ.get(name)]
    if not names:
        return _Finding([], [])
    return _Finding(names, [("set, but ignored", ", ".join(names))])
