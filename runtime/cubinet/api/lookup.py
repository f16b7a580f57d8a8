"""Where a kernel's images come from: its bundle, then the stores, then a compiler."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence

from ..base import (
    TYPE_CHECKING,
    Error,
    JitWarning,
    KernelNotFound,
    Malformed,
    ToolchainError,
    debug,
    settings,
    warn_caller,
)
from ..formats import BundleReader, Placement, select_placements
from ..model import Arch, Entry, Image, Variant, dotted, obstacle

if TYPE_CHECKING:
    from ..compiler import JitRequest, Nvcc, Nvrtc, Snapshot
    from ..launch import Modules
    from ..store import Catalogues, CompiledShard


class Library:
    """What the kernels of one bundle, or of one `cubinet.jit` text, have in common."""

    def __init__(self, reader: BundleReader | None, snapshot: Snapshot | None, policy: str, driver: str | None) -> None:
        self.reader, self.policy, self.driver = reader, policy, driver
        self.mode = reader.mode if reader else "release"
        self.compiled: dict[tuple[str, int], Image] = {}  # by variant key and GPU
        self.made: dict[tuple[str, int], Image] = {}  # likewise, with the companions that nobody has asked for
        self._snapshots = {snapshot.digest: snapshot} if snapshot else {}
        self._compilers: dict[tuple[int, int | None], Nvcc | Nvrtc | None] = {}
        self._missed: set[tuple[str, int]] = set()
        self._rejected: set[tuple[str, int]] = set()

    @functools.cached_property
    def modules(self) -> Modules:
        from ..launch import Modules

        modules: Modules = vars(self).setdefault("modules", Modules())  # one for all, if threads race
        return modules

    def compiler(self, gpu: int, driver_version: int | None) -> Nvcc | Nvrtc | None:
        """The one that a miss would use."""
        from ..compiler import find_compiler
        from ..store import LocalStore

        if (machine := (gpu, driver_version)) not in self._compilers:
            try:
                self._compilers[machine] = find_compiler(LocalStore(), *machine)
            except Error:
                self._compilers[machine] = None
        return self._compilers[machine]

    def obstacle_to_jit(self) -> str | None:
        if settings.jit_policy(self.policy) == "off":
            return "JIT is off"
        return "the bundle has no sources to compile" if self.reader and not self.reader.has_sources else None

    def order(self, lookups: list[Lookup], gpu: int) -> JitRequest:
        """What the compiler needs to make what these lack."""
        from ..compiler import JitRequest

        variants = self.with_companions([lookup.variant for lookup in lookups], gpu)
        announce = functools.partial(self._announce, lookups[0].reasons)
        return JitRequest(variants, self.snapshot, self.mode, announce, functools.partial(self._log_rejection, gpu=gpu))

    def with_companions(self, variants: list[Variant], gpu: int) -> list[Variant]:
        """Plain kernels bring the others of their module."""
        wanted = {variant.key: variant for variant in variants}
        kinds = {(one.entry.module, one.values): None for one in variants if one.entry.module}
        for entry in self.reader.entries() if self.reader and kinds else ():
            rows = [values for module, values in kinds if module == entry.module and not entry.why_unavailable(gpu)]
            wanted |= {key: Variant(entry, values, key) for values, key in zip(rows, entry.keys(rows), strict=True)}
        return list(wanted.values())

    def snapshot(self, digest: str) -> Snapshot:
        from ..compiler import Snapshot

        if digest not in self._snapshots:
            assert self.reader
            self._snapshots[digest] = Snapshot(*self.reader.sources(digest))
        return self._snapshots[digest]

    def _announce(self, reasons: list[str], message: str) -> None:
        debug.log("ld", "%s", message)
        if self.policy == "warn" and self.reader:
            why = "".join(f"; {reason}" for reason in reasons)
            warn_caller(f"{self.reader.label} has no usable image, so cubinet is {message}{why}", JitWarning)

    def log_miss(self, variant: Variant, listed: bool, gpu: int) -> None:
        """Once, however often the application asks again."""
        if (variant.key, gpu) not in self._missed:
            self._missed.add((variant.key, gpu))
            # An unlisted variant's miss is also one of architecture if listing it would not cure it.
            lacks_arch = listed or all(arch.obstacle(gpu) for arch in variant.archs)
            _log(variant, gpu, ["variant"] * (not listed) + ["arch"] * lacks_arch)

    def _log_rejection(self, variant: Variant, gpu: int) -> None:
        """Once too, so that a variant's misses outnumber its failures if it ever compiled."""
        if (variant.key, gpu) in self._missed and (variant.key, gpu) not in self._rejected:
            self._rejected.add((variant.key, gpu))
            _log(variant, gpu, [])


