"""Writes YAML that reads back as the same text, and looks as a person would have typed it.

PyYAML does the quoting, but does not decide where: it would quote every `64` and every `ns::name`.
"""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Iterator, Mapping, Sequence

import yaml

LINE_WIDTH = 120
_SHORT_ITEM = 40  # the length up to which the items of a long list share lines
_ROW_KEYS = ("variants", "exclude")  # whose rows always get a line each

# Text that means the same unquoted, even inside [ ] or { }, such as `64`, `-O2`, `../a b.h` or `const ns::Box<int>*`.
_PLAIN = re.compile(r"-{0,2}[\w./][\w./:<>*=+ -]*(?<![ :])")
# Words that some YAML reader takes for something else. `true` and `false` are what they seem to be.
_SPECIAL_WORD = re.compile(r"(?i:null|yes|no|on|off)|True|TRUE|False|FALSE")

YamlValue = str | Sequence["YamlValue"] | Mapping[str, "YamlValue"]


class Verbatim(str):
    """YAML syntax, such as the alias `*flags1`, which is written as it is."""


def flow_text(value: YamlValue) -> str:
    """Return `value` on one line, as in `{N: [1, 2]}`. Text is quoted wherever a reader could mistake it."""
    if isinstance(value, Verbatim):
        return value
    if isinstance(value, str):
        return _scalar(value)
    if isinstance(value, Mapping):
        pairs = [f"{flow_text(key)}: {flow_text(item)}" for key, item in value.items()]
        return "{" + ", ".join(pairs) + "}"
    return "[" + ", ".join(map(flow_text, value)) + "]"


@functools.lru_cache(maxsize=4096)
def _scalar(text: str) -> str:
    """Return `text` as it is if that is safe, and otherwise in double quotes."""
    if _PLAIN.fullmatch(text) and ": " not in text and not _SPECIAL_WORD.fullmatch(text):
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=text.isprintable(), width=sys.maxsize).rstrip("\n")


def block_lines(fields: Mapping[str, YamlValue], indent: str) -> Iterator[str]:
    """Yield a line for each key, or several where its value is too long for one, or holds rows."""
    for key, value in fields.items():
        label = f"{indent}{flow_text(key)}:"
        line = f"{label} {flow_text(value)}"
        if isinstance(value, str) or (len(line) <= LINE_WIDTH and key not in _ROW_KEYS):
            yield line
        elif isinstance(value, Mapping):
            yield label
            yield from block_lines(value, indent + "  ")
        elif all(isinstance(item, str) and len(item) <= _SHORT_ITEM for item in value):
            yield from _wrapped_list(label, value)
        else:
            yield label
            for item in value:
                yield from _list_item(item, indent + "  ")


def _wrapped_list(label: str, items: Sequence[YamlValue]) -> Iterator[str]:
    """Yield the lines of `label [a, b, ...]`, with as many items on each as fit."""
    opening = f"{label} ["
    line = opening
    for text in map(flow_text, items):
        if len(line) + len(text) >= LINE_WIDTH and line != opening:
            yield line.rstrip()
            line = " " * len(opening)
        line += f"{text}, "
    yield line.removesuffix(", ") + "]"


def _list_item(item: YamlValue, indent: str) -> list[str]:
    """Return the lines of `- item`. A mapping that is too long for one gets a line for each key."""
    line = f"{indent}- {flow_text(item)}"
    if len(line) <= LINE_WIDTH or not isinstance(item, Mapping):
        return [line]
    first, *rest = block_lines(item, indent + "  ")
    return [f"{indent}- {first.lstrip()}", *rest]
