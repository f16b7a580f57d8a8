"""Regular expressions that are compiled at their first use.

The compiler's modules have some 200. Most are for errors or for rare sources, and each takes a tenth of a millisecond.
"""

from __future__ import annotations

import re
from typing import AnyStr, cast


class _LazyPattern:
    """Stands for a compiled pattern. It keeps each method that it is asked for, so a later call costs no more."""

    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern = pattern
        self._flags = flags

    def __getattr__(self, name: str) -> object:
        value = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, value)
        return value


def lazy(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Return what has the methods of `re.compile(pattern, flags)`. The functions of `re` itself do not take it."""
    return cast("re.Pattern[AnyStr]", _LazyPattern(pattern, flags))
