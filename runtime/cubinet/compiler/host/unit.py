"""Generates the translation unit of a shard that has launchers.

A launcher has the probes of `probes/unit.py` for its constants and globals. In place of the rest it gets an entry point
from `runtime/launcher.h`, which instantiates it, and has the host compiler describe its signature.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ..instances import Instance
from ..probes.unit import InstanceLines, address, join_unit, kernel_lines, naming_line, probes_line

_ENTRY_POINTS_HEADER = Path(__file__).with_name("runtime") / "launcher.h"


def host_unit_text(sources: Sequence[str], instances: Sequence[Instance]) -> str:
    """Return the unit for some launchers, and any kernels that come with them."""
    lines = []
    for index, instance in enumerate(instances):
        make_lines = _launcher_lines if instance.launcher else kernel_lines
        lines.append(make_lines(index, instance))
    return join_unit(sources, instances, lines, [_ENTRY_POINTS_HEADER])


def _launcher_lines(index: int, instance: Instance) -> InstanceLines:
    """Return the C++ for one launcher. Its item in the table of kernels is null."""
    naming = naming_line(index, instance, _overload(instance))
    by_name = f"cubinet_by_name({index}, {instance.expression})"
    entry_point = f"cubinet_launcher({index}, {address(index, instance)})"
    return InstanceLines(naming, f"{probes_line(index, instance)} {by_name} {entry_point}", "nullptr,")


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
