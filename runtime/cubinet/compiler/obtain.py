"""The one way to a compiled shard, for builds and JIT alike: look up, lock, look again, compile, publish."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ..base import debug
from ..model import Arch
from ..store import StoredShard, Stores
from .job import Compiler
from .shards import Shard
from .toolchain import Runner


class Supplier(NamedTuple):
    """The stores, and the compiler that makes what they lack."""

    stores: Stores
    compiler: Compiler
    runner: Runner


def look_up(stores: Stores, shard: Shard, key: str, shared: bool) -> StoredShard | None:
    """One of `shard`'s images from the local store, else from the `shared` one."""
    found = None if "force-recomp" in debug.flags else stores.find(key, shared)
    return found if found and sum(found.compiled.sizes) == len(shard.variants) else None


def obtain(
    supplier: Supplier,
    shard: Shard,
    archs: list[Arch],
    waiting: Callable[[], None],
    compiling: Callable[[], None] = lambda: None,
) -> list[StoredShard]:
    """`shard` for each of `archs`, compiled once however many threads and processes ask. Raises `Rejected`.

    Callers have asked the shared store already. `waiting` is called if another process keeps this one for long, and
    `compiling` before a compile starts.
    """
    stores, compiler, runner = supplier
    keys = [shard.key(arch, compiler) for arch in archs]
    with stores.local.lock(keys[0], lambda: runner.cancelled, waiting):
        found = [one for key in keys if (one := look_up(stores, shard, key, shared=False))]
        if len(found) == len(keys):
            return found
        compiling()
        return list(map(stores.publish, keys, compiler.compile(shard.job, archs, runner)))
