"""The record of an output's last build. It decides whether to build again, and `--debug=explain` prints from it.

SCons never looks at an output, and after a kill it can call a wrong one up to date. So the local store keeps one
record for each output, under a key made from the output's real path. It has two lines of JSON:

1. The inputs that the output was made from, and the digest of the bytes that they gave. For a bundle there are also
   its `Dependencies`, by which `no_op` finds that nothing has changed without making a plan.
2. For a bundle, the fields that each image's key was hashed from. This line grows with the number of variants, so
   only `explain` parses it.

A record is saved last, in one step. A build that is killed leaves the old record, whose digest no longer fits if the
output was replaced. A record that is missing or damaged costs a plan and a write, but no compile.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from cubinet.base import Malformed, Maybe, abbreviate, file_digest, parse_json, record_key, settings, to_json
from cubinet.compiler import Stage
from cubinet.store import SYSTEM_HEADERS_SHAPE, LocalStore, SystemHeaders


class Dependencies(NamedTuple):
    """All that a bundle's build took from the machine. While it is the same, another build would do nothing."""

    request: str  # a digest of what was asked for, and of cubinet's own files
    plan_inputs: object  # from `PlanInputs.record`
    stages: Sequence[Stage]  # the optional stages that any job had
    programs: str  # a digest of the toolchain's programs for those stages
    toolkit: str  # the real folder of the toolkit's headers
    system_headers: Sequence[SystemHeaders]  # each distinct set that the images were compiled with
    headers_by_scan: Sequence[Sequence[int]]  # for each of the plan's scans, indexes into `system_headers`
    image_keys: Sequence[str]
    # A build with nothing to do still reports these.
    image_count: int
    variant_count: int
    warnings: Sequence[str]


class BuildRecord(NamedTuple):
    """What an output was last made from. A wheel's has only the first two fields."""

    inputs: Mapping[str, str]  # by name, all that decides the output's bytes; a long value is given as its digest
    output_digest: str
    shared_store: str = ""  # a digest that stands for the shared store which was given the images, if any was
    dependencies: Dependencies | None = None  # None if they cannot all be checked, as when the plan asked the GPUs
    image_fields: bytes = b""  # the second line, which `explain` encodes and decodes


_DEPENDENCIES_SHAPE = {
    "request": str,
    "plan_inputs": list,
    "stages": [str],
    "programs": str,
    "toolkit": str,
    "system_headers": [SYSTEM_HEADERS_SHAPE],
    "headers_by_scan": [[int]],
    "image_keys": [str],
    "image_count": int,
    "variant_count": int,
    "warnings": [str],
}
_FIRST_LINE_SHAPE = {
    "inputs": {str: str},
    "output_digest": str,
    "shared_store": str,
    "dependencies": Maybe(_DEPENDENCIES_SHAPE),
}


def why_outdated(record: BuildRecord | None, inputs: Mapping[str, str], output: str) -> str | None:
    """Return why the file `output` may not be what `inputs` give, or None if its record shows that it is."""
    if record is None:
        return "no earlier build is on record"
    changed = [name for name in sorted({*inputs, *record.inputs}) if inputs.get(name) != record.inputs.get(name)]
    if changed:
        return f"its {abbreviate(changed, len(changed))} changed"
    if not is_intact(record, output):
        return "it is not the file that the last build wrote"
    return None


def is_intact(record: BuildRecord, output: str) -> bool:
    """Return whether the file `output` still holds the bytes that the recorded build wrote."""
    try:
        return os.path.isfile(output) and file_digest(output) == record.output_digest
    except OSError:
        return False


def save_record(store: LocalStore, output: str, record: BuildRecord) -> None:
    """Replace the record of `output`. A store that cannot take it is no error."""
    first_line: dict[str, object] = {
        "inputs": record.inputs,
        "output_digest": record.output_digest,
        "shared_store": record.shared_store,
    }
    if record.dependencies:
        first_line["dependencies"] = record.dependencies._asdict()
    encoded = to_json(first_line) + b"\n" + record.image_fields
    # One that fills the store by itself would only push the images out, and then be trimmed too.
    if len(encoded) < settings.store_size():
        store.put(_key(output), encoded, quiet=True)


def load_record(store: LocalStore, output: str) -> BuildRecord | None:
    """Return the record of `output`, if the store has one that can be read, and mark it as used."""
    key = _key(output)
    first_line, _, image_fields = (store.get(key) or b"").partition(b"\n")
    try:
        fields = parse_json(first_line, _FIRST_LINE_SHAPE)
    except Malformed:
        return None
    store.touch(key)

    dependencies = None
    values = fields.get("dependencies")
    if values:
        values["system_headers"] = [SystemHeaders.from_json(*headers) for headers in values["system_headers"]]
        dependencies = Dependencies._make(values[name] for name in Dependencies._fields)
    return BuildRecord(fields["inputs"], fields["output_digest"], fields["shared_store"], dependencies, image_fields)


def _key(output: str) -> str:
    return record_key("build record 1", [("output", os.path.realpath(output))])
