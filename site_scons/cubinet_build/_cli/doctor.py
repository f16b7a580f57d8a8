"""`cubinet doctor`: what was found, and how. What is missing is reported, and is no failure."""

from __future__ import annotations

import importlib.metadata
import os
import platform
from argparse import Namespace
from collections.abc import Callable
from typing import NamedTuple

import cubinet
from cubinet.base import Error, ToolchainError, settings
from cubinet.compiler import IGNORED_VARIABLES, Nvcc, Nvrtc, default_jobs, find_toolchain, fingerprint_of
from cubinet.drivers import cuda
from cubinet.launch import why_not_native
from cubinet.model import cuda_version, dotted
from cubinet.store import LocalStore, redact

from .display import table
from .result import Result


class _Finding(NamedTuple):
    """One thing that was looked for."""

    data: object  # for --json
    rows: list[tuple[str, object]]


def doctor(arguments: Namespace) -> Result:
    store, python = LocalStore(), platform.python_version()
    ignored = [name for name in IGNORED_VARIABLES if os.environ.get(name)]
    findings = {
        "toolchain": _probe("nvcc", lambda: _toolchain(store)),
        "nvrtc": _probe("NVRTC", lambda: _nvrtc(store)),
        "driver": _probe("driver", _driver),
        "pycuda": _probe("PyCUDA", _pycuda),
        "launches": _launches(),
        "store": _plain("store", store.root),
        "remote": _plain("shared store", redact(settings.shared_store_url()) or None),
        "jit": _plain("JIT", settings.jit_policy()),
        "jobs": _plain("default -j", default_jobs()),
        "ignored": _Finding(ignored, [("set, but ignored", ", ".join(ignored))] if ignored else []),
    }
    data = {"cubinet": cubinet.__version__, "python": python, **{name: one.data for name, one in findings.items()}}
    rows = [row for one in findings.values() for row in one.rows]
    return Result(data, lambda: table(("cubinet", f"{cubinet.__version__} on Python {python}"), rows))


def _plain(label: str, value: object) -> _Finding:
    return _Finding(value, [(label, value)])


def _probe(label: str, find: Callable[[], _Finding]) -> _Finding:
    try:
        return find()
    except Error as error:
        return _Finding({"error": str(error)}, [(label, f"none: {error}")])


def _toolchain(store: LocalStore) -> _Finding:
    found = find_toolchain(store)
    nvcc = {"version": found.version, "path": found.nvcc, "found_by": found.nvcc_how}
    host = {"version": found.host_version, "path": found.host, "found_by": found.host_how}
    fingerprint = fingerprint_of(Nvcc(found)).partition(" ")[2]
    line = "{version} at {path}, from {found_by}".format_map
    return _Finding(
        {"nvcc": nvcc, "host": host, "fingerprint": fingerprint},
        [("nvcc", line(nvcc)), ("host compiler", line(host)), ("fingerprint", fingerprint[:16])],
    )


def _nvrtc(store: LocalStore) -> _Finding:
    found = Nvrtc.find(store)
    return _Finding({"version": found.version, "path": found.path}, [("NVRTC", f"{found.version} at {found.path}")])


def _driver() -> _Finding:
    gpus = [{"name": cuda.device_name(one), "capability": dotted(cuda.capability(one))} for one in cuda.devices()]
    version = cuda_version(cuda.driver_version())
    rows = [(f"GPU {at}", "{name}, compute capability {capability}".format_map(gpu)) for at, gpu in enumerate(gpus)]
    return _Finding({"version": version, "gpus": gpus}, [("driver", f"for CUDA {version}"), *rows])


def _launches() -> _Finding:
    reason = why_not_native()
    data = {"path": "python", "reason": reason} if reason else {"path": "native"}
    return _Finding(data, [("launch path", f"Python: {reason}" if reason else "native")])


def _pycuda() -> _Finding:
    try:
        version = importlib.metadata.version("pycuda")
    except importlib.metadata.PackageNotFoundError:
        raise ToolchainError("launches go through libcuda") from None
    return _Finding({"version": version}, [("PyCUDA", version)])
