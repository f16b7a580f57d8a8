"""`cubinet.jit`: a kernel from source text, through the same stores and compilers as a bundle's misses."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Mapping

from ..base import TYPE_CHECKING, ArgumentError, ManifestError, debug, settings, warn_caller
from ..cxx import canonical
from ..model import Entry, Variant, spell
from .kernel import Kernel
from .lookup import Library

if TYPE_CHECKING:
    from ..compiler import Snapshot

_kernels: dict[tuple[str, bool, tuple[str, ...]], tuple[Kernel, Snapshot]] = {}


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
    from ..compiler import define_name, parse_options, scan_options, scan_texts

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
    parsed = parse_options(options if isinstance(options, str) else words)
    for note in parsed.notes:
        warn_caller(note.text)
    macros = {define_name(name): None if one is None else spell(one, {}) for name, one in (defines or {}).items()}
    values = {name: value for name, value in sorted((macros | parsed.defines).items()) if value is not None}
    arguments = None if template is None else [spell(value, {}) for value in template]
    try:
        folders = [folder._replace(path=os.path.abspath(folder.path)) for folder in parsed.include_dirs]
        forced = [one.within(".", os.path.isfile) for one in parsed.forced]
        snapshot = scan_texts(text, texts, folders, scan_options(forced, parsed.words))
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
        specific=bool(specific) or any(name[-1] in "af" for name in parsed.targets.names()),
    )
    row = (*(arguments or ()), *values.values())
    entry.check_packs(row)
    [key] = entry.keys([row])
    request = (key, entry.specific, snapshot.origin.identity if snapshot.origin else ())
    if request not in _kernels:
        snapshot.pool()
        kernel = Kernel(Variant(entry, row, key), None, Library(None, snapshot, "on", None))
        _kernels.setdefault(request, (kernel, snapshot))
    kernel, first = _kernels[request]
    for compiled in list(first.checked) if folders else ():  # a header may have appeared since
        snapshot.check(*compiled)
    return kernel
