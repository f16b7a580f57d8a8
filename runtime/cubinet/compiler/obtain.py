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
    """Return one of `shard`'s images from the local store, or else from the shared one if `shared` allows that."""
    if "force-recomp" in debug.flags:
        return None
    stored = stores.find(key, shared)
    if stored and sum(stored.compiled.sizes) == len(shard.variants):
        return stored
    return None


def obtain_shard(
    supplier: Supplier,
    shard: Shard,
    archs: list[Arch],
    waiting: Callable[[], None],
    compiling: Callable[[], None] = lambda: None,
) -> list[StoredShard]:
    """Return `shard` for each of `archs`, compiled once however many threads and processes ask. Raise `Rejected`.

    Callers have asked the shared store already. `waiting` is called if another process keeps this one for long, and
    `compiling` before a compile starts.
    """
    stores, compiler, runner = supplier
    keys = [shard.key(arch, compiler) for arch in archs]
    with stores.local.lock(keys[0], lambda: runner.cancelled, waiting):
        stored = list(filter(None, [look_up(stores, shard, key, shared=False) for key in keys]))
        if len(stored) == len(keys):
            return stored
        compiling()
        results = compiler.compile(shard.job, archs, runner)
        return [stores.publish(key, compiled) for key, compiled in zip(keys, results, strict=True)]
