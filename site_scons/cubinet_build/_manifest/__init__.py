"""Reads manifests, and expands them into a plan: every variant to build. It needs no compiler."""

from typing import TYPE_CHECKING

from cubinet.base import on_demand

from .basis import PlanInputs
from .targets import parse_targets, split_targets

if TYPE_CHECKING:
    from .nodes import decode_text, load_yaml
    from .plan import Plan, is_bundle, load_plan
    from .reader import BUDGET_KEYS, ENTRY_KEYS, LAUNCHER_KEYS, PACKAGE_KEYS, TOP_KEYS
    from .rows import cxx_text
else:
    __getattr__ = on_demand(
        __name__,
        decode_text="nodes",
        load_yaml="nodes",
        Plan="plan",
        is_bundle="plan",
        load_plan="plan",
        BUDGET_KEYS="reader",
        ENTRY_KEYS="reader",
        LAUNCHER_KEYS="reader",
        PACKAGE_KEYS="reader",
        TOP_KEYS="reader",
        cxx_text="rows",
    )

__all__ = [
    "BUDGET_KEYS",
    "ENTRY_KEYS",
    "LAUNCHER_KEYS",
    "PACKAGE_KEYS",
    "TOP_KEYS",
    "Plan",
    "PlanInputs",
    "cxx_text",
    "decode_text",
    "is_bundle",
    "load_plan",
    "load_yaml",
    "parse_targets",
    "split_targets",
]
