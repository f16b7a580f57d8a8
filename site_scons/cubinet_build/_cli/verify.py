"""`cubinet verify`: checks that a bundle is whole, that it can be built again, and that a JIT can compile it."""

from __future__ import annotations

import io
import sys
from argparse import Namespace
from collections.abc import Iterator
from typing import NamedTuple

from cubinet.base import BundleError, Error, ToolchainError, count
from cubinet.compiler import JitRequest, Nvrtc, Runner, Snapshot, default_jobs, try_compile
from cubinet.formats import ROOT, BundleReader, write_bundle, write_zip
from cubinet.model import Entry, Variant
from cubinet.store import LocalStore

from .._engine import Build, BuildSettings, Progress, changed_fields
from .._manifest import load_plan
from .display import paragraph
from .result import Result, for_each_bundle


class _Sample(NamedTuple):
    """The variant of an entry that --jit compiles."""

    variant: Variant
    newest_gpu: int  # among its targets; 0 if it has none


def verify(arguments: Namespace) -> Result:
    """Check a bundle, or each in a wheel."""
    return for_each_bundle(arguments.bundle, lambda reader: _verify_bundle(reader, arguments))


def _verify_bundle(reader: BundleReader, arguments: Namespace) -> Result:
    """Run the checks that are asked for. Damage, or a rebuild that differs, raises an error."""
    member_count = check_bundle(reader)
    message = f"{reader.label} is whole: {count(member_count, 'member')} checked"
    jobs = default_jobs() if arguments.jobs is None else arguments.jobs
    if arguments.rebuild:
        _check_rebuild(reader, jobs)
        message += ", and a rebuild gave the same bytes"
    data = {"ok": True, "members": member_count, "rebuilt": arguments.rebuild}
    if not arguments.jit:
        return Result(data, lambda: paragraph(message, "good"))

    compiler = Nvrtc.find(LocalStore())
    failed, untried = _try_jit(reader, compiler, jobs)
    total = len(_with_device_code(reader))
    verdict = f"{compiler} compiles {total - len(failed) - len(untried)} of its {total} entries"
    lines = [paragraph(message, "good"), paragraph(verdict, "bad" if failed else "good")]
    lines += [f"{name} was not tried: it lists no variant, and lacks defaults" for name in untried]
    lines += [f"\n{name} cannot be compiled: {reason}" for name, reason in failed.items()]
    data["ok"] = not failed
    data["jit"] = {"compiler": str(compiler), "failed": failed, "untried": untried}
    return Result(data, lambda: "\n".join(lines), passed=not failed)


def check_bundle(reader: BundleReader) -> int:
    """Check what each member refers to, each digest, and the ZIP records around them. Return the number of members."""
    for _, placements in reader.variants():
        for placement in placements:
            reader.facts(placement)
            reader.code_size(placement.image)
    if reader.has_sources:
        for snapshot in {entry.snapshot for entry in reader.entries()}:
            reader.sources(snapshot)
    with reader.reading("directory"):
        names = reader.zip.names()
    for name in names:  # first, so that a damaged member is named rather than the records that it shifted
        if name != ROOT:
            reader.member(name)
    _check_zip_records(reader, names)
    return len(names)


def _check_zip_records(reader: BundleReader, names: list[str]) -> None:
    """Pack the members again, and compare each piece with the file. No digest covers the bytes between members."""
    being_written = ROOT
    offset = 0

    def members() -> Iterator[tuple[str, bytes]]:
        """Yield each member, and keep track of where the writer is."""
        nonlocal being_written
        for name in names:
            being_written = name
            yield name, reader.zip.read(name)
        being_written = "the ZIP directory"

    def compare(data: bytes) -> None:
        """Check that the file goes on with `data`."""
        nonlocal offset
        if offset + len(data) > reader.zip.size or reader.zip.span(offset, len(data)) != data:
            raise BundleError(f"{reader.label} is damaged, or was repacked: the ZIP records differ at {being_written}")
        offset += len(data)

    write_zip(compare, members())
    if offset != reader.zip.size:
        raise BundleError(f"{reader.label} is damaged: it goes on after its ZIP directory")


