"""The nodes between the user's files and an output.

    generated files -> plan -> one node per shard and architecture -> bundle -> wheel

A plan is made only when SCons reaches its bundle, after every SConscript has been read and the generated files
that it includes are up to date. The store and the output's content, not `.sconsign`, decide what is fresh.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

import SCons.Errors
from SCons.Script import GetOption

from cubinet.base import Error, show_path
from cubinet.compiler import Runner
from cubinet.model import Arch

from .._engine import BuildRequest, BuildSettings, Progress
from .files import SConsFiles
from .internals import (
    Environment,
    SConsNode,
    Step,
    is_spared_from_cleaning,
    ordered_before,
    rebuild,
    spare_from_cleaning,
)
from .presets import presets_of

if TYPE_CHECKING:
    from .._engine import Build, ShardImage, Task
    from .._manifest import Plan

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextlib.contextmanager
def without_traceback() -> Iterator[None]:
    """Have SCons print cubinet's errors as it does its own."""
    try:
        yield
    except Error as error:
        raise SCons.Errors.UserError(str(error)) from None


class OutputCheck(Step):
    """Runs just before SCons judges `output`, and has it rebuilt unless its content is right."""

    def __init__(self, env: Environment, output: SConsNode) -> None:
        super().__init__(env, f"inputs of {output}")
        self.output = output
        self._has_spared_output = False
        env.Depends(output, self)
        env.Precious(output)  # it is replaced in one step, never deleted first
        env.NoCache(output)

    def check_output(self) -> None:
        """Raise `Error` if the output's path holds a file that a build would refuse to replace. Subclasses decide."""
        raise NotImplementedError

    def find_children(self) -> None:
        """Keep `scons -c` from deleting what a build would not replace. SCons gets here before it cleans the output."""
        if not GetOption("clean") or is_spared_from_cleaning(self.output):
            return
        try:
            self.check_output()
        except Error:
            spare_from_cleaning(self.output, True)
            self._has_spared_output = True
            print(f"scons: not removing `{self.output}', which cubinet did not build", file=sys.stderr)

    def forget(self) -> None:
        """Have the next clean judge the output afresh."""
        if self._has_spared_output:
            spare_from_cleaning(self.output, False)
            self._has_spared_output = False

    def why_outdated(self) -> str | None:
        """Return why the output must be written, or None if it is right. Subclasses decide."""
        raise NotImplementedError

    def is_done(self) -> bool:
        """Mark the output for rebuilding if it is outdated. The check itself never has more to do."""
        with without_traceback():
            reason = self.why_outdated()
        if reason:
            rebuild(self.output)
            if "explain" in GetOption("debug") and os.path.exists(self.output.abspath):
                print(f"scons: `{self.output}' is not what its inputs now give: {reason}")
        return True


