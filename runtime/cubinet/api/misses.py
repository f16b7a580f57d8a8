"""The JIT's part of a look-up: compiles the variants that a bundle lacks, and remembers their images.

Variants that share variables must come from one image. Those that come with a missed one are its *companions*: the
variants that the bundle shows to share with it, and for a function that is no template, the others of its source.

The compiler is imported only where it is used, since a process with JIT off can still be served by the stores.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ..base import Error, JitWarning, KernelNotFound, ToolchainError, debug, settings, warn_caller, with_reasons
from ..formats import BundleReader, Placement, select_placements
from ..model import Entry, Image, Values, Variant, connected, dotted, driver_name
from .miss_log import Gap, MissRecorder, find_gap
from .sharing import Sharing

if TYPE_CHECKING:
    from ..compiler import JitRequest, Nvcc, Nvrtc, Snapshot


class MissedVariant:
    """A variant that its bundle could not serve on one machine.

    `placements` is None if the bundle does not list the variant, and `driver_version` is None for any driver.
    """

    def __init__(
        self,
        handler: MissHandler,
        variant: Variant,
        placements: Sequence[Placement] | None,
        gpu: int,
        driver_version: int | None,
        reasons: Sequence[str],
    ) -> None:
        self.handler = handler
        self.variant = variant
        self.gpu = gpu
        self.driver_version = driver_version
        self._placements = placements
        # Where an image suits the GPU, it does not help to know why the others do not.
        suiting, unsuiting = select_placements(placements or (), gpu, None)
        self.reasons = [reason for reason in reasons if not (suiting and reason in unsuiting)]

    def gap(self, reader: BundleReader) -> Gap:
        """Return what the bundle lacks."""
        return find_gap(reader, self.variant, self._placements, self.gpu, self.driver_version)

    def why_not_compiled(self) -> KernelNotFound | None:
        """Return the error to raise if no compile may be tried."""
        unavailable = self.variant.entry.why_unavailable(self.gpu)
        if unavailable:
            return KernelNotFound(self._message([unavailable], None))
        no_jit = self.handler.why_no_jit()
        if no_jit:
            return KernelNotFound(self._message([no_jit], self._remedy_without_jit()))
        return None

    def toolchain_error(self, error: ToolchainError) -> ToolchainError:
        """Return the error to raise where the compilers could not serve, with the remedy for this machine."""
        from ..compiler import BeyondNvrtc, DriverTooOld, NothingCompiles, how_to_get_compiler, needs_nvcc

        reader = self.handler.reader
        if isinstance(error, DriverTooOld):
            return ToolchainError(self._message([str(error)], _upgrade_to(error.needs)))
        if not isinstance(error, NothingCompiles | BeyondNvrtc):  # a broken toolchain's error has its own advice
            return ToolchainError(self._message([f"cannot compile it: {error}"], None))
        entry = self.variant.entry
        wants_nvcc = needs_nvcc(entry, self.handler.snapshot(entry.snapshot))
        remedy = how_to_get_compiler(wants_nvcc, self.gpu, self.driver_version, reader.label if reader else None)
        return ToolchainError(self._message(error.causes, remedy))

    def _remedy_without_jit(self) -> str | None:
        """Return what would let this machine run the variant with no compile, if that is known."""
        if not self.handler.reader:
            return "unset CUBINET_JIT"
        gap = self.gap(self.handler.reader)
        if gap.is_listed and gap.target:
            return _upgrade_to(gap.needs) if gap.needs else None
        changes = []
        if not gap.is_listed:
            changes.append("this variant")
        if "arch" in gap.missing:
            target = self.variant.entry.jit_target(self.gpu)
            changes.append(f"the target {target.virtual if gap.driver else target}")
        return f"build the bundle again with {' and '.join(changes)}"

    def _message(self, last_reasons: Sequence[str], remedy: str | None) -> str:
        heading = f"no image of {self.variant} for a {dotted(self.gpu)} GPU"
        return with_reasons(heading, [*self.reasons, *last_reasons], remedy)


def _upgrade_to(driver_version: int) -> str:
    return f"upgrade to {driver_name(driver_version)} or newer"


Outcomes = dict[MissedVariant, Image | Error]


class MissHandler:
    """What the misses of one bundle share: its sources, the compilers, and the images that they have led to.

    For a kernel from `cubinet.jit` there is no `reader`, and `snapshot` has the text.
    """

    def __init__(self, reader: BundleReader | None, snapshot: Snapshot | None, jit_policy: str) -> None:
        self.reader = reader
        self.mode = reader.mode if reader else "release"
        self.log = MissRecorder()
        self._jit_policy = jit_policy
        self._snapshots: dict[str, Snapshot] = {}  # by digest
        if snapshot:
            self._snapshots[snapshot.digest] = snapshot
        self._compilers: dict[tuple[int, int | None], Nvcc | Nvrtc | None] = {}  # by GPU and driver's version
        self._sharing: dict[tuple[object, ...], Sharing] = {}
        # Both by variant key and GPU. The first has what was asked for, and the second has its companions too.
        self._compiled: dict[tuple[str, int], Image] = {}
        self._companions: dict[tuple[str, int], Image] = {}

    def why_no_jit(self) -> str | None:
        """Return why nothing may be compiled, or None if it may."""
        if settings.jit_policy(self._jit_policy) == "off":
            return "JIT is off"
        if self.reader and not self.reader.has_sources:
            return "the bundle has no sources to compile"
        return None

    def compiler(self, gpu: int, driver_version: int | None) -> Nvcc | Nvrtc | None:
        """Return the compiler that a miss on this machine would use, or None if it would not be compiled."""
        if self.why_no_jit():
            return None
        from ..compiler import find_compiler
        from ..store import LocalStore

        machine = (gpu, driver_version)
        if machine not in self._compilers:
            try:
                self._compilers[machine] = find_compiler(LocalStore(), gpu, driver_version)
            except Error:
                self._compilers[machine] = None
        return self._compilers[machine]

    def snapshot(self, digest: str) -> Snapshot:
        """Return the sources that have this digest."""
        from ..compiler import Snapshot

        if digest not in self._snapshots:
            assert self.reader
            self._snapshots[digest] = Snapshot(*self.reader.sources(digest))
        return self._snapshots[digest]

    def _sharing_of(self, entry: Entry) -> Sharing:
        """Return who shares variables among the bundle's entries that have the sources and the options of `entry`."""
        assert self.reader
        key = (entry.snapshot, entry.options, entry.uses_variables)
        if key not in self._sharing:
            self._sharing[key] = Sharing(self.reader, entry)
        return self._sharing[key]

    def admit(self, miss: MissedVariant, image: Image) -> None:
        """Join an image from a store or a compiler to the bundle's variables, or raise `KernelNotFound`."""
        if self.reader and image._state:
            sharing = self._sharing_of(miss.variant.entry)
            sharing.adopt_globals(miss.variant, image)
            sharing.check(miss.variant, image, miss.gpu, miss.driver_version)

    def _homes(self, variants: Sequence[Variant], gpu: int) -> list[list[Variant]]:
        """Return the variants that must be in one unit with each of `variants`, for those that have any."""
        if not self.reader:
            return []
        homes = []
        placed: set[str] = set()
        for variant in variants:
            if variant.entry.uses_variables and variant.key not in placed:
                home = self._sharing_of(variant.entry).home_of(variant, gpu)
                placed.update(member.key for member in home)
                homes.append(home)
        return [home for home in homes if home]

    def with_companions(self, variants: list[Variant], gpu: int) -> list[Variant]:
        """Return `variants`, and then those of their companions that exist on `gpu`."""
        by_key = {variant.key: variant for variant in variants}
        rows_by_module: dict[object, dict[Values, None]] = {}  # the inner dicts are ordered sets
        for variant in variants:
            if variant.entry.module:
                rows_by_module.setdefault(variant.entry.module, {})[variant.values] = None
        if self.reader and rows_by_module:
            for entry in self.reader.entries():
                if entry.module in rows_by_module and not entry.why_unavailable(gpu):
                    rows = list(rows_by_module[entry.module])
                    for values, key in zip(rows, entry.keys(rows), strict=True):
                        by_key[key] = Variant(entry, values, key)
        for home in self._homes(list(by_key.values()), gpu):
            by_key.update((member.key, member) for member in home)
        return list(by_key.values())

    def compiled_image(self, variant: Variant, gpu: int) -> Image | None:
        """Return the image that was compiled when `variant` was missed on `gpu`, if it was."""
        return self._compiled.get((variant.key, gpu))

    def companion_image(self, variant: Variant, gpu: int) -> Image | None:
        """Return the image of `variant` that came with another kernel's miss, if one did."""
        return self._companions.get((variant.key, gpu))

    def keep_companions(self, images: Mapping[str, Image], gpu: int) -> None:
        """Remember these images, by variant key, so that kernels which share variables get the same module."""
        for key, image in images.items():
            earlier = self._companions.get((key, gpu))
            if not earlier or not earlier._state:  # else its variables may be in use already
                self._companions[key, gpu] = image

    def request_for(self, misses: Sequence[MissedVariant]) -> JitRequest:
        """Return what the compiler needs in order to serve `misses`, which are for one GPU."""
        from ..compiler import JitRequest

        first = misses[0]
        variants = self.with_companions([miss.variant for miss in misses], first.gpu)
        announce = functools.partial(self._announce, first.reasons)
        rejected = functools.partial(self.log.record_failure, gpu=first.gpu)
        return JitRequest(variants, self.snapshot, self.mode, announce, rejected, self._units(variants, first.gpu))

    def _units(self, variants: Sequence[Variant], gpu: int) -> list[frozenset[str]]:
        """Return the keys of each home among `variants`, with the functions that are no templates and come with it."""
        homes = [[member.key for member in home] for home in self._homes(variants, gpu)]
        modules: dict[object, list[str]] = {}
        for variant in variants:
            if variant.entry.module:
                modules.setdefault((variant.entry.module, variant.values), []).append(variant.key)
        at_home = set().union(*homes)
        return [keys for keys in connected([*homes, *modules.values()]) if keys & at_home]

    def _announce(self, reasons: Sequence[str], activity: str) -> None:
        """Say that a compile is about to start. `activity` is such as "compiling scale(T=int) for sm_80 with ..."."""
        debug.log("ld", "%s", activity)
        if self._jit_policy == "warn" and self.reader:
            message = f"{self.reader.label} has no usable image, so cubinet is {activity}"
            warn_caller("; ".join([message, *reasons]), JitWarning)

    def keep_results(self, misses: Sequence[MissedVariant], results: Mapping[str, Image | Error]) -> Outcomes:
        """Remember the images among the `results` of `request_for(misses)`, and return each miss's image or error."""
        gpu = misses[0].gpu
        self.keep_companions({key: image for key, image in results.items() if isinstance(image, Image)}, gpu)
        outcomes: Outcomes = {}
        for miss in misses:
            outcome = results[miss.variant.key]
            if isinstance(outcome, Image):
                outcome = self._keep_compiled(miss, outcome)
            elif isinstance(outcome, ToolchainError):
                outcome = miss.toolchain_error(outcome)
            outcomes[miss] = outcome
        return outcomes

    def _keep_compiled(self, miss: MissedVariant, image: Image) -> Image | Error:
        """Remember the image that was compiled for `miss` and return it, or return why it cannot be used."""
        try:
            self.admit(miss, image)
        except KernelNotFound as error:
            return error
        return self._compiled.setdefault((miss.variant.key, miss.gpu), image)  # one for all, if threads race


