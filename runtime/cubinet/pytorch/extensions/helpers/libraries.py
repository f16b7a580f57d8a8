"""Helpers that register a library's operators with `torch.library`.

An operator's name is "space::name" or "space::name.overload". A *signature* is a C++ function's, written as a schema
without a name.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable

import torch
from torch.library import Library

from ..callees import reads_only

# The name and the signature of each kernel that came before its operator's schema.
_unchecked: weakref.WeakKeyDictionary[Library, list[tuple[str, str]]] = weakref.WeakKeyDictionary()
# For a PyTorch that lacks a tag, the nearest that it has. It would do nothing with the other tags that it lacks.
_OLDER_TAGS = {"needs_exact_strides": "needs_fixed_stride_order"}


def new_library(kind: str, space: str, key: str) -> Library:
    """Return a library, whose registrations last as long as it does."""
    return Library(space, kind, key)


def qualified_name(library: Library, name: str) -> str:
    """Return an operator's name with its namespace."""
    space, _, short_name = name.strip().rpartition("::")
    if space and space != library.ns:
        raise RuntimeError(f"the operator {name} cannot be registered in a block for the namespace {library.ns}")
    return f"{library.ns}::{short_name}"


def define(library: Library, schema: str, is_conservative: bool, tag_names: list[str]) -> None:
    """Define an operator, and check the kernels that came before it."""
    written_name, bracket, rest = schema.partition("(")
    name = qualified_name(library, written_name)
    known_names = [tag if hasattr(torch.Tag, tag) else _OLDER_TAGS.get(tag) for tag in tag_names]
    tags = tuple(getattr(torch.Tag, tag) for tag in known_names if tag)
    library.define(name.partition("::")[2] + bracket + rest, "CONSERVATIVE" if is_conservative else "", tags=tags)
    for kernels in list(_unchecked.values()):
        for kernel_name, signature in kernels:
            if kernel_name == name:
                check_signature(name, signature)


def implement(library: Library, name: str, key: str, kernel: Callable[..., object] | None, signature: str) -> None:
    """Register a kernel, or with None a fallthrough. An empty key means the library's, or else every key."""
    if key and library.dispatch_key not in ("", key):
        raise RuntimeError(f"a kernel of {name} for {key} cannot be registered in a block for {library.dispatch_key}")
    if kernel and is_defined(name):
        check_signature(name, signature)
    elif kernel:
        _unchecked.setdefault(library, []).append((name, signature))
    key = key or library.dispatch_key or "CompositeImplicitAutograd"
    # `Library.impl` refuses what C++ may do, and would keep the project's Python from overriding this kernel.
    assert library.m is not None
    library.m.impl(name, key, kernel or torch.library.fallthrough_kernel)


def _schema_of(name: str) -> torch.FunctionSchema:
    packet, _, overload = name.partition(".")
    return torch._C._dispatch_find_schema_or_throw(packet, overload).schema()


@reads_only
def is_defined(name: str) -> bool:
    """Return whether an operator has a schema."""
    try:
        _schema_of(name)
    except RuntimeError:
        return False
    return True


@reads_only
def check_signature(name: str, signature: str) -> None:
    """Raise unless a C++ function fits an operator."""
    schema = _schema_of(name)
    if _types_in(schema) != _types_in(torch._C.parse_schema(name + signature)):
        raise RuntimeError(
            "Inferred operator schema for a C++ kernel function doesn't match the expected function schema.\n"
            f"  operator: {name}\n  expected schema: {schema}\n  inferred schema: {signature}"
        )


def _types_in(schema: torch.FunctionSchema) -> list[list[str]]:
    """Return the types of a schema's arguments and of its results, as C++ sees them: enums and SymInt are integers."""
    return [
        [
            str(item.type).replace("SymInt", "int").replace("SymBool", "bool").replace("SymFloat", "float")
            for item in part
        ]
        for part in (schema.arguments, schema.returns)
    ]


def parameters_of(name: str, signature: str) -> list[tuple[str, object]]:
    """Return the name and the default of each of a kernel's parameters. Raise if it does not fit its operator."""
    check_signature(name, signature)
    return [(argument.name, argument.default_value) for argument in _schema_of(name).arguments]


@reads_only
def set_excluded(key_name: str, excluded: bool) -> bool:
    """Have this thread's operators skip a dispatch key, or not. Return whether they did."""
    key = torch._C._dispatch_key_parse(key_name)
    before: bool = torch._C._dispatch_tls_is_dispatch_key_excluded(key)
    torch._C._dispatch_tls_set_dispatch_key_excluded(key, excluded)
    return before
