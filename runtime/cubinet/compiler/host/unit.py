"""Generates the translation unit of a shard of launchers.

It has the probes of `probes/unit.py`, but none points to a function. Each launcher gets an entry point instead, from
`runtime/launcher.h`, which instantiates it and so the kernels that it launches.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ..instances import Instance
from ..probes.unit import InstanceLines, address, join_unit, naming_line, probes_line

_ENTRY_POINTS_HEADER = Path(__file__).with_name("runtime") / "launcher.h"


def host_unit_text(sources: Sequence[str], instances: Sequence[Instance]) -> str:
    """Return the unit for some launchers."""
    lines = []
    for index, instance in enumerate(instances):
        naming = naming_line(index, instance, _overload(instance))
        probes = f"{probes_line(index, instance)} cubinet_launcher({index}, {address(index, instance)})"
        table = f"cubinet_launcher_signature(static_cast<cubinet_f{index}>(nullptr)),"
        lines.append(InstanceLines(naming, probes, table))
    return join_unit(sources, instances, lines, [_ENTRY_POINTS_HEADER])


def _overload(instance: Instance) -> list[str]:
    """Return the members that declare `cubinet_overload`, the type of the overload that a signature picks.

    A signature gives only the parameters. The result is whatever a call with such arguments gives.
    """
    if not instance.signature:
        return []
    [parameters] = instance.signature
    call = f"{instance.expression}(cubinet_value<cubinet_A>()...)"
    return [
        "template <class... cubinet_A> static auto cubinet_pick(cubinet_kernel<cubinet_A...>)"
        f" -> decltype({call}) (*)(cubinet_A...);",
        f"using cubinet_overload = decltype(cubinet_pick(static_cast<cubinet_void (*)({parameters})>(nullptr)));",
    ]
