"""The kinds of job, and which of them compiles an entry."""

from __future__ import annotations

from ..model import Entry
from .extension.job import CudaSourceJob, SourceJob, SupportJob
from .host.job import HostJob
from .job import Job

JOB_KINDS: dict[str, type[Job]] = {kind.kind: kind for kind in (Job, HostJob, SourceJob, CudaSourceJob, SupportJob)}


def job_class(entry: Entry) -> type[Job]:
    """Return the kind of job that compiles `entry`."""
    if not entry.extension:
        return HostJob if entry.launcher else Job
    if not entry.unit:
        return SupportJob
    return SourceJob if entry.is_for_host else CudaSourceJob
