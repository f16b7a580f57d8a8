"""Kills builds at random moments while readers use their bundles, and fails on any error or wrong byte."""

from __future__ import annotations

import argparse
import collections
import contextlib
import itertools
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from bench import CUBINET, HERE, PYTHON, SCONS, Bench, Failure, open_bench, require
from results import Row, table
from workloads import SCONSTRUCT

_SOURCES, _PROBES, _BUNDLE = HERE / "kernels" / "soak", HERE / "probes", "kernels.cubinet"
_COMMANDS = [SCONS, (*CUBINET, "build", "kernels.yaml", "-o", _BUNDLE)]
_LISTED, _UNLISTED = range(4), 99
_CHECKOUTS, _READERS, _READERS_WITH_MISSES = 2, 8, 2  # the readers are those of each checkout
_KILLS_PER_CLEARING = 250
_PATIENCE_SECONDS = 120

# Each version's sources that are not at 0. The store mostly has the first two, and the others are there to be compiled.
_VERSIONS = {"old": {}, "new": {"plain": 1}, "plain": {"plain": 2}, "linked": {"linked": 1}, "host": {"launcher": 1}}
_STORED = ("old", "new")


class _Aim(NamedTuple):
    phase: str  # as probes/victim.py names it
    version: str | None  # whose edit must be compiled, if any
    share: int  # of 1,000: smaller where the phase takes seconds to reach


_AIMS = [
    _Aim("compiling", "plain", 90),
    _Aim("compiling", "linked", 25),
    _Aim("reading layouts", "linked", 25),
    _Aim("linking device code", "linked", 35),
    _Aim("compiling host code", "host", 45),
    _Aim("linking host code", "host", 15),
    _Aim("publishing to the store", None, 160),
    _Aim("publishing to the store", "plain", 50),
    _Aim("publishing to the store", "linked", 15),
    _Aim("publishing to the store", "host", 5),
    _Aim("writing the bundle", None, 285),
    _Aim("elsewhere", None, 250),
]
_PHASES = list(dict.fromkeys(aim.phase for aim in _AIMS))


def soak(bench: Bench, seed: int = 0, kills: int | None = None) -> list[Row]:
    """Kills 1,000 builds of plain kernels, linked kernels and launchers with SIGKILL, each at a random moment of one
    phase. They run through scons and the command, in two checkouts that move among five versions and share a store,
    which is sometimes cleared. Meanwhile 16 readers get images and call launchers, four of them also unlisted ones.
    All code, layouts and results, and the bundle after every build, killed or whole, must equal a clean build's."""
    kills, clean, tally = kills or bench.size(1000, 24), _Clean(bench), collections.Counter[str]()
    store = bench.fresh("soak-store")
    checkouts = [_Checkout(bench, clean, store, number, seed) for number in range(_CHECKOUTS)]
    for checkout in checkouts:
        checkout.build("old")
    chance = random.Random(seed)
    aims = [*_AIMS, *chance.choices(_AIMS, [aim.share for aim in _AIMS], k=kills)][:kills]
    chance.shuffle(aims)
    pending = collections.deque(enumerate(aims))

    def work(checkout: _Checkout) -> None:
        try:
            for number, aim in _taken(pending):
                if number % _KILLS_PER_CLEARING == min(kills, _KILLS_PER_CLEARING) // 2:
                    checkout.clear_store()
                checkout.kill_one(aim)
                check_readers()
        finally:
            pending.clear()

    with _readers(bench, checkouts, clean.answers, seed, tally) as check_readers, ThreadPoolExecutor() as pool:
        try:
            list(pool.map(work, checkouts))
        finally:
            pending.clear()
        for version in _VERSIONS:
            checkouts[0].build(version)
    _require_no_work_folders(Path(bench.environment["TMPDIR"]))
    tally = sum((checkout.tally for checkout in checkouts), tally)
    missed = [phase for phase in _PHASES if not tally[phase]]
    require(kills < 200 or not missed, f"no kill landed in these phases: {', '.join(missed)}")
    counts = {
        "builds killed": sum(tally[phase] for phase in _PHASES),
        **{f"of them {phase}": tally[phase] for phase in _PHASES},
        "whole builds, all right": tally["whole"],
        **{f"images read from {origin}, all right": tally[origin] for origin in ("bundle", "store", "jit")},
        "of them linked, with a struct": tally["linked"],
        "of them launchers, called with a struct": tally["launcher"],
    }
    return [Row(f"soak: {what}", count, unit="count") for what, count in counts.items()]


def _taken(pending: collections.deque[tuple[int, _Aim]]) -> Iterator[tuple[int, _Aim]]:
    with contextlib.suppress(IndexError):
        while True:
            yield pending.popleft()


def _check_out(version: str, folder: Path) -> Path:
    for source in _SOURCES.iterdir():
        number = _VERSIONS[version].get(source.stem, 0)
        (folder / source.name).write_text(source.read_text().replace("VERSION", str(number)))
    (folder / "SConstruct").write_text(SCONSTRUCT)
    return folder


