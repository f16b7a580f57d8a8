"""One build of one bundle, from its plan:

1. Find the toolchain, and take the images that the stores have.
2. Compile the rest, here or on a farm. If that splits a variable, put its users in one unit and go back to step 1.
3. Stop there if the record of the last build shows that the bundle is right.
4. Check the budgets, and write the bundle.
5. Leave catalogues for runtimes, and a record for the next build.

Creating a `Build` is step 1, and `Build.run` has the others. SCons calls the same methods from its nodes.
"""

from __future__ import annotations

import functools
import os
import time
from collections.abc import Iterable

from cubinet.base import ArgumentError, abbreviate, debug, record_key, settings
from cubinet.compiler import Nvcc, Stage, compiler_fields, find_toolchain, fingerprint_of
from cubinet.formats import BundleContents, write_bundle
from cubinet.store import CatalogueItem, Stores, add_to_catalogues

from .._manifest import Plan
from .._pack import BUNDLE, publish
from .checks import check_budgets, check_host_pointers, environment_warnings, toolkit_warnings
from .contents import bundle_contents, bundle_inputs
from .explain import RecordedImages, encode_image_fields
from .no_op import NoOpCheck
from .progress import Progress, Summary
from .record import BuildRecord, Dependencies, load_record, save_record, why_outdated
from .settings import BuildSettings, check_mode
from .tasks import ShardImage, Tasks