def _check_rebuild(reader: BundleReader, jobs: int) -> None:
    """Build a bundle from its own sources, without the store, and raise an error if a byte differs."""
    path = reader.label
    build = Build(load_plan([path]), path, BuildSettings(use_store=False), Progress(sys.stderr, is_alone=True))
    changes = changed_fields(reader.toolchain, build.toolchain)
    if changes:
        raise ToolchainError(
            f"{reader.label} was built with another toolchain, so a rebuild proves nothing: {'; '.join(changes)}"
        )
    build.tasks.run(jobs)
    buffer = io.BytesIO()
    write_bundle(buffer.write, build.contents())
    rebuilt = buffer.getvalue()
    if len(rebuilt) != reader.zip.size or rebuilt != reader.zip.span(0, reader.zip.size):
        member = _first_difference(reader, BundleReader(rebuilt, "the rebuild"))
        raise BundleError(f"{reader.label} differs from its rebuild, first in member {member}")


def _first_difference(reader: BundleReader, rebuilt: BundleReader) -> str:
    """Name a member that differs, preferring code. Members are named by their digests, so the rebuild lacks it."""
    rebuilt_names = set(rebuilt.zip.names())
    for variant, placements in reader.variants():
        for placement in placements:
            for name in *reader.code_members(placement.image), f"images/{placement.image}.json":
                if name not in rebuilt_names:
                    return f"{name}, which holds {variant} for {placement.arch}"
    return next((name for name in reader.zip.names() if name not in rebuilt_names), ROOT)


def _try_jit(reader: BundleReader, compiler: Nvrtc, jobs: int) -> tuple[dict[str, str], list[str]]:
    """Compile a variant of each entry. Return why each that fails does, and the entries that have no variant to try."""
    if not reader.has_sources:
        return {entry.name: "the bundle has no sources" for entry in _with_device_code(reader)}, []
    samples = {name: each for name, each in _choose_samples(reader).items() if not each.variant.entry.is_for_host}
    runner = Runner()
    progress = Progress(sys.stderr, is_alone=True)
    progress.total = len(samples)

    def snapshot_of(digest: str) -> Snapshot:
        return Snapshot(*reader.sources(digest))

    def compile_sample(name: str) -> None:
        request = JitRequest([samples[name].variant], snapshot_of, reader.mode, lambda _: None)
        with progress.step(name):
            try_compile(compiler, request, _gpu_to_try(samples[name], compiler), runner)

    failed = {}
    with runner.parallel(compile_sample, list(samples), jobs) as finished:
        for name, future in finished:
            try:
                future.result()
            except Error as error:
                failed[name] = str(error)
    untried = [entry.name for entry in _with_device_code(reader) if entry.name not in samples]
    return dict(sorted(failed.items())), sorted(untried)


def _with_device_code(reader: BundleReader) -> list[Entry]:
    return [entry for entry in reader.entries() if not entry.is_for_host]


def _choose_samples(reader: BundleReader) -> dict[str, _Sample]:
    """Return each entry's first variant, or if it lists none, the one that its defaults give."""
    samples = {}
    for variant, placements in reader.variants():
        if variant.entry.name not in samples:
            newest_gpu = max((placement.arch.capability for placement in placements), default=0)
            samples[variant.entry.name] = _Sample(variant, newest_gpu)
    for entry in reader.entries():
        if entry.name not in samples and all(name in entry.defaults for name in entry.names):
            samples[entry.name] = _default_sample(entry)
    return samples


def _default_sample(entry: Entry) -> _Sample:
    """Return the variant that has each parameter at its default."""
    values = entry.bind({})
    [key] = entry.keys([values])
    return _Sample(Variant(entry, values, key), max((arch.capability for arch in entry.archs), default=0))


def _gpu_to_try(sample: _Sample, compiler: Nvrtc) -> int:
    """Return the newest GPU that the sample is built for, or else the compiler's newest that its entry allows."""
    supported = compiler.capabilities()
    for gpu in sample.newest_gpu, *reversed(supported):
        if gpu and not sample.variant.entry.why_unavailable(gpu):
            return gpu
    return supported[-1]
