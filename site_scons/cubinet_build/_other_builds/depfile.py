"""The depfile of a build: a make rule with every input, in the syntax that Make, Ninja and CMake share.

    build/kernels.cubinet: \\
      kernels.yaml \\
      scale.cuh
    kernels.yaml:
    scale.cuh:

The empty rules let Make go on when an input has been deleted.

A new file matters too, where the plan looked for one in vain. Make is given those names, in a rule that only it can
read. Ninja and CMake are given the folders.

Where no rule can say all that, it names a file that never exists. The command then always runs, and cubinet decides.
"""

from __future__ import annotations

import contextlib
import glob
import os
import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from cubinet.base import ArgumentError, BundleError
from cubinet.compiler import ProjectFiles, Toolchain, find_toolchain
from cubinet.formats import split_wheel_path
from cubinet.store import TOOLKIT, LocalStore, SystemHeaders

from .._engine import BuildRequest, Summary, load_record
from .._pack import Kind, publish

_UNWRITABLE = re.compile(r"[%=;|\\\x00-\x1f]|^~|\)$")  # what Make reads as syntax, and has no escape that Ninja shares
_NEEDS_BACKSLASH = re.compile("[ #:]")
_PLAIN_NAME = re.compile(r"[\w./+@-]+")  # which needs no escape in a function of Make's
_NEVER_EXISTS = "cubinet-checks-every-time"  # an input that has the command run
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
        is_generated = _has_generated_build(os.getcwd()) or _has_generated_build(os.path.dirname(path))
        # Make would take `a=b/out: x` for a variable, and so see none of the inputs.
        if _UNWRITABLE.search(output) and not is_generated:
            raise ArgumentError(f"a make rule cannot have {output} as its target; use a path without = % ; | or \\")
        self._is_for_make = "MAKELEVEL" in os.environ and not is_generated  # Make sets it for every command
        self._files = NotingFiles()
        # A bundle in a wheel is no file, so the wheel stands for it.
        self._files.found.update(filter(None, (split_wheel_path(manifest)[0] for manifest in manifests)))
        self._path = path
        self._output = output
        # CMake would not take a relative name from the working folder, and it gives absolute paths.
        self._is_relative = not any(map(os.path.isabs, [output, *manifests]))
        self._start = time.time_ns()
        written = [os.path.dirname(output), os.path.dirname(path)]
        if self._is_relative:
            written.append(os.curdir)
        self._written_folders = set(map(os.path.realpath, written))  # whose times the build itself changes

    def build(self, request: BuildRequest, jobs: int | None, keep_going: bool) -> Summary:
        """Run `request`, and write the rule. It always plans, since only a plan says where it looked for files."""
        plan = request.plan(self._files)
        absent = set(self._files.absent)  # the build goes on to look for each of the system's headers
        summary = request.run(jobs, keep_going, self._files, plan)

        store = LocalStore()
        system_headers = [headers for snapshot in plan.basis.scans.values() for headers, _ in snapshot.checked]
        record = load_record(store, self._output)
        if record and record.dependencies:  # a build with nothing to do has not looked at the plan
            system_headers += record.dependencies.system_headers
        self._write(_toolchain_files(find_toolchain(store), system_headers), absent)
        return summary

    def _write(self, toolchain_files: list[str], absent: Iterable[str]) -> None:
        """Write the rule, and give the bundle the time that the rule needs."""
        missing_names, missing_folders = self._watched(absent)
        files = sorted(map(_normal, self._files.found)) + toolchain_files
        folders = sorted(map(_normal, self._files.folders | missing_folders))
        inputs = dict.fromkeys(files + folders)
        names = [self._name(path) for path in inputs if self._can_be_watched(path)]
        always_runs = len(names) < len(inputs)
        if always_runs:
            names.append(_NEVER_EXISTS)
        text = os.fsencode(self._rules(names) + self._rule_for_new_files(missing_names))
        if _content(self._path) != text:
            publish(self._path, _DEPFILE, lambda write: write(text))
        if not always_runs:  # or all that depends on the bundle would be built every time too
            self._set_bundle_time(folders)

    def _set_bundle_time(self, folders: list[str]) -> None:
        """Leave the bundle newer than its inputs, even if it needed no writing, unless one has changed meanwhile."""
        others_folders = [folder for folder in folders if not self._is_written(folder)]
        try:
            if any(map(self._changed_during_build, [*self._files.found, *others_folders])):
                os.utime(self._output, ns=(self._start, self._start))  # so that the next make builds again
            else:
                os.utime(self._output)
        except OSError as error:
            raise BundleError(f"cannot set the time of {self._output}: {error.strerror}") from None

    def _is_written(self, path: str) -> bool:
        return os.path.realpath(path) in self._written_folders

    def _changed_during_build(self, path: str) -> bool:
        try:
            return os.stat(path).st_mtime_ns > self._start
        except OSError:
            return False

    def _watched(self, absent: Iterable[str]) -> tuple[set[str], set[str]]:
        """Return the names for Make to look for, and the folders that change, if one of the `absent` files appears."""
        names = set()
        folders = set()
        for path in filter(None, map(_first_missing, absent)):
            name = self._name(path)
            if self._is_for_make and _PLAIN_NAME.fullmatch(name):
                names.add(name)
            else:
                folders.add(os.path.realpath(os.path.dirname(path)))
        return names, folders

    def _rule_for_new_files(self, names: set[str]) -> str:
        """Return a rule that has Make run the command as soon as one of `names` exists, however old it is."""
        if not names:
            return ""
        wildcard = f"$(wildcard {' '.join(sorted(names))})"
        return f"{_escaped(self._output)}: $(if {wildcard},{_NEVER_EXISTS})\n{_NEVER_EXISTS}:\n"

    def _rules(self, names: Iterable[str]) -> str:
        """Return the rule with these inputs, and an empty rule for each."""
        words = [_escaped(name) for name in names]
        rule = " \\\n  ".join([f"{_escaped(self._output)}:", *words])
        return "".join([f"{rule}\n", *(f"{word}:\n" for word in words)])

    def _can_be_watched(self, path: str) -> bool:
        """Tell whether a rule that has the input `path` would run just when that changes."""
        # Ninja and CMake write their own files after the command, so such a folder is always newer than the bundle.
        if not self._is_for_make and self._is_written(path):
            return False
        name = self._name(path)
        if ":" in name and not self._is_relative:  # CMake would pass it to Make without the backslash
            return False
        # Make expands a name such as `a[1].h` if that matches.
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


def _has_generated_build(folder: str) -> bool:
    """Tell whether `folder` is where Ninja builds, or is in CMake's build tree. Make may have started either."""
    if os.path.exists(os.path.join(folder, "build.ninja")):
        return True
    path = Path(folder).absolute()
    return any(os.path.exists(above / "CMakeCache.txt") for above in (path, *path.parents))


def _first_missing(file: str) -> str | None:
    """Return the first file or folder to be made if `file` is to appear, or None if something is in the way."""
    path = file
    while not os.path.isdir(os.path.dirname(path)):
        path = os.path.dirname(path)
    is_in_the_way = os.path.exists(path) and not os.path.isfile(file)  # as a folder `memory` is for `<memory>`
    return None if is_in_the_way else _normal(path)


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
