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
from results import Measurement, table
from workloads import SCONSTRUCT

_SOURCES = HERE / "kernels" / "soak"
_PROBES = HERE / "probes"
_BUNDLE = "kernels.cubinet"
_COMMANDS = [SCONS, (*CUBINET, "build", "kernels.yaml", "-o", _BUNDLE)]  # both start with `python -m`
_LISTED = range(4)  # the values of N that the manifest lists
_UNLISTED = 99  # and one that it does not
_CHECKOUTS = 2
_READERS = 8  # for each checkout
_READERS_WITH_MISSES = 2  # of those
_KILLS_PER_CLEARING = 250
_KILLS_TO_REACH_EVERY_PHASE = 200  # with fewer, a phase may be missed by chance
_ATTEMPTS_PER_KILL = 20
_PATIENCE_SECONDS = 120

# For each version of the project, the number that replaces VERSION in a source. It is 0 in the sources not named.
# The store mostly has the first two versions, and the others are there to be compiled.
_VERSIONS = {
    "old": {},
    "new": {"plain": 1},
    "plain": {"plain": 2},
    "linked": {"linked": 1},
    "host": {"launcher": 1},
    "extension": {"extension": 1},
}
_STORED = ("old", "new")


class _Aim(NamedTuple):
    """A kind of kill: the phase to land in, what the build has to do, and how often it is chosen."""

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
    _Aim("compiling an extension", "extension", 40),
    _Aim("linking an extension", "extension", 15),
    _Aim("publishing to the store", None, 150),
    _Aim("publishing to the store", "plain", 50),
    _Aim("publishing to the store", "linked", 15),
    _Aim("publishing to the store", "host", 5),
    _Aim("publishing to the store", "extension", 10),
    _Aim("writing the bundle", None, 260),
    _Aim("elsewhere", None, 220),
]
_PHASES = list(dict.fromkeys(aim.phase for aim in _AIMS))


def soak(bench: Bench, seed: int = 0, kills: int | None = None) -> list[Measurement]:
    """Kills 1,000 builds of plain kernels, linked kernels, launchers and an extension with SIGKILL, each at a random
    moment of one phase. They run through scons and the command, in two checkouts that move among six versions and
    share a store, which is sometimes cleared. Meanwhile 16 readers get images, call launchers and read the extension's
    library, and four of them also ask for unlisted variants. All code, layouts and results, and the bundle after every
    build, killed or whole, must equal a clean build's."""
    kills = kills or bench.size(1000, 24)
    clean = _CleanBuilds(bench)
    store = bench.fresh("soak-store")
    checkouts = [_Checkout(bench, clean, store, number, seed) for number in range(_CHECKOUTS)]
    for checkout in checkouts:
        checkout.build("old")

    tally = collections.Counter[str]()
    with _readers(bench, checkouts, clean.answers, seed, tally) as check_readers:
        _kill_builds(checkouts, _choose_aims(kills, seed), check_readers)
        for version in _VERSIONS:
            checkouts[0].build(version)
    _require_no_work_folders(Path(bench.environment["TMPDIR"]))

    for checkout in checkouts:
        tally.update(checkout.tally)
    if kills >= _KILLS_TO_REACH_EVERY_PHASE:
        missed = [phase for phase in _PHASES if not tally[phase]]
        require(not missed, f"no kill landed in these phases: {', '.join(missed)}")
    return _rows(tally)


def _choose_aims(kills: int, seed: int) -> list[_Aim]:
    """Return an aim for each kill, in random order: every aim once, and the rest drawn by their shares."""
    chance = random.Random(seed)
    drawn = chance.choices(_AIMS, weights=[aim.share for aim in _AIMS], k=kills)
    aims = [*_AIMS, *drawn][:kills]
    chance.shuffle(aims)
    return aims


def _kill_builds(checkouts: list[_Checkout], aims: list[_Aim], check_readers: Callable[[], None]) -> None:
    """Kill a build for each aim, with a thread for each checkout. The store is cleared now and then."""
    pending = collections.deque(enumerate(aims))
    first_clearing = min(len(aims), _KILLS_PER_CLEARING) // 2

    def work(checkout: _Checkout) -> None:
        """Kill builds in one checkout, until no aim is left."""
        try:
            for number, aim in _drain(pending):
                if number % _KILLS_PER_CLEARING == first_clearing:
                    checkout.clear_store()
                checkout.kill_one(aim)
                check_readers()
        finally:
            pending.clear()  # a failure stops the other threads too

    with ThreadPoolExecutor() as pool:
        try:
            list(pool.map(work, checkouts))
        finally:
            pending.clear()  # and so does Ctrl-C


