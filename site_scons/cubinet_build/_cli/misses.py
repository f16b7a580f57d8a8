"""`cubinet misses`: turns miss logs into an `extend` manifest."""

from __future__ import annotations

import json
import os
import re
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator

from cubinet.base import ArgumentError, Malformed, abbreviate, count
from cubinet.formats import misses as log

from .._manifest import cxx_text, decode_text, load_yaml
from .._pack import Kind, publish
from .display import table
from .result import Result

_HEADER = "# Written by `cubinet misses`, which keeps these rows when it runs again, but no comments."
_SHOWN = 4  # damaged lines' numbers
_MANIFEST = Kind(
    "manifest that `cubinet misses` wrote", lambda _, head: decode_text(head).startswith(_HEADER.partition(",")[0])
)
_Row = tuple[str, tuple[tuple[str, str], ...]]


def misses(arguments: Namespace) -> Result:
    _MANIFEST.check(arguments.output)
    variants: Counter[_Row] = Counter()
    archs: dict[str, Counter[str]] = {}
    failures: Counter[_Row] = Counter()
    damaged: Counter[str] = Counter()
    for miss in (miss for path in arguments.logs for miss in _read(path, damaged)):
        row = miss.name, tuple(sorted(miss.params.items()))
        if miss.failed:
            failures[row] += 1
        if "variant" in miss.missing:
            variants[row] += 1
        if "arch" in miss.missing:
            archs.setdefault(miss.gpu, Counter())[miss.name] += 1
    broken = [row for row, times in failures.items() if 0 < variants[row] <= times]
    for row in broken:
        del variants[row]
    earlier = set(_existing_rows(arguments.output)) if os.path.exists(arguments.output) else set()
    publish(arguments.output, _MANIFEST, lambda write: write(_manifest(earlier | variants.keys()).encode()))
    data = {
        "manifest": arguments.output,
        "variants": [
            {"name": name, "params": dict(params), "count": n} for (name, params), n in variants.most_common()
        ],
        "failed": [{"name": name, "params": dict(params)} for name, params in broken],
        "damaged": damaged.total(),
        "archs": [
            {"arch": gpu, "entries": sorted(names), "count": names.total()} for gpu, names in sorted(archs.items())
        ],
    }

    def text() -> str:
        rows = [(_label(*row), times) for row, times in variants.most_common()]
        lines = [table(("variant", "misses"), rows, 1), ""] if rows else []
        lines += [
            f"missing architecture: no image of {abbreviate(sorted(names))} runs on {gpu}; add it to archs"
            for gpu, names in sorted(archs.items())
        ]
        lines += [f"left out, as it did not compile: {_label(*row)}" for row in broken]
        total, fresh = len(earlier | variants.keys()), len(variants.keys() - earlier)
        return "\n".join(
            [*lines, f"{arguments.output}: {count(total, 'row')}, {fresh:,} new; build it with your other manifests"]
        )

    return Result(data, text)


def _label(name: str, params: tuple[tuple[str, str], ...]) -> str:
    return f"{name}({', '.join(map('='.join, params))})"


def _read(path: str, damaged: Counter[str]) -> Iterator[log.Miss]:
    """A writer that was killed can leave half a line, so bad lines are only counted, with a warning."""
    first: list[int] = []
    bad, is_log = 0, False
    try:
        for number, line in enumerate(log.lines(path), 1):
            if line.strip():
                try:
                    yield log.decode(line)
                    is_log = True
                except log.NewerFormat:
                    raise ArgumentError(f"{path}:{number}: this record has a newer format; upgrade cubinet") from None
                except Malformed:
                    is_log = is_log or line.startswith(('{"format":', '{"failed":'))
                    bad += 1
                    first += [number] * (bad <= _SHOWN)
    except OSError as error:
        raise ArgumentError(f"{path}: cannot read the miss log: {error.strerror}") from None
    if bad and not is_log:
        raise ArgumentError(f"{path}: not a miss log; the runtime writes one where CUBINET_MISSES points")
    if bad:
        damaged[path] += bad
        where = abbreviate(first) + (f" and {bad - _SHOWN:,} more" if bad > _SHOWN else "")
        print(f"cubinet: warning: {path}: skipped {count(bad, 'damaged line')}: {where}", file=sys.stderr)


def _existing_rows(path: str) -> Iterator[_Row]:
    """Once a row is built it is no longer missed, so an earlier run's rows must be kept."""
    if not os.path.getsize(path):
        return
    fields = load_yaml(path, path).fields("the manifest", ("version", "extend"))
    for name, rows in fields["extend"].pairs("extend") if "extend" in fields else ():
        for row in rows.items():
            params = ((key.value, cxx_text(value, key.value, True)) for key, value in row.pairs("a row"))
            yield name.value, tuple(sorted(params))


def _quoted(text: str) -> str:
    plain = (re.fullmatch(r"\w+", text, re.ASCII) and text.lower() not in ("true", "false", "null")) or text in (
        "true",
        "false",
    )
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())


def _manifest(rows: set[_Row]) -> str:
    lines = [
        _HEADER,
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
