"""Checks a user's nvcc options. nvcc runs its steps through a shell, so only plain words may reach it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..base import ArgumentError
from ..model import LENGTH_LIMIT, canonical, tokens

DEFINE_NAME = re.compile(r"[A-Za-z_]\w*(?:\([\w, .]*\))?", re.ASCII)
_QUOTED = r"""(?:"(?:\\.|[^"\\])*"|'[^']*')"""
_PLAIN = re.compile(r"[A-Za-z0-9_=.,+:-]+")

_REFUSALS = {
    "chooses the target; use archs": "arch gpu-architecture code gpu-code gencode generate-code gpu-name",
    "chooses the mode; use --mode, or mode= in SCons": "G device-debug lineinfo generate-line-info",
    "chooses a program; use CUBINET_NVCC or CUBINET_CXX": (
        "ccbin compiler-bindir arbin archiver-binary run run-args noprof dont-use-profile ldir "
        "libdevice-directory target-dir target-directory use-local-env"
    ),
    "chooses the output, which is always the bundle; use -o or KernelBundle's target": (
        "o output-file odir output-directory c compile cuda cubin fatbin ptx optix-ir ltoir E preprocess M MM MD "
        "MMD MF MT MP generate-dependencies generate-nonsystem-dependencies generate-dependencies-with-compile "
        "generate-nonsystem-dependencies-with-compile dependency-output dependency-target-name link lib shared "
        "x time objtemp objdir-as-tempdir clean clean-targets dryrun h help V version code-ls list-gpu-code "
        "arch-ls list-gpu-arch fdevice-syntax-only fdevice-time-trace create"
    ),
    "keeps or shows intermediate steps; use CUBINET_DEBUG=asm,cc": "keep keep-dir save-temps v verbose",
    "picks kernels; list them in the manifest": "e entry entries",
    "needs device linking, which cubinet does not do; #include the code instead": (
        "rdc relocatable-device-code dc device-c dw device-w dlink device-link dlto dlink-time-opt lto r "
        "relocatable-link ewp extensible-whole-program compile-only"
    ),
    "reads a file that no key would cover; #include it from the source, or list its options here": (
        "include pre-include optf options-file"
    ),
    "sets parallelism; use -j": "t threads split-compile split-compile-extended jobserver",
    "passes on options unchecked; use -Xcompiler": (
        "forward-unknown-opts forward-unknown-to-host-compiler forward-unknown-to-host-linker"
    ),
}
_REFUSED = {name: reason for reason, names in _REFUSALS.items() for name in names.split()}
_DEFINE = {"D", "define-macro"}
_UNDEFINE = {"U", "undefine-macro"}
_INCLUDE = {"I", "include-path", "isystem", "system-include"}
_HOST = {"Xcompiler", "compiler-options"}
_TOOLS = {"Xptxas", "ptxas-options", "Xcicc", "Xcudafe", "Xfatbin", "Xnvlink", "Xlinker", "linker-options"}
_VALUED = {*_DEFINE, *_UNDEFINE, *_INCLUDE, *_HOST, *_TOOLS} | set(
    """std O optimize maxrregcount ftz prec-div prec-sqrt fmad default-stream Werror diag-error diag-suppress
    diag-warn dopt Ofc Ofast-compile opt-info optimization-info ftemplate-depth ftemplate-backtrace-limit
    compress-mode frandom-seed jtd jump-table-density brief-diag brief-diagnostics device-stack-protector cudart
    static-global-template-stub device-entity-has-hidden-visibility m machine""".split()  # noqa: SIM905
)
# The host compiler only preprocesses. Its other options can load plugins, run programs or read files.
_HOST_OPTION = re.compile(
    r"-(W(?![apl]$)[\w=+-]+|f(?!plugin|module|dump|opt-info)[\w=+-]+|O\w*|m[\w=.+-]+|w|g\d?|pthread|pedantic)"
)


class Options(NamedTuple):
    """A list of options, sorted by where each goes."""

    words: tuple[str, ...]  # for nvcc, in order
    defines: dict[str, str | None]  # None for -U
    include_dirs: list[str]


