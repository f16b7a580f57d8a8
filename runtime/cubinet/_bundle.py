"""A bundle as an application uses it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Any

from . import _debug
from ._archive import Archive, Placement
from ._entry import Variant
from ._errors import ArgumentError, BundleError, Error, KernelNotFound, count, suggest
from ._image import Image
from ._kernel import Handle, Kernel, Miss, match_global
from ._modules import Modules
from ._supply import Supply, jit_policy
from .drivers import cuda


def open(path: Any, jit: str | None = None, driver: str | None = None) -> Bundle:
    """Opens the bundle at a path, or at an `importlib.resources` object.

    `jit` is "on", "warn" or "off". `driver` is "pycuda" or "libcuda".
    """
    _debug.configure()
    if driver not in (None, "pycuda", "libcuda"):
        raise ArgumentError(f"driver must be 'pycuda' or 'libcuda', not {driver!r}")
    policy = jit_policy(jit)
    with _debug.phase("open"):
        if isinstance(path, str | bytes | os.PathLike):
            archive = Archive(os.fsdecode(path), os.fsdecode(path))
        elif hasattr(path, "read_bytes"):
            try:
                archive = Archive(path.read_bytes(), str(path))
            except (OSError, KeyError) as error:
                raise BundleError(f"{path}: cannot open the bundle: {error}") from None
        else:
            raise ArgumentError(f"expected a path or an importlib.resources object, got {type(path).__name__}")
    return Bundle(archive, Supply(archive, None, policy, driver))


class Bundle(Handle):
    """An open bundle. Get it from `cubinet.open`. Threads may share it."""

    __module__ = "cubinet"

    def __init__(self, archive: Archive, supply: Supply) -> None:
        self._archive, self._supply = archive, supply
        self._modules = Modules()
        self._by_key: dict[str, Kernel] = {}
        self._by_request: dict[tuple[Any, ...], Kernel] = {}

    def __repr__(self) -> str:
        return f"<cubinet.Bundle {self._archive.label}>"

    def kernel(self, name: str, /, **params: object) -> Kernel:
        """The variant of entry `name` with these template arguments and defines, prebuilt or not."""
        values = params.values()
        request = (name, *params, *values, *map(type, values))  # the types keep True apart from 1
        try:
            return self._by_request[request]
        except (KeyError, TypeError):
            pass
        entry = self._archive.entry(name) if isinstance(name, str) else None
        if entry is None:
            known = (entry.name for entry in self._archive.entries())
            raise KernelNotFound(f"{self._archive.label} has no entry '{name}'; {suggest(str(name), known)}")
        row = entry.bind(params)
        [key] = entry.keys([row])
        listed = self._archive.variant(key)
        kernel = self._keep(Variant(entry, row, key), listed.placements if listed else None)
        if all(type(value).__hash__ for value in values):
            self._by_request[request] = kernel
        return kernel

    def by_key(self, key: str) -> Kernel:
        """The variant with this key, if the bundle lists it or this object has handed it out."""
        if isinstance(key, str) and re.fullmatch("[0-9a-fA-F]{64}", key):
            if kernel := self._by_key.get(key.lower()):
                return kernel
            if listed := self._archive.variant(key.lower()):
                return self._keep(*listed)
        raise KernelNotFound(f"{self._archive.label} has no variant with the key {key!r}; any source edit changes keys")

    def _keep(self, variant: Variant, placements: list[Placement] | None) -> Kernel:
        kernel = Kernel(variant, placements, self._supply, self._modules)
        return self._by_key.setdefault(variant.key, kernel)

    def set_global(self, name: str, data: Any) -> None:
        """Fills a global from host memory, for every kernel that lists it in this context, now or later."""
        listed = {name for entry in self._archive.entries() for name in entry.globals}
        name = match_global(name, listed, self._archive.label)
        try:
            content = data.tobytes() if hasattr(data, "__array_interface__") else memoryview(data).tobytes()
        except TypeError:
            raise ArgumentError(
                f"set_global takes bytes, a NumPy array or a ctypes value, not {type(data).__name__}"
            ) from None
        with cuda.ensure_context() as context:
            self._modules.set_global(context, name, content)

    def preload(self, kernels: Iterable[Kernel] | None = None) -> None:
        """Loads `kernels`, or all that are listed, in the current context. Misses are compiled in parallel."""
        from concurrent.futures import ThreadPoolExecutor

        from .compiler.capacity import default_jobs

        if kernels is None:
            kernels = [self._keep(*listed) for listed in self._archive.variants()]
        wanted = list(kernels) if isinstance(kernels, Iterable) else [kernels]
        if not all(isinstance(kernel, Kernel) for kernel in wanted):
            raise ArgumentError("preload takes kernels, as bundle.kernel returns them")
        failures: dict[Kernel, Error] = {}
        misses: dict[Supply, dict[Kernel, list[str]]] = {}
        with cuda.ensure_context() as context:
            for kernel in dict.fromkeys(wanted):
                reasons: list[str] = []
                try:
                    kernel._load(context, False, reasons)
                except Miss:
                    misses.setdefault(kernel._supply, {})[kernel] = reasons
                except Error as error:
                    failures[kernel] = error
            gpu = cuda.capability(cuda.current_device())

            def compile(supply: Supply) -> dict[str, Image | Error]:
                return supply.compile([(kernel._variant, reasons) for kernel, reasons in misses[supply].items()], gpu)

            with ThreadPoolExecutor(default_jobs()) as pool:  # each kernel from cubinet.jit has its own supply
                outcomes = list((pool.map if len(misses) > 1 else map)(compile, misses))
            for group, results in zip(misses.values(), outcomes, strict=True):
                for kernel, reasons in group.items():
                    try:
                        kernel._accept(gpu, results[kernel.key])
                        kernel._load(context, True, reasons)
                    except Error as error:
                        failures[kernel] = error
        if failures:
            raise _combined(failures)


def _combined(failures: dict[Kernel, Error]) -> Error:
    """One error that has every cause once, and is of their type if they share it."""
    causes: dict[str, list[str]] = {}
    for kernel, error in failures.items():
        causes.setdefault(str(error), []).append(str(kernel._variant))
    kinds = {type(error) for error in failures.values()}
    sections = [f"{', '.join(names)}:\n{cause}" for cause, names in causes.items()]
    heading = f"cannot preload {count(len(failures), 'kernel')}"
    return (kinds.pop() if len(kinds) == 1 else Error)("\n\n".join([heading, *sections]))
