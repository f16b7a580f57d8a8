"""Reads manifests, and expands them into a plan: every variant to build. It needs no compiler.

Start at `planner`. `reader` has a manifest's keys, and `rows` expands its variants.
"""

from typing import TYPE_CHECKING

from cubinet.base import on_demand

from .basis import PlanInputs, Presets
from .targets import parse_targets, split_targets

if TYPE_CHECKING:
    from .extensions import EXTENSION_KEYS
    from .paths import PACKAGE_KEYS
    from .plan import Plan
    from .planner import is_bundle, load_plan
    from .reader import BUDGET_KEYS, ENTRY_KEYS, LAUNCHER_KEYS, TOP_KEYS
    from .values import cxx_text
    from .yaml_loader import decode_text, load_yaml
else:
    __getattr__ = on_demand(
        __name__,
        EXTENSION_KEYS="extensions",
        PACKAGE_KEYS="paths",
        Plan="plan",
        is_bundle="planner",
        load_plan="planner",
        BUDGET_KEYS="reader",
        ENTRY_KEYS="reader",
        LAUNCHER_KEYS="reader",
        TOP_KEYS="reader",
        cxx_text="values",
        decode_text="yaml_loader",
        load_yaml="yaml_loader",
    )

__all__ = [
    "BUDGET_KEYS",
    "ENTRY_KEYS",
    "EXTENSION_KEYS",
    "LAUNCHER_KEYS",
    "PACKAGE_KEYS",
    "TOP_KEYS",
    "Plan",
    "PlanInputs",
    "Presets",
    "cxx_text",
    "decode_text",
    "is_bundle",
    "load_plan",
    "load_yaml",
    "parse_targets",
    "split_targets",
]