class Build:
    """The build of `plan` into the file `output`. With `no_op`, its record lets the next build skip the plan."""

    def __init__(
        self, plan: Plan, output: str, build_settings: BuildSettings, progress: Progress, no_op: NoOpCheck | None = None
    ) -> None:
        self._start = time.monotonic()
        self._plan = plan
        self._output = output
        self._settings = build_settings
        self._progress = progress
        self._no_op = no_op
        self._warnings: list[str] = []

        # Refuse a bad mode, output or store size before any work is done.
        self._mode = _choose_mode(plan, build_settings.mode)
        BUNDLE.check(output)
        self._store_size = settings.store_size()
        self._warn(plan.warnings)
        self._warn(environment_warnings())

        self._stores = Stores(for_build=True, warn=progress.warning, off=not build_settings.use_store)
        with debug.phase("toolchain"):
            self._compiler = Nvcc(find_toolchain(self._stores.local), afresh=not build_settings.use_store)
        self._stores.use_toolkit(self._compiler.headers)
        self._warn(toolkit_warnings(plan, self._compiler))

        with debug.phase("survey"):
            self.tasks = Tasks(plan, self._mode, self._stores, self._compiler, progress)
            self.tasks.survey(fetch=not build_settings.dry_run)
        if build_settings.dask and not build_settings.dry_run:
            self.tasks.send_to_farm(build_settings.dask)

    def run(self, jobs: int, keep_going: bool) -> Summary:
        """Compile what is missing, and bring the bundle up to date."""
        self.tasks.run(jobs, keep_going)
        if self.why_outdated():
            self.write(jobs)
        else:
            self.refresh_record()
        return self.summary()

    def why_outdated(self) -> str | None:
        """Return why `write` is needed, or None if the bundle and the stores are as it would leave them."""
        if not self.tasks.is_settled or any(image.origin != "store" for image in self.tasks.images):
            return "it has new images"
        if self._last_record and self._last_record.shared_store != self._shared_store_digest():
            return "its shared store changed"
        return why_outdated(self._last_record, self._inputs, self._output)

    def write(self, jobs: int) -> None:
        """Write the bundle, once every task is done, and leave what runtimes and the next build will look for."""
        if not self.tasks.is_settled:  # SCons has done only the tasks of the first plan
            self.tasks.run(jobs)
        images = [*self.tasks.drafts, *self.tasks.images]
        try:
            with debug.phase("bundle"):
                contents = self.contents()
                check_budgets(self._plan, contents)
                check_host_pointers(self._plan, contents)
                output_digest = self._publish(contents)
            # The shared store has the others already: they came from it, or went to it when they were compiled.
            self._stores.share(image.key for image in images if image.origin == "store")
        finally:
            self.tasks.close()

        with debug.phase("store"):
            self._add_to_catalogues()
            self._save_record(output_digest)
            self._stores.local.trim(self._store_size)
        self.tasks.note_idle_cores(jobs, time.monotonic() - self._start)

    def refresh_record(self) -> None:
        """Record the new dependencies of a bundle that needed no writing, as after a comment in its manifest."""
        dependencies = self._dependencies()
        if self._last_record and dependencies and not self._settings.dry_run:
            save_record(self._stores.local, self._output, self._last_record._replace(dependencies=dependencies))
            self._stores.local.keep_within(self._store_size)

    def why_compiled(self, image: ShardImage) -> str:
        """Return why `image` has to be compiled, for `--debug=explain`."""
        header = self._stores.outdated.get(image.key)
        if header:
            return f"the system header {header} changed"
        return self._recorded_images.what_changed(image, self._compiler)

    def contents(self) -> BundleContents:
        """Return what the bundle is to hold, once every task is done."""
        return bundle_contents(self._plan, self.tasks, self._mode, self.toolchain, self._settings.ship_sources)

    def summary(self) -> Summary:
        """Return what this build did, once the bundle is there."""
        origins = [image.origin for image in (*self.tasks.drafts, *self.tasks.images) if image.is_counted]
        compiled = origins.count("compiled")
        return Summary(
            bundle=self._output,
            variants=len(self._plan.variants),
            compiled=compiled,
            cached=len(origins) - compiled,
            fetched=origins.count("remote"),
            size=os.path.getsize(self._output),
            seconds=time.monotonic() - self._start,
        )

    @functools.cached_property
    def toolchain(self) -> dict[str, str]:
        """What the bundle records of the programs that built it, with those of any optional stage that ran."""
        stage_fields: set[tuple[str, str]] = set()
        for image in self.tasks.images:
            stage_fields.update(compiler_fields(self._compiler, image.shard.job))
        stage_fields.difference_update(self._compiler.fields)
        return self._compiler.summary | dict(sorted(stage_fields))

    def _warn(self, warnings: Iterable[str]) -> None:
        """Give warnings that a later build with nothing to do must give too."""
        for warning in warnings:
            self._warnings.append(warning)
            self._progress.warning(warning)

    def _publish(self, contents: BundleContents) -> str:
        """Replace the output unless it is right already, so that it keeps its time. Return its digest."""
        last = self._last_record
        if last and not why_outdated(last, self._inputs, self._output):
            return last.output_digest
        return publish(self._output, BUNDLE, lambda write: write_bundle(write, contents))

    def _add_to_catalogues(self) -> None:
        """List the images in the stores' catalogues, where a runtime can find them by a variant's key."""
        fingerprints: dict[tuple[Stage, ...], str] = {}
        items = []
        for image in self.tasks.images:
            if image.arch.is_host:  # a runtime has no use for an object file
                continue
            stages = image.shard.job.stages
            if stages not in fingerprints:
                fingerprints[stages] = fingerprint_of(self._compiler, stages)
            items.append(CatalogueItem(image.key, image.arch, fingerprints[stages], image.shard.variants))
        add_to_catalogues(self._stores, items, self._mode)

    def _save_record(self, output_digest: str) -> None:
        """Save the record of this build, which has just left the output with this digest."""
        record = BuildRecord(
            inputs=self._inputs,
            output_digest=output_digest,
            shared_store=self._shared_store_digest(),
            dependencies=self._dependencies(),
            image_fields=encode_image_fields([*self.tasks.drafts, *self.tasks.images], self._compiler),
        )
        save_record(self._stores.local, self._output, record)

    def _dependencies(self) -> Dependencies | None:
        """Return what the next build must check to skip its plan, or None if it cannot skip it."""
        if self._no_op is None:
            return None
        return self._no_op.dependencies(self._plan, self.tasks.images, self._compiler.toolchain, self._warnings)

    def _shared_store_digest(self) -> str:
        """Return what stands in the record for the shared store that this build fills. It does not show the secret."""
        shared = self._stores.sharing
        if shared is None:
            return ""
        return record_key("shared store 1", [("url", shared.url), ("secret", shared.secret)])

    @functools.cached_property
    def _inputs(self) -> dict[str, str]:
        """All that decides the bundle's bytes. It is known only once every task is done."""
        return bundle_inputs(self._plan, self.tasks.images, self._mode, self.toolchain, self._settings.ship_sources)

    @functools.cached_property
    def _last_record(self) -> BuildRecord | None:
        return load_record(self._stores.local, self._output)

    @functools.cached_property
    def _recorded_images(self) -> RecordedImages:
        return RecordedImages(self._last_record)


def _choose_mode(plan: Plan, asked: str | None) -> str:
    """Return the mode that was asked for, else that of the bundles which the plan comes from, else `release`."""
    check_mode(asked)
    if asked:
        return asked
    if len(plan.modes) > 1:
        modes = abbreviate(sorted(plan.modes))
        raise ArgumentError(f"the bundles were built in different modes ({modes}); pass --mode")
    return next(iter(plan.modes), "release")
