"""Tells the miss log, if `CUBINET_MISSES` names one, what a bundle could not serve."""

from __future__ import annotations

from ..base import settings, warn_caller
from ..model import Variant


class MissRecorder:
    """Records each miss of one bundle once, however often the application asks again."""

    def __init__(self) -> None:
        self._missed: set[tuple[str, int]] = set()  # of variant keys and GPUs
        self._failed: set[tuple[str, int]] = set()

    def record_miss(self, variant: Variant, gpu: int, is_listed: bool) -> None:
        """Record that the bundle has no usable image of `variant` for `gpu`."""
        request = (variant.key, gpu)
        if request in self._missed:
            return
        self._missed.add(request)
        missing = []
        if not is_listed:
            missing.append("variant")
        # An unlisted variant's miss is also one of architecture if listing it would not cure it.
        if is_listed or all(arch.obstacle(gpu) for arch in variant.archs):
            missing.append("arch")
        _append(variant, gpu, missing)

    def record_failure(self, variant: Variant, gpu: int) -> None:
        """Record that the compiler rejected a variant that was missed.

        That is done once too, so that a variant's misses outnumber its failures if it ever compiled.
        """
        request = (variant.key, gpu)
        if request in self._missed and request not in self._failed:
            self._failed.add(request)
            _append(variant, gpu, missing=[])


def _append(variant: Variant, gpu: int, missing: list[str]) -> None:
    """Add a record to the log, if there is one. With nothing `missing`, it says that the compile failed."""
    path = settings.miss_log_path()
    if not path:
        return
    from ..formats import misses

    params = variant.entry.params(variant.values)
    try:
        misses.append(path, misses.Miss(variant.entry.name, params, f"sm_{gpu}", missing, failed=not missing))
    except OSError as error:
        warn_caller(f"cannot append to CUBINET_MISSES ({path}): {error.strerror}")
