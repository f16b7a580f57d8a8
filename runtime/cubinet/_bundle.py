"""A bundle as an application uses it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Protocol

from ._kernel import Handle, Kernel, match_global
from ._lookup import Library, compile_missing
from .base import ArgumentError, BundleError, Error, KernelNotFound, count, debug, settings, suggest
from .formats import BundleReader, Placement
from .model import Image, Variant

if TYPE_CHECKING:
    from .launch import GlobalValue


class _Resource(Protocol):
    def read_bytes(self) -> bytes: ...


def open(path: str | bytes | os.PathLike[str] | _Resource, jit: str | None = None, driver: str | None = None) -> Bundle:
    """Opens the bundle at a path, or at an `importlib.resources` object.

    `jit` is "on", "warn" or "off". `driver` is "pycuda" or "libcuda".
    """
    debug.configure()
    if driver not in (None, "pycuda", "libcuda"):
        raise ArgumentError(f"driver must be 'pycuda' or 'libcuda', not {driver!r}")
    policy = settings.jit_policy(jit)
    with debug.phase("open"):
        if isinstance(path, str | bytes | os.PathLike):
            reader = BundleReader(os.fsdecode(path), os.fsdecode(path))
        elif hasattr(path, "read_bytes"):
            try:
                reader = BundleReader(path.read_bytes(), str(path))
            except (OSError, KeyError) as error:
                raise BundleError(f"{path}: cannot open the bundle: {error}") from None
        else:
            raise ArgumentError(f"expected a path or an importlib.resources object, got {type(path).__name__}")
    return Bundle(reader, Library(reader, None, policy, driver))


class Bundle(Handle):
    """An open bundle. Get it from `cubinet.open`. Threads may share it."""

    __module__ = "cubinet"

    def __init__(self, reader: BundleReader, library: Library) -> None:
        self._reader, self._library = reader, library
        self._by_key: dict[str, Kernel] = {}
        self._by_request: dict[tuple[object, ...], Kernel] = {}

    def __repr__(self) -> str:
        return f"<cubinet.Bundle {self._reader.label}>"

    def kernel(self, name: str, /, **params: object) -> Kernel:
        """The variant of entry `name` with these template arguments and defines, prebuilt or not."""
        values = params.values()
        request = (name, *params, *values, *map(type, values))  # the types keep True apart from 1
        try:
            return self._by_request[request]
        except (KeyError, TypeError):
            pass
        entry = self._reader.entry(name) if isinstance(name, str) else None
        if entry is None:
            known = (entry.name for entry in self._reader.entries())
            raise KernelNotFound(f"{self._reader.label} has no entry '{name}'; {suggest(str(name), known)}")
        row = entry.bind(params)
        [key] = entry.keys([row])
        listed = self._reader.variant(key)
        kernel = self._keep(Variant(entry, row, key), listed.placements if listed else None)
        if all(type(value).__hash__ for value in values):
            self._by_request[request] = kernel
        return kernel

    def by_key(self, key: str) -> Kernel:
        """The variant with this key, if the bundle lists it or this object has handed it out."""
        if isinstance(key, str) and re.fullmatch("[0-9a-fA-F]{64}", key):
            if kernel := self._by_key.get(key.lower()):
                return kernel
            if listed := self._reader.variant(key.lower()):
                return self._keep(*listed)
        raise KernelNotFound(f"{self._reader.label} has no variant with the key {key!r}; any source edit changes keys")

    def _keep(self, variant: Variant, placements: list[Placement] | None) -> Kernel:
        kernel = Kernel(variant, placements, self._library)
        return self._by_key.setdefault(variant.key, kernel)

    def set_global(self, name: str, data: object) -> None:
        """Sets a global as if it were a parameter, for every kernel that lists it in this context, now or later."""
        from .drivers import cuda
        from .launch import GlobalValue

        listed = {name for entry in self._reader.entries() for name in entry.globals}
        name = match_global(name, listed, self._reader.label)
        with cuda.ensure_context() as context:
            value = GlobalValue(name, data, cuda.current_device())
            self._library.modules.set_global(context, name, value, lambda: self._check_global(name, value))

    def _check_global(self, name: str, value: GlobalValue) -> None:
        """Refuses a value that no variant could take. Only a compile can tell for one that is not listed."""
        handed_out = (kernel._variant for kernel in list(self._by_key.values()))
        if any(name in one.entry.globals and not self._reader.variant(one.key) for one in handed_out):
            return
        refusal, tried = None, set()
        for variant, placements in self._reader.variants():
            for placement in placements if name in variant.entry.globals else ():
                if (variable := self._reader.facts(placement).variables.get(name)) is None:
                    return
                if id(variable) not in tried:  # a table decodes each of its types once
                    tried.add(id(variable))
                    try:
                        value.encode(variable, variable.size, str(variant))
                        return
                    except ArgumentError as error:
                        refusal = refusal or error
        if refusal:
            raise refusal

    def preload(self, kernels: Iterable[Kernel] | None = None) -> None:
        """Loads `kernels`, or all that are listed, in the current context. Misses are compiled in parallel."""
        from .drivers import cuda

        if kernels is None:
            kernels = [self._keep(*listed) for listed in self._reader.variants()]
        wanted = list(kernels) if isinstance(kernels, Iterable) else [kernels]
        if not all(isinstance(kernel, Kernel) for kernel in wanted):
            raise ArgumentError("preload takes kernels, as bundle.kernel returns them")
        failures: dict[Kernel, Error] = {}

        def load(kernel: Kernel, images: Iterable[Image]) -> bool:
            """Whether that settles it, for better or worse."""
            try:
                return bool(kernel._resident.load_first(context, images, lookups[kernel].reject))
            except Error as error:
                failures[kernel] = error
                return True

        with cuda.ensure_context() as context:
            machine = cuda.capability(cuda.current_device()), cuda.driver_version()
            lookups = {kernel: kernel._look_up(*machine) for kernel in wanted if context not in kernel._loaded}
            missing = [kernel for kernel, lookup in lookups.items() if not load(kernel, lookup.prebuilt())]
            for kernel, outcome in zip(missing, compile_missing([lookups[one] for one in missing]), strict=True):
                if isinstance(outcome, Error):
                    failures[kernel] = outcome
                elif not load(kernel, [outcome]):
                    failures[kernel] = kernel._resident.all_refused(lookups[kernel].reasons)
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
