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
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import SCons.Errors
from SCons.Script import GetOption

from cubinet.base import Error, show_path
from cubinet.compiler import Runner
from cubinet.model import Arch

from .._engine import BuildRequest, BuildSettings, Progress
from .files import SConsFiles
from .internals import Environment, SConsNode, Step, ordered_before, rebuild

if TYPE_CHECKING:
    from .._engine import Build, ShardImage, Task


@contextlib.contextmanager
def without_traceback() -> Iterator[None]:
    """Has SCons print cubinet's errors as it does its own."""
    try:
        yield
    except Error as error:
        raise SCons.Errors.UserError(str(error)) from None


@functools.cache
def _interruptible() -> list[Runner]:
    """Runners put in this list are cancelled on a signal.

    SCons's own handler only waits for running actions, which a farm or another build's lock could make endless.
    """
    runners: list[Runner] = []
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with contextlib.suppress(ValueError):  # SCons is embedded on another thread, which gets no signals
        signal.set_wakeup_fd(writer)

    def watch() -> None:
        while os.read(reader, 1)[0] not in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            pass
        for runner in runners:
            runner.cancel()

    threading.Thread(target=watch, daemon=True, name="cubinet-signals").start()
    return runners


class _ImageStep(Step):
    def __init__(self, env: Environment, build: Build, image: ShardImage, task: Task | None) -> None:
        super().__init__(env, str(image))
        self._build, self._image, self._task = build, image, task

    def is_done(self) -> bool:
        return self._task is None

    def reason(self) -> str:
        return self._build.history.reason(self._image)

    def do(self) -> None:
        if GetOption("no_exec"):
            print(f"compile {self}")
        elif self._task:
            with without_traceback():
                self._build.tasks.do(self._task)


class Check(Step):
    """Runs just before SCons judges `output`, and has it rebuilt unless its content is right."""

    def __init__(self, env: Environment, output: SConsNode, is_current: Callable[[], bool]) -> None:
        super().__init__(env, f"inputs of {output}")
        self._output, self._is_current = output, is_current
        env.Depends(output, self)
        env.Precious(output)  # it is replaced in one step, never deleted first
        env.NoCache(output)

    def is_done(self) -> bool:
        with without_traceback():
            if not self._is_current():
                rebuild(self._output)
                if "explain" in GetOption("debug") and os.path.exists(self._output.abspath):
                    print(f"scons: `{self._output}' is not what its inputs now give")
        return True


class PlanStep(Check):
    """Its children are the generated files that it has met, and then its images."""

    def __init__(
        self,
        env: Environment,
        output: SConsNode,
        manifests: list[SConsNode],
        archs: tuple[Arch, ...],
        chosen: BuildSettings,
    ) -> None:
        super().__init__(env, output, self._has_current_output)
        self._env, self._manifests, self._archs, self._chosen = env, manifests, archs, chosen
        self._folders = [env.Dir("."), *(manifest.dir for manifest in manifests)]
        self._runners = _interruptible()
        self.forget()

    def forget(self) -> None:
        self.__dict__.pop("_request", None)
        self.known_children = []
        self._files: SConsFiles | None = None
        self._settled = False
        self._work: Build | None = None
        self._is_unchanged = False  # since the last build, so that there is neither a plan nor `_work`
        self._progress = Progress(sys.stdout, quiet=bool(GetOption("silent")))

    def find_children(self) -> None:
        if not self._settled and not (self._files and self._files.pending):
            with without_traceback():
                self._advance()

    @functools.cached_property
    def _request(self) -> BuildRequest:
        chosen = self._chosen._replace(dry_run=_is_dry_run())
        manifests = [node.srcnode().abspath for node in self._manifests]
        return BuildRequest(manifests, self._archs, show_path(self._output.abspath), chosen, self._progress)

    def _advance(self) -> None:
        files = self._files = SConsFiles(self._output, self._folders)
        # What the user ordered before the bundle may write files that no node stands for.
        files.generated |= {node: None for node in ordered_before(self._output) if node is not self}
        self._settled, plan = True, None
        try:
            if not (files.pending or GetOption("clean")):
                self._is_unchanged = bool(self._request.unchanged(files)) and not files.pending
            if not (files.pending or self._is_unchanged):
                plan = self._request.plan(files)
        except Error:
            if not (files.pending or GetOption("clean") or (_is_dry_run() and files.generated)):
                raise
        self.known_children = list(dict.fromkeys([*self.known_children, *files.generated]))
        if files.pending:
            self._settled = False
        elif plan and not GetOption("clean"):
            self._start(self._request.start(plan))

    def _start(self, work: Build) -> None:
        self._work, tasks = work, work.tasks
        atexit.register(tasks.close)
        self._runners.append(tasks.runner)
        owners = {image: task for task in tasks.pending for image in task.images}
        # The second image of a task would only hold a thread while it waits for the first.
        order = dict.fromkeys([task.images[0] for task in tasks.pending] + tasks.images)
        self.known_children += [_ImageStep(self._env, work, image, owners.get(image)) for image in order]

    def _has_current_output(self) -> bool:
        if self._work and self._work.is_current():
            self._request.remember(self._work)
            return True
        return self._is_unchanged

    def write_bundle(self) -> None:
        with without_traceback():
            if self._work:
                self._work.write(GetOption("num_jobs"))
                self._request.remember(self._work)
                summary = self._work.summary()
            else:  # SCons has its own reason, such as `AlwaysBuild` or a lost `.sconsign`
                summary = self._request.run(GetOption("num_jobs"), files=self._files)
        if not GetOption("silent"):
            self._progress.line(str(summary))


def _is_dry_run() -> bool:
    return bool(GetOption("no_exec") or GetOption("question"))
