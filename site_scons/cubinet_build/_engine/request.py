"""A build as it is asked for, and the record of its last run, by which a no-op needs no step for each variant.

The record holds all that the run depended on: cubinet's own files, the plan's basis, the toolchain, the headers outside
the snapshots, the store's entries and the output. Each is checked as a whole build would check it. If any differs, a
whole build decides what to do.
"""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import cubinet
from cubinet.base import Error, Malformed, debug, parse_json, record_key, settings, to_json
from cubinet.compiler import (
    IGNORED_VARIABLES,
    Fingerprint,
    ProjectFiles,
    Stage,
    Toolchain,
    default_jobs,
    find_toolchain,
)
from cubinet.model import Arch
from cubinet.store import Headers, LocalStore, SystemHeaders

from .._manifest import PlanInputs
from .._pack import is_published
from .progress import Progress
from .terms import BuildSettings, Summary

if TYPE_CHECKING:
    from .._manifest import Plan
    from .build import Build

_RECORD = {
    "request": str,
    "basis": list,
    "stages": [str],
    "toolchain": str,
    "toolkit": str,
    "outsides": [([(str, str)], [([str], [str])])],
    "checks": [[int]],  # for each scan, the outsides of its images
    "settled": str,
    "images": [str],
    "inputs": str,
    "variants": int,
    "warnings": [str],
}


class BuildRequest:
    """`archs`, if any, replace the manifests' top-level lists."""

    def __init__(
        self, manifests: Sequence[str], archs: tuple[Arch, ...], output: str, chosen: BuildSettings, progress: Progress
    ) -> None:
        debug.configure()
        self._manifests, self._archs, self._output = manifests, archs, output
        self._chosen, self._progress = chosen, progress
        self._has_warned = False
        self._store = LocalStore(progress.warning)
        self._key = record_key("last build 1", [("output", os.path.realpath(output))])
        paths = [os.path.join(os.getcwd(), path) for path in manifests]
        asked = [
            *(os.getcwd(), paths, archs, getattr(archs, "notes", ()), chosen.mode, chosen.ship_sources),
            *(settings.shared_store_url(), settings.shared_store_secret(), settings.shared_store_is_writable()),
            *(settings.store_size(), [name for name in IGNORED_VARIABLES if os.environ.get(name)]),
        ]
        # Another cubinet may plan or compile otherwise, whatever its version says.
        self._own_files = _own_files()
        code = cubinet.__version__ + Fingerprint(self._store, self._own_files, [], []).digests["programs"]
        self._digest = record_key("request 1", [("asked", to_json(asked).decode()), ("by", code)])

    def run(self, jobs: int | None, keep_going: bool = False, files: ProjectFiles | None = None) -> Summary:
        """Brings the output up to date."""
        jobs, files = default_jobs() if jobs is None else jobs, files or ProjectFiles()
        if type(jobs) is int and jobs > 0 and (summary := self.unchanged(files)):  # the build refuses other `jobs`
            return summary
        build = self.start(self.plan(files))
        build.tasks.run(jobs, keep_going)
        if not build.is_current():
            build.write(jobs)
        self.remember(build)
        return build.summary()

    def plan(self, files: ProjectFiles) -> Plan:
        from .._manifest import load_plan

        return load_plan(self._manifests, self._archs, files)

    def start(self, plan: Plan) -> Build:
        from .build import Build

        return Build(plan, self._output, self._chosen, self._progress)

    def remember(self, build: Build) -> None:
        """Once the output is what `build` gives."""
        basis, images = build.plan.basis, build.tasks.images
        if not basis.is_whole or self._chosen.dry_run or not all(map(_predates_process, self._own_files)):
            return
        outsides: dict[SystemHeaders, int] = {}
        stages = sorted({stage for image in images for stage in image.shard.job.stages})
        checks = [[outsides.setdefault(one, len(outsides)) for one, _ in scan.checked] for scan in basis.scans.values()]
        record = {
            "request": self._digest,
            "basis": basis.record(),
            "stages": stages,
            "toolchain": _programs(build.compiler.toolchain, stages),
            "toolkit": _place(build.compiler.toolchain),
            "outsides": list(outsides),
            "checks": checks,
            "settled": build.settled_key(),
            "images": [image.key for image in images],
            "inputs": build.inputs,
            "variants": len(build.plan.variants),
            "warnings": build.warnings,
        }
        if len(encoded := to_json(record)) < (cap := settings.store_size()):
            self._store.put(self._key, encoded, quiet=True)
            self._store.keep_within(cap)

    def unchanged(self, files: ProjectFiles) -> Summary | None:
        """What the last build would say now, if it left nothing to do. Its warnings are given again."""
        start, store, basis = time.monotonic(), self._store, PlanInputs(files)
        if "force-recomp" in debug.flags or not self._chosen.use_store:
            return None
        try:
            with debug.phase("last build"):
                last = parse_json(store.get(self._key) or b"", _RECORD)
                if last["request"] != self._digest or not basis.repeats(last["basis"]):
                    return None
                toolchain = find_toolchain(store)
                if _programs(toolchain, last["stages"]) != last["toolchain"] or _place(toolchain) != last["toolkit"]:
                    return None
                outsides = [
                    SystemHeaders(tuple(map(tuple, read)), tuple((tuple(one), tuple(names)) for one, names in missed))
                    for read, missed in last["outsides"]
                ]
                if any(map(Headers(store, toolchain.headers).changed, outsides)):
                    return None
                for scan, numbers in zip(basis.scans.values(), last["checks"], strict=True):
                    for number in numbers:
                        scan.check(outsides[number], toolchain.headers)
                if not all(map(self._is_stored, [last["settled"], *last["images"]])):
                    return None
                if not is_published(store, last["inputs"], self._output):
                    return None
        except (Error, Malformed):
            return None
        store.touch(self._key)
        for warning in () if self._has_warned else last["warnings"]:
            self._progress.warning(warning)
        self._has_warned = True
        size, seconds = os.path.getsize(self._output), time.monotonic() - start
        return Summary(self._output, last["variants"], 0, len(last["images"]), 0, size, seconds)

    def _is_stored(self, key: str) -> bool:
        self._store.touch(key)
        return self._store.get(key) is not None


def _programs(toolchain: Toolchain, stages: Sequence[Stage]) -> str:
    """A digest of those that jobs with these `stages` run. Without any, the recipe need not be imported."""
    if not stages:
        return record_key("programs 1", toolchain.fields)
    from cubinet.compiler import Nvcc, fingerprint_of

    return fingerprint_of(Nvcc(toolchain), tuple(stages))


def _place(toolchain: Toolchain) -> str:
    """No image depends on it, but a warning about another toolkit's include dir does."""
    return os.path.realpath(toolchain.headers) if toolchain.headers else ""


def _own_files() -> list[str]:
    paths = []
    for package in os.path.dirname(cubinet.__file__), os.path.dirname(os.path.dirname(__file__)):
        for folder, children, names in os.walk(package):
            children[:] = set(children) - {"__pycache__"}
            paths += [os.path.join(folder, name) for name in names]
    return sorted(filter(os.path.isfile, paths))


def _predates_process(path: str) -> bool:
    """If not, the code that runs here may not be what the file now holds."""
    try:
        return os.stat(path).st_ctime < debug.STARTED
    except OSError:
        return False
