"""Compiles the variants that a bundle lacks: in shards, in parallel, and once for all who ask."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence

from .. import _debug
from .._arch import Arch
from .._cache import Cache
from .._entry import Variant
from .._errors import Error, ToolchainError, some
from .._image import Image
from .._shape import Malformed
from .._store import Store
from . import nvcc
from .capacity import default_jobs
from .failure import Rejected, explain
from .halving import compile_halving
from .nvrtc import Nvrtc
from .process import Runner
from .shards import Shard, catalogue, plan_shards
from .snapshot import Snapshot
from .toolchain import NoCompiler, Toolchain

Results = dict[str, Image | Error]


def find_compiler(store: Store) -> Toolchain | Nvrtc:
    try:
        return Toolchain(store)
    except NoCompiler as error:
        if fallback := Nvrtc.find(store):
            return fallback
        raise ToolchainError(f"{error}. For JIT alone, the 'nvrtc' extra is enough") from None


class Jit:
    """One round of compiling. `announce` is told of each compile before it starts."""

    def __init__(self, snapshot: Callable[[str], Snapshot], mode: str, announce: Callable[[str], None]) -> None:
        self._snapshot, self._mode, self._announce = snapshot, mode, announce
        self._cache = Cache()
        self._compiler = find_compiler(self._cache.store)
        self._runner = Runner()

    def compile(self, variants: Sequence[Variant], gpu: int) -> Results:
        """An image or an error for each variant's key."""
        shards = []
        for arch in {variant.entry.jit_target(gpu) for variant in variants}:
            self._compiler.require(arch)
            members = sorted((v for v in variants if v.entry.jit_target(gpu) == arch), key=lambda v: v.entry.name)
            shards += plan_shards(members, self._snapshot, self._mode, arch)
        if len(shards) == 1:
            return self._settle(shards[0])
        with self._runner.parallel(self._settle, shards, default_jobs()) as finished:
            return {key: result for _, future in finished for key, result in future.result().items()}

    def _settle(self, shard: Shard) -> Results:
        """Sets aside each variant that fails, and compiles the rest."""
        [arch] = shard.archs
        results: Results = {}
        while shard.variants:
            try:
                images = self._obtain(shard, arch)
            except Rejected as rejection:
                error = explain(rejection, shard, arch, lambda _: None)
                failed = range(len(shard.variants)) if rejection.general else [rejection.instance or 0]
                results |= {variant.key: error for index in failed for variant in shard.variants[index]}
                kept = [index for index in range(len(shard.variants)) if index not in failed]
                job = shard.job._replace(instances=tuple(shard.job.instances[index] for index in kept))
                shard = Shard(job, [shard.variants[index] for index in kept], shard.archs)
            except Error as error:
                return results | {variant.key: error for group in shard.variants for variant in group}
            else:
                for image, group in zip(images, shard.variants, strict=True):
                    results |= dict.fromkeys((variant.key for variant in group), image)
                break
        return results

    def _obtain(self, shard: Shard, arch: Arch) -> list[Image]:
        cache, compiler = self._cache, self._compiler
        key = shard.key(arch, compiler.fields)
        with cache.store.lock(key, lambda: self._runner.cancelled):
            images = []
            if "force-recomp" not in _debug.flags and (product := cache.find(key)):
                with contextlib.suppress(Malformed):
                    images = product.images("store")
            if len(images) != len(shard.variants):
                self._announce(f"compiling {some(group[0] for group in shard.variants)} for {arch} with {compiler}")
                if isinstance(compiler, Nvrtc):
                    [product] = compile_halving(compiler.compile_unit, shard.job, [arch])
                else:
                    [product] = nvcc.compile_shard(compiler, self._runner, shard.job, [arch])
                cache.store.put(key, product.encode())
                images = product.images("jit")
            catalogue(cache, [(shard, arch, key)], compiler.fingerprint)
        return images
