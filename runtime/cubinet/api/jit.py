"""`cubinet.jit`: a kernel or a launcher from source text, through the stores and compilers of a bundle's misses."""

from __future__ import annotations

import os
import posixpath
import sys
from collections.abc import Iterable, Mapping, Set
from typing import TYPE_CHECKING, Any, NamedTuple

from ..base import ArgumentError, ManifestError, debug, settings, suggest, warn_caller
from ..cxx import canonical, template_parameters
from ..model import Entry, Variant, spell
from .kernel import Kernel
from .launcher import Launcher
from .lookup import KernelGroup

if TYPE_CHECKING:
    from ..compiler import Options, Snapshot


class _KeptKernel(NamedTuple):
    """A kernel or a launcher that `jit` has returned, with the sources that it is compiled from."""

    kernel: Kernel | Launcher
    snapshot: Snapshot


class _Declared(NamedTuple):
    """What the text of the sources says of a function."""

    is_launcher: bool
    templates: list[list[str | None]]  # the names of its template parameters, in each of its declarations


# The arguments of `_jit`, as a pickle has them.
_Call = tuple[str, str, str, list[str] | None, dict[str, str], str | list[str], dict[str, str], bool]

# By the digest of the sources, the function and the macros.
_declarations: dict[tuple[str, str, tuple[tuple[str, str], ...]], _Declared] = {}
# By variant key, whether the target is specific, and the include dirs that the sources were read from.
_kernels: dict[tuple[str, bool, tuple[str, ...]], _KeptKernel] = {}


def jit(
    text: str,
    function: str,
    template: Iterable[object] | Mapping[str, object] | None = None,
    defines: Mapping[str, object] | None = None,
    options: Iterable[str] = (),
    headers: Mapping[str, str] | None = None,
    *,
    specific: bool = False,
) -> Any:
    """Return a kernel or a launcher from CUDA source text. It is compiled on its first use, unless the stores have it.

    Args:
        text: The source.
        function: The C++ name of a `__global__` function or a host function in it, with its namespace.
        template: Its template arguments, if it is a template, in order or by name. Each is a str of C++ text, an int,
            a bool or a dtype.
        defines: Macros by name, with values of the same kinds. One whose value is None is left undefined.
        options: nvcc's options, as a list of words or as one str.
        headers: The text of headers that the source includes, by the relative path that it names them with.
        specific: Whether to use all that the GPU's own architecture has, as `sm_90a` does and `sm_90` does not.

    Returns:
        The `Kernel`, or for a host function the `Launcher`. Equal calls give the same object, unless a header in an
        include dir has changed.

    Raises:
        ArgumentError: An argument or an option is wrong.
        CompileError: A header that an earlier compile took from the system has since appeared in an include dir.
            Errors in the source itself are raised when the kernel is first used.
    """
    has_order = not isinstance(options, Mapping | Set)
    if has_order and isinstance(options, Iterable | None) and not isinstance(options, str):
        options = list(options or ())  # it may be an iterator, which can be read only once
    _check_arguments(text, function, template, defines, options, headers)
    words = options if isinstance(options, str) else list(options)
    return _jit(os.curdir, text, function, template, defines or {}, words, dict(headers or {}), bool(specific))


def _jit(
    folder: str,
    text: str,
    function: str,
    template: Iterable[object] | Mapping[str, object] | None,
    defines: Mapping[str, object],
    options: str | list[str],
    headers: dict[str, str],
    specific: bool,
) -> Kernel | Launcher:
    """Do as `jit` does, with checked arguments. Relative paths among the options start from `folder`."""
    from ..compiler import parse_options

    debug.configure()
    settings.jit_policy()  # to refuse a wrong CUBINET_JIT at once, as `open` does
    parsed = parse_options(options, lambda path: os.path.isdir(os.path.join(folder, path)))
    for note in parsed.notes:
        warn_caller(note.text)
    macros = _macros(defines, parsed)
    snapshot = _scan(text, headers, parsed, folder)
    declared = _declared(snapshot, canonical(function), macros)
    if isinstance(template, Mapping):
        template = _in_order(template, function, declared)
    arguments = None if template is None else [spell(value, {}) for value in template]
    variant = _variant(function, arguments, macros, parsed, snapshot, specific, declared.is_launcher)

    request = (variant.key, variant.entry.specific, snapshot.origin.identity if snapshot.origin else ())
    if request not in _kernels:
        kind = Launcher if declared.is_launcher else Kernel
        if parsed.include_dirs or parsed.forced:
            folder = os.path.abspath(folder)
        # Many kernels may have equal headers, and one copy serves. A slice is a plain `str`, as `intern` needs.
        shared_headers = {name: sys.intern(content[:]) for name, content in headers.items()}
        call = (folder, text, function, arguments, macros, options, shared_headers, specific)
        kernel = kind(variant, None, KernelGroup(None, snapshot, "on", None), lambda _: (restore, (call, variant.key)))
        _kernels.setdefault(request, _KeptKernel(kernel, snapshot))  # one for all, if threads race
    kept = _kernels[request]
    if parsed.include_dirs:
        # A header may have appeared there since the kernel was compiled, and hide one that it took from the system.
        for system_headers, toolkit in kept.snapshot.checked:
            snapshot.check(system_headers, toolkit)
    return kept.kernel


