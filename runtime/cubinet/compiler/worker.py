"""What a build and a farm's worker say to each other. It is all plain data, so they need share no files."""

from __future__ import annotations

from typing import TypedDict

from ..base import CompileError, ToolchainError
from ..model import Arch, parse_arch
from ..store import LocalStore
from .failure import Rejected
from .instances import Instance
from .job import RECIPE, Compiler, Job, Library, compiler_fields
from .kinds import JOB_KINDS
from .local import Nvcc
from .sources.snapshot import Snapshot
from .toolchain import Runner, find_toolchain

_PROTOCOL = "3"  # raise it when a `Request` or a `Reply` changes


class Request(TypedDict):
    """A job, but for its snapshot, which is sent once for all the jobs that use it."""

    toolchain: dict[str, str]  # the `requirements` that the worker must meet
    kind: str
    defines: tuple[tuple[str, str], ...]
    options: tuple[str, ...]
    mode: str
    instances: list[tuple[object, ...]]  # the fields of each `Instance`
    archs: list[str]
    library: tuple[list[str], str, list[tuple[object, ...]]] | None  # the fields of a `Library`


class Reply(TypedDict, total=False):
    """A worker's answer, which has just one of these fields."""

    compiled: list[bytes]  # for each target
    rejected: tuple[str, int | None, bool, dict[int, str], bool]  # the arguments of `Rejected`
    refused: str  # why this worker can compile nothing for this build
    failed: str  # why it could not finish this job


def pack_snapshot(snapshot: Snapshot) -> bytes:
    """Return a snapshot as it is sent to the workers."""
    import msgpack  # it comes with Dask

    return bytes(msgpack.packb([snapshot.sources.listing, snapshot.contents()]))


def request_for(compiler: Compiler, job: Job, archs: list[Arch]) -> Request:
    """Return the request that has a worker do just what `compiler` would."""
    return {
        "toolchain": requirements(compiler, job),
        "kind": job.kind,
        "defines": job.defines,
        "options": job.options,
        "mode": job.mode,
        "instances": [tuple(instance) for instance in job.instances],
        "archs": list(map(str, archs)),
        "library": job.library and _pack_library(job.library),
    }


def _pack_library(library: Library) -> tuple[list[str], str, list[tuple[object, ...]]]:
    return list(map(str, library.targets)), str(library.lead), [tuple(instance) for instance in library.elsewhere]


def requirements(compiler: Compiler, job: Job | None) -> dict[str, str]:
    """Return what a worker must have in common with `compiler` to do `job`, or with None, to do any job."""
    fields = compiler_fields(compiler, job) if job else compiler.fields
    return {"cubinet recipe": RECIPE, "cubinet protocol": _PROTOCOL, **dict(fields)}


def vet_worker(required: dict[str, str], job: Job | None = None) -> str | None:
    """On a worker, return why it cannot do `job`, or any job, for a build with these `requirements`."""
    try:
        compiler = Nvcc(find_toolchain(LocalStore()))
        offered = requirements(compiler, job)
    except (ToolchainError, CompileError) as error:
        return str(error)
    differing = [name for name, value in offered.items() if required.get(name) != value]
    if differing:
        return f"it has {compiler}, and differs in: {', '.join(differing)}"
    return None


def compile_job(packed_snapshot: bytes, request: Request, runner: Runner) -> Reply:
    """On a worker, compile a job. What goes wrong is part of the reply, and is not raised."""
    job = _unpack_job(packed_snapshot, request)
    reason = vet_worker(request["toolchain"], job)
    if reason:
        return {"refused": reason}
    try:
        compiler = Nvcc(find_toolchain(LocalStore()))
        results = compiler.compile(job, [parse_arch(name) for name in request["archs"]], runner)
    except Rejected as error:
        return {"rejected": (error.log, error.instance, error.general, error.faults, error.is_late)}
    except (ToolchainError, CompileError) as error:
        return {"failed": str(error)}
    return {"compiled": [compiled.encode() for compiled in results]}


def _unpack_job(packed_snapshot: bytes, request: Request) -> Job:
    """Undo `pack_snapshot` and `request_for`."""
    import msgpack

    listing, contents = msgpack.unpackb(packed_snapshot)
    snapshot = Snapshot(listing, contents.__getitem__)
    instances = tuple(Instance._make(fields) for fields in request["instances"])
    job = JOB_KINDS[request["kind"]](snapshot, request["defines"], request["options"], request["mode"], instances)
    if not request["library"]:
        return job
    targets, lead, elsewhere = request["library"]
    library = Library(tuple(map(parse_arch, targets)), parse_arch(lead), tuple(map(Instance._make, elsewhere)))
    return job._replace(library=library)
