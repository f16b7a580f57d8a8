"""`cubinet misses`: turns miss logs into an `extend` manifest."""

from __future__ import annotations

import json
import os
import re
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from typing import Any

from cubinet._errors import ArgumentError, ManifestError, count, some
from cubinet._misses import FORMAT
from cubinet._shape import Malformed, expect, parse

from .. import _yaml
from .._display import table
from .._output import publish
from .._rows import cxx
from . import Result

_RECORD = {"name": str, "params": {str: str}, "gpu": str, "missing": [str]}
_Row = tuple[str, tuple[tuple[str, str], ...]]


def misses(arguments: Namespace) -> Result:
    variants: Counter[_Row] = Counter()
    archs: dict[str, Counter[str]] = {}
    for miss in (miss for path in arguments.logs for miss in _read(path)):
        if "variant" in miss["missing"]:
            variants[miss["name"], tuple(sorted(miss["params"].items()))] += 1
        if "arch" in miss["missing"]:
            archs.setdefault(miss["gpu"], Counter())[miss["name"]] += 1
    earlier = set(_existing_rows(arguments.output)) if os.path.exists(arguments.output) else set()
    publish(arguments.output, lambda write: write(_manifest(earlier | variants.keys()).encode()))
    data = {
        "manifest": arguments.output,
        "variants": [
            {"name": name, "params": dict(params), "count": n} for (name, params), n in variants.most_common()
        ],
        "archs": [
            {"arch": gpu, "entries": sorted(names), "count": names.total()} for gpu, names in sorted(archs.items())
        ],
    }

    def text() -> str:
        rows = [(f"{name}({', '.join(map('='.join, params))})", n) for (name, params), n in variants.most_common()]
        lines = [table(("variant", "misses"), rows, 1), ""] if rows else []
        lines += [
            f"missing architecture: no image of {some(sorted(names))} runs on {gpu}; add it to archs"
            for gpu, names in sorted(archs.items())
        ]
        total, fresh = len(earlier | variants.keys()), len(variants.keys() - earlier)
        return "\n".join(
            [*lines, f"{arguments.output}: {count(total, 'row')}, {fresh:,} new; build it with your other manifests"]
        )

    return Result(data, text)


def _read(path: str) -> Iterator[Any]:
    """A writer that was killed can leave half a line, so a few bad lines are only a warning."""
    try:
        with open(path, "rb") as file:
            lines = _yaml.decode(file.read()).split("\n")
    except OSError as error:
        raise ArgumentError(f"{path}: cannot read the miss log: {error.strerror}") from None
    bad, good = [], 0
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                miss = parse(line.encode(), {"format": int})
                if miss["format"] > FORMAT:
                    raise ArgumentError(f"{path}:{number}: this record has a newer format; upgrade cubinet")
                yield expect(miss, _RECORD)
                good += 1
            except Malformed:
                bad.append(number)
    if bad and not good:
        raise ArgumentError(f"{path}: not a miss log; the runtime writes one where CUBINET_MISSES points")
    if bad:
        print(f"cubinet: warning: {path}: skipped {count(len(bad), 'damaged line')}: {some(bad)}", file=sys.stderr)


def _existing_rows(path: str) -> Iterator[_Row]:
    """Once a row is built it is no longer missed, so an earlier run's rows must be kept."""
    if not os.path.getsize(path):
        return
    try:
        fields = _yaml.load(path, path).fields("the manifest", ("version", "extend"))
        for name, rows in fields["extend"].pairs("extend") if "extend" in fields else ():
            for row in rows.items():
                yield (
                    name.value,
                    tuple(sorted((key.value, cxx(value, key.value, True)) for key, value in row.pairs("a row"))),
                )
    except ManifestError as error:
        raise ManifestError(f"will not overwrite {path}, which `cubinet misses` did not write ({error})") from None


def _quoted(text: str) -> str:
    plain = (re.fullmatch(r"\w+", text, re.ASCII) and text.lower() not in ("true", "false", "null")) or text in (
        "true",
        "false",
    )
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())


def _manifest(rows: set[_Row]) -> str:
    lines = [
        "# Variants that were missed in use, from `cubinet misses`.",
        "version: 1",
        "extend:" if rows else "extend: {}",
    ]
    last = None
    for name, params in sorted(rows):
        if name != last:
            lines.append(f"  {_quoted(name)}:")
            last = name
        lines.append(f"    - {{{', '.join(f'{_quoted(key)}: {_quoted(value)}' for key, value in params)}}}")
    return "\n".join(lines) + "\n"
