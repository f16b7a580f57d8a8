"""`cubinet verify`."""

from __future__ import annotations

import io
import sys
from argparse import Namespace
from collections.abc import Iterator

from cubinet.base import BundleError, ToolchainError, count
from cubinet.compiler import default_jobs
from cubinet.formats import ROOT, BundleReader, write_bundle, write_zip

from .._engine import Build, Progress, Settings, changed_fields
from .._manifest import load_plan
from .result import Result


def verify(arguments: Namespace) -> Result:
    reader = BundleReader(arguments.bundle, arguments.bundle)
    members = _check(reader)
    message = f"{reader.label} is whole: {count(members, 'member')} checked"
    if arguments.rebuild:
        _rebuild(reader, arguments.bundle, default_jobs() if arguments.jobs is None else arguments.jobs)
        message += ", and a rebuild gave the same bytes"
    return Result({"ok": True, "members": members, "rebuilt": arguments.rebuild}, lambda: message)


def _check(reader: BundleReader) -> int:
    """Checks what each member refers to, each digest, and the ZIP structure around them."""
    for _, placements in reader.variants():
        for placement in placements:
            reader.facts(placement)
            reader.code_size(placement.image)
    for snapshot in {entry.snapshot for entry in reader.entries() if reader.has_sources}:
        reader.sources(snapshot)
    with reader.reading("directory"):
        names = reader.zip.names()
    for name in names:  # first, so that a damaged member is named rather than the records that it shifted
        if name != ROOT:
            reader.member(name)
    current, offset = ROOT, 0

    def members() -> Iterator[tuple[str, bytes]]:
        nonlocal current
        for current in names:
            yield current, reader.zip.read(current)
        current = "the ZIP directory"

    def compare(data: bytes) -> None:
        nonlocal offset
        if offset + len(data) > reader.zip.size or reader.zip.span(offset, len(data)) != data:
            raise BundleError(f"{reader.label} is damaged, or was repacked: the ZIP records differ at {current}")
        offset += len(data)

    write_zip(compare, members())
    if offset != reader.zip.size:
        raise BundleError(f"{reader.label} is damaged: it goes on after its ZIP directory")
    return len(names)


def _rebuild(reader: BundleReader, path: str, jobs: int) -> None:
    work = Build(load_plan([path]), path, Settings(use_store=False), Progress(sys.stderr))
    if changes := changed_fields(reader.toolchain, work.toolchain):
        raise ToolchainError(
            f"{reader.label} was built with another toolchain, so a rebuild proves nothing: {'; '.join(changes)}"
        )
    work.tasks.run(jobs)
    buffer = io.BytesIO()
    write_bundle(buffer.write, work.contents())
    if buffer.tell() == reader.zip.size and buffer.getvalue() == reader.zip.span(0, reader.zip.size):
        return
    rebuilt = BundleReader(buffer.getvalue(), "the rebuild")
    raise BundleError(
        f"{reader.label} differs from its rebuild, first in member {next(_differences(reader, rebuilt), ROOT)}"
    )


def _differences(reader: BundleReader, rebuilt: BundleReader) -> Iterator[str]:
    """Members are named by their digests, so one that differs is one that the rebuild lacks. Code comes first."""
    same = set(rebuilt.zip.names())
    for variant, placements in reader.variants():
        for placement in placements:
            for name in *reader.code_members(placement.image), f"images/{placement.image}.json":
                if name not in same:
                    yield f"{name}, which holds {variant} for {placement.arch}"
    yield from (name for name in reader.zip.names() if name not in same)
