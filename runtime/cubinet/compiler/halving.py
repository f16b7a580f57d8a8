"""Compiles a shard, halving it if the compiler rejects it: some variants only clash with each other."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from .._arch import Arch
from .._product import Outside, Product
from .failure import Rejected
from .shards import Job

CompileUnit = Callable[[Job, list[Arch]], list[Product]]


def compile_halving(compile_unit: CompileUnit, job: Job, archs: list[Arch]) -> list[Product]:
    """One product per target. Raises `Rejected` for the first instance that fails alone."""

    def attempt(start: int, stop: int, targets: list[Arch]) -> list[Product]:
        try:
            return compile_unit(job._replace(instances=job.instances[start:stop]), targets)
        except Rejected as error:
            raise Rejected(error.log, start + (error.instance or 0), error.general) from None

    def halves(start: int, stop: int, arch: Arch) -> list[Product]:
        middle = (start + stop) // 2
        return solve(start, middle, arch) + solve(middle, stop, arch)

    def solve(start: int, stop: int, arch: Arch) -> list[Product]:
        if stop - start == 1:
            return attempt(start, stop, [arch])
        with contextlib.suppress(Rejected):
            return attempt(start, stop, [arch])
        return halves(start, stop, arch)

    count = len(job.instances)
    try:
        return attempt(0, count, archs)
    except Rejected as error:
        if count == 1:
            raise
        suspect = error.instance or 0
    attempt(suspect, suspect + 1, archs)  # most errors are no clash, and cost only this one more compile
    # Each target is halved by itself, so that its parts do not depend on which others were built with it.
    return [_join((halves if len(archs) == 1 else solve)(0, count, arch)) for arch in archs]


def _join(products: list[Product]) -> Product:
    names = {name for product in products for name in product.outside.names}
    system = {header for product in products for header in product.outside.system}
    return Product(
        [part for product in products for part in product.parts],
        products[0].driver,
        Outside(tuple(sorted(names)), tuple(sorted(system))),
        "".join(product.warnings for product in products),
    )
