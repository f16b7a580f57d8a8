"""Reads a manifest's `extensions`. Each becomes an entry for its library, and one for each of its sources."""

from __future__ import annotations

import keyword
import os
import shlex
from collections import Counter
from typing import NamedTuple

from cubinet.base import regex, show_path
from cubinet.compiler import OWN_HEADERS, IncludeDir, ScanOptions, compile_options
from cubinet.model import Entry

from .basis import PlanInputs, ScanInputs
from .nodes import Node, items_of
from .paths import ManifestPaths
from .shared_keys import SharedKeyReader, SharedSettings
from .values import ListedValues

EXTENSION_KEYS = ("sources", "options", "cxx_options", "include_dirs", "defines", "headers", "archs", "budget")

_SUFFIXES = (".cu", ".cpp", ".cc", ".cxx", ".c")
_STANDARD = "-std=c++17"
# Every first build compiles the library. This takes a quarter less time than -O2, and a call is about as fast.
_SUPPORT_OPTIONS = (_STANDARD, "-Xcompiler=-O1")

# What PyTorch's builder adds for a .cu file.
_CUDA_DEFINES = (
    *("__CUDA_NO_HALF_OPERATORS__", "__CUDA_NO_HALF_CONVERSIONS__"),
    *("__CUDA_NO_HALF2_OPERATORS__", "__CUDA_NO_BFLOAT16_CONVERSIONS__"),
)
_RELAXED_CONSTEXPR = "--expt-relaxed-constexpr"

_ABI_MACRO = "_GLIBCXX_USE_CXX11_ABI"  # the library links no PyTorch, and its own parts must agree
# An include dir that has one of these is PyTorch's, pybind11's or Python's, for which cubinet's headers stand in.
_REPLACED_HEADERS = ("torch/extension.h", "torch/all.h", "TH/TH.h", "THC/THCAtomics.cuh", "pybind11/cast.h", "Python.h")

_ANY_STANDARD = regex.lazy(r"(?:^|[=,])--?std(?:=|$)")
_OLD_STANDARD = regex.lazy(r"\b(c|gnu)\+\+(?:03|11|14)\b")
_HOST_OPTION = regex.lazy(r"-(?:[WOfm]|std=gnu)")  # nvcc has options of its own that start alike
_DEFINE_WITH_COMMAS = regex.lazy(r"(-D)?\w+=[\w.=]+(,[\w.=]+)+")  # one define for g++, and several for nvcc
_OPENMP = regex.lazy(r"-fopenmp(?:=\w+)?")


class ExtensionPart(NamedTuple):
    """An entry of an extension, before its source is scanned."""

    entry: Entry
    scan_inputs: ScanInputs


