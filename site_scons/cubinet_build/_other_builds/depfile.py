"""The depfile of a build: a make rule with every input, in the syntax that Make, Ninja and CMake share.

    build/kernels.cubinet: \\
      kernels.yaml \\
      scale.cuh
    kernels.yaml:
    scale.cuh:

The empty rules let Make go on when an input has been deleted. A folder is an input if a new file in it could matter.
"""

from __future__ import annotations

import contextlib
import glob
import os
import re
import time
from collections.abc import Iterable, Sequence

from cubinet.base import ArgumentError, BundleError
from cubinet.compiler import ProjectFiles, Toolchain, find_toolchain
from cubinet.formats import split_wheel_path
from cubinet.store import TOOLKIT, LocalStore, SystemHeaders

from .._engine import BuildRequest, Summary, load_record
from .._pack import Kind, publish

_UNWRITABLE = re.compile(r"[%=;|\\\x00-\x1f]|^~|\)$")  # what Make reads as syntax, and has no escape that Ninja shares
_NEEDS_BACKSLASH = re.compile("[ #:]")
_OWN_START = re.compile(rb"[^\n]*: \\\n")  # such as `out.cubinet: \`


def _is_depfile(path: str, head: bytes) -> bool:
    return path.endswith(".d") or bool(_OWN_START.match(head))


_DEPFILE = Kind("depfile", _is_depfile)


class NotingFiles(ProjectFiles):
    """The project's files. It notes those that a plan found, and where else it looked."""

    def __init__(self) -> None:
        super().__init__()
        self.found: set[str] = set()
        self.absent: set[str] = set()  # the files that were not there
        self.folders: set[str] = set()  # in which a pattern was matched

    def locate(self, path: str) -> str | None:
        located = super().locate(path)
        if located:
            self.found.add(located)
        else:
            self.absent.add(path)
        return located

    def glob(self, folder: str, pattern: str) -> list[str]:
        self.folders.update(_searched_folders(folder, pattern))
        paths = super().glob(folder, pattern)
        self.found.update(paths)
        return paths


class Depfile:
    """The file `path`, which is to say what the bundle `output` is built from."""

    def __init__(self, path: str, output: str, manifests: Sequence[str]) -> None:
        if os.path.realpath(path) == os.path.realpath(output):
            raise ArgumentError(f"the depfile and the bundle are both {path}; name another depfile")
        _DEPFILE.check(path)
        self._files = NotingFiles()
        # A bundle in a wheel is no file, so the wheel stands for it.
        self._files.found.update(filter(None, (split_wheel_path(manifest)[0] for manifest in manifests)))
        self._path = path
        self._output = output
        # CMake would not take a relative name from the working folder, and it gives absolute paths.
        self._is_relative = not any(map(os.path.isabs, [output, *manifests]))
        self._start = time.time_ns()

    def build(self, request: BuildRequest, jobs: int | None, keep_going: bool) -> Summary:
        """Run `request`, and write the rule. It always plans, since only a plan says where it looked for files."""
        plan = request.plan(self._files)
        summary = request.run(jobs, keep_going, self._files, plan)

        store = LocalStore()
        system_headers = [headers for snapshot in plan.basis.scans.values() for headers, _ in snapshot.checked]
        record = load_record(store, self._output)
        if record and record.dependencies:  # a build with nothing to do has not looked at the plan
            system_headers += record.dependencies.system_headers
        self._write(find_toolchain(store), system_headers)
        return summary

    def _write(self, toolchain: Toolchain, system_headers: Iterable[SystemHeaders]) -> None:
        """Write the rule, and leave the bundle newer than its inputs, even if it needed no writing."""
        files = sorted(map(_normal, self._files.found)) + _toolchain_files(toolchain, system_headers)
        folders = sorted(map(_normal, self._files.folders | self._shadowing_folders()))
        text = os.fsencode(self._rules(dict.fromkeys(files + folders)))
        if _content(self._path) != text:
            publish(self._path, _DEPFILE, lambda write: write(text))
        try:
            if any(self._changed_during_build(path) for path in self._files.found):
                os.utime(self._output, ns=(self._start, self._start))  # so that the next make builds again
            else:
                os.utime(self._output)
        except OSError as error:
            raise BundleError(f"cannot set the time of {self._output}: {error.strerror}") from None

    def _changed_during_build(self, path: str) -> bool:
        try:
            return os.stat(path).st_mtime_ns > self._start
        except OSError:
            return False

    def _shadowing_folders(self) -> set[str]:
        """Return the folders in which a new header would be taken in place of one that the project has now.

        Those where the build itself runs and writes are left out, or Make would never find it up to date.
        """
        names = {os.path.basename(path) for path in self._files.found}
        folders = {_nearest_folder(path) for path in self._files.absent if os.path.basename(path) in names}
        busy = [os.getcwd(), os.path.dirname(self._output), os.path.dirname(self._path)]
        return set(map(os.path.realpath, folders)) - set(map(os.path.realpath, busy))

    def _rules(self, paths: Iterable[str]) -> str:
        """Return the text for these inputs. If one cannot be named, a file that never exists takes its place."""
        names = [self._name(path) for path in paths]
        words = [_escaped(name) for name in names if self._can_be_named(name)]
        if len(words) < len(names):
            words.append("cubinet-checks-every-time")
        rule = " \\\n  ".join([f"{_escaped(self._output)}:", *words])
        return "".join([f"{rule}\n", *(f"{word}:\n" for word in words)])

    def _can_be_named(self, name: str) -> bool:
        """Tell whether Make would take `name` for just this file. It expands one such as `a[1].h` if that matches."""
        if ":" in name and not self._is_relative:  # CMake would pass it to Make without the backslash
            return False
        return not _UNWRITABLE.search(name) and glob.glob(name) in ([], [name])

    def _name(self, path: str) -> str:
        """Return what a Makefile would call `path`, which matters if it has a rule that generates the file."""
        if self._is_relative:
            relative = os.path.relpath(path)
            if relative.partition(os.sep)[0] != os.pardir:
                return relative
        return path


