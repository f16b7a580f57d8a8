"""State: the variables that a project's functions use, and when two copies of one would show.

An image's table has a `state` for each function. That maps the name of each variable that it uses to one of the four
uses here. Functions share a variable only if their variants have the same `Variant.scope`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from .entry import UNDEFINED, Variant

WRITES = "writes"  # the function may write it
READS = "reads"  # it only reads it, and another function of its image writes it
SET = "set"  # no code of its image writes it, but it is listed under `globals`
FIXED = "fixed"  # nothing in its image writes it

HOST = "host: "  # before the name of a variable in host code


def copies_can_differ(uses: Collection[str]) -> bool:
    """Return whether images with these uses of a variable could each have another value. `set_global` reaches all."""
    return WRITES in uses or READS in uses or (SET in uses and FIXED in uses)


def jit_may_copy(variable: str, entries: Collection[str]) -> bool:
    """Return whether a JIT's image may have its own copy of a variable that the entries with these names use."""
    is_static_of_a_function = ")::" in variable or ") const::" in variable
    return is_static_of_a_function or len(entries) == 1


def row_to_add(variant: Variant, arch: str) -> str:
    """Return the advice that has `variant` prebuilt for `arch`."""
    if not variant.entry.archs:  # it is from `cubinet.jit`
        return "list the functions in one manifest, and build a bundle"
    params = variant.entry.params(variant.values)
    if not params:
        return f"add {arch} to the 'archs' of {variant.entry.name}"
    row = ", ".join(f"{name}: {'null' if value == UNDEFINED else value}" for name, value in params.items())
    return f"add the row {{{row}}} to {variant.entry.name}, with a target such as {arch}"


def connected(sets: Iterable[Collection[str]]) -> list[frozenset[str]]:
    """Return the unions of the sets that overlap, directly or through others."""
    union_of: dict[str, set[str]] = {}
    for members in sets:
        overlapping = {id(union_of[member]): union_of[member] for member in members if member in union_of}
        largest = max(overlapping.values(), key=len, default=set())
        joining = set(members).union(*(other for other in overlapping.values() if other is not largest))
        largest.update(joining)
        union_of.update(dict.fromkeys(joining, largest))
    unions = {id(union): union for union in union_of.values()}
    return sorted(map(frozenset, unions.values()), key=min)
