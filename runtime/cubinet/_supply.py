"""Where a kernel's images come from: its bundle, then the stores, then a compiler."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from . import _debug, _misses
from ._arch import dotted, obstacle
from ._archive import Archive, Placement
from ._entry import Variant
from ._errors import ArgumentError, CompileError, Error, JitWarning, KernelNotFound, ToolchainError
from ._image import Image
from ._shape import Malformed

if TYPE_CHECKING:
    from .compiler.snapshot import Snapshot

_POLICIES = ("on", "warn", "off")


def jit_policy(asked: str | None) -> str:
    default = os.environ.get("CUBINET_JIT", "").strip().lower() or "warn"
    for name, value in ("CUBINET_JIT", default), ("jit", default if asked is None else asked):
        if value not in _POLICIES:
            raise ArgumentError(f"{name} must be 'on', 'warn' or 'off', not {value!r}")
    return "off" if default == "off" else asked or default


def select(placements: Iterable[Placement], gpu: int, driver: int | None) -> tuple[list[Placement], list[str]]:
    """The images that this GPU and driver can run, best first, and why it cannot run each of the others."""
    usable, reasons = [], []
    for placement in sorted(placements, key=lambda item: item.arch.preference()):
        if reason := obstacle(placement.arch, placement.driver, gpu, driver):
            reasons.append(f"{placement.arch} {reason}")
        else:
            usable.append(placement)
    return usable, reasons


class Supply:
    """What the kernels of one bundle, or of one `cubinet.jit` text, have in common."""

    def __init__(self, archive: Archive | None, snapshot: Snapshot | None, policy: str, driver: str | None) -> None:
        self.archive, self.policy, self.driver = archive, policy, driver
        self.mode = archive.mode if archive else "release"
        self._snapshots = {snapshot.digest: snapshot} if snapshot else {}
        self._missed: set[tuple[str, int]] = set()

    def obstacle_to_jit(self) -> str | None:
        if jit_policy(self.policy) == "off":
            return "JIT is off"
        return "the bundle has no sources to compile" if self.archive and not self.archive.has_sources else None

    def prebuilt(
        self, variant: Variant, placements: list[Placement] | None, gpu: int, driver: int | None, reasons: list[str]
    ) -> Iterator[Image]:
        """The images that need no compile, best first. Adds to `reasons` why the others will not do."""
        if "force-recomp" in _debug.flags and not self.obstacle_to_jit():
            return
        if self.archive:
            usable, unusable = select(placements or (), gpu, driver)
            reasons += unusable if placements else ["the bundle does not have this variant"]
            for reason in reasons:
                _debug.log("ld", "%s on %s: %s", variant, dotted(gpu), reason)
            yield from map(self.archive.image, usable)
            self._record_miss(variant, placements is not None, gpu)
        yield from self._stored(variant, gpu, driver, reasons)

    def _record_miss(self, variant: Variant, listed: bool, gpu: int) -> None:
        """Once, however often the application asks again."""
        if (variant.key, gpu) not in self._missed:
            self._missed.add((variant.key, gpu))
            # An unlisted variant's miss is also one of architecture if listing it would not cure it.
            lacks_arch = listed or all(arch.obstacle(gpu) for arch in variant.entry.archs)
            _misses.record(variant, gpu, ["variant"] * (not listed) + ["arch"] * lacks_arch)

    def _stored(self, variant: Variant, gpu: int, driver: int | None, reasons: list[str]) -> Iterator[Image]:
        from ._cache import Cache

        cache = Cache()
        for item in cache.catalogued(variant, self.mode, gpu):
            if not self.archive and item.arch != variant.entry.jit_target(gpu):
                continue
            # With a compiler at hand, what another one built is stale. NVRTC, the last resort, takes nvcc's.
            own = None if self.obstacle_to_jit() else self._fingerprint
            if own not in (None, item.toolchain) and (own.startswith("nvcc") or item.toolchain.startswith("nvrtc")):
                continue
            if product := cache.find(item.key, check_headers=own == item.toolchain):
                if reason := obstacle(item.arch, product.driver, gpu, driver):
                    reasons.append(f"{item.arch} in the store {reason}")
                    continue
                try:
                    image = product.image(item.instance, "store")
                except Malformed:
                    continue
                yield image

    @functools.cached_property
    def _fingerprint(self) -> str | None:
        from ._store import Store
        from .compiler.jit import find_compiler

        try:
            return find_compiler(Store()).fingerprint
        except Error:
            return None

    def compile(self, misses: Sequence[tuple[Variant, list[str]]], gpu: int) -> dict[str, Image | Error]:
        """An image or an error for each variant's key. Each comes with the reasons why it is a miss."""

        def explained(kind: type[Error], last: str) -> dict[str, Image | Error]:
            return {
                variant.key: kind(f"no image of {variant} for a {dotted(gpu)} GPU: {'; '.join([*reasons, last])}")
                for variant, reasons in misses
            }

        if reason := self.obstacle_to_jit():
            return explained(KernelNotFound, reason)
        from .compiler.jit import Jit

        try:
            results = Jit(self._snapshot, self.mode, self._announcer()).compile([miss[0] for miss in misses], gpu)
        except ToolchainError as error:
            return explained(ToolchainError, f"cannot compile it: {error}")
        for variant, _ in misses:
            if self.archive and isinstance(results[variant.key], CompileError):
                _misses.record(variant, gpu, [])
        return results

    def _announcer(self) -> Callable[[str], None]:
        def announce(message: str) -> None:
            _debug.log("ld", "%s", message)
            if self.policy == "warn" and self.archive:
                _warn(f"{self.archive.label} has no usable image, so cubinet is {message}")

        return announce

    def _snapshot(self, digest: str) -> Snapshot:
        from .compiler.snapshot import Snapshot

        if digest not in self._snapshots:
            assert self.archive
            self._snapshots[digest] = Snapshot.from_archive(self.archive, digest)
        return self._snapshots[digest]


def _warn(message: str) -> None:
    """Points at the first caller outside cubinet."""
    import inspect

    frame, level = inspect.currentframe(), 1
    while frame and frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "cubinet":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, JitWarning, stacklevel=level)