class ExtensionReader:
    """Reads the extensions of one manifest. Its methods raise `ManifestError`, and add their warnings to `notes`."""

    def __init__(
        self, basis: PlanInputs, paths: ManifestPaths, notes: list[str], shared: SharedKeyReader, top: SharedSettings
    ) -> None:
        self._basis = basis
        self._paths = paths
        self._notes = notes
        self._shared = shared
        self._top = top

    def read(self, key: Node, fields: dict[str, Node], budget: dict[str, int]) -> list[ExtensionPart]:
        """Return the entries of the extension that has the name at `key`."""
        name = key.value
        if not all(word.isidentifier() and not keyword.iskeyword(word) for word in name.split(".")):
            raise key.error(f"{name!r} cannot name an extension; give the name that imports it, such as my_package._C")
        sources = self._sources(key, fields)
        cuda = self._cuda_settings(name, fields)
        cxx = self._cxx_settings(name, fields)

        options_name_targets = cuda.option_targets_node is not self._top.option_targets_node
        own_archs = "archs" in fields or (cuda.archs is None and options_name_targets)
        archs = self._shared.targets(cuda, own_archs)

        parts = [_library_part(name)]
        for unit, path in _unit_names(sources).items():
            part = self._source_part(key, unit, path, cuda if unit.endswith(".cu") else cxx)
            if not part.entry.is_for_host:
                part = part._replace(entry=part.entry._replace(own_archs=own_archs, budget=budget).targeting(archs))
            parts.append(part)
        return parts

    def _sources(self, key: Node, fields: dict[str, Node]) -> list[str]:
        """Return the files that `sources` names or matches, each once."""
        by_real_path = {}
        for item in items_of(fields, "sources"):
            for path in self._paths.sources(item):
                if not path.endswith(_SUFFIXES):
                    raise item.error(f"{show_path(path)} cannot be compiled; sources end in {', '.join(_SUFFIXES)}")
                by_real_path[self._basis.real(path)] = path
        if not by_real_path:
            raise key.error(f"the extension {key.value} needs 'sources'")
        return list(by_real_path.values())

    def _cuda_settings(self, name: str, fields: dict[str, Node]) -> SharedSettings:
        """Return the settings for .cu files. The builder's defines come first, so that a project's -U undoes them."""
        defines = (*_builder_defines(name), *(_define(macro, "1") for macro in _CUDA_DEFINES), *self._top.defines)
        settings = self._shared.read(fields, self._top._replace(defines=defines))
        if compile_options(settings.options).links:
            raise fields.get("options", fields["sources"]).error(
                f"{name} asks for -rdc or -dlto, but each source of an extension has device code of its own; "
                "remove that option, and move the device functions and variables that files share into headers"
            )
        if not any(word.endswith(_RELAXED_CONSTEXPR[1:]) for word in settings.options):
            settings = settings._replace(options=(*settings.options, _RELAXED_CONSTEXPR))
        return settings

    def _cxx_settings(self, name: str, fields: dict[str, Node]) -> SharedSettings:
        """Return the settings for other files, which have `cxx_options` in place of all of nvcc's options."""
        own_fields = {key: node for key, node in fields.items() if key in ("include_dirs", "defines", "headers")}
        if "cxx_options" in fields:
            own_fields["options"] = _as_nvcc_options(fields["cxx_options"])
            self._shared.parse_options_at([own_fields["options"]])
        top = self._top._replace(options=(), defines=(*_builder_defines(name), *self._top.defines))
        return self._shared.read(own_fields, top)

    def _source_part(self, key: Node, unit: str, path: str, settings: SharedSettings) -> ExtensionPart:
        """Return the entry of one source, as yet without targets."""
        defines = {}
        for macro, listed in sorted(dict(settings.defines).items()):
            if listed is None or macro == _ABI_MACRO:
                continue
            if len(listed.values) != 1:
                raise key.error(f"an extension has no variants, so give the define {macro} one value")
            defines[macro] = listed.values[0]

        options = self._without_openmp(key, settings.options)
        if not unit.endswith(".c"):
            options = _with_standard(options)
        entry = Entry(f"{key.value}:{unit}", unit, None, tuple(defines), options, None, (), (), "")
        include_dirs = (*filter(self._is_needed, settings.include_dirs), OWN_HEADERS)
        macros = "".join(f"#define {macro} {value}\n" for macro, value in defines.items())
        scan_inputs = ScanInputs(path, include_dirs, settings.headers, ScanOptions(settings.forced), macros)
        return ExtensionPart(entry._replace(extension=key.value, defaults=defines), scan_inputs)

    def _is_needed(self, folder: IncludeDir) -> bool:
        return not any(self._basis.locate(os.path.join(folder.path, name)) for name in _REPLACED_HEADERS)

    def _without_openmp(self, key: Node, options: tuple[str, ...]) -> tuple[str, ...]:
        """Return `options` with OpenMP's threads turned off, since no library can be linked for them."""
        if not any(map(_OPENMP.search, options)):
            return options
        self._notes.append(f"{key.place}: {key.value} is built without OpenMP, so its parallel loops use one thread")
        return (*options, "-Xcompiler=-fno-openmp")


def _library_part(name: str) -> ExtensionPart:
    """Return the entry of an extension's library. Its sources are cubinet's own, which must go with the headers."""
    from cubinet.compiler import support_sources  # which a build of kernels need not import

    first, *others = support_sources()
    entry = Entry(name, name, None, (), _SUPPORT_OPTIONS, None, (), (), "", extension=name)
    return ExtensionPart(entry, ScanInputs(first, (OWN_HEADERS,), (), ScanOptions(linked=tuple(others))))


def _builder_defines(name: str) -> tuple[tuple[str, ListedValues], ...]:
    """Return what PyTorch's builder defines for every file."""
    return _define("TORCH_EXTENSION_NAME", name.rpartition(".")[2]), _define("TORCH_API_INCLUDE_EXTENSION_H", "1")


def _define(macro: str, value: str) -> tuple[str, ListedValues]:
    return macro, ListedValues([value], is_default=True)


def _as_nvcc_options(node: Node) -> Node:
    """Return `cxx_options` as nvcc would be given them."""
    if isinstance(node.value, str):
        try:
            words = shlex.split(node.value)
        except ValueError as error:
            raise node.error(f"cannot split cxx_options: {error}") from None
    else:
        words = [item.text("an option") for item in node.items()]
    words = [word.replace(",", "\\,") if _DEFINE_WITH_COMMAS.fullmatch(word) else word for word in words]
    passed_on = [f"-Xcompiler={word}" if _HOST_OPTION.match(word) else word for word in words]
    return Node(node.file, node.line, [Node(node.file, node.line, word) for word in passed_on])


def _with_standard(options: tuple[str, ...]) -> tuple[str, ...]:
    """Return `options` with a C++ standard that cubinet's headers can be compiled under."""
    if not any(map(_ANY_STANDARD.search, options)):
        return (*options, _STANDARD)
    return tuple(_OLD_STANDARD.sub(r"\1++17", word) for word in options)


def _unit_names(paths: list[str]) -> dict[str, str]:
    """Return each path by the shortest ending that no other has, so that no key says where the project is."""
    named: dict[str, str] = {}
    unnamed = [os.path.normpath(path).split(os.sep) for path in paths]
    original = dict(zip(map(tuple, unnamed), paths, strict=True))
    length = 1
    while original:
        counts = Counter(parts[-length:] for parts in original)
        for parts in list(original):
            if counts[parts[-length:]] == 1:
                named["/".join(parts[-length:])] = original.pop(parts)
        length += 1
    return dict(sorted(named.items()))
