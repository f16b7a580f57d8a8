"""Kills builds at random moments while readers use their bundle, and fails on any error or wrong byte."""

from __future__ import annotations

import argparse
import collections
import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import CUBINET, HERE, PYTHON, SCONS, Bench, Failure, open_bench, require
from results import Row, table
from workloads import tiny

_VERSIONS = 3
_ARCHS = ("sm_80", "sm_90")
_LISTED, _UNLISTED = range(8), 99
_READERS, _READERS_WITH_MISSES = 16, 4
_COMMANDS = {"scons": SCONS, "the command": (*CUBINET, "build", "kernels.yaml", "-o", "kernels.cubinet")}
_PATIENCE_SECONDS = 120


def soak(bench: Bench, seed: int = 0) -> list[Row]:
    """Kills 200 builds, through scons and the command, with SIGKILL: at random moments, and a quarter of them as
    the bundle is published. They alternate among three versions of a source, and the store is sometimes
    cleared. Meanwhile 16 readers get images, four of them also of an unlisted variant. Every image, and the
    bundle after every build, killed or whole, must equal a clean build's."""
    chance, project, tally = random.Random(seed), _Project(bench), collections.Counter()
    project.build("scons", 0)
    with _readers(bench, project, seed, tally) as check_readers:
        durations = {}  # of a whole build beside the readers, by command and by whether the store has its images
        for command in _COMMANDS:
            project.clear_store(by_command=True)
            durations[command, False] = project.build(command, 1)
            project.build(command, 0)
            durations[command, True] = project.build(command, 1)
        while tally["killed"] < bench.size(200, 12):
            if chance.random() < 0.08:
                project.clear_store(by_command=chance.random() < 0.5)
            command, version = chance.choice(list(_COMMANDS)), project.another_version(chance)
            drafts, warm = project.drafts(), version in project.stored
            if chance.random() < 0.25:
                ended = project.build(command, version, lambda _, old=drafts: project.drafts() - old)
            else:
                moment = chance.uniform(0, durations[command, warm])
                ended = project.build(command, version, lambda elapsed, moment=moment: elapsed > moment)
            if ended is None:
                tally.update(killed=1, cold=not warm, publishing=bool(project.drafts() - drafts))
                if chance.random() < 0.35:  # otherwise the next kill meets what this one left
                    project.build(chance.choice([command, *_COMMANDS]), chance.choice([version, *range(_VERSIONS)]))
            check_readers()
        project.build("scons", project.version)
    counts = {
        "builds killed": tally["killed"],
        "of them with images to compile": tally["cold"],
        "of them while writing the bundle": tally["publishing"],
        "whole builds, all right": project.whole_builds,
        **{f"images read from {origin}, all right": tally[origin] for origin in ("bundle", "store", "jit")},
    }
    return [Row(f"soak: {what}", count, unit="count") for what, count in counts.items()]


