"""Compiles the variants that a runtime lacks: in shards, in parallel, and with each failure kept to its variant."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..base import Error, Malformed, ToolchainError, some, warn_caller
from ..model import Arch, Image, Variant
from ..store import Holding, LocalStore, Stores, add_to_catalogues
from .failure import Rejected, explain
from .nvcc import Nvcc
from .nvrtc import Nvrtc
from .obtain import Supplier, obtain
from .protocol import Compiler, fingerprint_of
from .shards import Shard, plan_shards
from .snapshot import Snapshot
from .toolchain import NoCompiler, Runner, default_jobs, find_toolchain

Results = dict[str, Image | Error]  # by variant key


class Order(NamedTuple):
    """Variants from one bundle, or from one text."""

    variants: Sequence[Variant]
    snapshot: Callable[[str], Snapshot]
    mode: str
    announce: Callable[[str], None]  # is told of each compile, before it starts


def find_compiler(store: LocalStore) -> Compiler:
    """nvcc, else NVRTC."""
    try:
        return Nvcc(find_toolchain(store))
    except NoCompiler as error:
        if fallback := Nvrtc.find(store):
            return fallback
        raise ToolchainError(f"{error}. For JIT alone, the 'nvrtc' extra is enough") from None


def compile_orders(orders: Sequence[Order], gpu: int) -> list[Results]:
    """For each order, an image or an error for each variant. Raises `ToolchainError` if nothing can be compiled."""
    stores = Stores()
    supplier = Supplier(stores, find_compiler(stores.local), Runner())
    stores.use_toolkit(supplier.compiler.headers)
    work = []
    for index, order in enumerate(orders):
        for arch in {variant.entry.jit_target(gpu) for variant in order.variants}:
            supplier.compiler.require(arch)
            members = sorted((v for v in order.variants if v.entry.jit_target(gpu) == arch), key=lambda v: v.entry.name)
            work += [(index, shard) for shard in plan_shards(members, order.snapshot, order.mode, arch)]
    results: list[Results] = [{} for _ in orders]

    def settle(item: tuple[int, Shard]) -> None:
        index, shard = item
        results[index].update(_settle(supplier, shard, orders[index].announce))

    if len(work) == 1:  # on the caller's thread, so that a warning points at the caller
        settle(*work)
    else:
        with supplier.runner.parallel(settle, work, default_jobs()) as finished:
            for _, future in finished:
                future.result()
    return results


def _settle(supplier: Supplier, shard: Shard, announce: Callable[[str], None]) -> Results:
    """Sets aside each variant that fails, and compiles the rest."""
    [arch] = shard.archs
    results: Results = {}
    while shard.variants:
        try:
            images = _images(supplier, shard, arch, announce)
        except Rejected as rejection:
            error = explain(rejection, shard, arch, lambda _: None)
            failed = range(len(shard.variants)) if rejection.general else [rejection.instance or 0]
            results |= {variant.key: error for index in failed for variant in shard.variants[index]}
            shard = shard.without(failed)
        except Error as error:
            return results | {variant.key: error for group in shard.variants for variant in group}
        else:
            return results | {
                one.key: image for image, group in zip(images, shard.variants, strict=True) for one in group
            }
    return results


def _images(supplier: Supplier, shard: Shard, arch: Arch, announce: Callable[[str], None]) -> list[Image]:
    stores, compiler, _ = supplier
    what = f"{some(group[0] for group in shard.variants)} for {arch}"
    [found] = obtain(
        supplier,
        shard,
        [arch],
        shared=True,
        waiting=lambda: warn_caller(f"cubinet is waiting for another process to compile {what}"),
        compiling=lambda: announce(f"compiling {what} with {compiler}"),
    )
    shard.job.snapshot.check(found.compiled.outside, compiler.headers)
    key = shard.key(arch, compiler)
    add_to_catalogues(stores, [Holding(key, arch, shard.variants)], shard.job.mode, fingerprint_of(compiler))
    try:
        return found.compiled.images("jit" if found.origin == "compiled" else "store")
    except Malformed:  # its checksum is right, so no accident made it
        [compiled] = compiler.compile(shard.job, [arch], supplier.runner)
        return stores.publish(key, compiled).compiled.images("jit")
