"""Compiles a unit's launchers, and links them with cubinet's own small CUDA runtime into one shared object.

The object holds no device code. It finds its kernels by name, in a module made from the same unit's PTX.
`drivers/host.py` loads it.
"""

from __future__ import annotations

import re
import weakref
from collections.abc import Sequence
from typing import NamedTuple

from ...base import CompileError
from ...model import Arch
from ..failure import Rejected
from ..nvcc.front_end import QUIET, with_real_toolkit
from ..probes.unit import UNIT
from ..toolchain import Toolchain, Workspace, gencode
from .flags import LINK_OPTIONS, host_compiler_arguments, prerequisites_in, without_rules
from .reach import Reach
from .runtime_object import RUNTIME_FOLDER, RUNTIME_OBJECT, RuntimeObject, runtime_object, write_runtime

_OBJECT = "cubinet_host.o"  # runtime/object.ld names it
_SHARED_OBJECT = "cubinet_host.so"
_SKIP_DEVICE_CODE = "-fdevice-syntax-only"  # the front end has made that code already

_ABOUT_AN_INSTANCE = re.compile(rf"required from|detected during|instantiation|{UNIT}\W+\d")
# The linker's complaint: "(.text.f+0x1c): undefined reference to `g()'". The section may be left out.
_UNDEFINED = re.compile(r"(?m)(?:\((?P<section>[^\s()]+)\+0x[0-9a-f]+\))?: undefined reference to [`'](?P<name>.*)'$")
_CUDA_CALL = re.compile(r"(__cuda|cuda|cu)[A-Z]\w*")
_CALL_SUFFIX = re.compile(r"(_v\d)?(_ptsz|_ptds)?$")  # which the toolkit's macros add

_can_skip_device_code: weakref.WeakKeyDictionary[Toolchain, bool] = weakref.WeakKeyDictionary()


class HostObject(NamedTuple):
    """The shared object, and what its compile found."""

    data: bytes
    warnings: str
    kernels: dict[int, frozenset[str]]  # for each entry point, the PTX's names of the kernels that it can reach
    variables: dict[str, list[int]]  # for each device variable that host code uses, the entry points that do
    depfile: str  # one make rule, with all that the host passes and the runtime's compile read


def compile_host(
    work: Workspace, arguments: Sequence[str], virtual: Arch, units: Sequence[str] = (UNIT,), per_thread: bool = False
) -> HostObject:
    """Compile and link the host code of `units`, or raise `Rejected`.

    `arguments` are the options and include folders that the front end had. `per_thread` says that they give each
    thread a default stream of its own.
    """
    write_runtime(work)
    runtime = runtime_object(work)
    arguments = [*arguments, *_shortcut(work)]

    objects = [_OBJECT] if len(units) == 1 else [f"{unit}.o" for unit in units]
    log = ""
    for unit, output in zip(units, objects, strict=True):
        log += _compile_unit(work, _unit_command(work, arguments, virtual, per_thread, unit, output))
    if len(objects) > 1:
        _merge_objects(work, objects)

    reach = Reach((work.folder / _OBJECT).read_bytes())
    linker_warnings = _link(work, runtime, reach)
    return HostObject(
        data=(work.folder / _SHARED_OBJECT).read_bytes(),
        warnings=without_rules(log) + linker_warnings,
        kernels=reach.kernels(),
        variables=reach.variables(),
        depfile=f"unit:{prerequisites_in(log)}{runtime.prerequisites}\n",
    )


def preprocess_host(
    work: Workspace, arguments: Sequence[str], virtual: Arch, units: Sequence[str], per_thread: bool
) -> str | None:
    """Run only the preprocessor's steps of `compile_host`. Return their warnings, or None if one fails."""
    write_runtime(work)
    warnings = ""
    for unit in units:
        log = work.preprocess(*_unit_command(work, arguments, virtual, per_thread, unit, _OBJECT))
        if log is None:
            return None
        warnings += without_rules(log)
    return warnings


