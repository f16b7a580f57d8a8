"""Reads manifests, and expands them into a plan: every variant to build. It needs no compiler."""

from .nodes import decode_text, load_yaml
from .plan import Plan, is_bundle, load_plan
from .reader import BUDGET_KEYS, ENTRY_KEYS, LAUNCHER_KEYS, PACKAGE_KEYS, TOP_KEYS
from .rows import cxx
from .targets import parse_targets, split_targets

__all__ = [
    "BUDGET_KEYS",
    "ENTRY_KEYS",
    "LAUNCHER_KEYS",
    "PACKAGE_KEYS",
    "TOP_KEYS",
    "Plan",
    "cxx",
    "decode_text",
    "is_bundle",
    "load_plan",
    "load_yaml",
    "parse_targets",
    "split_targets",
]
