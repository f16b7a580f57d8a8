"""What a caller chooses for a build, and what it is told of one."""

from __future__ import annotations

from typing import NamedTuple

from cubinet.base import ArgumentError, count, show_size, suggest
from cubinet.model import MODES


class BuildSettings(NamedTuple):
    """What the caller chooses, beside the plan and the output."""

    mode: str | None = None
    ship_sources: bool = True
    dask: str | None = None
    use_store: bool = True
    dry_run: bool = False


class Summary(NamedTuple):
    """What a build did. `compiled`, `cached` and `fetched` count images."""

    bundle: str
    variants: int
    compiled: int
    cached: int
    fetched: int
    size: int
    seconds: float

    def __str__(self) -> str:
        fetched = f", {self.fetched:,} of them from the shared store" if self.fetched else ""
        return (
            f"{self.bundle}: {count(self.variants, 'variant')}, {show_size(self.size)}; "
            f"{count(self.compiled, 'image')} compiled, {self.cached:,} cached{fetched}; {self.seconds:.1f} s"
        )


def check_mode(mode: str | None) -> None:
    if mode is not None and mode not in MODES:
        raise ArgumentError(f"there is no mode '{mode}'; {suggest(str(mode), MODES)}")