def _rows(tally: collections.Counter[str]) -> list[Measurement]:
    """Return the counts of builds and of images that were read, as rows."""
    counts = {
        "builds killed": sum(tally[phase] for phase in _PHASES),
        **{f"of them {phase}": tally[phase] for phase in _PHASES},
        "whole builds, all right": tally["whole"],
        **{f"images read from {origin}, all right": tally[origin] for origin in ("bundle", "store", "jit")},
        "of them linked, with a struct": tally["linked"],
        "of them launchers, called with a struct": tally["launcher"],
        "of them the extension's, with its library": tally["extension"],
    }
    return [Measurement(f"soak: {what}", count, unit="count") for what, count in counts.items()]


def _drain(pending: collections.deque[tuple[int, _Aim]]) -> Iterator[tuple[int, _Aim]]:
    """Take items from a queue that several threads share, until it is empty."""
    with contextlib.suppress(IndexError):
        while True:
            yield pending.popleft()


def _check_out(version: str, folder: Path) -> Path:
    """Write one version of the project into `folder`, and return that."""
    for source in _SOURCES.iterdir():
        number = _VERSIONS[version].get(source.stem, 0)
        (folder / source.name).write_text(source.read_text().replace("VERSION", str(number)))
    (folder / "SConstruct").write_text(SCONSTRUCT)
    return folder


class _CleanBuilds:
    """What each version gives where nothing is ever killed."""

    def __init__(self, bench: Bench) -> None:
        self.bundles: dict[str, bytes] = {}
        self.entries: dict[str, set[Path]] = {}  # those that it adds to a store that has the versions before it
        self.answers = bench.scratch / "answers.json"  # what probes/answers.py prints, for all the versions
        store = bench.fresh("clean-store")
        answers = {}
        for version in _VERSIONS:
            before = _store_entries(store)
            folder = _check_out(version, bench.fresh("clean"))
            bench.build(folder, store=store)
            self.bundles[version] = (folder / _BUNDLE).read_bytes()
            self.entries[version] = _store_entries(store) - before
            probe = (PYTHON, _PROBES / "answers.py", _BUNDLE, *_LISTED, _UNLISTED)
            answers |= json.loads(bench.run(*probe, cwd=folder, env={**bench.standin, "CUBINET_CACHE": store}).output)
        self.answers.write_text(json.dumps(answers))
        _require_distinct_versions(answers)


def _store_entries(store: Path) -> set[Path]:
    """Return the paths of a store's entries, relative to it."""
    return {path.relative_to(store) for path in store.glob("*/*/*")}


def _require_distinct_versions(answers: dict[str, dict]) -> None:
    """Fail unless the versions differ in each fact that the readers check. Otherwise a mix-up would not show."""

    def values_of(entry: str, fact: str) -> set[str]:
        prefix = f"{entry} 90 0 "  # for sm_90, with N=0
        return {str(answer[fact]) for question, answer in answers.items() if question.startswith(prefix)}

    must_differ = {
        "plain": ["code"],
        "linked": ["code", "layout"],
        "launcher": ["code", "host code", "layout"],
        "extension": ["code", "host code"],
    }
    alike = []
    for entry, facts in must_differ.items():
        alike += [(entry, fact) for fact in facts if len(values_of(entry, fact)) < 2]
    require(not alike, f"the versions do not differ in these: {alike}")
    require(values_of("launcher", "result") == {"100", "1100"}, "a clean build's launcher gives a wrong result")


