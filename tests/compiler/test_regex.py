"""Patterns that are compiled at their first use. Many are for rare errors, so no other test would compile them."""

import gc
import importlib
import re

from cubinet.base import regex
from workspace import ROOT


def test_every_pattern_compiles():
    for top in ROOT / "runtime", ROOT / "site_scons":
        for path in top.rglob("*.py"):
            if "regex.lazy(" in path.read_text():
                importlib.import_module(".".join(path.relative_to(top).with_suffix("").parts))
    lazy_type = type(regex.lazy(""))
    patterns = [value for value in gc.get_objects() if type(value) is lazy_type]
    assert len(patterns) > 100
    assert all(pattern.groups >= 0 for pattern in patterns)


def test_a_pattern_keeps_its_flags():
    assert regex.lazy("^b", re.MULTILINE).findall("a\nb") == ["b"]
