"""A bundle as an application uses it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable

from ..base import (
    TYPE_CHECKING,
    Any,
    ArgumentError,
    BundleError,
    Error,
    KernelNotFound,
    count,
    debug,
    settings,
    suggest,
)
from ..formats import BundleReader, Placement
from ..model import Image, Variant, dtype_name
from ..pytorch import compiling, enrol, shielded
from .handle import Handle
from .kernel import Kernel, match_global
from .launcher import Launcher
from .lookup import Library, compile_missing, join_round

if TYPE_CHECKING:
    from typing import Protocol, TypeVar

    from ..launch import GlobalValue

    _Handle = TypeVar("_Handle", Kernel, Launcher)
else:
    Protocol = object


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
        self._token = enrol(self)
        self._by_key: dict[str, Kernel | Launcher] = {}
        self._kernels: dict[tuple[object, ...], Kernel] = {}  # by request
        self._launchers: dict[tuple[object, ...], Launcher] = {}

    def __repr__(self) -> str:
        return f"<cubinet.Bundle {self._reader.label}>"

    @shielded
    def kernel(self, name: str, /, **params: object) -> Kernel:
        """The variant of entry `name` with these template arguments and defines, prebuilt or not."""
        if compiling():
            from ..pytorch import look_up

            return look_up(self._token, "kernel", name, params)  # type: ignore[return-value]
        values = params.values()
        request = (name, *params, *values, *map(type, values))  # the types keep True apart from 1
        try:
            return self._kernels[request]
        except (KeyError, TypeError):
            pass
        return self._find(Kernel, name, params, self._kernels, request)

    @shielded
    def launcher(self, name: str, /, **params: object) -> Launcher:
        """The same, for an entry under `launchers`."""
        if compiling():
            from ..pytorch import look_up

            return look_up(self._token, "launcher", name, params)  # type: ignore[return-value]
        values = params.values()
        request = (name, *params, *values, *map(type, values))
        try:
            return self._launchers[request]
        except (KeyError, TypeError):
            pass
        return self._find(Launcher, name, params, self._launchers, request)

    def _find(
        self,
        kind: type[_Handle],
        name: str,
        params: dict[str, object],
        known: dict[tuple[object, ...], _Handle],
        request: tuple[object, ...],
    ) -> _Handle:
        """Answers a `request` that is not yet `known`, and remembers it unless a value could change."""
        entry = self._reader.entry(str.__str__(name)) if isinstance(name, str) else None
        if entry is None:
            names = (entry.name for entry in self._reader.entries())
            raise KernelNotFound(f"{self._reader.label} has no entry '{name}'; {suggest(str(name), names)}")
        if entry.launcher != (kind is Launcher):
            other = "launcher" if entry.launcher else "kernel"
            raise KernelNotFound(f"'{name}' in {self._reader.label} is a {other}; get it with bundle.{other}")
        row = entry.bind(params)
        [key] = entry.keys([row])
        listed = self._reader.variant(key)
        found = self._keep(Variant(entry, row, key), listed.placements if listed else None)
        assert isinstance(found, kind)
        if all(isinstance(value, str | int | None) or dtype_name(value) for value in params.values()):
            with contextlib.suppress(TypeError):
                known[request] = found
        return found

    def by_key(self, key: str) -> Any:
        """The kernel or launcher with this key, if the bundle lists it or this object has handed it out."""
        if isinstance(key, str) and len(key) == 64 and not key.strip("0123456789abcdefABCDEF"):
            if found := self._by_key.get(key.lower()):
                return found
            if listed := self._reader.variant(key.lower()):
                return self._keep(*listed)
        raise KernelNotFound(f"{self._reader.label} has no variant with the key {key!r}; any source edit changes keys")

    def _keep(self, variant: Variant, placements: list[Placement] | None) -> Kernel | Launcher:
        made = (Launcher if variant.entry.launcher else Kernel)(variant, placements, self._library)
        return self._by_key.setdefault(variant.key, made)

    def set_global(self, name: str, data: object) -> None:
        """Sets a global as if it were a parameter, for every kernel that lists it in this context, now or later."""
        from ..drivers import cuda
        from ..launch import GlobalValue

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

    def preload(self, kernels: Iterable[Kernel | Launcher] | None = None) -> None:
        """Loads `kernels`, or all listed for this GPU, in the current context. Misses are compiled in parallel."""
        from ..drivers import cuda

        wanted = list(kernels) if isinstance(kernels, Iterable) else [] if kernels is None else [kernels]
        if not all(isinstance(kernel, Kernel | Launcher) for kernel in wanted):
            raise ArgumentError("preload takes kernels and launchers, as a bundle returns them")
        failures: dict[Kernel | Launcher, Error] = {}

        def load(kernel: Kernel | Launcher, images: Iterable[Image]) -> bool:
            """Whether that settles it, for better or worse."""
            try:
                return bool(kernel._resident.load_first(context, images, lookups[kernel].reject))
            except Error as error:
                failures[kernel] = error
                return True

        with cuda.ensure_context() as context:
            machine = cuda.capability(cuda.current_device()), cuda.driver_version()
            if kernels is None:
                wanted = [
                    self._keep(*one)
                    for one in self._reader.variants()
                    if not one.variant.entry.why_unavailable(machine[0])
                ]
            lookups = {kernel: kernel._look_up(*machine) for kernel in wanted if context not in kernel._loaded}
            join_round(lookups.values())
            missing = [kernel for kernel, lookup in lookups.items() if not load(kernel, lookup.prebuilt())]
            for kernel, outcome in zip(missing, compile_missing([lookups[one] for one in missing]), strict=True):
                if isinstance(outcome, Error):
                    failures[kernel] = outcome
                elif not load(kernel, [outcome]):
                    failures[kernel] = kernel._resident.all_refused(lookups[kernel].reasons)
        if failures:
            raise _combined(failures)


def _combined(failures: dict[Kernel | Launcher, Error]) -> Error:
    """One error that has every cause once, and is of their type if they share it."""
    causes: dict[str, list[str]] = {}
    for kernel, error in failures.items():
        causes.setdefault(str(error), []).append(str(kernel._variant))
    kinds = {type(error) for error in failures.values()}
    sections = [f"{', '.join(names)}:\n{cause}" for cause, names in causes.items()]
    heading = f"cannot preload {count(len(failures), 'kernel')}"
    return (kinds.pop() if len(kinds) == 1 else Error)("\n\n".join([heading, *sections]))