class _Project:
    """A checkout that moves between versions, and what clean builds make of each."""

    def __init__(self, bench: Bench) -> None:
        self._bench, self._folder = bench, bench.fresh("soak")
        self.bundle, self.answers = self._folder / "kernels.cubinet", bench.scratch / "answers.json"
        self.env = {"CUBINET_CACHE": bench.fresh("soak-store")}
        self.version = self.whole_builds = 0
        self.stored: set[int] = set()  # the versions built to the end since the store was cleared
        self._right: list[bytes] = []
        answers = {}
        for version in range(_VERSIONS):
            folder, store = self._check_out(version, bench.fresh("clean")), bench.fresh("empty")
            bench.build(folder, store=store)
            self._right.append((folder / self.bundle.name).read_bytes())
            probe = (PYTHON, HERE / "probes" / "answers.py", self.bundle.name, ",".join(_ARCHS), *_LISTED, _UNLISTED)
            answers |= json.loads(bench.run(*probe, cwd=folder, env={"CUBINET_CACHE": store}).output)
        fatbins = {fatbin for images in answers.values() for _, fatbin in images.values()}
        require(len(fatbins) >= 2 * _VERSIONS * len(_ARCHS), "the versions do not differ in their machine code")
        self.answers.write_text(json.dumps(answers))

    @staticmethod
    def _check_out(version: int, folder: Path) -> Path:
        source = tiny(len(_LISTED), archs=_ARCHS).check_out(folder) / "tiny.cuh"
        source.write_text(source.read_text().replace("= N;", f"= N + {1000 * version};"))
        return folder

    def another_version(self, chance: random.Random) -> int:
        return (self.version + chance.randrange(1, _VERSIONS)) % _VERSIONS

    def drafts(self) -> set[str]:
        """The files that were to become the bundle."""
        return {name for name in os.listdir(self._folder) if name.startswith(f".{self.bundle.name}.")}

    def clear_store(self, by_command: bool) -> None:
        if by_command:
            self._bench.run(*CUBINET, "cache", "clear", env=self.env)
        else:
            shutil.rmtree(self.env["CUBINET_CACHE"], ignore_errors=True)
        self.stored.clear()

    def build(self, command: str, version: int, kill: Callable[[float], object] = lambda _: False) -> float | None:
        """Kills the build once `kill` accepts its age. Returns its seconds, or None if it was killed."""
        self.version, log = version, self._bench.scratch / "build.log"
        self._check_out(version, self._folder)
        before = self.bundle.read_bytes() if self.bundle.exists() else None
        with log.open("w") as file:
            options = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file, "start_new_session": True}
            start = time.monotonic()
            child = self._bench.start(*_COMMANDS[command], cwd=self._folder, env=self.env, **options)
        try:
            while child.poll() is None and not kill(elapsed := time.monotonic() - start):
                require(elapsed < _PATIENCE_SECONDS, f"a build through {command} hangs:\n{log.read_text()}")
                time.sleep(0.0005)
        finally:
            if child.returncode is None:  # not yet reaped, so the group is still ours
                os.killpg(child.pid, signal.SIGKILL)
                child.wait()
        after = self.bundle.read_bytes() if self.bundle.exists() else None
        if child.returncode == -signal.SIGKILL:
            require(after in (before, self._right[version]), f"a killed build through {command} left a wrong bundle")
            return None
        require(child.returncode == 0, f"a build through {command} failed:\n{log.read_text()}")
        require(after == self._right[version], f"a build through {command} gave wrong bytes:\n{log.read_text()}")
        self.stored.add(version)
        self.whole_builds += 1
        return time.monotonic() - start


@contextlib.contextmanager
def _readers(bench: Bench, project: _Project, seed: int, tally: collections.Counter) -> Iterator[Callable[[], None]]:
    """Yields a check that none has failed, and in the end adds their counts to `tally`."""

    def check() -> None:
        for number, reader in enumerate(readers):
            require(not reader.poll(), f"reader {number} failed, with the message above")

    with contextlib.ExitStack() as stack:
        readers = []
        for number in range(_READERS):
            variants = [*_LISTED, *[_UNLISTED] * (number < _READERS_WITH_MISSES)]
            probe = (PYTHON, HERE / "probes" / "reader.py", project.bundle, project.answers, f"{seed}/{number}")
            reader = bench.start(*probe, *variants, env=project.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            readers.append(stack.enter_context(reader))
            stack.callback(reader.kill)
        for reader in readers:
            reader.stdout.readline()
        yield check
        for reader in readers:
            try:
                tally.update(json.loads(reader.communicate(timeout=_PATIENCE_SECONDS)[0] or "{}"))
            except subprocess.TimeoutExpired:
                raise Failure("a reader hangs") from None
        check()


def main() -> None:
    parser = argparse.ArgumentParser(description=soak.__doc__)
    parser.add_argument("--quick", action="store_true", help="kill only a dozen builds")
    parser.add_argument("--seed", type=int, default=0, help="picks the versions, commands and moments")
    arguments = parser.parse_args()
    try:
        with open_bench(arguments.quick) as bench:
            print(table(soak(bench, arguments.seed)))
    except Failure as failure:
        sys.exit(f"the soak failed: {failure}")


if __name__ == "__main__":
    main()
