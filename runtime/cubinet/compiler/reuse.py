"""Spares a compile after an edit that the preprocessor undoes, such as a comment or another target's branch.

An image's *lineage* is its key without the content of its sources. For each, the local store lists the latest images by
their gist. So a first compile pays for no second run of the preprocessor.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from ..base import Malformed, parse_json, record_key, to_json
from ..cxx import agreed_names, are_kernels, bare_name, find_declarations
from ..model import Arch
from ..store import CompiledShard, StoredShard, Stores
from .job import Job
from .obtain import look_up
from .shards import Shard
from .sources.includes import computes_include, computes_query, includes, macro_names
from .sources.snapshot import Snapshot
from .toolchain import Runner

if TYPE_CHECKING:
    from .nvcc.compiler import Nvcc

_KEPT = 8  # images of one lineage


def remember(stores: Stores, compiler: Nvcc, shard: Shard, arch: Arch, preprocessed_digest: str) -> None:
    """Notes an image that has just come into the local store."""
    if preprocessed_digest:
        lineage = _lineage(compiler, shard, arch)
        rows = [
            (preprocessed_digest, shard.key(arch, compiler)),
            *(row for row in _rows(stores, lineage).items() if row[0] != preprocessed_digest),
        ]
        stores.local.put(lineage, to_json(rows[:_KEPT]), quiet=True)


def reuse(stores: Stores, compiler: Nvcc, shard: Shard, archs: list[Arch], runner: Runner) -> list[StoredShard]:
    """Publishes earlier images as `shard`'s, if a compile would give just those. Else returns nothing."""
    earlier = [_rows(stores, _lineage(compiler, shard, arch)) for arch in archs]
    if not all(earlier):
        return []
    preprocessed_digest, warnings = compiler.preprocess(shard.job, archs[0].virtual, runner)
    found = [
        one
        for keys in earlier
        if preprocessed_digest in keys and (one := look_up(stores, shard, keys[preprocessed_digest], shared=False))
    ]
    if len(found) < len(archs) or not _same_declarations(shard.job, found[0].compiled):
        return []
    return [
        stores.publish(shard.key(arch, compiler), one.compiled._replace(warnings=warnings))._replace(origin="reused")
        for arch, one in zip(archs, found, strict=True)
    ]


def _rows(stores: Stores, lineage: str) -> dict[str, str]:
    try:
        return dict(parse_json(stores.local.get(lineage) or b"", [(str, str)]))
    except Malformed:
        return {}


def _lineage(compiler: Nvcc, shard: Shard, arch: Arch) -> str:
    fields = dict(shard.fields(arch, compiler)) | {"snapshot": _outline(shard.job.snapshot)}
    return record_key("lineage 1", list(fields.items()))


@functools.lru_cache(maxsize=64)
def _outline(snapshot: Snapshot) -> str:
    """Covers all of a snapshot that `audit` reads, so that an earlier image's record of its headers still holds."""
    texts = {name: snapshot.sources.content(file.digest) for name, file in sorted(snapshot.files.items())}
    computed = {name: [computes_include(text), computes_query(text)] for name, text in texts.items()}
    outline = [
        [snapshot.include_dirs, snapshot.kinds, snapshot.folders, snapshot.forced, snapshot.linked],
        [[name, computed[name], list(includes(text, wrapped=True))] for name, text in texts.items()],
        sorted(macro_names(texts.values())) if any(map(any, computed.values())) else [],
    ]
    return record_key("outline 1", [("outline", to_json(outline).decode())])


def _same_declarations(job: Job, compiled: CompiledShard) -> bool:
    """Parameters' names, and whether a launcher is a kernel, are read from the sources as they are written."""
    declared = functools.cache(functools.partial(find_declarations, job.snapshot.contents().values()))
    for instance, image in zip(job.instances, compiled.images("store"), strict=True):
        found, known = declared(bare_name(instance.expression), instance.launcher), [one.name for one in image.params]
        if known != agreed_names(found, len(known)) or (instance.launcher and are_kernels(found)):
            return False
    return True