def _searched_folders(folder: str, pattern: str) -> list[str]:
    """Return the folders whose listing decides which files match `pattern` in `folder`."""
    searched: list[str] = []
    level = [os.sep if os.path.isabs(pattern) else folder]
    for part in filter(None, pattern.split("/")):
        if part == "**":
            return searched + [below for top in level for below in _visible_folders(top)]
        matches: list[str] = []
        for parent in level:
            children = glob.glob(os.path.join(glob.escape(parent), part))
            if glob.escape(part) != part or not children:
                searched.append(parent)
            matches += filter(os.path.isdir, children)
        level = matches
    return searched


def _visible_folders(top: str) -> list[str]:
    """Return `top` and all the folders below it that are not hidden, by their real paths."""
    entered: dict[str, None] = {}
    for parent, children, _ in os.walk(top, followlinks=True):
        entered[os.path.realpath(parent)] = None
        visible = [name for name in children if not name.startswith(".")]
        children[:] = [name for name in visible if os.path.realpath(os.path.join(parent, name)) not in entered]
    return list(entered)


def _nearest_folder(path: str) -> str:
    """Return the folder that changes when a file appears at `path`."""
    folder = os.path.dirname(path)
    while not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return folder


def _normal(path: str) -> str:
    """Return `path` without `..`, which cannot simply be cut out after a link."""
    if os.pardir not in path.split(os.sep):
        return os.path.abspath(path)
    if os.path.isdir(path):
        return os.path.realpath(path)
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def _toolchain_files(toolchain: Toolchain, system_headers: Iterable[SystemHeaders]) -> list[str]:
    """Return the compilers, and the headers of the toolkit and of the system that they read."""
    paths = {toolchain.nvcc, toolchain.host}
    for record in system_headers:
        for name, _ in record.read:
            if name.startswith(TOOLKIT) and toolchain.headers:
                name = toolchain.headers + name.removeprefix(TOOLKIT)
            paths.add(name)
    return sorted(_normal(path) for path in paths if os.path.isabs(path) and os.path.isfile(path))


def _escaped(name: str) -> str:
    return _NEEDS_BACKSLASH.sub(r"\\\g<0>", name).replace("$", "$$")


def _content(path: str) -> bytes | None:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read()
    return None