def _shortcut(work: Workspace) -> list[str]:
    """Return the option that spares a second compile of the device code, if this nvcc has it."""
    if work.toolchain not in _can_skip_device_code:
        status, _ = work.nvcc("--dryrun", "-c", QUIET, _SKIP_DEVICE_CODE, "probe.cu")
        _can_skip_device_code[work.toolchain] = status == 0
    return [_SKIP_DEVICE_CODE] if _can_skip_device_code[work.toolchain] else []


def _unit_command(
    work: Workspace, arguments: Sequence[str], virtual: Arch, per_thread: bool, unit: str, output: str
) -> list[str]:
    """Return nvcc's arguments for the host code of one unit."""
    stub_options = [f"-I{RUNTIME_FOLDER}/stubs"]  # our headers for nvcc's launch stubs come before the toolkit's
    if per_thread:  # nvcc does not tell the stubs about --default-stream
        stub_options.append("-Dcubinet_per_thread")
    same_names = f"--orig_src_path_name,{unit}"  # as in the PTX, whatever the folder
    return [
        *("-c", "--keep", "-gencode", gencode(virtual)),  # without --keep, names hold a process id
        *("-Xcompiler", "-O2", *arguments),  # a level of the user's comes later, and wins
        *host_compiler_arguments(work.toolchain, *stub_options),
        *("-Xcicc", same_names, "-Xcudafe", same_names),
        *(unit, "-o", output),
    ]


def _compile_unit(work: Workspace, command: list[str]) -> str:
    """Run nvcc, and return what it printed."""
    status, log = work.nvcc(*command)
    if status:
        log = with_real_toolkit(work, without_rules(log))
        raise Rejected(log, general=not _ABOUT_AN_INSTANCE.search(log))
    return log


def _merge_objects(work: Workspace, objects: list[str]) -> None:
    """Join several object files into one, which is all that `Reach` and the linker script expect."""
    status, log = work.run(work.toolchain.host, "-r", "-nostdlib", "-fuse-ld=bfd", *objects, "-o", _OBJECT)
    if status:
        raise Rejected(log, general=True)


def _link(work: Workspace, runtime: RuntimeObject, reach: Reach) -> str:
    """Link the shared object, and return the linker's warnings.

    The linker drops what no launcher reaches before it looks for what is undefined, so a source may hold other code
    that calls any library.
    """
    (work.folder / RUNTIME_OBJECT).write_bytes(runtime.data)
    command = [work.toolchain.host, *LINK_OPTIONS.split(), f"-Wl,-T,{RUNTIME_FOLDER}/object.ld"]
    command += [f"-Wl,--wrap={name}" for name in runtime.wrapped]
    command += [_OBJECT, RUNTIME_OBJECT, "-lstdc++", "-lm", "-ldl", "-o", _SHARED_OBJECT]
    status, log = work.runner.run(command, str(work.folder), work.toolchain.environment)
    if status == 0:
        return log

    missing = list(_UNDEFINED.finditer(log))
    if not missing:
        raise CompileError("interrupted" if work.runner.cancelled else f"the linker failed:\n{log}".strip())
    names = sorted({match["name"] for match in missing})
    errors = "\n".join(f"error: {_why_missing(name)}" for name in names)
    culprits = reach.entry_points_reaching({match["section"] or "" for match in missing})
    if culprits:
        raise Rejected(errors, culprits[0])
    raise Rejected(errors, general=True)


def _why_missing(name: str) -> str:
    """Say what it means that the linker found no `name`, and what to do."""
    if name == "__cudaInitModule":
        return (
            "the launcher's host code uses a __managed__ variable, which cubinet's runtime lacks; "
            "use cudaMallocManaged, or a __device__ variable and cudaMemcpyToSymbol"
        )
    if _CUDA_CALL.fullmatch(name):
        call = _CALL_SUFFIX.sub("", name)
        return f"the launcher uses {call}, a CUDA call that cubinet's runtime lacks; make that call from Python instead"
    return (
        f"the launcher uses {name}, which its source does not define; "
        "a launcher cannot link another library, so list the file that has it under 'link', or leave the call out"
    )
