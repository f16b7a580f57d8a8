"""The job that a farm's worker runs. Its arguments and its result are plain data."""

from __future__ import annotations

from typing import Any

from .._arch import parse_arch
from .._errors import CompileError, ToolchainError
from .._store import Store
from .failure import Rejected
from .nvcc import compile_shard
from .process import Runner
from .shards import RECIPE, Job
from .snapshot import Snapshot
from .toolchain import Toolchain
from .unit import Instance


def requirements(toolchain: Toolchain) -> dict[str, str]:
    """What a client and a worker must agree on."""
    return {"cubinet recipe": RECIPE, **dict(toolchain.fields)}


def compile_job(packed: bytes, request: dict[str, Any]) -> tuple[str, Any]:
    """Returns an outcome, and its details."""
    import msgpack

    try:
        toolchain = Toolchain(Store())
        own = requirements(toolchain)
        if differing := [name for name, value in request["toolchain"].items() if own.get(name) != value]:
            return "refused", f"it has {toolchain}, and differs in: {', '.join(differing)}"
    except (ToolchainError, CompileError) as error:
        return "refused", str(error)
    listing, contents = msgpack.unpackb(packed)
    defines, options, mode, instances = request["job"]
    job = Job(
        Snapshot(listing, contents.__getitem__), defines, options, mode, tuple(Instance(*row) for row in instances)
    )
    try:
        archs = list(map(parse_arch, request["archs"]))
        products = compile_shard(toolchain, Runner(), job, archs)
    except Rejected as error:
        return "rejected", error.args
    except (ToolchainError, CompileError) as error:
        return "failed", str(error)
    return "compiled", [product.encode() for product in products]
