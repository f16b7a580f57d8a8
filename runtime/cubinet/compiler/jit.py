"""Compiles the variants that a runtime lacks: in shards, in parallel, and with each failure kept to its variant."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..base import Error, Malformed, ToolchainError, abbreviate, warn_caller
from ..model import Arch, Image, Variant, cuda_version, dotted, obstacle
from ..store import CatalogueItem, LocalStore, Stores, add_to_catalogues
from .failure import Rejected, explain
from .job import fingerprint_of
from .nvcc.compiler import Nvcc
from .nvrtc.compiler import Nvrtc
from .obtain import Supplier, obtain
from .shards import Shard, plan_shards
from .sources.snapshot import Snapshot
from .toolchain import NoCompiler, Runner, default_jobs, find_toolchain

Results = dict[str, Image | Error]  # by variant key


class JitRequest(NamedTuple):
    """Variants from one bundle, or from one text."""

    variants: Sequence[Variant]
    snapshot: Callable[[str], Snapshot]
    mode: str
    announce: Callable[[str], None]  # is told of each compile, before it starts
    rejected: Callable[[Variant], None] = lambda _: None  # is told of each variant whose code nvcc rejects


def find_compiler(store: LocalStore, gpu: int | None = None, driver_version: int | None = None) -> Nvcc | Nvrtc:
    """nvcc, unless there is none, or it cannot serve this GPU and driver and an NVRTC can."""
    try:
        nvcc = Nvcc(find_toolchain(store))
    except NoCompiler as error:
        try:
            return Nvrtc.find(store, gpu, driver_version)
        except ToolchainError as other:
            raise ToolchainError(f"{error}; {other}") from None
    if gpu:
        try:
            target_for(nvcc, Arch(False, gpu), driver_version)
        except ToolchainError as error:
            try:
                target_for(nvrtc := Nvrtc.find(store, gpu, driver_version), Arch(False, gpu), driver_version)
            except ToolchainError as other:
                raise ToolchainError(f"{error}; {other}") from None
            return nvrtc
    return nvcc


def target_for(compiler: Nvcc | Nvrtc, wanted: Arch, driver_version: int | None) -> Arch:
    """`wanted`, or for a GPU that the compiler does not know, the best older target that runs on it."""
    gpu, known = wanted.capability, compiler.capabilities()
    kinds = [(ptx, suffix) for ptx in (False, True) for suffix in ("f", "")[not wanted.suffix :]]
    older = [Arch(ptx, number, suffix) for ptx, suffix in kinds for number in reversed(known)]
    choices = [wanted] if gpu in known else [arch for arch in older if not arch.obstacle(gpu)]
    for arch in choices:
        with contextlib.suppress(ToolchainError):
            compiler.require(arch)
            break
    else:
        compiler.require(arch := wanted)
    if driver_version and obstacle(arch, least := compiler.least_driver(arch), gpu, driver_version):
        raise ToolchainError(
            f"what {compiler} makes for a {dotted(gpu)} GPU needs a driver for CUDA {cuda_version(least)}, "
            f"not {cuda_version(driver_version)}"
        )
    return arch


def try_compile(compiler: Nvrtc, order: JitRequest, gpu: int, runner: Runner) -> None:
    """Compiles as a miss on `gpu` would, past the stores. Raises `Error`."""
    arch = target_for(compiler, order.variants[0].entry.jit_target(gpu), None)
    for shard in plan_shards(order.variants, order.snapshot, order.mode, arch):
        try:
            compiler.compile(shard.job, [arch], runner)
        except Rejected as rejection:
            raise explain(rejection, shard, arch, lambda _: None) from None


def compile_orders(orders: Sequence[JitRequest], gpu: int, driver_version: int | None = None) -> list[Results]:
    """For each order, an image or an error for each variant. Raises `ToolchainError` if nothing can be compiled."""
    stores = Stores()
    compiler = find_compiler(stores.local, gpu, driver_version)
    supplier = Supplier(stores, compiler, Runner())
    stores.use_toolkit(compiler.headers)
    target = functools.cache(lambda wanted: target_for(compiler, wanted, driver_version))
    work = []
    for index, order in enumerate(orders):
        by_target: dict[Arch, list[Variant]] = {}
        for variant in sorted(order.variants, key=lambda variant: variant.entry.name):
            by_target.setdefault(target(variant.entry.jit_target(gpu)), []).append(variant)
        for arch, members in by_target.items():
            work += [(index, shard) for shard in plan_shards(members, order.snapshot, order.mode, arch)]
    results: list[Results] = [{} for _ in orders]

    def settle(item: tuple[int, Shard]) -> None:
        index, shard = item
        results[index].update(_settle(supplier, shard, orders[index]))

    if len(work) == 1:  # on the caller's thread, so that a warning points at the caller
        settle(*work)
    else:
        with supplier.runner.parallel(settle, work, default_jobs()) as finished:
            for _, future in finished:
                future.result()
    stores.keep_within_cap()
    return results


def _settle(supplier: Supplier, shard: Shard, order: JitRequest) -> Results:
    """Sets aside each variant that fails, and compiles the rest."""
    [arch] = shard.archs
    results: Results = {}
    while shard.variants:
        try:
            images = _images(supplier, shard, arch, order.announce)
        except Rejected as rejection:
            error = explain(rejection, shard, arch, lambda _: None)
            failed = range(len(shard.variants)) if rejection.general else [rejection.instance or 0]
            results |= {variant.key: error for index in failed for variant in shard.variants[index]}
            if supplier.compiler.kind == "nvcc":  # NVRTC rejects much that a build takes
                for variant in (variant for index in failed for variant in shard.variants[index]):
                    order.rejected(variant)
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
    what = f"{abbreviate(group[0] for group in shard.variants)} for {arch}"
    [found] = obtain(
        supplier,
        shard,
        [arch],
        waiting=lambda: warn_caller(f"cubinet is waiting for another process to compile {what}"),
        compiling=lambda: announce(f"compiling {what} with {compiler}"),
    )
    shard.job.snapshot.check(found.compiled.system_headers, compiler.headers)
    key = shard.key(arch, compiler)
    toolchain = fingerprint_of(compiler, shard.job.stages)
    add_to_catalogues(stores, [CatalogueItem(key, arch, toolchain, shard.variants)], shard.job.mode)
    try:
        return found.compiled.images("jit" if found.origin == "compiled" else "store")
    except Malformed:  # its checksum is right, so no accident made it
        [compiled] = compiler.compile(shard.job, [arch], supplier.runner)
        return stores.publish(key, compiled).compiled.images("jit")
