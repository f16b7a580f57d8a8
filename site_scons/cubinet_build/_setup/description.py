"""An extension as a script describes it to PyTorch's builder, and the manifest entry that means the same."""

from __future__ import annotations

import glob
import importlib
import os
import re
import shlex
import sysconfig
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from cubinet.base import ArgumentError, abbreviate

from .toolkit import BUILDER, TORCH_HEADERS, cuda_home

_NO_CONVERSIONS = ("HALF_OPERATORS", "HALF_CONVERSIONS", "BFLOAT16_CONVERSIONS", "HALF2_OPERATORS")
BUILDER_NVCC_FLAGS = (*(f"-D__CUDA_NO_{name}__" for name in _NO_CONVERSIONS), "--expt-relaxed-constexpr")

_HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".inl")  # scripts list them so that a source distribution has them
_CUDA_SUFFIXES = (".cu", ".cuh")

# The options that are taken apart here. Their value is the next word, or follows an `=`.
_TARGET_OPTIONS = ("-gencode", "--generate-code", "-arch", "--gpu-architecture", "-code", "--gpu-code")
_PATH_OPTIONS = ("-I", "--include-path", "-isystem", "--system-include", "-iquote", "-idirafter")
_FILE_OPTIONS = ("-include", "--pre-include")
_LINK_OPTIONS = ("-l", "-L", "-Xlinker")
_PASSING_OPTIONS = ("-Xcompiler", "--compiler-options", "-Xptxas", "--ptxas-options", "-Xfatbin", "-Xcudafe")
_WITH_VALUE = (*_TARGET_OPTIONS, *_PATH_OPTIONS, *_FILE_OPTIONS, *_LINK_OPTIONS, *_PASSING_OPTIONS, "-D", "-std")
_JOINED = re.compile(r"(-[IDlL]|-isystem)(.+)", re.DOTALL)
_BEFORE_OPTION = re.compile(r"\s+(?=-)")

# These choose among the binary interfaces of Python, PyTorch and pybind11, and an extension uses none of those.
_ABI_MACRO = re.compile(r"(_GLIBCXX_USE_CXX11_ABI|Py_LIMITED_API|PYBIND11_(COMPILER_TYPE|STDLIB|BUILD_ABI))(=.*)?")
_OLD_STANDARD = re.compile(r"(?<=\+\+)(98|03|0x|11|14|1y)$")  # the headers need C++17, as PyTorch's do
_TERMINAL_OPTION = re.compile(r"-f(no-)?(diagnostics-color|color-diagnostics)(=\w+)?")
_REPLACED_HEADERS = re.compile(r".*/(site|dist)-packages/(torch|pybind11)/include(/.*)?")

# What cubinet stands in for, what every library is linked with, and NVIDIA's libraries. Many scripts name those last
# ones and call nothing in them. A source that does call one fails to build, with the name of what it needs.
_NEEDLESS_LIBRARY = re.compile(
    r"torch\w*|c10\w*|caffe2\w*|shm|python[\d.]*|cuda|cudart(_static)?|cudadevrt|culibos"
    r"|c|m|dl|rt|pthread|stdc\+\+(fs)?|gcc(_s)?|gomp"
    r"|(cublas(Lt)?|cusparse|cusolver|curand|cufft|cudnn|nvrtc|nvToolsExt)(_static)?"
)
_LIBRARY_FILE = re.compile(r"(?:.*/|:)?lib([^/]+?)\.(?:a|so[.\d]*)")  # /usr/lib/libm.so.6, or the value in -l:libm.a
# Where libraries are looked for, what is stripped, and options that only repeat the compiler's.
_NEEDLESS_LINK_OPTION = re.compile(
    r"-(L.*|R.*|s|g\d?|O\w?|shared|pthread|rdynamic|f(PIC|openmp|lto.*|no-lto|use-ld=.*|visibility.*)|std=.*|m.*"
    r"|static-lib(gcc|stdc\+\+)|rpath(-link)?(=.*)?|z.*|B(symbolic.*|static|dynamic)|S|x"
    r"|-(no-)?(as-needed|undefined|relax)|-strip-\w+|-gc-sections|-(en|dis)able-new-dtags|-(start|end)-group"
    r"|-rpath(=.*)?|-exclude-libs.*|-build-id.*|-allow-shlib-undefined)"
)
_LINKER_OPTIONS_WITH_VALUE = ("-L", "-R", "-rpath", "--rpath", "-rpath-link", "-z", "--exclude-libs")


class Description(NamedTuple):
    """One extension. Its paths start from the current folder."""

    name: str
    sources: Sequence[str]
    include_dirs: Sequence[str]
    defines: Mapping[str, str]
    nvcc_flags: Sequence[str]
    cxx_flags: Sequence[str]
    link_flags: Sequence[str]  # with `-lNAME` for each library, and the path of each object

    @property
    def has_cuda(self) -> bool:
        """Whether any source is for nvcc."""
        return any(source.endswith(_CUDA_SUFFIXES) for source in self.sources)

    def manifest_entry(self) -> dict[str, object]:
        """Return the extension's keys in a manifest, but for `archs`. Raise `ArgumentError`."""
        self._check_linking()
        # Most scripts list a folder, in an order that differs from one disk to the next.
        sources = sorted({os.path.abspath(path) for path in self.sources if not path.endswith(_HEADER_SUFFIXES)})
        if not sources:
            raise ArgumentError("it has no sources")
        missing = [os.path.relpath(path) for path in sources if not os.path.isfile(path)]
        if missing:
            raise ArgumentError(f"there is no source file {abbreviate(missing)}")
        folders = [os.path.abspath(folder) for folder in self.include_dirs if _is_wanted_folder(folder)]
        entry: dict[str, object] = {
            "sources": [glob.escape(path) for path in sources],
            "include_dirs": list(dict.fromkeys(folders)),
            "defines": {name: text for name, text in self.defines.items() if not _ABI_MACRO.fullmatch(name)},
            "options": list(_compile_flags([*_changes_to_common_flags(), *self.nvcc_flags])) if self.has_cuda else [],
            "cxx_options": list(_compile_flags(self.cxx_flags)),
        }
        return {key: value for key, value in entry.items() if value}

    def _check_linking(self) -> None:
        """Raise `ArgumentError` if the script asks the linker for something that would matter."""
        refused = list(_refused_link_flags(self.link_flags))
        if refused:
            raise ArgumentError(
                f"it is linked with {abbreviate(refused, 16)}, but cubinet links only the extension's own sources; "
                "add a library's sources to the extension, or build it with PyTorch"
            )


