"""Compiles the variants that a runtime lacks: in shards, in parallel, and with each failure kept to its variant."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from ..base import Error, Malformed, ToolchainError, abbreviate, warn_caller
from ..model import Arch, Image, Variant
from ..store import CatalogueItem, Stores, add_to_catalogues
from .choice import DriverTooOld, find_compiler, target_for
from .failure import Rejected
from .job import fingerprint_of
from .local import Nvcc
from .messages import explain
from .nvcc.back_end import NEEDS_MACHINE_CODE
from .nvrtc.compiler import Nvrtc
from .obtain import Supplier, obtain_shard
from .shards import Shard, plan_shards
from .sources.snapshot import Snapshot
from .toolchain import Runner, default_jobs

Results = dict[str, Image | Error]  # by variant key


class JitRequest(NamedTuple):
    """Variants from one bundle, or from one text."""

    variants: Sequence[Variant]
    snapshot: Callable[[str], Snapshot]  # gives one by its digest
    mode: str
    announce: Callable[[str], None]  # is told of each compile, before it starts
    rejected: Callable[[Variant], None] = lambda _: None  # is told of each variant whose code nvcc rejects
    homes: Sequence[Collection[str]] = ()  # each has the keys of variants that must be in one unit


class _Driver(NamedTuple):
    """The version of the driver that is to load the images, and the least that takes the compiler's machine code."""

    version: int
    for_machine_code: int


def compile_requests(requests: Sequence[JitRequest], gpu: int, driver_version: int | None = None) -> list[Results]:
    """Return an image or an error for each variant of each request. Raise `ToolchainError` if there is no compiler."""
    stores = Stores()
    compiler = find_compiler(stores.local, gpu, driver_version)
    results = _compile_with(compiler, stores, requests, gpu, driver_version)
    for request, by_key in zip(requests, results, strict=True):
        too_new = [key for key, result in by_key.items() if isinstance(result, DriverTooOld)]
        if too_new and compiler.kind == "nvcc":
            others = _compile_with_older_nvrtc(stores, request, gpu, driver_version)
            by_key.update((key, others[key]) for key in too_new if isinstance(others.get(key), Image))
    stores.keep_within_cap()
    return results


def _compile_with_older_nvrtc(stores: Stores, request: JitRequest, gpu: int, driver_version: int | None) -> Results:
    """Return what an NVRTC of the driver's own major version makes of `request`, or nothing if there is none."""
    try:
        nvrtc = Nvrtc.find(stores.local, gpu, driver_version)
        if target_for(nvrtc, Arch(ptx=False, capability=gpu), driver_version).ptx:
            return {}
        return _compile_with(nvrtc, stores, [request], gpu, driver_version)[0]
    except ToolchainError:
        return {}


def _compile_with(
    compiler: Nvcc | Nvrtc, stores: Stores, requests: Sequence[JitRequest], gpu: int, driver_version: int | None
) -> list[Results]:
    """Return what one compiler makes of each request."""
    stores.use_toolkit(compiler.headers)
    supplier = Supplier(stores, compiler, Runner())
    target = functools.cache(lambda wanted: target_for(compiler, wanted, driver_version))
    work = []
    for index, request in enumerate(requests):
        shards = _shards_for(request, gpu, target, compiles_host_code=compiler.kind == "nvcc")
        work += [(index, shard) for shard in shards]
    results: list[Results] = [{} for _ in requests]

    def compile_shard(item: tuple[int, Shard]) -> None:
        index, shard = item
        machine_code = compiler.least_driver(Arch(ptx=False, capability=gpu))
        driver = _Driver(driver_version, machine_code) if driver_version else None
        results[index].update(_compile_what_passes(supplier, shard, requests[index], driver))

    if len(work) == 1:  # on the caller's thread, so that a warning points at the caller
        compile_shard(work[0])
    else:
        with supplier.runner.parallel(compile_shard, work, default_jobs()) as finished:
            for _, future in finished:
                future.result()
    return results


def try_compile(compiler: Nvrtc, request: JitRequest, gpu: int, runner: Runner) -> None:
    """Compile as a miss on `gpu` would, but past the stores, and keep nothing. Raise `Error` if that fails."""
    arch = target_for(compiler, request.variants[0].entry.jit_target(gpu), None)
    for shard in plan_shards(request.variants, request.snapshot, request.mode, arch):
        try:
            compiler.compile(shard.job, [arch], runner)
        except Rejected as rejection:
            raise explain(rejection, shard, arch, lambda _: None) from None


