"""One build of one bundle: survey, compile, write. `request` takes those steps in turn, and SCons as nodes."""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Iterator

from cubinet.base import ArgumentError, abbreviate, debug, record_key, settings, to_json
from cubinet.compiler import IGNORED_VARIABLES, Nvcc, compiler_fields, find_toolchain, fingerprint_of
from cubinet.formats import BundleContents, ListedVariant, Placement, encode_entry, write_bundle
from cubinet.model import EncodedImage
from cubinet.store import CatalogueItem, Stores, add_to_catalogues

from .._manifest import Plan
from .._pack import BUNDLE, is_published, publish
from .checks import check_budgets, check_host_pointers, foreign_toolkits
from .explain import History
from .progress import Progress
from .spellings import with_spellings
from .tasks import Tasks
from .terms import BuildSettings, Summary, check_mode
from .variables import split_variables


class Build:
    """Creating it checks the settings, finds the toolchain, and surveys the stores for what is left to compile."""

    def __init__(self, plan: Plan, output: str, chosen: BuildSettings, progress: Progress) -> None:
        self._start = time.monotonic()
        self.plan, self.output, self._chosen = plan, output, chosen
        self._progress = progress
        self.mode = _mode(plan, chosen.mode)
        BUNDLE.check(output)
        self._store_size = settings.store_size()
        self.warnings: list[str] = []  # those that a build with nothing to do gives too
        self._warn(*plan.warnings, *_environment_warnings())
        self._stores = Stores(for_build=True, warn=progress.warning, off=not chosen.use_store)
        with debug.phase("toolchain"):
            self.compiler = Nvcc(find_toolchain(self._stores.local))
        self._stores.use_toolkit(self.compiler.headers)
        self._warn(*foreign_toolkits(plan, self.compiler))
        with debug.phase("survey"):
            self.tasks = Tasks(plan, self.mode, self._stores, self.compiler, progress)
            self.tasks.survey(fetch=not chosen.dry_run)
        self.history = History(self._stores, output, self.compiler)
        if chosen.dask and not chosen.dry_run:
            self.tasks.send_to_farm(chosen.dask)

    def _warn(self, *warnings: str) -> None:
        self.warnings += warnings
        for warning in warnings:
            self._progress.warning(warning)

    @functools.cached_property
    def toolchain(self) -> dict[str, str]:
        """What the bundle records of the programs that built it."""
        used = {field for image in self.tasks.images for field in compiler_fields(self.compiler, image.shard.job)}
        return self.compiler.summary | dict(sorted(used.difference(self.compiler.fields)))

    def is_current(self) -> bool:
        """Whether nothing is left to do: no image is new, the stores know them all, and the output is right."""
        local = self._stores.local
        untouched = all(image.origin == "store" for image in self.tasks.images)
        settled = untouched and local.get(self.settled_key()) is not None
        return settled and is_published(local, self.inputs, self.output)

    def write(self, jobs: int) -> None:
        """Once every task is done."""
        try:
            with debug.phase("bundle"):
                contents = self.contents()
                check_budgets(self.plan, contents)
                check_host_pointers(self.plan, contents)
                self._publish(contents)
            for warning in dict.fromkeys(split_variables(self.plan, self.tasks.images)):
                self._progress.warning(warning)
            self._stores.share(image.key for image in self.tasks.images if image.origin == "store")
        finally:
            self.tasks.close()
        with debug.phase("store"):
            self._settle_stores()
        self.tasks.note_idle_cores(jobs, time.monotonic() - self._start)

    def contents(self) -> BundleContents:
        """What the bundle is to hold."""
        plan = self.plan
        placements: dict[str, list[Placement]] = {variant.key: [] for variant in plan.variants}
        owners = {}
        for image in self.tasks.images:
            groups = iter(image.shard.variants)
            for number, (size, table) in enumerate(image.parts):
                owners[table] = image, number
                for slot, group in zip(range(size), groups, strict=False):
                    placement = Placement(image.arch, image.least_driver, table, slot)
                    for variant in group:
                        placements[variant.key].append(placement)

        def part(table: str) -> EncodedImage:
            image, number = owners[table]
            return self.tasks.read_back(image).parts[number]

        variants = [ListedVariant(variant, placements[variant.key]) for variant in plan.variants]
        sources = (lambda digest: plan.snapshots[digest].sources) if self._chosen.ship_sources else None
        return BundleContents(
            self.mode, self.toolchain, with_spellings(plan, self.tasks.images), variants, part, sources
        )

    def _publish(self, contents: BundleContents) -> None:
        if not is_published(self._stores.local, self.inputs, self.output):
            receipt = publish(self.output, BUNDLE, lambda write: write_bundle(write, contents))
            self._stores.local.put(self.inputs, receipt, quiet=True)

    def _settle_stores(self) -> None:
        """Leaves what runtimes and the next build will look for."""
        toolchain = functools.cache(functools.partial(fingerprint_of, self.compiler))
        holdings = [
            CatalogueItem(image.key, image.arch, toolchain(image.shard.job.stages), image.shard.variants)
            for image in self.tasks.images
        ]
        add_to_catalogues(self._stores, holdings, self.mode)
        self.history.save(self.tasks.images)
        self._stores.local.put(self.settled_key(), b"", quiet=True)
        self._stores.local.trim(self._store_size)

    @functools.cached_property
    def inputs(self) -> str:
        """A key for all that decides the bundle's bytes, once the images are there."""
        plan = self.plan
        variants = [f"{v.key}-{'-'.join(map(str, v.skipped))};" if v.skipped else v.key for v in plan.variants]
        fields = [
            ("settings", to_json([self.mode, self._chosen.ship_sources, self.toolchain]).decode()),
            ("entries", to_json({entry.name: encode_entry(entry) for entry in plan.entries}).decode()),
            ("variants", "".join(sorted(variants))),
            ("dtypes", to_json([image.dtypes for image in self.tasks.images]).decode()),
            ("images", "".join(sorted(table for image in self.tasks.images for _, table in image.parts))),
        ]
        return record_key("bundle 2", fields)

    def settled_key(self) -> str:
        """Marks that the stores have this build's images and catalogues. A new shared store has yet to get them."""
        shared = self._stores.sharing
        store = [("shared", shared.url), ("secret", shared.secret)] if shared else []
        return record_key("settled 2", [("inputs", self.inputs), *store])

    def summary(self) -> Summary:
        origins = [image.origin for image in self.tasks.images]
        compiled = origins.count("compiled")
        return Summary(
            bundle=self.output,
            variants=len(self.plan.variants),
            compiled=compiled,
            cached=len(origins) - compiled,
            fetched=origins.count("remote"),
            size=os.path.getsize(self.output),
            seconds=time.monotonic() - self._start,
        )


def _mode(plan: Plan, asked: str | None) -> str:
    """By default, that of the bundles that the plan comes from."""
    check_mode(asked)
    if len(plan.modes) > 1 and not asked:
        raise ArgumentError(
            f"the bundles were built in different modes ({abbreviate(sorted(plan.modes))}); pass --mode"
        )
    return asked or min(plan.modes, default="release")


def _environment_warnings() -> Iterator[str]:
    if ignored := [name for name in IGNORED_VARIABLES if os.environ.get(name)]:
        yield (
            f"{abbreviate(ignored, 5)} is set, but has no effect: compiles ignore the environment; "
            "use the manifest's options and include_dirs, and CUBINET_CXX"
        )
