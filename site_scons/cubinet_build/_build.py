"""One build of one bundle. SCons drives its steps as nodes; the command line and `build` call `run`."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Iterator
from typing import NamedTuple

from cubinet import _debug, _record
from cubinet._archive import MODES, Listed, Placement
from cubinet._cache import Cache
from cubinet._errors import ArgumentError, CompileError, Error, count, some, suggest
from cubinet._image import Table
from cubinet.compiler.capacity import default_jobs
from cubinet.compiler.shards import catalogue
from cubinet.compiler.toolchain import IGNORED_VARIABLES, Toolchain

from . import _output
from ._display import parse_size, show_size
from ._explain import History
from ._images import Images, Task
from ._plan import Plan, is_bundle
from ._report import Report
from ._writer import Contents, write_bundle

_DEFAULT_CACHE_SIZE = "10G"
_FARM_THREADS = 256  # which only wait: every job is queued on the farm at once
_IDLE_SECONDS = 10


class Settings(NamedTuple):
    mode: str | None = None
    ship_sources: bool = True
    dask: str | None = None
    use_store: bool = True
    dry_run: bool = False


def cache_size() -> int:
    return parse_size(os.environ.get("CUBINET_CACHE_SIZE") or _DEFAULT_CACHE_SIZE, "CUBINET_CACHE_SIZE")


def check_mode(mode: str | None) -> None:
    if mode is not None and mode not in MODES:
        raise ArgumentError(f"there is no mode '{mode}'; {suggest(str(mode), MODES)}")


def _check_output(path: str) -> None:
    if not os.path.basename(path) or os.path.isdir(path):
        raise ArgumentError(f"the output '{path}' is a folder; name a file, such as kernels.cubinet")
    if os.path.isfile(path) and os.path.getsize(path) and not is_bundle(path):
        raise ArgumentError(f"will not overwrite {path}, which is no bundle; name the output NAME.cubinet")


class Build:
    """Creating it finds the toolchain and surveys the stores."""

    def __init__(self, plan: Plan, output: str, settings: Settings, report: Report) -> None:
        check_mode(settings.mode)
        _check_output(output)
        if len(plan.modes) > 1 and not settings.mode:
            raise ArgumentError(f"the bundles were built in different modes ({some(sorted(plan.modes))}); pass --mode")
        for warning in plan.warnings:
            report.warning(warning)
        self._start = time.monotonic()
        self.plan, self.output, self._settings, self._report = plan, output, settings, report
        self.mode = settings.mode or min(plan.modes, default="release")
        self._cache_size = cache_size()
        self._cache = Cache(for_build=True, warn=report.warning)
        if ignored := [name for name in IGNORED_VARIABLES if os.environ.get(name)]:
            report.warning(
                f"{some(ignored, 5)} is set, but has no effect: compiles ignore the environment; "
                "use the manifest's options and include_dirs, and CUBINET_CXX"
            )
        with _debug.phase("toolchain"):
            self.toolchain = Toolchain(self._cache.store)
        with _debug.phase("survey"):
            self.images = Images(plan, self.mode, self._cache, self.toolchain, report, settings.use_store)
            self.tasks = self.images.survey(fetch=not settings.dry_run)
        self.history = History(self._cache.store, output, self.toolchain.fields)
        if settings.dask and self.tasks and not settings.dry_run:
            self.images.send_to_farm(settings.dask, self.tasks)

    def run(self, jobs: int, keep_going: bool = False) -> None:
        self.compile(jobs, keep_going)
        if not self.is_current():
            self.write(jobs)

    def compile(self, jobs: int, keep_going: bool = False) -> None:
        failures: list[Error] = []

        def make(task: Task) -> None:
            if keep_going or not failures:
                try:
                    self.images.make(task)
                except Error as error:
                    failures.append(error)

        try:
            if type(jobs) is not int or jobs < 1:
                raise ArgumentError(f"the number of jobs must be a positive integer, not {jobs!r}")
            with self.images.runner.parallel(
                make, self.tasks, _FARM_THREADS if self._settings.dask else jobs
            ) as finished:
                for _, future in finished:
                    future.result()
            if failures:
                # Targets mostly fail alike, so messages that differ only in their first line count as one.
                distinct = {str(error).partition("\n")[2] or str(error): error for error in reversed(failures)}
                raise (
                    type(failures[0])("\n\n".join(map(str, reversed(distinct.values())))) if keep_going else failures[0]
                )
        except BaseException:
            self.images.close()
            raise

    @functools.cached_property
    def inputs(self) -> str:
        """A key for all that decides the bundle's bytes, once the images are there."""
        plan = self.plan
        fields = [
            ("settings", repr((self.mode, self._settings.ship_sources, self.toolchain.summary))),
            ("entries", _record.to_json({entry.name: entry.to_json() for entry in plan.entries}).decode()),
            ("variants", "".join(sorted([f"{v.key}{v.skipped}" if v.skipped else v.key for v in plan.variants]))),
            ("images", "".join(sorted(image for target in self.images.targets for _, image in target.parts))),
        ]
        return _record.key("bundle 1", fields)

    def _settled_key(self) -> str:
        """Marks that the stores have this build's images and catalogues. A new shared store has yet to get them."""
        remote = self._cache.remote
        shared = remote.url if remote and remote.writable else ""
        return _record.key("settled 1", [("inputs", self.inputs), ("shared", shared)])

    def is_current(self) -> bool:
        store = self._cache.store
        untouched = all(target.origin == "store" for target in self.images.targets)
        settled = untouched and store.get(self._settled_key()) is not None
        return settled and _output.is_current(store, self.inputs, self.output)

    def contents(self) -> Contents:
        placements: dict[str, list[Placement]] = {variant.key: [] for variant in self.plan.variants}
        sources = {}
        for target in self.images.targets:
            groups = iter(target.shard.variants)
            for number, (size, image) in enumerate(target.parts):
                sources[image] = target, number
                for slot, group in zip(range(size), groups, strict=False):
                    placement = Placement(target.arch, target.driver, image, slot)
                    for variant in group:
                        placements[variant.key].append(placement)

        def load(image: str) -> tuple[bytes, bytes]:
            target, number = sources[image]
            return self.images.product(target).parts[number][1:]

        variants = [Listed(variant, placements[variant.key]) for variant in self.plan.variants]
        snapshots = list(self.plan.snapshots.values()) if self._settings.ship_sources else None
        return Contents(self.mode, self.toolchain.summary, self.plan.entries, variants, load, snapshots)

    def write(self, jobs: int) -> None:
        store, targets = self._cache.store, self.images.targets
        try:
            with _debug.phase("bundle"):
                contents = self.contents()
                if excesses := list(self._over_budget(contents)):
                    rest = [f"and {len(excesses) - 20:,} more"] if len(excesses) > 20 else []
                    raise CompileError("\n".join(excesses[:20] + rest))
                if not _output.is_current(store, self.inputs, self.output):
                    receipt = _output.publish(self.output, lambda write: write_bundle(write, contents))
                    store.put(self.inputs, receipt, quiet=True)
            self.images.share()
        finally:
            self.images.close()
        with _debug.phase("store"):
            catalogue(self._cache, [(one.shard, one.arch, one.key) for one in targets], self.toolchain.fingerprint)
            self.history.save(targets)
            store.put(self._settled_key(), b"", quiet=True)
            store.trim(self._cache_size)
        self._note_idle_cores(jobs)

    def _over_budget(self, contents: Contents) -> Iterator[str]:
        table = functools.cache(lambda image: Table(contents.image(image)[0]))
        for variant, placements in contents.variants:
            for placement in placements if variant.entry.budget else ():
                facts = table(placement.image).facts(placement.slot)
                for name, most in variant.entry.budget.items():
                    if (used := getattr(facts, name, None) or 0) > most:
                        excess = f"over its budget on {placement.arch}: {name} is {used}, above {most}"
                        yield f"{self.plan.place(variant)}: {variant} is {excess}"

    def _note_idle_cores(self, jobs: int) -> None:
        elapsed = time.monotonic() - self._start
        if self._settings.dask or not self.tasks or elapsed < _IDLE_SECONDS:
            return
        cores, longest = default_jobs(), max(self.tasks, key=lambda task: task.seconds)
        if jobs == 1 < cores and len(self.tasks) > 1:
            self._report.line(f"cubinet: note: this build left cores idle; it has room for -j {cores}")
        elif (
            sum(task.seconds for task in self.tasks) < 0.6 * elapsed * min(jobs, cores)
            and len(longest.shard.variants) > 1
        ):
            self._report.line(
                f"cubinet: note: this build left cores idle while {longest} took {longest.seconds:.0f} s; "
                "a smaller 'shard' would spread it"
            )

    def counts(self) -> dict[str, int]:
        origins = [target.origin for target in self.images.targets]
        compiled = origins.count("compiled")
        return {
            "variants": len(self.plan.variants),
            "compiled": compiled,
            "cached": len(origins) - compiled,
            "fetched": origins.count("remote"),
            "size": os.path.getsize(self.output),
        }

    def summary(self) -> str:
        counts = self.counts()
        fetched = f", {counts['fetched']:,} of them from the shared store" if counts["fetched"] else ""
        return (
            f"{self.output}: {count(counts['variants'], 'variant')}, {show_size(counts['size'])}; "
            f"{count(counts['compiled'], 'image')} compiled, {counts['cached']:,} cached{fetched}; "
            f"{time.monotonic() - self._start:.1f} s"
        )