class Round:
    """Look-ups that are made together, and so ask the shared store together."""

    def __init__(self, expected: Iterable[tuple[Entry, str]] = ()) -> None:
        self._expected = expected  # the entry and the mode of each miss
        self.partial: set[object] = set()  # the stored images that were found to hold only part of a module

    @functools.cached_property
    def catalogues(self) -> Catalogues:
        from ..store import Catalogues, Stores

        catalogues = Catalogues(Stores())
        catalogues.expect(self._expected)
        return catalogues


class Lookup:
    """One search for an image of `variant` that suits `gpu`. Iterating gives the candidates, best first.

    `placements` is None if the bundle does not list the variant, and `driver_version` is None for any.
    """

    def __init__(
        self,
        library: Library,
        variant: Variant,
        placements: list[Placement] | None,
        gpu: int,
        driver_version: int | None,
    ) -> None:
        self.library, self.variant, self.gpu = library, variant, gpu
        self._placements, self._driver_version = placements, driver_version
        self.reasons: list[str] = []  # why each image that was passed over will not do
        self.round = Round()

    def __iter__(self) -> Iterator[Image]:
        yield from self.prebuilt()
        [outcome] = compile_missing([self])
        if isinstance(outcome, Error):
            raise outcome
        yield outcome

    def is_miss(self) -> bool:
        """Whether the variant exists on this GPU, and the bundle has no image that suits."""
        if self.variant.entry.why_unavailable(self.gpu):
            return False
        return not select_placements(self._placements or (), self.gpu, self._driver_version)[0]

    def reject(self, reason: str) -> None:
        debug.log("ld", "%s on %s: %s", self.variant, dotted(self.gpu), reason)
        self.reasons.append(reason)

    def prebuilt(self) -> Iterator[Image]:
        """The candidates that need no compile."""
        library = self.library
        if self.variant.entry.why_unavailable(self.gpu):
            return
        if compiled := library.compiled.get((self.variant.key, self.gpu)):
            yield compiled
        elif "force-recomp" not in debug.flags or library.obstacle_to_jit():
            yield from self._bundled()
            yield from filter(None, [library.made.get((self.variant.key, self.gpu))])
            yield from self._stored()

    def _bundled(self) -> Iterator[Image]:
        if reader := self.library.reader:
            usable, unusable = select_placements(self._placements or (), self.gpu, self._driver_version)
            for reason in unusable if self._placements else ["the bundle does not have this variant"]:
                self.reject(reason)
            yield from map(reader.image, usable)
            self.library.log_miss(self.variant, self._placements is not None, self.gpu)

    def _stored(self) -> Iterator[Image]:
        library, catalogues = self.library, self.round.catalogues
        stores = catalogues.stores
        for item in catalogues.find(self.variant, library.mode, self.gpu):
            if not self._stands_in(item.arch):
                self.reject(f"{item.arch} in the store is not what this entry is compiled for")
                continue
            # With a compiler at hand, what another one built is stale. NVRTC, the last resort, takes nvcc's.
            own, toolkit = self._own_toolchain()
            stores.use_toolkit(toolkit)
            if own not in (None, item.toolchain) and (own.startswith("nvcc") or item.toolchain.startswith("nvrtc")):
                continue
            if found := stores.find(item.key, check_headers=own == item.toolchain):
                if found.origin == "remote":
                    stores.keep_within_cap()
                if reason := obstacle(item.arch, found.compiled.least_driver, self.gpu, self._driver_version):
                    self.reject(f"{item.arch} in the store {reason}")
                    continue
                if not library.reader:
                    library.snapshot(self.variant.entry.snapshot).check(found.compiled.system_headers, toolkit)
                try:
                    image = found.compiled.image(item.instance, "store")
                    if not self._take_companions(item.key, found.compiled) and own:
                        self.reject(f"{item.arch} in the store lacks other kernels of its module")
                        continue
                except Malformed:
                    continue
                yield image

    def _take_companions(self, key: str, compiled: CompiledShard) -> bool:
        """Whether the stored image `key` has all that shares this kernel's variables. If so, they too come from it."""
        library, entry, gpu = self.library, self.variant.entry, self.gpu
        if not entry.module or not library.reader:
            return True
        if (verdict := (key, entry.module, self.variant.values)) in self.round.partial:
            return False
        members = library.with_companions([self.variant], gpu)
        self.round.catalogues.expect((one.entry, library.mode) for one in members)
        instances = {}
        for member in members:
            found = (one for one in self.round.catalogues.find(member, library.mode, gpu) if one.key == key)
            if (item := next(found, None)) is None:
                self.round.partial.add(verdict)
                return False
            instances[member.key, gpu] = item.instance
        images = dict(enumerate(compiled.images("store")))
        library.made |= {request: images[at] for request, at in instances.items() if at in images}
        return True

    def _compiler(self) -> Nvcc | Nvrtc | None:
        return None if self.library.obstacle_to_jit() else self.library.compiler(self.gpu, self._driver_version)

    def _own_toolchain(self) -> tuple[str | None, str | None]:
        """The fingerprint of the compiler that this miss would use, if there is one, and the folder of its headers."""
        if not (compiler := self._compiler()):
            return None, None
        from ..compiler import fingerprint_of, stages_for

        entry = self.variant.entry
        stages = stages_for(entry, self.library.snapshot(entry.snapshot))
        try:
            return fingerprint_of(compiler, stages), compiler.headers
        except Error:  # it lacks a program for one of the stages
            return None, None

    def _stands_in(self, arch: Arch) -> bool:
        """Whether a stored image for `arch` may serve. A source can mean something else for each target.

        Where nvcc could compile the miss, only its own target will do. Elsewhere, so will those that a build has.
        """
        entry, library = self.variant.entry, self.library
        if arch == (target := entry.jit_target(self.gpu)):
            return True
        if not library.reader:
            return False
        if (compiler := self._compiler()) and compiler.kind == "nvcc":
            from ..compiler import target_for

            with contextlib.suppress(Error):
                return arch == target_for(compiler, target, self._driver_version)
        return arch in self.variant.archs or (not arch.source and bool(arch.suffix) == bool(target.suffix))

    def failure(self, kind: type[Error], last: str) -> Error:
        """An error that gives every reason, and then the `last` one."""
        reasons = "; ".join([*self.reasons, last])
        return kind(f"no image of {self.variant} for a {dotted(self.gpu)} GPU: {reasons}")


