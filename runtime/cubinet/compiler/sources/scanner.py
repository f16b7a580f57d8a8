"""Makes the snapshot of a source: `walk` finds its files, and this module names them for the copy."""

from __future__ import annotations

import os
import posixpath
import weakref
from collections.abc import Mapping, Sequence

from ...base import digest, record_key
from ...formats import listing
from ..options.include_dirs import IncludeDir
from .files import GeneratedFiles, ProjectFiles
from .origin import Origin
from .search import is_toolkit, search_order
from .snapshot import PAD, Snapshot
from .walk import IncludeWalk, RootedName, ScanOptions

_NO_OPTIONS = ScanOptions()
_text_snapshots: weakref.WeakValueDictionary[tuple[str, ScanOptions], Snapshot] = weakref.WeakValueDictionary()


def scan(
    files: ProjectFiles,
    source: str,
    include_dirs: Sequence[str | IncludeDir],
    headers: Sequence[str] = (),
    options: ScanOptions = _NO_OPTIONS,
) -> Snapshot:
    """Return the snapshot of `source`. Raise `ManifestError`.

    All paths are absolute. `headers` are files that no plain `#include` names.
    """
    folders = [IncludeDir(folder) if isinstance(folder, str) else folder for folder in include_dirs]
    walk, toolkits = _walk(files, source, folders, headers, options)
    return _snapshot(walk, options, toolkits)


def scan_texts(
    source: str, headers: Mapping[str, str], include_dirs: Sequence[IncludeDir], options: ScanOptions
) -> Snapshot:
    """Return the snapshot of the text `source`, whose `headers` come first on the include path. Raise `ManifestError`.

    It is for a kernel that lasts as long as the process, and so it is pooled.
    """
    if include_dirs or options.forced:
        return _scan_texts(source, headers, include_dirs, options, is_fixed=False)
    # Nothing on a disk can reach this snapshot, so a text's other variants need no scan.
    fields = [("source", source)]
    for name, text in headers.items():
        fields += [("header", name), ("header", text)]
    key = (record_key("texts", fields), options)
    snapshot = _text_snapshots.get(key)
    if snapshot is None:
        snapshot = _text_snapshots[key] = _scan_texts(source, headers, (), options, is_fixed=True)
    return snapshot


def _scan_texts(
    source: str, headers: Mapping[str, str], include_dirs: Sequence[IncludeDir], options: ScanOptions, is_fixed: bool
) -> Snapshot:
    """Scan the texts as files in a folder that is on no disk."""
    root = GeneratedFiles.ROOT
    header_texts = {f"include/{name}": text for name, text in headers.items()}
    files = GeneratedFiles({"source/source.cu": source, **header_texts})
    # The host compiler's -I folders precede nvcc's, so the headers only come first as one of those.
    kind = "host" if any(folder.kind == "host" for folder in include_dirs) else "plain"
    folders = [IncludeDir(f"{root}/include", kind), *include_dirs]
    header_paths = [f"{root}/{name}" for name in header_texts]
    walk, toolkits = _walk(files, f"{root}/source/source.cu", folders, header_paths, options)
    snapshot = _snapshot(walk, options, toolkits, is_fixed=is_fixed, pooled=True)
    files.forget()
    return snapshot


def _walk(
    files: ProjectFiles, source: str, include_dirs: list[IncludeDir], headers: Sequence[str], options: ScanOptions
) -> tuple[IncludeWalk, list[str]]:
    """Find the files of `source`. Also return those of the include dirs that are a CUDA toolkit's."""
    real_dirs = [IncludeDir(os.path.realpath(path), kind) for path, kind in include_dirs]
    real_dirs = [folder for folder in real_dirs if folder.path != "/usr/include"]  # the compiler searches it anyway
    walk = IncludeWalk(files, source, search_order(real_dirs), headers, options)
    toolkits = [folder.path for folder in walk.include_dirs if is_toolkit(folder.path)]
    # A toolkit's folder stays only for the other libraries that it may hold.
    unused = set(toolkits) - {walk.roots[root] for root, _ in walk.paths}
    if unused:
        used_dirs = [folder for folder in real_dirs if folder.path not in unused]
        walk = IncludeWalk(files, source, search_order(used_dirs), headers, options)
    return walk, toolkits


def _snapshot(
    walk: IncludeWalk, options: ScanOptions, toolkits: list[str], is_fixed: bool = False, pooled: bool = False
) -> Snapshot:
    """Return the snapshot of what `walk` found. `is_fixed` is for its `Origin`, and `pooled` for itself."""
    staged_roots = _staged_roots(walk)

    def staged(file: RootedName) -> str:
        root, name = file
        return posixpath.normpath(f"{staged_roots[root]}/{name}")

    forced = []
    for header in options.forced:
        file = walk.forced[header.name]
        forced.append(header._replace(name=staged(file)) if file else header)
    kinds = [folder.kind for folder in walk.include_dirs]
    if all(kind == "plain" for kind in kinds):
        kinds = []  # as the format has it
    paths = dict(sorted((staged(file), path) for file, path in walk.paths.items()))
    listed_files, contents = _list_files(walk.files, paths)
    encoded = listing.Listing(
        main=staged(walk.main),
        include_dirs=staged_roots[1 : len(walk.include_dirs) + 1],
        folders=sorted({staged(folder) for folder in walk.passed_folders}),
        files=listed_files,
        kinds=kinds,
        forced=forced,
        more=[staged(file) for file in walk.more],
        linked=[staged(file) for file in walk.linked],
    ).encode()
    places = {name: place for name, path in paths.items() if (place := walk.files.place(path))}
    origin = Origin(dict(zip(staged_roots, walk.roots, strict=True)), toolkits, walk.files.locate, is_fixed)
    return Snapshot(encoded, contents.__getitem__, origin=origin, places=places, pooled=pooled)


def _staged_roots(walk: IncludeWalk) -> list[str]:
    """Return each root's name in the copy: its number, and one more level for each `..` that climbs out of it."""
    depths = [0] * len(walk.roots)
    for root, name in [*walk.paths, *walk.passed_folders]:
        depths[root] = max(depths[root], name.split("/").count(".."))
    return [str(root) + f"/{PAD}" * depth for root, depth in enumerate(depths)]


def _list_files(files: ProjectFiles, paths: dict[str, str]) -> tuple[dict[str, listing.File], dict[str, bytes]]:
    """Return the listing's record of each name in `paths`, and the files' bytes by their digest."""
    listed = {}
    contents = {}
    twins: dict[str, dict[object, int]] = {}  # by digest: a number for each real file that has this content
    for name, path in paths.items():
        content = files.content(path)
        content_digest = digest(content)
        contents[content_digest] = content
        numbers = twins.setdefault(content_digest, {})
        twin = numbers.setdefault(_identity(path), len(numbers))
        listed[name] = listing.File(content_digest, twin)
    return listed, contents


def _identity(path: str) -> object:
    """Return what is equal for the names that symlinks give one file. Hard links stay apart, as in a copy."""
    try:
        status = os.stat(path)
    except OSError:
        return path
    if status.st_nlink == 1:
        return status.st_dev, status.st_ino  # which is quicker than resolving the path
    return os.path.realpath(path)