def compile_misses(misses: Sequence[MissedVariant]) -> list[Image | Error]:
    """Compile `misses` together, and return for each its image, or why it has none. They are for one machine."""
    outcomes: Outcomes = {}
    by_handler: dict[MissHandler, list[MissedVariant]] = {}
    for miss in misses:
        error = miss.why_not_compiled()
        if error:
            outcomes[miss] = error
        else:
            by_handler.setdefault(miss.handler, []).append(miss)
    if by_handler:
        outcomes |= _compile(by_handler, misses[0].gpu, misses[0].driver_version)
    return [outcomes[miss] for miss in misses]


def _compile(by_handler: dict[MissHandler, list[MissedVariant]], gpu: int, driver_version: int | None) -> Outcomes:
    """Compile the misses of several bundles in parallel."""
    from ..compiler import compile_requests

    requests = [handler.request_for(misses) for handler, misses in by_handler.items()]
    try:
        results = compile_requests(requests, gpu, driver_version)
    except ToolchainError as error:  # there is no compiler for this machine
        return {miss: miss.toolchain_error(error) for misses in by_handler.values() for miss in misses}
    outcomes: Outcomes = {}
    for (handler, misses), by_key in zip(by_handler.items(), results, strict=True):
        outcomes |= handler.keep_results(misses, by_key)
    return outcomes