def split_options(items: Iterable[str]) -> Iterator[tuple[str, str, list[str]]]:
    """Each option's name, value and words. An item is one option or several, as a shell would split them."""
    stream = _words(items)
    for word in stream:
        if not word.startswith("-"):
            raise ArgumentError(f"'{word}' is no option; join a value to its option with '='")
        name, joined, value = word.lstrip("-").partition("=")
        spelled = [word]
        if short := re.fullmatch("-([DUI]|isystem(?!=))(.+)", word, re.DOTALL):
            name, value = short.groups()
        elif name in _VALUED and not joined:
            spelled.append(value := next(stream, ""))
            if not value:
                raise ArgumentError(f"the option '{word}' needs a value")
        if name in _HOST | _TOOLS:  # nvcc takes spaces or commas between a tool's options
            value, spelled = value.replace(" ", ","), [part.replace(" ", ",") for part in spelled]
        yield name, value, spelled


def parse_options(items: Iterable[str]) -> Options:
    """Raises `ArgumentError` for the first that is refused."""
    found = Options((), {}, [])
    words: list[str] = []
    for name, value, spelled in split_options(items):
        if name in _INCLUDE:
            found.include_dirs.append(value)
        elif name in _DEFINE:
            found.defines.update([parse_define(value)])
        else:
            _check(name, value, spelled)
            if name in _UNDEFINE:
                found.defines[value] = None
            words += spelled
    return found._replace(words=tuple(words))


def parse_define(text: str) -> tuple[str, str]:
    name, assigned, value = text.partition("=")
    if "=" in tokens(value) and re.search(r"[,\s]\s*\w+=", value) and not set("({") & set(value):
        raise ArgumentError(f"'{text}' looks like several defines; give each as an item of its own")
    return define_name(name.strip()), canonical(value) if assigned else "1"


def define_name(name: str) -> str:
    if not DEFINE_NAME.fullmatch(name):
        raise ArgumentError(f"'{name}' is no macro name")
    return name.replace(" ", "")


def _words(items: Iterable[str]) -> Iterator[str]:
    """Quotes group as in a shell, but a define keeps its own: `-DTAG="abc"` is a string."""
    last = ""
    for item in map(str.strip, items):
        if len(item) > LENGTH_LIMIT:
            raise ArgumentError(f"an option is longer than the limit of {LENGTH_LIMIT:,} characters")
        if last.lstrip("-") in _HOST | _TOOLS or (
            re.match(r"-[DI]\S", item) and not re.search(r"\s-[A-Za-z-]", re.sub(_QUOTED, "", item))
        ):
            words = [item]  # one value, define or folder, whose spaces are its own
        else:
            words = re.findall(rf"(?:{_QUOTED}|\S)+", item)
        for word in words:
            is_define = word.startswith("-D") or last.lstrip("-") in _DEFINE
            last = re.sub(r"""='(".*")'$""", r"=\1", word) if is_define else re.sub(_QUOTED, lambda m: m[0][1:-1], word)
            yield last


def _check(name: str, value: str, spelled: list[str]) -> None:
    text = " ".join(spelled)
    if name in _REFUSED and value != "false":
        raise ArgumentError(f"the option '{text}' {_REFUSED[name]}")
    if not all(map(_PLAIN.fullmatch, spelled)) or ".." in text:
        raise ArgumentError(
            f"the option {text!r} may hold only letters, digits and _=.,+:- because nvcc hands it to a shell"
        )
    if name == "std" and value in ("c++03", "c++11"):
        raise ArgumentError(f"the option '{text}' is too old for cubinet's generated code; use c++14 or newer")
    for inner in value.split(",") if name in _HOST | _TOOLS else ():
        inner_name = inner.lstrip("-").partition("=")[0]
        if name in _HOST and not _HOST_OPTION.fullmatch(inner):
            raise ArgumentError(
                f"the option '{text}' is refused: the host compiler only preprocesses, and takes -W, -f, -m and "
                "-O options that run no program; use defines and include_dirs"
            )
        if name in _TOOLS and inner.startswith("-") and inner_name in _REFUSED.keys() - {"v", "verbose"}:
            raise ArgumentError(f"the option '{text}' {_REFUSED[inner_name]}")
