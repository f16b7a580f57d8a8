"""The SCons tool.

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
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import SCons.Errors
import SCons.Node.Alias
import SCons.Script

from cubinet._errors import Error
from cubinet._store import Store
from cubinet.compiler.process import Runner
from cubinet.compiler.snapshot import shown

from . import _output
from ._build import Build, Settings, check_mode
from ._images import Target, Task
from ._plan import load_plan, parse_targets
from ._report import Report
from ._scons_files import SConsFiles
from ._wheel import Wheel


def _option(name: str) -> Any:
    return SCons.Script.GetOption(name)


@contextlib.contextmanager
def _without_traceback() -> Iterator[None]:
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


class _Step(SCons.Node.Alias.Alias):  # type: ignore[misc]
    """A node that is no file. By default it has nothing to do."""

    def __init__(self, env: Any, name: str) -> None:
        super().__init__(name)
        self.env_set(env)
        self.builder_set(SCons.Script.Builder(action=SCons.Script.Action(lambda target, source, env: 0, None)))
        self.set_noclean()

    def is_up_to_date(self) -> bool:
        return True

    def build(self, **_: object) -> None:
        pass

    def get_csig(self) -> str:
        self.get_ninfo().csig = "checked by content"
        return "checked by content"


class _ImageStep(_Step):
    def __init__(self, env: Any, build: Build, target: Target, task: Task | None) -> None:
        super().__init__(env, str(target))
        self._build, self._target, self._task = build, target, task

    def is_up_to_date(self) -> bool:
        return self._task is None

    def explain(self) -> str:
        return f"rebuilding `{self}' because {self._build.history.reason(self._target)}\n"

    def build(self, **_: object) -> None:
        if _option("no_exec"):
            print(f"compile {self}")
        elif self._task:
            with _without_traceback():
                self._build.images.make(self._task)


class _Check(_Step):
    """Runs just before SCons judges `output`, and has it rebuilt unless its content is right."""

    def __init__(self, env: Any, output: Any, is_current: Callable[[], bool]) -> None:
        super().__init__(env, f"inputs of {output}")
        self._output, self._is_current = output, is_current
        env.Depends(output, self)
        env.Precious(output)  # it is replaced in one step, never deleted first
        env.NoCache(output)

    def is_up_to_date(self) -> bool:
        with _without_traceback():
            if not self._is_current():
                self._output.set_always_build()
                if "explain" in _option("debug") and os.path.exists(self._output.get_abspath()):
                    print(f"scons: `{self._output}' is not what its inputs now give")
        return True


class _Plan(_Check):
    """Its children are the generated files that it has met, and then its images."""

    def __init__(self, env: Any, output: Any, manifests: list[Any], archs: Any, settings: Settings) -> None:
        super().__init__(env, output, lambda: self.work is not None and self.work.is_current())
        self._manifests, self._archs, self._settings = manifests, parse_targets(archs), settings
        self._folders = [env.fs.getcwd(), *(manifest.dir for manifest in manifests)]
        self._children: list[Any] = []
        self._waiting_for: SConsFiles | None = None
        self._settled = False
        self._runners = _interruptible()
        self.work: Build | None = None
        self.report = Report(sys.stdout, quiet=bool(_option("silent")))

    def children(self, scan: bool = True) -> list[Any]:
        if not self._settled and not (self._waiting_for and self._waiting_for.pending):
            with _without_traceback():
                self._advance()
        return self._children

    def all_children(self, scan: bool = True) -> list[Any]:
        return self._children

    def _advance(self) -> None:
        files = SConsFiles(self._output, self._folders)
        # What the user ordered before the bundle may write files that no node stands for.
        explicit = [*self._output.depends, *(self._output.prerequisites or ())]
        files.generated |= {node: None for node in explicit if node is not self}
        dry_run = bool(_option("no_exec") or _option("question"))
        self._settled, plan = True, None
        try:
            if not files.pending:
                plan = load_plan([node.srcnode().get_abspath() for node in self._manifests], self._archs, files)
        except Error:
            if not (files.pending or _option("clean") or (dry_run and files.generated)):
                raise
        self._children = list(dict.fromkeys([*self._children, *files.generated]))
        if files.pending:
            self._settled, self._waiting_for = False, files
        elif plan and not _option("clean"):
            work = self.work = Build(
                plan, shown(self._output.get_abspath()), self._settings._replace(dry_run=dry_run), self.report
            )
            atexit.register(work.images.close)
            self._runners.append(work.images.runner)
            tasks = {target: task for task in work.tasks for target in task.targets}
            # The second target of a task would only hold a thread while it waits for the first.
            order = [task.targets[0] for task in work.tasks] + work.images.targets
            self._children += [_ImageStep(self.env, work, target, tasks.get(target)) for target in dict.fromkeys(order)]


def kernel_bundle(
    env: Any,
    target: Any,
    source: Any,
    archs: str | Iterable[str] | None = None,
    mode: str | None = None,
    ship_sources: bool = True,
    dask: str | None = None,
) -> Any:
    """Builds the bundle `target` from the manifests `source`."""

    def write_bundle(target: Any, source: Any, env: Any) -> None:
        assert plan.work
        with _without_traceback():
            plan.work.write(_option("num_jobs"))
        if not _option("silent"):
            plan.report.line(plan.work.summary())

    output, manifests = _one_file(env, target, "KernelBundle's target"), _files(env, source)
    with _without_traceback():
        check_mode(mode := _expanded(env, mode))
        plan = _Plan(env, output, manifests, _expanded(env, archs), Settings(mode, bool(ship_sources), dask))
    return _command(env, output, write_bundle)


def kernel_wheel(
    env: Any, target: Any, source: Any, name: str, version: str, archs: str | Iterable[str] | None = None
) -> Any:
    """Builds a wheel of the bundle `source` in the folder `target`."""

    def write_wheel(target: Any, source: Any, env: Any) -> None:
        with _without_traceback():
            Store().put(wheel.inputs(bundle.get_abspath()), wheel.write(bundle.get_abspath(), path), quiet=True)

    bundle = _one_file(env, source, "KernelWheel's source")
    with _without_traceback():
        wheel = Wheel(env.subst(name), env.subst(str(version)), parse_targets(_expanded(env, archs)))
    output = (env.Dir(target) if isinstance(target, str) else env.fs.Dir(target)).File(wheel.filename)
    path = output.get_abspath()
    check = _Check(env, output, lambda: _output.is_current(Store(), wheel.inputs(bundle.get_abspath()), path))
    check.add_dependency([bundle])
    return _command(env, output, write_wheel)


def _files(env: Any, items: Any) -> list[Any]:
    return [
        env.fs.File(os.fspath(item)) if isinstance(item, os.PathLike) else env.File(item)
        for item in env.Flatten([list(items) if isinstance(items, Iterator) else items])
    ]


def _one_file(env: Any, items: Any, what: str) -> Any:
    if len(files := _files(env, items)) != 1:
        raise SCons.Errors.UserError(f"{what} must be one file, not {len(files)}")
    return files[0]


def _expanded(env: Any, value: Any) -> Any:
    return env.subst(value) or None if isinstance(value, str) else value


def _command(env: Any, output: Any, action: Callable[[Any, Any, Any], None]) -> Any:
    if output.has_explicit_builder():
        raise SCons.Errors.UserError(f"{output} is already the target of another builder call")
    # SCons hashes an action's closure, which here holds live objects, so it is given a constant signature.
    step = SCons.Script.Action(action, lambda target, source, env: f"write {target[0]}")
    step.gc = lambda target, source, env: b"cubinet"
    return env.Command(output, [], step)
