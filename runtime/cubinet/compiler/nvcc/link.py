"""The link stage: nvlink, run on relocatable cubins, or with -dlto on the front end's own form of the code.

nvlink records its command in the cubin, so each file of the toolkit's is named through a link in the work folder.
"""

from __future__ import annotations

import glob
import os
from collections.abc import Sequence

from ...base import ToolchainError, regex
from ...model import Arch
from ..failure import Rejected
from ..options.record import CompileOptions
from ..probes.ptx import Ptx
from ..toolchain import INSTALL_HINT, Toolchain, Workspace

_DEVICE_RUNTIME = "libcudadevrt.a"
_NVVM = "libnvvm.so"
_FILE_PATTERNS = {"nvlink": "nvlink", _DEVICE_RUNTIME: _DEVICE_RUNTIME, _NVVM: f"{_NVVM}*"}
# Where NVIDIA's installer, its wheels, conda and Debian put those files, below the toolkit's top.
_FOLDERS = ("bin", "nvvm/lib64", "lib64", "lib", "targets/*/lib", "lib/*-linux-gnu")
_RUNTIME_CALL = regex.lazy(r"(__)?cuda[A-Z]\w*")
_SUPPLIED_BY_DRIVER = {"vprintf", "malloc", "free", "__assertfail", "__assert_fail", "__profile"}
_NOISE = regex.lazy(r"(?m)^nvlink info.*\n| in '\w+\.\w+'")  # statistics, and the names of generated files


def link_files(toolchain: Toolchain) -> dict[str, str]:
    """Return the paths of the files that only this stage depends on, by name, as far as the toolkit has them."""
    top = glob.escape(os.path.dirname(toolchain.programs_folder))
    files = {}
    for name, pattern in _FILE_PATTERNS.items():
        paths = [path for folder in _FOLDERS for path in sorted(glob.glob(f"{top}/{folder}/{pattern}"))]
        if paths:
            files[name] = paths[0]
    return files


def undefined(modules: Sequence[Ptx]) -> set[str]:
    """Return the symbols that the modules use, and that neither they nor the driver define."""
    needed = set().union(*(module.external for module in modules))
    if not needed:
        return needed
    return needed.difference(_SUPPLIED_BY_DRIVER, *(module.visible for module in modules))


def runtime_calls(modules: Sequence[Ptx]) -> list[str]:
    """Return the functions that the modules need of the device runtime."""
    return sorted(filter(_RUNTIME_CALL.fullmatch, undefined(modules)))


def link(work: Workspace, options: CompileOptions, cubins: Sequence[str], modules: Sequence[Ptx], arch: Arch) -> str:
    """Link the `cubins` of these `modules` into `unit.cubin`, and return nvlink's report."""
    arguments = ["-v"]
    if options.debug:
        arguments.append("-g")
    arguments += cubins
    if runtime_calls(modules):
        arguments.append(_provide(work, _DEVICE_RUNTIME, _DEVICE_RUNTIME))
    return _nvlink(work, options, arch, *arguments, "-o", "unit.cubin")


def optimise(work: Workspace, options: CompileOptions, fatbins: Sequence[str], arch: Arch) -> tuple[Ptx, str]:
    """Merge `fatbins` of code=lto_N into one module, and return it with nvlink's warnings.

    The module is PTX, and not yet machine code, so that the probes can still be removed.
    """
    _provide(work, _NVVM, f"nvvm/lib64/{_NVVM}")
    log = _nvlink(work, options, arch, "-dlto", "-nvvmpath=nvvm", "-emit-ptx", *fatbins, "-o", "merged.ptx")
    return Ptx(work.read("merged.ptx").rstrip("\0")), log


def _provide(work: Workspace, name: str, path: str) -> str:
    """Put a link to the toolkit's file `name` at `path` in the work folder, and return `path`."""
    real = link_files(work.toolchain).get(name)
    if not real:
        raise ToolchainError(f"device linking needs {name}, which {work.toolchain} lacks; {INSTALL_HINT}")
    symlink = work.folder / path
    if not symlink.is_symlink():
        symlink.parent.mkdir(parents=True, exist_ok=True)
        symlink.symlink_to(real)
    return path


def _nvlink(work: Workspace, options: CompileOptions, arch: Arch, *arguments: str) -> str:
    """Run nvlink, and return its log."""
    program = _provide(work, "nvlink", "./nvlink")
    target = arch._replace(ptx=False).code
    status, log = work.run(program, "-m64", f"--arch={target}", *options.nvlink_words, *arguments)
    if status:
        raise Rejected(_NOISE.sub("", log), general="Multiple definition" in log)
    return log
