"""victim.py REPORT AIM SEED MODULE ARGUMENT...: runs a build, and kills it at a random moment of the phase AIM.

The kill comes from within, since some phases are over before another process could see them. Half of the kills take
the compilers too. The file REPORT gets the phase in which the kill really landed, as the stacks show it.
"""

from __future__ import annotations

import itertools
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
    function: str  # it lasts while this is the innermost on a stack of those that are listed
    seconds: float = 0  # about how long it waits for other programs
    calls: int = 0  # or else about how many calls and returns it makes, once it has opened its file


ELSEWHERE = "elsewhere"
PHASES = {
    "compiling": Phase("cubinet.compiler.nvcc.stages.run_stages", seconds=0.5),
    "reading layouts": Phase("cubinet.compiler.nvcc.front_end.describe_structs", seconds=0.4),
    "linking device code": Phase("cubinet.compiler.nvcc.link.link", seconds=0.01),
    "compiling host code": Phase("cubinet.compiler.host.compiler.compile_host", seconds=2),
    "linking host code": Phase("cubinet.compiler.host.compiler._link", seconds=0.05),
    "publishing to the store": Phase("cubinet.store.local.put", calls=60),
    "writing the bundle": Phase("cubinet_build._pack.output.publish", calls=3500),
    ELSEWHERE: Phase("", seconds=0.3),
}
_NAMES = {phase.function: name for name, phase in PHASES.items()}


def _phase_of(frame: FrameType | None) -> str:
    while frame:
        if name := _NAMES.get(f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}"):
            return name
        frame = frame.f_back
    return ELSEWHERE


def doom(report: Path, aim: str, chance: random.Random) -> None:
    phase, arming, dying = PHASES[aim], threading.Lock(), threading.Lock()

    def die() -> None:
        with dying:
            phases = set(map(_phase_of, sys._current_frames().values())) - {ELSEWHERE}
            report.write_text(aim if aim in phases else min(phases, default=ELSEWHERE))
            chance.choice([os.kill, os.killpg])(os.getpid(), signal.SIGKILL)

    def arm() -> None:
        if not arming.acquire(blocking=False):
            return
        if phase.calls:
            left = itertools.count(chance.randrange(phase.calls), -1)
            sys.setprofile(lambda *_: next(left) or die())
        else:
            timer = threading.Timer(chance.uniform(0, phase.seconds), die)
            timer.daemon = True
            timer.start()

    def watch(event: str, arguments: tuple[object, ...]) -> None:
        is_step = event == "open" and arguments[1] == "x" if phase.calls else event == "subprocess.Popen"
        # A build writes many entries to the store, and any may be the one.
        if is_step and _phase_of(sys._getframe()) == aim and ("store" not in aim or chance.random() < 0.5):
            arm()

    if aim == ELSEWHERE:
        arm()
    else:
        sys.addaudithook(watch)


if __name__ == "__main__":
    doom(Path(sys.argv[1]), sys.argv[2], random.Random(sys.argv[3]))
    del sys.argv[:4], sys.path[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
