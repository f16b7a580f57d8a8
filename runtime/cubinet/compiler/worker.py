"""What a build and a farm's worker say to each other. It is all plain data, so they need share no files."""

from __future__ import annotations

from typing import Any, TypedDict

from ..base import CompileError, ToolchainError
from ..model import Arch, parse_arch
from ..store import LocalStore
from .failure import Rejected
from .nvcc import Nvcc
from .protocol import RECIPE, Compiler, Job, fields_for
from .snapshot import Snapshot
from .toolchain import Runner, find_toolchain
from .unit import Instance

_PROTOCOL = "2"


class Request(TypedDict):
    """A job, but for its snapshot, which is sent once for all the jobs that use it."""

    toolchain: dict[str, str]  # what the worker's must equal
    defines: tuple[tuple[str, str], ...]
    options: tuple[str, ...]
    mode: str
    instances: list[Any]  # each as a bare tuple
    archs: list[str]


class Reply(TypedDict, total=False):
    """Has one of these."""

    compiled: list[bytes]  # for each target
    rejected: tuple[str, int | None, bool]  # the arguments of `Rejected`
    refused: str  # why this worker can compile nothing for this build
    failed: str  # why it could not finish this job


def pack_snapshot(snapshot: Snapshot) -> bytes:
    import msgpack

    return bytes(msgpack.packb([snapshot.sources.listing, snapshot.contents()]))


def request_for(compiler: Compiler, job: Job, archs: list[Arch]) -> Request:
    return {
        "toolchain": _requirements(compiler, job),
        "defines": job.defines,
        "options": job.options,
        "mode": job.mode,
        "instances": [tuple(instance) for instance in job.instances],
        "archs": list(map(str, archs)),
    }


def _requirements(compiler: Compiler, job: Job) -> dict[str, str]:
    return {"cubinet recipe": RECIPE, "cubinet protocol": _PROTOCOL, **dict(fields_for(compiler, job))}


def compile_job(packed: bytes, request: Request) -> Reply:
    """Runs on a worker."""
    import msgpack

    if request["toolchain"].get("cubinet protocol") != _PROTOCOL:
        return {"refused": "it has another version of cubinet"}
    encoded, contents = msgpack.unpackb(packed)
    members = tuple(Instance(*row) for row in request["instances"])
    job = Job(Snapshot(encoded, contents.__getitem__), request["defines"], request["options"], request["mode"], members)
    try:
        compiler = Nvcc(find_toolchain(LocalStore()))
        own = _requirements(compiler, job)
        if differing := [name for name, value in own.items() if request["toolchain"].get(name) != value]:
            return {"refused": f"it has {compiler}, and differs in: {', '.join(differing)}"}
    except (ToolchainError, CompileError) as error:
        return {"refused": str(error)}
    try:
        results = compiler.compile(job, list(map(parse_arch, request["archs"])), Runner())
    except Rejected as error:
        return {"rejected": (error.log, error.instance, error.general)}
    except (ToolchainError, CompileError) as error:
        return {"failed": str(error)}
    return {"compiled": [compiled.encode() for compiled in results]}
