"""`cubinet doctor`: what was found, and how. What is missing is reported, and is no failure."""

from __future__ import annotations

import importlib.metadata
import os
import platform
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

import cubinet
from cubinet._arch import cuda_version, dotted
from cubinet._errors import Error, ToolchainError
from cubinet._remote import redact
from cubinet._store import Store
from cubinet._supply import jit_policy
from cubinet.compiler.capacity import default_jobs
from cubinet.compiler.nvrtc import Nvrtc
from cubinet.compiler.toolchain import IGNORED_VARIABLES, Toolchain
from cubinet.drivers import cuda

from .._display import table
from . import Result


def doctor(arguments: Namespace) -> Result:
    store = Store()
    data: dict[str, Any] = {
        "cubinet": cubinet.__version__,
        "python": platform.python_version(),
        "toolchain": _probe(lambda: _toolchain(store)),
        "nvrtc": _probe(lambda: _nvrtc(store)),
        "driver": _probe(_driver),
        "pycuda": _probe(_pycuda),
        "store": store.root,
        "remote": redact(os.environ.get("CUBINET_REMOTE", "")) or None,
        "jit": jit_policy(None),
        "jobs": default_jobs(),
        "ignored": [name for name in IGNORED_VARIABLES if os.environ.get(name)],
    }
    return Result(data, lambda: table(("cubinet", f"{data['cubinet']} on Python {data['python']}"), list(_rows(data))))


def _probe(find: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    try:
        return find()
    except Error as error:
        return {"error": str(error)}


def _toolchain(store: Store) -> dict[str, Any]:
    found = Toolchain(store)
    return {
        "nvcc": {"version": found.version, "path": found.nvcc, "found_by": found.nvcc_how},
        "host": {"version": found.host_version, "path": found.host, "found_by": found.host_how},
        "fingerprint": found.fingerprint.partition(" ")[2],
    }


def _nvrtc(store: Store) -> dict[str, Any]:
    if not (found := Nvrtc.find(store)):
        raise ToolchainError("the 'nvrtc' extra gives JIT where there is no nvcc")
    return {"version": found.version, "path": found.path}


def _driver() -> dict[str, Any]:
    devices = cuda.devices()
    gpus = [{"name": cuda.device_name(device), "capability": dotted(cuda.capability(device))} for device in devices]
    return {"version": cuda_version(cuda.driver_version()), "gpus": gpus}


def _pycuda() -> dict[str, Any]:
    try:
        return {"version": importlib.metadata.version("pycuda")}
    except importlib.metadata.PackageNotFoundError:
        raise ToolchainError("launches go through libcuda") from None


def _rows(data: dict[str, Any]) -> Iterator[tuple[str, object]]:
    def shown(found: dict[str, Any], pattern: str) -> str:
        return f"none: {found['error']}" if "error" in found else pattern.format(**found)

    toolchain = data["toolchain"]
    yield "nvcc", shown(toolchain.get("nvcc", toolchain), "{version} at {path}, from {found_by}")
    if "host" in toolchain:
        yield "host compiler", shown(toolchain["host"], "{version} at {path}, from {found_by}")
        yield "fingerprint", toolchain["fingerprint"][:16]
    yield "NVRTC", shown(data["nvrtc"], "{version} at {path}")
    yield "driver", shown(data["driver"], "for CUDA {version}")
    for index, gpu in enumerate(data["driver"].get("gpus", ())):
        yield f"GPU {index}", "{name}, compute capability {capability}".format(**gpu)
    yield "PyCUDA", shown(data["pycuda"], "{version}")
    yield from (
        ("store", data["store"]),
        ("shared store", data["remote"]),
        ("JIT", data["jit"]),
        ("default -j", data["jobs"]),
    )
    if data["ignored"]:
        yield "set, but ignored", ", ".join(data["ignored"])
