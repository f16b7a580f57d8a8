"""The job of compiling host code, which has a unit and stages of its own."""

from __future__ import annotations

from typing import ClassVar

from ...model import Entry
from ..job import Job, Stage
from ..probes.names import SourceNames
from .unit import host_unit_text


class HostJob(Job):
    """A job whose instances are launchers. It gives a shared object beside the kernels that they launch."""

    kind: ClassVar[str] = "launchers"
    relative_cost: ClassVar[int] = 3

    @property
    def stages(self) -> tuple[Stage, ...]:
        """The optional stages that this job has."""
        return ("host", *super().stages)

    def unit_text(self) -> str:
        """Return the translation unit that holds the job's instances."""
        return host_unit_text(self.snapshot.mains, self.instances)

    def source_names(self) -> SourceNames:
        """Return a reader of the names that the sources give to the functions' parameters."""
        return SourceNames(self.snapshot, of_host_functions=True)


JOB_KINDS: dict[str, type[Job]] = {Job.kind: Job, HostJob.kind: HostJob}


def job_class(entry: Entry) -> type[Job]:
    """Return the kind of job that compiles `entry`."""
    return HostJob if entry.launcher else Job