def _shards_for(request: JitRequest, gpu: int, target: Callable[[Arch], Arch], compiles_host_code: bool) -> list[Shard]:
    """Return a request's shards. `target` turns the target that an entry wants into one that the compiler has."""
    variants = {variant.key: variant for variant in sorted(request.variants, key=lambda variant: variant.entry.name)}
    targets = {key: target(variant.entry.jit_target(gpu)) for key, variant in variants.items()}
    homes_by_target: dict[Arch, list[list[str]]] = {}
    for home in request.homes:
        # Launchers that cannot be compiled need not take the kernels with them.
        keys = [key for key in home if compiles_host_code or not variants[key].entry.launcher]
        if keys:
            most_specific = max(targets[key] for key in keys)
            targets.update(dict.fromkeys(keys, most_specific))
            homes_by_target.setdefault(most_specific, []).append(keys)

    by_target: dict[Arch, list[Variant]] = {}
    for key, variant in variants.items():
        by_target.setdefault(targets[key], []).append(variant)
    shards = []
    for arch, members in by_target.items():
        shards += plan_shards(members, request.snapshot, request.mode, arch, homes_by_target.get(arch, ()))
    return shards


def _compile_what_passes(supplier: Supplier, shard: Shard, request: JitRequest, driver: _Driver | None) -> Results:
    """Compile a shard. Each variant that fails gets its error and is set aside, and the rest are tried again."""
    [arch] = shard.archs
    results: Results = {}
    while shard.variants:
        try:
            images = _images(supplier, shard, arch, request.announce, driver)
        except Rejected as rejection:
            if driver and driver.version < driver.for_machine_code and NEEDS_MACHINE_CODE in rejection.log:
                too_old = DriverTooOld("the device runtime, which only machine code can call,", driver.for_machine_code)
                return results | {variant.key: too_old for group in shard.variants for variant in group}
            culprits = rejection.by_instance(len(shard.variants))
            if not culprits:  # the log does not tell which fail, but a smaller shard's will
                middle = len(shard.variants) // 2
                for other_half in range(middle, len(shard.variants)), range(middle):
                    results |= _compile_what_passes(supplier, shard.without(other_half), request, driver)
                break
            explained = functools.cache(functools.partial(explain, shard=shard, arch=arch, where=lambda _: None))
            for index, own_rejection in culprits.items():
                error = explained(own_rejection)
                for variant in shard.variants[index]:
                    results[variant.key] = error
                    if supplier.compiler.kind == "nvcc":  # NVRTC rejects much that a build takes
                        request.rejected(variant)
            shard = shard.without(culprits)
        except Error as error:
            return results | {variant.key: error for group in shard.variants for variant in group}
        else:
            for image, group in zip(images, shard.variants, strict=True):
                results.update((variant.key, image) for variant in group)
            break
    return results


def _images(
    supplier: Supplier, shard: Shard, arch: Arch, announce: Callable[[str], None], driver: _Driver | None
) -> list[Image]:
    """Return the image of each of a shard's instances, and list them in the catalogues for later processes."""
    stores, compiler, runner = supplier
    what = f"{abbreviate(group[0] for group in shard.variants)} for {arch}"
    [stored] = obtain_shard(
        supplier,
        shard,
        [arch],
        waiting=lambda: warn_caller(f"cubinet is waiting for another process to compile {what}"),
        compiling=lambda: announce(f"compiling {what} with {compiler}"),
    )
    shard.job.snapshot.check(stored.compiled.system_headers, compiler.headers)
    key = shard.key(arch, compiler)
    toolchain = fingerprint_of(compiler, shard.job.stages)
    add_to_catalogues(stores, [CatalogueItem(key, arch, toolchain, shard.variants)], shard.job.mode)
    if driver and driver.version < stored.compiled.least_driver:
        needs = stored.compiled.least_driver
        if driver.version < driver.for_machine_code:  # from that driver on, this PTX is not needed
            needs = min(needs, driver.for_machine_code)
        raise DriverTooOld(f"what {compiler} makes of it", needs)
    try:
        return stored.compiled.images("jit" if stored.origin == "compiled" else "store")
    except Malformed:  # the entry has the right checksum but a wrong table, so replace it
        [compiled] = compiler.compile(shard.job, [arch], runner)
        return stores.publish(key, compiled).compiled.images("jit")