class _Checkout:
    """A folder that moves between versions, and is built by one process at a time."""

    def __init__(self, bench: Bench, clean: _CleanBuilds, store: Path, number: int, seed: int) -> None:
        self._bench = bench
        self._clean = clean
        self._store = store
        self._chance = random.Random(f"{seed}/{number}")
        self._folder = bench.fresh(f"soak-{number}")
        self._log = self._folder.with_suffix(".log")
        self._report = self._folder.with_suffix(".phase")  # where a victim writes the phase in which it died
        self.bundle = self._folder / _BUNDLE
        self.env = {"CUBINET_CACHE": store}
        self.tally = collections.Counter[str]()  # of whole builds, and of the killed ones by phase

    def clear_store(self) -> None:
        """Empty the store, in either of the ways that users do."""
        if self._chance.random() < 0.5:
            self._bench.run(*CUBINET, "cache", "clear", env=self.env)
        else:
            shutil.rmtree(self._store, ignore_errors=True)

    def kill_one(self, aim: _Aim) -> None:
        """Kill one build. Sometimes a whole build follows, but mostly the next victim meets what this one left."""
        version = self._build_until_killed(aim)
        luck = self._chance.random()
        if luck < 0.12:
            self.build(version)
        elif luck < 0.25:
            self.build(self._another_stored())

    def _build_until_killed(self, aim: _Aim) -> str:
        """Build until a kill lands, since a build may end before its moment. Return the version that was killed."""
        for _ in range(_ATTEMPTS_PER_KILL):
            if aim.version:
                for entry in self._clean.entries[aim.version]:
                    (self._store / entry).unlink(missing_ok=True)  # so that it is compiled again
            version = aim.version or self._another_stored()
            finished = self.build(version, aim.phase)
            if not finished:
                return version
        raise Failure(f"builds never reach the phase '{aim.phase}'; does probes/victim.py name its function?")

    def _another_stored(self) -> str:
        """Pick a version that the store should have, and whose build must write a new bundle."""
        current = self._bundle_bytes()
        return self._chance.choice([version for version in _STORED if self._clean.bundles[version] != current])

    def _bundle_bytes(self) -> bytes | None:
        """Return what the bundle holds, or None if there is none yet."""
        if not self.bundle.exists():
            return None
        return self.bundle.read_bytes()

    def build(self, version: str, phase: str | None = None) -> bool:
        """Build a version, check the bundle that it leaves, and return whether the build ran to its end.

        With a `phase`, the build is killed in about that phase.
        """
        _python, _dash_m, module, *arguments = self._chance.choice(_COMMANDS)
        runner = ["-m"]
        if phase:
            victim_seed = self._chance.random()
            runner = [_PROBES / "victim.py", self._report, phase, victim_seed]
        before = self._bundle_bytes()
        expected = self._clean.bundles[version]
        what = f"a build of the version '{version}' through {module}"
        self._report.unlink(missing_ok=True)
        _check_out(version, self._folder)

        status = self._run([PYTHON, *runner, module, *arguments], what)

        if status == -signal.SIGKILL and self._report.exists():
            killed_in = self._report.read_text()
            require(self._bundle_bytes() in (before, expected), f"{what}, killed {killed_in}, left a wrong bundle")
            self.tally[killed_in] += 1
            return False
        require(status == 0, f"{what} failed:\n{self._log.read_text()}")
        require(self._bundle_bytes() == expected, f"{what} gave wrong bytes:\n{self._log.read_text()}")
        self.tally["whole"] += 1
        return True

    def _run(self, command: list[object], what: str) -> int:
        """Run a build in a process group of its own, which a victim may kill whole. Return its exit status."""
        with self._log.open("w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            child = self._bench.start(*command, cwd=self._folder, env=self.env, start_new_session=True, **streams)
        try:
            return child.wait(_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            raise Failure(f"{what} hangs:\n{self._log.read_text()}") from None
        finally:
            if child.returncode is None:  # not yet reaped, so the group is still ours
                os.killpg(child.pid, signal.SIGKILL)
                child.wait()


@contextlib.contextmanager
def _readers(
    bench: Bench, checkouts: list[_Checkout], answers: Path, seed: int, tally: collections.Counter[str]
) -> Iterator[Callable[[], None]]:
    """Run the readers for the length of a block, and then add their counts to `tally`.

    Yield a function that checks that none has failed.
    """
    readers = []

    def check() -> None:
        for number, reader in enumerate(readers):
            require(not reader.poll(), f"reader {number} failed, with the message above")

    with contextlib.ExitStack() as stack:
        for checkout, number in itertools.product(checkouts, range(_READERS)):
            variants = list(_LISTED)
            if number < _READERS_WITH_MISSES:
                variants.append(_UNLISTED)
            probe = (PYTHON, _PROBES / "reader.py", checkout.bundle, answers, f"{seed}/{len(readers)}", *variants)
            env = bench.standin | checkout.env
            reader = bench.start(*probe, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            readers.append(stack.enter_context(reader))
            stack.callback(reader.kill)
        for reader in readers:
            reader.stdout.readline()  # "ready"
        yield check
        for reader in readers:
            tally.update(_stop_reader(reader))
        check()


def _stop_reader(reader: subprocess.Popen) -> dict[str, int]:
    """Close a reader's input, which ends it, and return its counts. One that has failed has none."""
    try:
        output, _ = reader.communicate(timeout=_PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        raise Failure("a reader hangs") from None
    return json.loads(output or "{}")


def _require_no_work_folders(temporary: Path) -> None:
    """Fail unless the work folders of the killed builds are gone within ten seconds."""
    deadline = time.monotonic() + 10
    while True:
        leftovers = [path.name for path in temporary.glob("cubinet-*")]
        if not leftovers:
            return
        require(time.monotonic() < deadline, f"killed builds left these in the temporary folder: {leftovers}")
        time.sleep(0.1)


def main() -> None:
    """Run the soak alone, with a chosen seed and number of kills."""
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