def target_flags(nvcc_flags: Iterable[str]) -> list[str]:
    """Return those of nvcc's flags that name targets."""
    return [f"{name}={value}" for name, value in _options(nvcc_flags) if name in _TARGET_OPTIONS]


def _changes_to_common_flags() -> list[str]:
    """Return the flags that turn those which every build adds into `COMMON_NVCC_FLAGS` as it is now."""
    wanted = importlib.import_module(BUILDER).COMMON_NVCC_FLAGS
    removed = [flag for flag in BUILDER_NVCC_FLAGS if flag not in wanted and flag.startswith("-D")]
    added = [flag for flag in wanted if flag not in BUILDER_NVCC_FLAGS]
    return [*(flag.replace("-D", "-U", 1) for flag in removed), *added]


def _options(flags: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield the name and the value of each option that is taken apart here, and any other word with no value."""
    words = deque(flag.strip() for flag in flags if flag.strip())
    while words:
        word, *others = _split_after_first_option(words.popleft())
        words.extendleft(others)
        name, *rest = re.split(r"[= ]", word, maxsplit=1)
        joined = _JOINED.fullmatch(word)
        if name == "--std":
            name = "-std"
        if name in _WITH_VALUE and rest:
            yield name, rest[0].strip()
        elif name in _WITH_VALUE:
            yield name, words.popleft() if words else ""
        elif joined and not word.startswith(("-lineinfo", "-lto", "-ldir", "-link")):
            yield joined[1], joined[2]
        else:
            yield word, ""


def _split_after_first_option(flag: str) -> list[str]:
    """Cut a flag such as `-arch=sm_80 -O3` in two, unless the dash may be part of a value."""
    if flag.startswith(("-D", *_PASSING_OPTIONS)) or os.path.isdir(_JOINED.sub(r"\2", flag)):
        return [flag]
    return _BEFORE_OPTION.split(flag, maxsplit=1)


def _compile_flags(flags: Iterable[str]) -> Iterator[str]:
    """Yield the flags that mean something in a manifest, with absolute paths."""
    for name, value in _options(flags):
        if name in (*_TARGET_OPTIONS, *_LINK_OPTIONS) or _TERMINAL_OPTION.fullmatch(name):
            continue
        if name in _PATH_OPTIONS:
            if _is_wanted_folder(value):
                yield name
                yield _quoted_path(value)
            elif not os.path.isdir(value) and re.search("[,\"']", value):  # a list of folders, or one in quotes
                yield name
                yield value
        elif name in _FILE_OPTIONS:
            yield "-include"
            yield _quoted_path(value) if os.path.isfile(value) else value
        elif name == "-D":
            if not _ABI_MACRO.fullmatch(value):
                yield name + value
        elif name == "-std":
            yield "-std=" + _OLD_STANDARD.sub("17", value)
        else:
            yield name
            if value:
                yield value


def _quoted_path(path: str) -> str:
    """Return `path` as an option's value, absolute. nvcc splits values at commas outside double quotes."""
    path = os.path.abspath(path)
    return shlex.quote(f'"{path}"' if "," in path else path)


def _is_wanted_folder(folder: str) -> bool:
    """Tell whether an include folder exists, and has other headers than those that cubinet replaces or adds itself."""
    path = os.path.realpath(folder)
    if not os.path.isdir(path) or _REPLACED_HEADERS.fullmatch(path):
        return False
    provided = [TORCH_HEADERS, sysconfig.get_path("include"), sysconfig.get_path("platinclude")]
    home = cuda_home()
    if home:
        provided += [os.path.join(home, "include"), os.path.join(home, "include", "cccl")]
    return path not in map(os.path.realpath, provided)


def _refused_link_flags(flags: Iterable[str]) -> Iterator[str]:
    """Yield the libraries, objects and options among a linker's flags that cannot be left out."""
    words: list[str] = []
    for flag in flags:
        if flag.startswith("-Wl,"):
            words += flag.split(",")[1:]
        elif flag and flag != "-Xlinker":
            words.append(flag)
    remaining = iter(words)
    for word in remaining:
        if word in _LINKER_OPTIONS_WITH_VALUE:
            next(remaining, "")
            continue
        if word == "-l":
            word += next(remaining, "")
        file = _LIBRARY_FILE.fullmatch(word.removeprefix("-l"))
        if _NEEDLESS_LINK_OPTION.fullmatch(word):
            continue
        if not _NEEDLESS_LIBRARY.fullmatch(file[1] if file else word.removeprefix("-l")):
            yield word