def join_round(lookups: Collection[Lookup]) -> None:
    """Has these read each catalogue once, and all at the same time."""
    together = Round([(one.variant.entry, one.library.mode) for one in lookups if one.is_miss()])
    for lookup in lookups:
        lookup.round = together


def compile_missing(lookups: Sequence[Lookup]) -> list[Image | Error]:
    """The last candidate of each look-up, or why it has none. They are for one GPU, and are compiled together."""
    outcomes: dict[Lookup, Image | Error] = {}
    groups: dict[Library, list[Lookup]] = {}
    for lookup in lookups:
        if reason := lookup.variant.entry.why_unavailable(lookup.gpu) or lookup.library.obstacle_to_jit():
            outcomes[lookup] = lookup.failure(KernelNotFound, reason)
        else:
            groups.setdefault(lookup.library, []).append(lookup)
    if groups:
        outcomes |= _compile(groups, lookups[0].gpu, lookups[0]._driver_version)
    return [outcomes[lookup] for lookup in lookups]


def _compile(
    groups: dict[Library, list[Lookup]], gpu: int, driver_version: int | None
) -> Iterator[tuple[Lookup, Image | Error]]:
    from ..compiler import compile_orders

    orders = [one.order(groups[one], gpu) for one in groups]
    try:
        results = compile_orders(orders, gpu, driver_version)
    except ToolchainError as error:
        for lookup in itertools.chain(*groups.values()):
            yield lookup, lookup.failure(ToolchainError, f"cannot compile it: {error}{_extra(lookup.library)}")
        return
    for (library, group), by_key in zip(groups.items(), results, strict=True):
        library.made |= {(key, gpu): image for key, image in by_key.items() if isinstance(image, Image)}
        for lookup in group:
            outcome = by_key[lookup.variant.key]
            if isinstance(outcome, Image):
                outcome = library.compiled.setdefault((lookup.variant.key, gpu), outcome)
            elif isinstance(outcome, ToolchainError):
                outcome = ToolchainError(f"{outcome}{_extra(library)}")
            yield lookup, outcome


def _extra(library: Library) -> str:
    """Names the `jit` extra of the distribution that installed the bundle, if it has one."""
    from importlib.metadata import distributions

    path = os.path.abspath(library.reader.label) if library.reader else ""
    for site in map(os.path.abspath, sys.path):
        for one in distributions(path=[site]) if path.startswith(site + os.sep) else ():
            offered = "jit" in one.metadata.get_all("Provides-Extra", [])
            if offered and path[len(site) + 1 :] in map(str, one.files or ()):
                return f'. To get the compiler that this bundle needs: pip install "{one.name}[jit]"'
    return ""


def _log(variant: Variant, gpu: int, missing: list[str]) -> None:
    """Adds to the miss log, if there is one. With nothing `missing`, it says that the JIT rejected the variant."""
    if path := settings.miss_log_path():
        from ..formats import misses

        params = variant.entry.params(variant.values)
        try:
            misses.append(path, misses.Miss(variant.entry.name, params, f"sm_{gpu}", missing, failed=not missing))
        except OSError as error:
            warn_caller(f"cannot append to CUBINET_MISSES ({path}): {error.strerror}")
