"""Finds that a build has nothing to do, with no plan and no step for each variant.

The build's record lists its `Dependencies`. Each is checked here as a whole build would check it. If any differs, a
whole build decides what to do.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import cubinet
from cubinet.base import Error, Malformed, debug, record_key, settings, to_json
from cubinet.compiler import ProjectFiles, Stage, Toolchain, find_toolchain
from cubinet.model import Arch
from cubinet.store import HeaderChecker, LocalStore, SystemHeaders, WatchedFiles

from .._manifest import PlanInputs
from .record import Dependencies
from .settings import BuildSettings, ignored_variables

if TYPE_CHECKING:
    from .._manifest import Plan
    from .tasks import ShardImage


class NoOpCheck:
    """Lists what the build of one request depends on, and checks such a list from an earlier build."""

    def __init__(
        self, store: LocalStore, manifests: Sequence[str], archs: tuple[Arch, ...], build_settings: BuildSettings
    ) -> None:
        self._store = store
        self._cubinet_files = WatchedFiles(_cubinet_files())
        self.edited: PlanInputs | None = None  # what `still_hold` last scanned, if that showed an edit
        request = {
            "folder": os.getcwd(),
            "manifests": [os.path.join(os.getcwd(), path) for path in manifests],
            "archs": archs,
            "warnings about archs": getattr(archs, "notes", ()),
            "mode": build_settings.mode,
            "ship_sources": build_settings.ship_sources,
            "presets": build_settings.presets,
            "shared store": settings.shared_store_url(),
            "shared store's secret": settings.shared_store_secret(),
            "shared store is writable": settings.shared_store_is_writable(),
            "store size": settings.store_size(),
            "ignored variables": ignored_variables(),
            "cubinet's version": cubinet.__version__,
            # Another cubinet may plan or compile otherwise, whatever its version says.
            "cubinet's files": self._cubinet_files.digest,
        }
        self._request = record_key("request 2", [("request", to_json(request).decode())])

    def dependencies(
        self, plan: Plan, images: Sequence[ShardImage], toolchain: Toolchain, warnings: Sequence[str]
    ) -> Dependencies | None:
        """Return what a finished build depended on, or None if a later build could not check it all."""
        if not plan.basis.is_whole:
            return None
        if not self._cubinet_files.settled or not all(map(_predates_process, self._cubinet_files.paths)):
            return None  # the code that ran here may not be what those files hold

        header_indexes: dict[SystemHeaders, int] = {}
        headers_by_scan = []
        for snapshot in plan.basis.scans.values():
            for system_headers, _ in snapshot.checked:
                header_indexes.setdefault(system_headers, len(header_indexes))
            headers_by_scan.append([header_indexes[system_headers] for system_headers, _ in snapshot.checked])

        stages = sorted({stage for image in images for stage in image.shard.job.stages})
        return Dependencies(
            request=self._request,
            plan_inputs=plan.basis.record(),
            stages=stages,
            programs=_programs_digest(toolchain, stages),
            toolkit=_toolkit_folder(toolchain),
            system_headers=list(header_indexes),
            headers_by_scan=headers_by_scan,
            image_keys=[image.key for image in images],
            image_count=sum(image.is_counted for image in images),
            variant_count=len(plan.variants),
            warnings=warnings,
        )

    def still_hold(self, last: Dependencies, files: ProjectFiles) -> bool:
        """Return whether everything that the last build depended on is as it was then."""
        self.edited = None
        if last.request != self._request:
            return False
        try:
            plan_inputs = PlanInputs(files)
            if not plan_inputs.repeats(last.plan_inputs):
                self.edited = plan_inputs
                return False
            toolchain = find_toolchain(self._store)
            return (
                _programs_digest(toolchain, last.stages) == last.programs
                and _toolkit_folder(toolchain) == last.toolkit
                and self._has_same_headers(last, plan_inputs, toolchain)
                and self._has_images(last.image_keys)
            )
        except (Error, Malformed):
            return False  # the whole build will meet the same fault, and report it in its place

    def _has_same_headers(self, last: Dependencies, plan_inputs: PlanInputs, toolchain: Toolchain) -> bool:
        """Return whether the system's headers are unchanged. Raise if a project's file now shadows one of them."""
        checker = HeaderChecker(self._store, toolchain.headers)
        if any(checker.changed(system_headers) for system_headers in last.system_headers):
            return False
        for snapshot, indexes in zip(plan_inputs.scans.values(), last.headers_by_scan, strict=True):
            for index in indexes:
                snapshot.check(last.system_headers[index], toolchain.headers)
        return True

    def _has_images(self, keys: Sequence[str]) -> bool:
        """Return whether the store has each of these images undamaged, and mark them as used."""
        for key in keys:
            self._store.touch(key)
            if self._store.get(key) is None:
                return False
        return True


def _programs_digest(toolchain: Toolchain, stages: Sequence[Stage]) -> str:
    """Return a digest of the programs that jobs with these optional stages run."""
    if not stages:  # the usual case, which need not import the stages' code
        return record_key("programs 1", toolchain.fields)
    from cubinet.compiler import Nvcc, fingerprint_of

    return fingerprint_of(Nvcc(toolchain), tuple(stages))


def _toolkit_folder(toolchain: Toolchain) -> str:
    """Return where the toolkit's headers are. No image depends on that, but the warning about another toolkit does."""
    if not toolchain.headers:
        return ""
    return os.path.realpath(toolchain.headers)


def _cubinet_files() -> list[str]:
    """Return the path of every file of the packages `cubinet` and `cubinet_build`."""
    runtime_package = os.path.dirname(cubinet.__file__)
    build_package = os.path.dirname(os.path.dirname(__file__))
    paths = []
    for package in runtime_package, build_package:
        for folder, subfolders, names in os.walk(package):
            if "__pycache__" in subfolders:
                subfolders.remove("__pycache__")
            paths += [f"{folder}/{name}" for name in names]
    return sorted(paths)


def _predates_process(path: str) -> bool:
    """Return whether the file was last changed before this process started."""
    try:
        return os.stat(path).st_ctime < debug.STARTED
    except OSError:
        return False
