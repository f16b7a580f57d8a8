"""`cubinet verify`."""

from __future__ import annotations

import io
import sys
from argparse import Namespace
from collections.abc import Iterator

from cubinet._archive import ROOT, Archive
from cubinet._errors import BundleError, ToolchainError, count
from cubinet.compiler.capacity import default_jobs
from cubinet.compiler.snapshot import Snapshot

from .._build import Build, Settings
from .._explain import changed_fields
from .._plan import load_plan
from .._report import Report
from .._writer import write_bundle
from .._zipper import write_zip
from . import Result


def verify(arguments: Namespace) -> Result:
    archive = Archive(arguments.bundle, arguments.bundle)
    members = _check(archive)
    message = f"{archive.label} is whole: {count(members, 'member')} checked"
    if arguments.rebuild:
        _rebuild(archive, arguments.bundle, default_jobs() if arguments.jobs is None else arguments.jobs)
        message += ", and a rebuild gave the same bytes"
    return Result({"ok": True, "members": members, "rebuilt": arguments.rebuild}, lambda: message)


def _check(archive: Archive) -> int:
    """Checks what each member refers to, each digest, and the ZIP structure around them."""
    for _, placements in archive.variants():
        for placement in placements:
            archive.facts(placement)
            archive.size(archive.fatbin_member(placement.image))
    for snapshot in {entry.snapshot for entry in archive.entries() if archive.has_sources}:
        Snapshot.from_archive(archive, snapshot)
    with archive.reading("directory"):
        names = archive.zip.names()
    for name in names:  # first, so that a damaged member is named rather than the records that it shifted
        if name != ROOT:
            archive.member(name)
    current, offset = ROOT, 0

    def members() -> Iterator[tuple[str, bytes]]:
        nonlocal current
        for current in names:
            yield current, archive.zip.read(current)
        current = "the ZIP directory"

    def compare(data: bytes) -> None:
        nonlocal offset
        if offset + len(data) > archive.zip.size or archive.zip.span(offset, len(data)) != data:
            raise BundleError(f"{archive.label} is damaged, or was repacked: the ZIP records differ at {current}")
        offset += len(data)

    write_zip(compare, members())
    if offset != archive.zip.size:
        raise BundleError(f"{archive.label} is damaged: it goes on after its ZIP directory")
    return len(names)


def _rebuild(archive: Archive, path: str, jobs: int) -> None:
    work = Build(load_plan([path]), path, Settings(use_store=False), Report(sys.stderr))
    if changes := changed_fields(archive.toolchain, work.toolchain.summary):
        raise ToolchainError(
            f"{archive.label} was built with another toolchain, so a rebuild proves nothing: {'; '.join(changes)}"
        )
    work.compile(jobs)
    buffer = io.BytesIO()
    write_bundle(buffer.write, work.contents())
    if buffer.tell() == archive.zip.size and buffer.getvalue() == archive.zip.span(0, archive.zip.size):
        return
    rebuilt = Archive(buffer.getvalue(), "the rebuild")
    raise BundleError(
        f"{archive.label} differs from its rebuild, first in member {next(_differences(archive, rebuilt), ROOT)}"
    )


def _differences(archive: Archive, rebuilt: Archive) -> Iterator[str]:
    """Members are named by their digests, so one that differs is one that the rebuild lacks. Code comes first."""
    same = set(rebuilt.zip.names())
    for variant, placements in archive.variants():
        for placement in placements:
            for name in archive.fatbin_member(placement.image), f"images/{placement.image}.json":
                if name not in same:
                    yield f"{name}, which holds {variant} for {placement.arch}"
    yield from (name for name in archive.zip.names() if name not in same)