class PlanStep(OutputCheck):
    """Plans a bundle. Its children are the generated files that it has met, and then its images."""

    def __init__(
        self,
        env: Environment,
        output: SConsNode,
        manifests: list[SConsNode],
        archs: tuple[Arch, ...],
        settings: BuildSettings,
    ) -> None:
        super().__init__(env, output)
        self._env = env
        self._manifests = manifests
        self._archs = archs
        self._settings = settings
        self._script_folder = env.Dir(".")
        self._folders = [self._script_folder, *(manifest.dir for manifest in manifests)]
        self._runners = _runners_to_cancel()
        self.forget()

    def forget(self) -> None:
        """Drop all that belongs to one build."""
        super().forget()
        self.known_children = []
        self._progress = Progress(sys.stdout, quiet=bool(GetOption("silent")))
        self._cached_request: BuildRequest | None = None
        self._files: SConsFiles | None = None
        self._has_all_children = False
        self._is_unchanged = False  # since the last build, so that there is neither a plan nor a `_build`
        self._build: Build | None = None

    def check_output(self) -> None:
        from .._pack import BUNDLE

        BUNDLE.check(self.output.abspath)

    def find_children(self) -> None:
        """Try to plan. Files that are yet to be generated become children, and SCons asks again after them."""
        super().find_children()
        if self._has_all_children or (self._files and self._files.pending):
            return
        with without_traceback():
            files = self._files = SConsFiles(self.output, self._folders)
            # What the user ordered before the bundle may write files that no node stands for.
            files.wait_for(node for node in ordered_before(self.output) if node is not self)
            self._has_all_children = True  # first, so that an error is not met again when SCons next asks
            plan = self._try_plan(files)
            self.known_children = list(dict.fromkeys([*self.known_children, *files.generated]))
            if files.pending:
                self._has_all_children = False
            elif plan and not GetOption("clean"):
                self._start_build(plan)

    def why_outdated(self) -> str | None:
        """Return why the bundle must be written, once its images are there."""
        if self._is_unchanged:
            return None
        if self._build is None:
            return "it cannot be planned yet"  # under -n or -q, which generate no files
        reason = self._build.why_outdated()
        if not reason:
            self._build.refresh_record()
        return reason

    def write_bundle(self) -> None:
        """Write the bundle, and print a summary. This is the output's action."""
        jobs = GetOption("num_jobs")
        with without_traceback():
            if self._build:
                self._build.write(jobs)
                summary = self._build.summary()
            else:  # SCons has its own reason, such as `AlwaysBuild` or a lost `.sconsign`
                summary = self._request.run(jobs, files=self._files)
        if not GetOption("silent"):
            self._progress.line(str(summary))

    @property
    def _request(self) -> BuildRequest:
        """The request of this build. It is made late, since an SConscript can still set options and variables."""
        if self._cached_request is None:
            manifests = [node.srcnode().abspath for node in self._manifests]
            output = show_path(self.output.abspath)
            presets = presets_of(self._env, self._script_folder, self.output, self._manifests)
            settings = self._settings._replace(dry_run=_is_dry_run(), presets=presets)
            self._cached_request = BuildRequest(manifests, self._archs, output, settings, self._progress)
        return self._cached_request

    def _try_plan(self, files: SConsFiles) -> Plan | None:
        """Return the plan, or None if none is needed or can be made yet. It is void if `files` are left pending."""
        if files.pending:
            return None
        try:
            if not GetOption("clean"):  # which needs the plan, to learn of the generated files
                summary = self._request.unchanged(files)
                if files.pending:
                    return None
                if summary:
                    self._is_unchanged = True
                    return None
            return self._request.plan(files)
        except Error:
            # A file that is yet to be generated may be the cause, and a dry run generates none.
            may_lack_files = files.pending or (_is_dry_run() and files.generated)
            if may_lack_files or GetOption("clean"):
                return None
            raise

    def _start_build(self, plan: Plan) -> None:
        """Survey the stores, and add a child for each image, with the longest tasks first."""
        build = self._build = self._request.start(plan)
        tasks = build.tasks
        atexit.register(tasks.close)
        self._runners.append(tasks.runner)

        task_of_image = {image: task for task in tasks.pending for image in task.images}
        # The second image of a task would only hold a thread while it waits for the first, so it comes later.
        first_images = [task.images[0] for task in tasks.pending]
        for image in dict.fromkeys(first_images + tasks.images):
            self.known_children.append(_ImageStep(self._env, build, image, task_of_image.get(image)))


class _ImageStep(Step):
    """One shard for one target. It has a task only if the stores lack it."""

    def __init__(self, env: Environment, build: Build, image: ShardImage, task: Task | None) -> None:
        super().__init__(env, str(image))
        self._build = build
        self._image = image
        self._task = task

    def is_done(self) -> bool:
        return self._task is None

    def reason(self) -> str:
        return self._build.why_compiled(self._image)

    def do(self) -> None:
        """Compile the image, or under `-n` say that it would be."""
        if GetOption("no_exec"):
            print(f"compile {self}")
        elif self._task:
            with without_traceback():
                self._build.tasks.do(self._task)


def _is_dry_run() -> bool:
    return bool(GetOption("no_exec") or GetOption("question"))


@functools.cache
def _runners_to_cancel() -> list[Runner]:
    """Return the process's list of runners that are cancelled on a signal. The first call starts watching for one.

    SCons's own handler only waits for running actions, which a farm or another build's lock could make endless.
    """
    runners: list[Runner] = []
    reader, writer = os.pipe()  # Python writes each signal's number to it, and SCons's handler stays in place
    os.set_blocking(writer, False)
    with contextlib.suppress(ValueError):  # SCons is embedded on another thread, which gets no signals
        signal.set_wakeup_fd(writer)

    def cancel_on_signal() -> None:
        """Wait for a signal that stops the build, and cancel every runner."""
        while os.read(reader, 1)[0] not in _STOP_SIGNALS:
            pass
        for runner in runners:
            runner.cancel()

    threading.Thread(target=cancel_on_signal, daemon=True, name="cubinet-signals").start()
    return runners