def restore(call: _Call, key: str) -> Kernel | Launcher:
    """Make a pickled call again. Users' checkpoints name this function, so it keeps its name and its parameters."""
    kernel = _jit(*call)
    if kernel.key != key:
        warn_caller(f"the headers of {kernel.name} have changed since it was pickled; the present ones will be used")
    return kernel


def _check_arguments(
    text: str,
    function: str,
    template: Iterable[object] | None,
    defines: Mapping[str, object] | None,
    options: Iterable[str],
    headers: Mapping[str, str] | None,
) -> None:
    """Raise `ArgumentError` unless the arguments of `jit` have the types that it declares."""
    are_dicts = isinstance(defines, Mapping | None) and isinstance(headers, Mapping | None)
    if not isinstance(options, str | list) or not are_dicts:
        raise ArgumentError("jit takes options as a list, and defines and headers as dicts")
    headers = headers or {}
    strings = [text, function, *options, *(defines or ()), *headers.keys(), *headers.values()]
    if not all(isinstance(string, str) for string in strings):
        raise ArgumentError("jit takes its source, function, options and headers as str")
    if isinstance(template, str | bytes | Set) or not isinstance(template, Iterable | None):  # a set has no order
        raise ArgumentError("template must be a list of template arguments, or a dict of them by name")
    for name in headers:
        # Each becomes a file in the compiler's folder, and must not lead out of it.
        if posixpath.isabs(name) or posixpath.normpath(name).startswith(".") or "\0" in name:
            raise ArgumentError(f"the header name {name!r} must be a relative path, as in an #include")


def _declared(snapshot: Snapshot, function: str, macros: dict[str, str]) -> _Declared:
    """Read the declarations of `function`, once for all equal calls."""
    from ..compiler import is_host_function

    request = (snapshot.digest, function, tuple(macros.items()))
    if request not in _declarations:
        is_launcher = is_host_function(snapshot, function, macros)
        templates = template_parameters(snapshot.contents().values(), function, is_launcher)
        _declarations[request] = _Declared(is_launcher, templates)
    return _declarations[request]


def _in_order(by_name: Mapping[str, object], function: str, declared: _Declared) -> list[object]:
    """Return template arguments in the order of the declaration. The last ones may be left to their defaults."""
    if not declared.templates:
        raise ArgumentError(f"the source plainly declares no template {function}; pass template= as a list")
    orders = set()
    for names in declared.templates:
        leading = names[: len(by_name)]
        if set(leading) == set(by_name):
            orders.add(tuple(name or "" for name in leading))
    if len(orders) > 1:
        raise ArgumentError(f"the declarations of {function} order these names differently; pass template= as a list")
    if orders:
        return [by_name[name] for name in orders.pop()]
    known = [name for names in declared.templates for name in names if name]
    for name in by_name:
        if name not in known:
            raise ArgumentError(f"{function} has no template parameter {name!r}; {suggest(str(name), known)}")
    skipped = next((name for name in declared.templates[0] if name not in by_name), None)
    missing = f"'{skipped}'" if skipped else "an earlier parameter"
    raise ArgumentError(f"template= lacks {missing}; C++ can leave out only the last template arguments of {function}")


def _macros(defines: Mapping[str, object], options: Options) -> dict[str, str]:
    """Return the macros that are defined, as C++ text and sorted by name. The options' -D and -U override them."""
    from ..compiler import define_name

    macros: dict[str, str | None] = {}
    for name, value in defines.items():
        name = define_name(name)
        macros[name] = None if value is None else spell(value, {})
    macros.update(options.defines)
    return {name: value for name, value in sorted(macros.items()) if value is not None}


def _scan(text: str, headers: dict[str, str], options: Options, folder: str) -> Snapshot:
    """Return the snapshot of `text`, with all that it includes from `headers` and from the options' include dirs."""
    from ..compiler import ScanOptions, scan_texts

    try:
        include_dirs = []
        for include_dir in options.include_dirs:
            include_dirs.append(include_dir._replace(path=os.path.abspath(os.path.join(folder, include_dir.path))))
        forced = [header.within(folder, os.path.isfile) for header in options.forced]
        return scan_texts(text, headers, include_dirs, ScanOptions(forced=tuple(forced)))
    except ManifestError as error:  # there is no manifest here, so the call is at fault
        raise ArgumentError(str(error)) from None


def _variant(
    function: str,
    arguments: list[str] | None,
    macros: dict[str, str],
    options: Options,
    snapshot: Snapshot,
    specific: bool,
    is_launcher: bool,
) -> Variant:
    """Return the variant that a manifest would list for this kernel. `arguments` is None if it is no template."""
    template = None
    if arguments is not None:
        template = tuple(f"#{index}" for index in range(len(arguments)))  # the caller gave them no names
    names_specific_target = any(target.endswith(("a", "f")) for target in options.targets.names())
    entry = Entry(
        name=canonical(function),
        function=canonical(function),
        template=template,
        defines=tuple(macros),
        options=options.words,
        signature=None,
        globals=(),
        constants=(),
        snapshot=snapshot.digest,
        specific=bool(specific) or names_specific_target,
        launcher=is_launcher,
    )
    values = (*(arguments or ()), *macros.values())
    entry.check_packs(values)
    [key] = entry.keys([values])
    return Variant(entry, values, key)
