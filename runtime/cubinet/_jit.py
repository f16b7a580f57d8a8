"""`cubinet.jit`: a kernel from source text, through the same stores and compilers as a bundle's misses."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Mapping

from ._kernel import Kernel
from ._lookup import Library
from .base import ArgumentError, ManifestError, debug, settings
from .model import Entry, Variant, canonical, spell

_kernels: dict[tuple[str, bool], Kernel] = {}


def jit(
    text: str,
    function: str,
    template: Iterable[object] | None = None,
    defines: Mapping[str, object] | None = None,
    options: Iterable[str] = (),
    headers: Mapping[str, str] | None = None,
    *,
    specific: bool = False,
) -> Kernel:
    """The kernel `function<template...>` of the CUDA source `text`. `headers` maps include names to text.

    `specific` targets `sm_90a` rather than `sm_90`. It is compiled on first use, and equal calls give the same kernel.
    """
    from .compiler import define_name, parse_options, scan_texts

    debug.configure()
    settings.jit_policy()
    if not isinstance(options, Iterable | None) or not all(
        isinstance(one, Mapping | None) for one in (defines, headers)
    ):
        raise ArgumentError("jit takes options as a list, and defines and headers as dicts")
    words = [options] if isinstance(options, str) else list(options or ())
    texts = dict(headers or {})
    if not all(isinstance(item, str) for item in (text, function, *words, *(defines or ()), *texts, *texts.values())):
        raise ArgumentError("jit takes its source, function, options and headers as str")
    if isinstance(template, str) or not isinstance(template, Iterable | None):
        raise ArgumentError("template must be a list of template arguments")
    for name in texts:
        if posixpath.isabs(name) or posixpath.normpath(name).startswith(".") or "\0" in name:
            raise ArgumentError(f"the header name {name!r} must be a relative path, as in an #include")
    parsed = parse_options(words)
    macros = {define_name(name): spell(value, {}) for name, value in (defines or {}).items()} | parsed.defines
    values = {name: value for name, value in sorted(macros.items()) if value is not None}
    arguments = None if template is None else [spell(value, {}) for value in template]
    try:
        snapshot = scan_texts(text, texts, [os.path.abspath(folder) for folder in parsed.include_dirs])
    except ManifestError as error:
        raise ArgumentError(str(error)) from None
    entry = Entry(
        name=canonical(function),
        function=canonical(function),
        template=None if arguments is None else tuple(f"#{index}" for index in range(len(arguments))),
        defines=tuple(values),
        options=parsed.words,
        signature=None,
        globals=(),
        constants=(),
        snapshot=snapshot.digest,
        specific=bool(specific),
    )
    row = (*(arguments or ()), *values.values())
    [key] = entry.keys([row])
    kernel = Kernel(Variant(entry, row, key), None, Library(None, snapshot, "on", None))
    return _kernels.setdefault((key, entry.specific), kernel)
