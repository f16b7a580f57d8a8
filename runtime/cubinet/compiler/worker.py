"""What a build and a farm's worker say to each other. It is all plain data, so they need share no files."""

from __future__ import annotations

from typing import TypedDict

from ..base import CompileError, ToolchainError
from ..model import Arch, parse_arch
from ..store import LocalStore
from .failure import Rejected
from .job import RECIPE, Compiler, Job, compiler_fields
from .nvcc.compiler import Nvcc
from .probes.unit import Instance
from .sources.snapshot import Snapshot
from .toolchain import Runner, find_toolchain

_PROTOCOL = "2"
_OTHER_VERSION = "it has another version of cubinet"


class Request(TypedDict):
    """A job, but for its snapshot, which is sent once for all the jobs that use it."""

    toolchain: dict[str, str]  # what the worker's must equal
    defines: tuple[tuple[str, str], ...]
    options: tuple[str, ...]
    mode: str
    instances: list[tuple[object, ...]]  # the fields of each `Instance`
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
        "toolchain": requirements(compiler, job),
        "defines": job.defines,
        "options": job.options,
        "mode": job.mode,
        "instances": [tuple(instance) for instance in job.instances],
        "archs": list(map(str, archs)),
    }


def requirements(compiler: Compiler, job: Job | None) -> dict[str, str]:
    """What a worker must have for `job`, or for any."""
    fields = compiler_fields(compiler, job) if job else compiler.fields
    return {"cubinet recipe": RECIPE, "cubinet protocol": _PROTOCOL, **dict(fields)}


def vet_worker(toolchain: dict[str, str], job: Job | None = None) -> str | None:
    """Runs on a worker. Says why it cannot do `job`, or any, for a build with these `requirements`."""
    if toolchain.get("cubinet protocol") != _PROTOCOL:
        return _OTHER_VERSION
    try:
        compiler = Nvcc(find_toolchain(LocalStore()))
        own = requirements(compiler, job)
    except (ToolchainError, CompileError) as error:
        return str(error)
    differing = [name for name, value in own.items() if toolchain.get(name) != value]
    return f"it has {compiler}, and differs in: {', '.join(differing)}" if differing else None


def compile_job(packed: bytes, request: Request, runner: Runner) -> Reply:
    """Runs on a worker."""
    import msgpack

    if request["toolchain"].get("cubinet protocol") != _PROTOCOL:
        return {"refused": _OTHER_VERSION}
    encoded, contents = msgpack.unpackb(packed)
    members = tuple(map(Instance._make, request["instances"]))
    job = Job(Snapshot(encoded, contents.__getitem__), request["defines"], request["options"], request["mode"], members)
    if reason := vet_worker(request["toolchain"], job):
        return {"refused": reason}
    try:
        compiler = Nvcc(find_toolchain(LocalStore()))
        results = compiler.compile(job, list(map(parse_arch, request["archs"])), runner)
    except Rejected as error:
        return {"rejected": (error.log, error.instance, error.general)}
    except (ToolchainError, CompileError) as error:
        return {"failed": str(error)}
    return {"compiled": [compiled.encode() for compiled in results]}
