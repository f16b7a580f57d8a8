"""A build as it is asked for. It imports the planner and the compiler only once there is something to do."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cubinet.base import debug
from cubinet.compiler import ProjectFiles, default_jobs
from cubinet.model import Arch
from cubinet.store import LocalStore

from .no_op import NoOpCheck
from .progress import Progress, Summary
from .record import is_intact, load_record
from .settings import BuildSettings, is_job_count

if TYPE_CHECKING:
    from .._manifest import Plan, PlanInputs
    from .build import Build


class BuildRequest:
    """A request for the bundle `output` from `manifests`. `archs`, if any, replace the manifests' top-level lists.

    `run` takes all the steps in turn. SCons takes them one by one, as it reaches their nodes.
    """

    def __init__(
        self,
        manifests: Sequence[str],
        archs: tuple[Arch, ...],
        output: str,
        settings: BuildSettings,
        progress: Progress,
    ) -> None:
        debug.configure()
        self._manifests = manifests
        self._archs = archs
        self._output = output
        self._settings = settings
        self._progress = progress
        self._store = LocalStore(progress.warning)
        self._no_op = NoOpCheck(self._store, manifests, archs, settings)
        self._has_warned = False

    def run(
        self, jobs: int | None, keep_going: bool = False, files: ProjectFiles | None = None, plan: Plan | None = None
    ) -> Summary:
        """Bring the output up to date, with `jobs` compiles at once. A caller that has the `plan` already passes it."""
        if jobs is None:
            jobs = default_jobs()
        if files is None:
            files = ProjectFiles()
        if is_job_count(jobs):  # if not, the build refuses it, even when there is nothing to do
            summary = self.unchanged(files)
            if summary:
                return summary
        scanned = self._no_op.edited
        if scanned and scanned.files is not files:
            scanned = None
        build = self.start(plan or self.plan(files, scanned))
        return build.run(jobs, keep_going)

    def unchanged(self, files: ProjectFiles) -> Summary | None:
        """Return a summary if the last build left nothing to do, and give its warnings again. Else return None."""
        if "force-recomp" in debug.flags or not self._settings.use_store:
            return None
        start = time.monotonic()
        with debug.phase("last build"):
            record = load_record(self._store, self._output)
            if record is None or record.dependencies is None:
                return None
            last = record.dependencies
            if not self._no_op.still_hold(last, files) or not is_intact(record, self._output):
                return None

        if not self._has_warned:  # SCons can ask more than once
            self._has_warned = True
            for warning in last.warnings:
                self._progress.warning(warning)
        return Summary(
            bundle=self._output,
            variants=last.variant_count,
            compiled=0,
            cached=last.image_count,
            fetched=0,
            size=os.path.getsize(self._output),
            seconds=time.monotonic() - start,
        )

    def plan(self, files: ProjectFiles, scanned: PlanInputs | None = None) -> Plan:
        """Read the manifests, and expand them into variants. The sources that are `scanned` are not scanned again."""
        from .._manifest import load_plan

        return load_plan(self._manifests, self._archs, files, self._settings.presets, scanned)

    def start(self, plan: Plan) -> Build:
        """Start a build of `plan`, which finds what is left to compile."""
        from .build import Build

        return Build(plan, self._output, self._settings, self._progress, self._no_op)
