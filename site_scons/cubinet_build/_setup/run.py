"""What the parts of one run of a `setup.py` tell each other. A script passes nothing on, so this is global."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from cubinet.model import Arch


@dataclasses.dataclass
class Run:
    """The run in this process. Only `cubinet wheel` sets the first three fields."""

    has_stand_in: bool = False  # `torch` is the stand-in
    archs: Sequence[Arch] = ()  # of --arch
    told_gpus: Sequence[int] = ()  # the capabilities that the script was given, if it asked
    failures: list[Exception] = dataclasses.field(default_factory=list)  # some scripts catch them, and go on


RUN = Run()
