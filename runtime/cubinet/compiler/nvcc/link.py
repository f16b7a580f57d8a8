"""The link stage: nvlink, run on relocatable cubins, or with -dlto on the front end's own form of the code.

nvlink records its command in the cubin, so each file of the toolkit's is named through a link in the work folder.
"""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Sequence

from ...base import ToolchainError
from ...model import Arch
from ..failure import Rejected
from ..options.parser import split_options
from ..probes.ptx import Ptx
from ..toolchain import INSTALL_HINT, Toolchain, Workspace

_RUNTIME, _NVVM = "libcudadevrt.a", "libnvvm.so"
_RUNTIME_CALL = re.compile(r"(__)?cuda[A-Z]\w*")
# The driver supplies these to every module.
_SYSTEM_CALLS = {"vprintf", "malloc", "free", "__assertfail", "__assert_fail", "__profile"}


def link_files(toolchain: Toolchain) -> dict[str, str]:
    """The files that only this stage depends on, by name, as far as the toolkit has them."""
    top = glob.escape(os.path.dirname(toolchain.programs_folder))
    folders = ("bin", "nvvm/lib64", "lib64", "lib", "targets/*/lib", "lib/*-linux-gnu")
    found = {}
    for name, pattern in ("nvlink", "nvlink"), (_RUNTIME, _RUNTIME), (_NVVM, f"{_NVVM}*"):
        if paths := [path for folder in folders for path in sorted(glob.glob(f"{top}/{folder}/{pattern}"))]:
            found[name] = paths[0]
    return found


def undefined(modules: Iterable[Ptx]) -> set[str]:
    """What the modules need of a linker that none of them has."""
    modules = list(modules)
    needed = set().union(*(module.external for module in modules))
    return needed.difference(_SYSTEM_CALLS, *(module.visible for module in modules))


def runtime_calls(modules: Iterable[Ptx]) -> list[str]:
    """The functions that the modules need of the device runtime."""
    return sorted(filter(_RUNTIME_CALL.fullmatch, undefined(modules)))


def link(work: Workspace, options: Sequence[str], cubins: Sequence[str], modules: Sequence[Ptx], arch: Arch) -> str:
    """Links the `cubins` of these `modules` into `unit.cubin`, and returns nvlink's report."""
    runtime = [_provide(work, _RUNTIME, _RUNTIME)] if runtime_calls(modules) else []
    return _nvlink(work, options, arch, "-v", *["-g"] * ("-G" in options), *cubins, *runtime, "-o", "unit.cubin")


def optimise(work: Workspace, options: Sequence[str], fatbins: Sequence[str], arch: Arch) -> tuple[Ptx, str]:
    """One module from `fatbins` of code=lto_N, and nvlink's warnings. It is PTX, so the probes can still be removed."""
    _provide(work, _NVVM, f"nvvm/lib64/{_NVVM}")
    log = _nvlink(work, options, arch, "-dlto", "-nvvmpath=nvvm", "-emit-ptx", *fatbins, "-o", "merged.ptx")
    return Ptx(work.read("merged.ptx").rstrip("\0")), log


def _provide(work: Workspace, name: str, path: str) -> str:
    if not (real := link_files(work.toolchain).get(name)):
        raise ToolchainError(f"device linking needs {name}, which {work.toolchain} lacks; {INSTALL_HINT}")
    if not (own := work.folder / path).is_symlink():
        own.parent.mkdir(parents=True, exist_ok=True)
        own.symlink_to(real)
    return path


def _nvlink(work: Workspace, options: Sequence[str], arch: Arch, *arguments: str) -> str:
    own = [
        word
        for name, value, _ in split_options(options)
        if name in ("Xnvlink", "nvlink-options")
        for word in value.split(",")
    ]
    program = _provide(work, "nvlink", "./nvlink")
    target = arch._replace(ptx=False).code
    status, log = work.run(program, "-m64", f"--arch={target}", *own, *arguments)
    if status:
        raise Rejected(re.sub(r"(?m)^nvlink info.*\n| in '\w+\.\w+'", "", log), general="Multiple definition" in log)
    return log
