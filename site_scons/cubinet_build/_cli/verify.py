"""`cubinet verify`."""

from __future__ import annotations

import io
import sys
from argparse import Namespace
from collections.abc import Iterator

from cubinet.base import BundleError, Error, ToolchainError, count
from cubinet.compiler import JitRequest, Nvrtc, Runner, Snapshot, default_jobs, try_compile
from cubinet.formats import ROOT, BundleReader, write_bundle, write_zip
from cubinet.model import Entry, Variant
from cubinet.store import LocalStore

from .._engine import Build, BuildSettings, Progress, changed_fields
from .._manifest import load_plan
from .result import Result


def verify(arguments: Namespace) -> Result:
    reader = BundleReader(arguments.bundle, arguments.bundle)
    members = _check(reader)
    message = f"{reader.label} is whole: {count(members, 'member')} checked"
    jobs = default_jobs() if arguments.jobs is None else arguments.jobs
    if arguments.rebuild:
        _rebuild(reader, arguments.bundle, jobs)
        message += ", and a rebuild gave the same bytes"
    data = {"ok": True, "members": members, "rebuilt": arguments.rebuild}
    if not arguments.jit:
        return Result(data, lambda: message)
    compiler = Nvrtc.find(LocalStore())
    failed, untried = _try_jit(reader, compiler, jobs)
    total = len(reader.entries())
    lines = [message, f"{compiler} compiles {total - len(failed) - len(untried)} of its {total} entries"]
    lines += [f"{name} was not tried: it lists no variant, and lacks defaults" for name in untried]
    lines += [f"\n{name} cannot be compiled: {reason}" for name, reason in failed.items()]
    jit = {"compiler": str(compiler), "failed": failed, "untried": untried}
    return Result({**data, "ok": not failed, "jit": jit}, lambda: "\n".join(lines), not failed)


def _try_jit(reader: BundleReader, compiler: Nvrtc, jobs: int) -> tuple[dict[str, str], list[str]]:
    """Why each entry that fails does, and the entries that have no variant to try."""
    if not reader.has_sources:
        return {entry.name: "the bundle has no sources" for entry in reader.entries()}, []
    samples = {entry.name: _with_defaults(entry) for entry in reader.entries()}
    for variant, placements in reversed(reader.variants()):
        samples[variant.entry.name] = variant, max((one.arch.capability for one in placements), default=0)
    runner = Runner()

    def attempt(name: str) -> str | None:
        sample = samples[name]
        assert sample
        variant, built_for = sample
        gpus = [built_for, *reversed(compiler.capabilities())]
        gpu = next((one for one in gpus if one and not variant.entry.why_unavailable(one)), gpus[1])
        order = JitRequest([variant], lambda digest: Snapshot(*reader.sources(digest)), reader.mode, lambda _: None)
        try:
            try_compile(compiler, order, gpu, runner)
        except Error as error:
            return str(error)
        return None

    with runner.parallel(attempt, [name for name in samples if samples[name]], jobs) as finished:
        failed = {name: reason for name, future in finished if (reason := future.result())}
    return dict(sorted(failed.items())), sorted(name for name in samples if not samples[name])


def _with_defaults(entry: Entry) -> tuple[Variant, int] | None:
    """The variant that needs no values, and the newest GPU of the entry's targets."""
    if not entry.defaults.keys() >= set(entry.names):
        return None
    [key] = entry.keys([values := entry.bind({})])
    return Variant(entry, values, key), max((arch.capability for arch in entry.archs), default=0)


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
    work = Build(load_plan([path]), path, BuildSettings(use_store=False), Progress(sys.stderr))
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
