"""Finds the headers that a project's `__has_include` lines ask about, where a macro gives the name.

The preprocessor does not say what it looked for in vain, and any macro may go into a name: the toolkit's, or
`__CUDA_ARCH__`. So it is asked for every definition, and then to expand each such condition as plain text.
"""

from __future__ import annotations

import os

from ...base import regex
from ...model import Arch
from ..job import Job
from ..probes.unit import UNIT, linked_units
from ..sources.includes import ComputedQueries, Include, computed_queries
from ..toolchain import Workspace, gencode, preprocess
from .front_end import source_options

_EXPANSIONS = "cubinet_queries.h"
_DEFINITION = regex.lazy(rb"(?m)^#(define|undef) (\w+).*\n")
_HAS_INCLUDE = regex.lazy(rb"\b__has_include(?:_next)?\b")
_ASKED = regex.lazy(r'cubinet_asks\s*(?:"([^"\n]+)"|<([^>\n]+)>)')
# A macro in place of `__has_include`, so that its argument is expanded.
_SHOW_QUERY = b"#undef cubinet_query\n#define cubinet_query(...) cubinet_asks __VA_ARGS__\n"


def queries_of(job: Job) -> ComputedQueries:
    """Return the conditions of a job's sources in which a macro gives the name of a query."""
    return computed_queries([*job.snapshot.contents().values(), job.prelude().encode("utf-8", "surrogateescape")])


def asked_headers(work: Workspace, job: Job, virtual: Arch) -> list[Include]:
    """Return the queries whose names macros give, in a job whose sources are in the work folder. Few jobs have any."""
    queries = queries_of(job)
    if not queries.conditions:
        return []
    arguments = ["-ptx", "--keep", "-gencode", gencode(virtual), *source_options(job, job.compile_options)]
    work.preprocessed()  # deletes what earlier steps have left
    asked = set()
    for unit in UNIT, *linked_units(job.device_files):
        preprocess(work, *arguments, "-Xcompiler", "-dD", unit)
        for text in work.preprocessed():
            (work.folder / _EXPANSIONS).write_bytes(_expansions_text(text, queries))
            # A condition from a branch that was skipped may not expand, but the others still do.
            command = [work.toolchain.host, "-E", "-P", "-w", "-undef", "-x", "c++", _EXPANSIONS]
            _, output = work.runner.run(command, str(work.folder), work.toolchain.environment)
            asked.update(_ASKED.findall(output))
    names = [(quoted or angled.replace(" ", ""), bool(quoted)) for quoted, angled in sorted(asked)]
    return [Include(name, is_quoted, is_query=True) for name, is_quoted in names]


def _expansions_text(preprocessed: bytes, queries: ComputedQueries) -> bytes:
    """Return a unit's definitions, with the conditions after them, and before each change to a macro that they use."""
    conditions = _SHOW_QUERY + b"".join(os.fsencode(condition) + b"\n" for condition in queries.conditions)
    used = set(map(os.fsencode, queries.words))
    parts = []
    for directive in _DEFINITION.finditer(preprocessed):
        if directive[1] == b"undef" and directive[2] in used:
            parts.append(conditions)
        parts.append(directive[0])
    return _HAS_INCLUDE.sub(b"cubinet_query", b"".join([*parts, conditions]))
