"""Finds the programs, libraries and sources that only host code depends on, so that its keys can cover them.

A build with nothing to do needs these too, so this module imports none of the stages.
"""

from __future__ import annotations

import functools
import os
import re
import shutil
from pathlib import Path

from ...base import ToolchainError, record_key
from ...store import LocalStore, Memo, WatchedFiles
from ..toolchain import Runner, Toolchain
from .flags import ALL_OPTIONS

_RUNTIME_SOURCES = Path(__file__).with_name("runtime")
_BINUTILS = ("as", "ld.bfd")
_LINKER_INPUTS = (
    *("crti.o", "crtn.o", "crtbeginS.o", "crtendS.o"),
    *("libgcc.a", "libc_nonshared.a", "libc.so.6", "libm.so.6", "libstdc++.so"),
)
_NVCC_FOLDER = re.compile(r"(?m)^#\$ _HERE_=(.*)$")  # in what `nvcc --dryrun` prints


@functools.cache
def runtime_sources() -> dict[str, str]:
    """Return the text of each of the runtime's files, in the order of their names."""
    paths = [path for path in _RUNTIME_SOURCES.rglob("*") if path.suffix in (".h", ".cpp", ".inc", ".ld")]
    texts = {path.relative_to(_RUNTIME_SOURCES).as_posix(): path.read_text("utf-8") for path in paths}
    return dict(sorted(texts.items()))


@functools.cache
def runtime_digest() -> str:
    """Return a key for the runtime's sources, and the options that host code is built with."""
    return record_key("host runtime 1", [("options", ALL_OPTIONS), *runtime_sources().items()])


def host_programs(toolchain: Toolchain, store: LocalStore) -> list[str]:
    """Return the paths of cudafe++, the assembler, the linker, and what that links in.

    Asking takes a dozen processes, so the answer is kept for as long as the compilers and the search path are the same.
    """
    places = [("program", path) for path in (toolchain.nvcc, toolchain.host, toolchain.environment["PATH"])]
    memo: Memo[list[str]] = Memo(store, "host programs", [*toolchain.fields, *places], shape=[str])
    programs = memo.recall()
    if programs is None:
        programs = _ask_for_programs(toolchain)
        memo.keep(programs, WatchedFiles(programs))
    return programs


def _ask_for_programs(toolchain: Toolchain) -> list[str]:
    """Ask nvcc and the host compiler where those files are."""
    with toolchain.workspace() as folder:
        steps = _output(toolchain, folder, [*toolchain.command, "--dryrun", "-c", "probe.cu"])
        names = [os.path.join(toolchain.resolve(path), "cudafe++") for path in _NVCC_FOLDER.findall(steps)[-1:]]
        names += [_locate(toolchain, folder, "prog", name) for name in _BINUTILS]
        inputs = [_locate(toolchain, folder, "file", name) for name in _LINKER_INPUTS]
    programs = []
    for name in names:
        path = shutil.which(name, path=toolchain.environment["PATH"])
        if not path:
            raise ToolchainError(f"launchers need {name}, which is missing; install binutils and the whole of nvcc")
        programs.append(path)
    # For a file that it does not have, the compiler gives back the bare name.
    return programs + [os.path.normpath(path) for path in inputs if os.path.isabs(path)]


def _locate(toolchain: Toolchain, folder: str, kind: str, name: str) -> str:
    """Return the host compiler's answer to `-print-KIND-name`, among any lines that a wrapper adds."""
    lines = _output(toolchain, folder, [toolchain.host, f"-print-{kind}-name={name}"]).split("\n")
    for line in lines:
        if line == name or line.endswith((f"/{name}", f"-{name}")):  # as in `x86_64-conda-linux-gnu-as`
            return line
    return lines[-1]


def _output(toolchain: Toolchain, folder: str, command: list[str]) -> str:
    _, output = Runner().run(command, folder, toolchain.environment)
    return output.strip()