class _Clean:
    """What each version gives where nothing is ever killed."""

    def __init__(self, bench: Bench) -> None:
        self.bundles: dict[str, bytes] = {}
        self.entries: dict[str, set[Path]] = {}  # those that it adds to a store that has the versions before it
        self.answers, store, answers = bench.scratch / "answers.json", bench.fresh("clean-store"), {}
        for version in _VERSIONS:
            before = set(store.glob("*/*/*"))
            bench.build(folder := _check_out(version, bench.fresh("clean")), store=store)
            self.bundles[version] = (folder / _BUNDLE).read_bytes()
            self.entries[version] = {path.relative_to(store) for path in set(store.glob("*/*/*")) - before}
            probe = (PYTHON, _PROBES / "answers.py", _BUNDLE, *_LISTED, _UNLISTED)
            answers |= json.loads(bench.run(*probe, cwd=folder, env={**bench.standin, "CUBINET_CACHE": store}).output)
        self.answers.write_text(json.dumps(answers))

        def distinct(entry: str, fact: str) -> set[str]:
            return {str(answer[fact]) for question, answer in answers.items() if question.startswith(f"{entry} 90 0 ")}

        facts = {"plain": ["code"], "linked": ["code", "layout"], "launcher": ["code", "host code", "layout"]}
        alike = [(entry, fact) for entry in facts for fact in facts[entry] if len(distinct(entry, fact)) < 2]
        require(not alike, f"the versions do not differ in these: {alike}")
        require(distinct("launcher", "result") == {"100", "1100"}, "a clean build's launcher gives a wrong result")


class _Checkout:
    """A folder that moves between versions, and is built by one process at a time."""

    def __init__(self, bench: Bench, clean: _Clean, store: Path, number: int, seed: int) -> None:
        self._bench, self._clean, self._store = bench, clean, store
        self._folder, self._chance = bench.fresh(f"soak-{number}"), random.Random(f"{seed}/{number}")
        self.bundle, self.env = self._folder / _BUNDLE, {"CUBINET_CACHE": store}
        self.tally = collections.Counter[str]()  # of whole builds, and of the killed ones by phase

    def clear_store(self) -> None:
        if self._chance.random() < 0.5:
            self._bench.run(*CUBINET, "cache", "clear", env=self.env)
        else:
            shutil.rmtree(self._store, ignore_errors=True)

    def kill_one(self, aim: _Aim) -> None:
        """Builds until a kill lands. Mostly, the next build that is killed meets what this one left."""
        for _ in range(20):
            for entry in self._clean.entries[aim.version] if aim.version else ():
                (self._store / entry).unlink(missing_ok=True)
            if not self.build(version := aim.version or self._another_stored(), aim.phase):
                break
        else:
            raise Failure(f"builds never reach the phase '{aim.phase}'; does probes/victim.py name its function?")
        if (luck := self._chance.random()) < 0.25:
            self.build(version if luck < 0.12 else self._another_stored())

    def _another_stored(self) -> str:
        return self._chance.choice([one for one in _STORED if self._clean.bundles[one] != self._built()])

    def _built(self) -> bytes | None:
        return self.bundle.read_bytes() if self.bundle.exists() else None

    def build(self, version: str, aim: str | None = None) -> bool:
        """Whether it ran to its end. With an `aim`, it is killed in about that phase."""
        command, before = self._chance.choice(_COMMANDS), self._built()
        log, report = (self._folder.with_suffix(suffix) for suffix in (".log", ".phase"))
        report.unlink(missing_ok=True)
        start = (PYTHON, _PROBES / "victim.py", report, aim, self._chance.random()) if aim else command[:2]
        with log.open("w") as file:
            options = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file, "start_new_session": True}
            _check_out(version, self._folder)
            child = self._bench.start(*start, *command[2:], cwd=self._folder, env=self.env, **options)
        what, right = f"a build of the version '{version}' through {command[2]}", self._clean.bundles[version]
        try:
            child.wait(_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            raise Failure(f"{what} hangs:\n{log.read_text()}") from None
        finally:
            if child.returncode is None:  # not yet reaped, so the group is still ours
                os.killpg(child.pid, signal.SIGKILL)
                child.wait()
        if child.returncode == -signal.SIGKILL and report.exists():
            require(self._built() in (before, right), f"{what}, killed {report.read_text()}, left a wrong bundle")
            self.tally[report.read_text()] += 1
            return False
        require(child.returncode == 0, f"{what} failed:\n{log.read_text()}")
        require(self._built() == right, f"{what} gave wrong bytes:\n{log.read_text()}")
        self.tally["whole"] += 1
        return True


@contextlib.contextmanager
def _readers(
    bench: Bench, checkouts: list[_Checkout], answers: Path, seed: int, tally: collections.Counter[str]
) -> Iterator[Callable[[], None]]:
    """Yields a check that none has failed, and in the end adds their counts to `tally`."""

    def check() -> None:
        for number, reader in enumerate(readers):
            require(not reader.poll(), f"reader {number} failed, with the message above")

    with contextlib.ExitStack() as stack:
        readers = []
        for checkout, number in itertools.product(checkouts, range(_READERS)):
            variants = [*_LISTED, *[_UNLISTED] * (number < _READERS_WITH_MISSES)]
            probe = (PYTHON, _PROBES / "reader.py", checkout.bundle, answers, f"{seed}/{len(readers)}", *variants)
            reader = bench.start(
                *probe, env=bench.standin | checkout.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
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


def _require_no_work_folders(temporary: Path) -> None:
    deadline = time.monotonic() + 10
    while left := [path.name for path in temporary.glob("cubinet-*")]:
        require(time.monotonic() < deadline, f"killed builds left these in the temporary folder: {left}")
        time.sleep(0.1)


def main() -> None:
    parser = argparse.ArgumentParser(description=soak.__doc__)
    parser.add_argument("--kills", type=int, help="how many builds to kill (default: 1000)")
    parser.add_argument("--seed", type=int, default=0, help="picks the versions, commands and moments")
    arguments = parser.parse_args()
    try:
        with open_bench(quick=False) as bench:
            print(table(soak(bench, arguments.seed, arguments.kills)))
    except Failure as failure:
        sys.exit(f"the soak failed: {failure}")


if __name__ == "__main__":
    main()
