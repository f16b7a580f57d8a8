"""Spares a compile after an edit that the preprocessor undoes, such as a comment or another target's branch.

An image's *history key* is its key without the content of its sources, so an edit leaves it alone. Under that key, the
local store lists the latest images by the digest of their preprocessed text. The preprocessor is run ahead of a compile
only if there is such a list, so a first build pays nothing for this.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from ..base import Malformed, parse_json, record_key, to_json
from ..model import Arch
from ..store import CompiledShard, StoredShard, Stores
from .job import Job
from .obtain import look_up
from .probes.names import SourceNames
from .shards import Shard
from .sources.includes import computes_include, computes_query, includes, macro_names
from .sources.snapshot import Snapshot
from .toolchain import Runner

if TYPE_CHECKING:
    from .local import Nvcc

_KEPT = 8  # images in one list


def remember_image(stores: Stores, compiler: Nvcc, shard: Shard, arch: Arch, preprocessed_digest: str) -> None:
    """List an image that has just come into the local store, if it has a digest by which it could be reused."""
    if not preprocessed_digest:
        return
    history_key = _history_key(compiler, shard, arch)
    earlier = _earlier_images(stores, history_key)
    earlier.pop(preprocessed_digest, None)
    newest_first = [(preprocessed_digest, shard.key(arch, compiler)), *earlier.items()]
    stores.local.put(history_key, to_json(newest_first[:_KEPT]), quiet=True)


def reuse_images(stores: Stores, compiler: Nvcc, shard: Shard, archs: list[Arch], runner: Runner) -> list[StoredShard]:
    """Publish earlier images as `shard`'s and return them, if a compile would give just those. Else return nothing."""
    histories = [_earlier_images(stores, _history_key(compiler, shard, arch)) for arch in archs]
    if not all(histories):
        return []
    digest, warnings = compiler.preprocess(shard.job, archs[0].virtual, runner, earlier=histories[0])
    earlier = []
    for history in histories:
        if digest not in history:
            return []
        stored = look_up(stores, shard, history[digest], shared=False)
        if stored is None:
            return []
        earlier.append(stored.compiled)
    if not _has_same_declarations(shard.job, earlier[0]):
        return []

    reused = []
    for arch, compiled in zip(archs, earlier, strict=True):
        # The compiler's old warnings would have the wrong line numbers.
        stored = stores.publish(shard.key(arch, compiler), compiled._replace(warnings=warnings))
        reused.append(stored._replace(origin="reused"))
    return reused


def _earlier_images(stores: Stores, history_key: str) -> dict[str, str]:
    """Return the key of each listed image, by the digest of its preprocessed text."""
    try:
        return dict(parse_json(stores.local.get(history_key) or b"", [(str, str)]))
    except Malformed:
        return {}


def _history_key(compiler: Nvcc, shard: Shard, arch: Arch) -> str:
    fields = dict(shard.fields(arch, compiler))
    fields["snapshot"] = _include_structure(shard.job.snapshot)
    fields.pop("targets", None)  # where the source reads that list, its preprocessed text shows it
    return record_key("image history 1", list(fields.items()))


@functools.lru_cache(maxsize=64)
def _include_structure(snapshot: Snapshot) -> str:
    """Return a key for all of a snapshot that the audit reads. While it is the same, so is the audit's result."""
    texts = {name: snapshot.sources.content(file.digest) for name, file in sorted(snapshot.files.items())}
    files = []
    has_computed_names = False
    for name, text in texts.items():
        computed = [computes_include(text), computes_query(text)]
        has_computed_names |= any(computed)
        files.append([name, computed, list(includes(text, wrapped=True))])
    search = [snapshot.include_dirs, snapshot.kinds, snapshot.folders, snapshot.forced, snapshot.linked]
    computed_names = sorted(macro_names(texts.values())) if has_computed_names else []
    return record_key("include structure 1", [("structure", to_json([search, files, computed_names]).decode())])


def _has_same_declarations(job: Job, earlier: CompiledShard) -> bool:
    """Return whether the sources still say what an earlier image took from their text, and not from the compiler."""
    names = SourceNames(job.snapshot)
    for instance, image in zip(job.instances, earlier.images("store"), strict=True):
        recorded = [param.name for param in image.params]
        if recorded != names.parameters(instance, len(recorded)):
            return False
        if names.seems_misfiled(instance):
            return False
    return True
