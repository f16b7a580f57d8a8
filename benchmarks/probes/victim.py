"""victim.py REPORT AIM SEED MODULE ARGUMENT...: runs a build, and kills it at a random moment of the phase AIM.

The kill comes from within, since some phases are over before another process could see them. Half of the kills take
the compilers too. The file REPORT gets the phase in which the kill really landed, as the stacks show it.
"""

from __future__ import annotations

import os
import random
import runpy
import signal
import sys
import threading
from pathlib import Path
from types import FrameType
from typing import NamedTuple


class Phase(NamedTuple):
    """A part of a build: the function that marks it, and about how long it lasts."""

    function: str  # it lasts while this is the innermost on a stack of those that are listed
    seconds: float = 0  # about how long it waits for other programs
    calls: int = 0  # or else about how many calls and returns it makes, once it has opened its file


ELSEWHERE = "elsewhere"
PHASES = {
    "compiling": Phase("cubinet.compiler.nvcc.stages.run_stages", seconds=0.5),
    "reading layouts": Phase("cubinet.compiler.nvcc.front_end.describe_structs", seconds=0.4),
    "linking device code": Phase("cubinet.compiler.nvcc.link.link", seconds=0.01),
    "compiling host code": Phase("cubinet.compiler.host.library._compile_units", seconds=2),
    "linking host code": Phase("cubinet.compiler.host.link.link_library", seconds=0.05),
    "compiling an extension": Phase("cubinet.compiler.extension.stages.run_source_stages", seconds=1),
    "linking an extension": Phase("cubinet.compiler.extension.link.link_extension", seconds=0.05),
    "publishing to the store": Phase("cubinet.store.local.put", calls=60),
    "writing the bundle": Phase("cubinet_build._pack.output.publish", calls=3500),
    ELSEWHERE: Phase("", seconds=0.3),
}
_NAMES = {phase.function: name for name, phase in PHASES.items()}


def _phase_of(frame: FrameType | None) -> str:
    """Return the phase that a thread is in, given its innermost frame."""
    while frame:
        function = f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}"
        if function in _NAMES:
            return _NAMES[function]
        frame = frame.f_back
    return ELSEWHERE


class Killer:
    """Kills this process at a random moment of the phase `aim`, and writes where it landed to the file `report`."""

    def __init__(self, report: Path, aim: str, chance: random.Random) -> None:
        self._report = report
        self._aim = aim
        self._phase = PHASES[aim]
        self._chance = chance
        self._armed = threading.Lock()  # taken for good by the first thread to reach the phase
        self._dying = threading.Lock()
        self._calls_left = 0

    def install(self) -> None:
        """Wait for the phase to begin. For the phase that is no function's, the countdown starts at once."""
        if self._aim == ELSEWHERE:
            self._arm()
        else:
            sys.addaudithook(self._on_audit_event)

    def _on_audit_event(self, event: str, arguments: tuple[object, ...]) -> None:
        """Start the countdown when the phase creates its file or starts a program."""
        creates_file = event == "open" and arguments[1] == "x"
        starts_program = event == "subprocess.Popen"
        begins = creates_file if self._phase.calls else starts_program
        if not begins or _phase_of(sys._getframe()) != self._aim:
            return
        # A build writes many entries to the store, and any may be the one.
        if "store" in self._aim and self._chance.random() >= 0.5:
            return
        self._arm()

    def _arm(self) -> None:
        """Start the countdown, unless it has started: in calls for a phase that is too short for a timer."""
        if not self._armed.acquire(blocking=False):
            return
        if self._phase.calls:
            self._calls_left = self._chance.randrange(self._phase.calls)
            sys.setprofile(self._on_call_or_return)
        else:
            timer = threading.Timer(self._chance.uniform(0, self._phase.seconds), self._die)
            timer.daemon = True
            timer.start()

    def _on_call_or_return(self, *_event: object) -> None:
        """Count down by one."""
        if self._calls_left == 0:
            self._die()
        self._calls_left -= 1

    def _die(self) -> None:
        """Write the report, and kill this process or its whole group."""
        with self._dying:
            phases = {_phase_of(frame) for frame in sys._current_frames().values()} - {ELSEWHERE}
            if self._aim in phases:
                self._report.write_text(self._aim)
            else:
                self._report.write_text(min(phases, default=ELSEWHERE))
            kill = self._chance.choice([os.kill, os.killpg])
            kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    report, aim, seed, module, *arguments = sys.argv[1:]
    Killer(Path(report), aim, random.Random(seed)).install()
    # Run the module with its own arguments, and without this folder's scripts on its path.
    sys.argv[:] = [module, *arguments]
    del sys.path[0]
    runpy.run_module(module, run_name="__main__", alter_sys=True)
