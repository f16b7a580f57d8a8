"""The host stage: a unit's launchers, linked with cubinet's own small CUDA runtime into one shared object.

The object holds no device code. It finds its kernels by name, in a module made from the same unit's PTX. `runtime/`
has the runtime, and `drivers/host.py` loads the result.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shutil
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...base import CompileError, Malformed, ToolchainError, parse_json, record_key, to_json
from ...model import Arch, elf_sections
from ...store import LocalStore
from ..failure import Rejected
from ..probes.unit import UNIT
from ..toolchain import TOOLKIT_LINK, Runner, Toolchain, Workspace, gencode
from .reach import Reach, symbols

_SOURCES = Path(__file__).with_name("runtime")
_FOLDER = "cubinet_host"  # where they are in a work folder
_OBJECT, _RUNTIME, _LINKED = "cubinet_host.o", "cubinet_runtime.o", "cubinet_host.so"  # object.ld names the first

_CODE_OPTIONS = "-fPIC -fvisibility=hidden -ffunction-sections -fdata-sections -fno-lto -g0"
_LINK_OPTIONS = (
    "-shared -s -pthread -fuse-ld=bfd -Wl,--gc-sections,--as-needed,--build-id=none,--hash-style=gnu,--demangle "
    "-Wl,-z,defs,-z,relro,-z,now,-z,noexecstack,-z,noseparate-code"
)
_LINK_INPUTS = "crti.o crtn.o crtbeginS.o crtendS.o libgcc.a libc_nonshared.a libc.so.6 libm.so.6 libstdc++.so"
# nvcc runs the host compiler three times, and each would overwrite a depfile. So they print their rules instead.
_PRINT_RULES = "-MD -MF - -MT cubinet_rule"
_RULE = re.compile(r"(?m)^[\w ]*cubinet_rule:((?:.*\\\n)*.*)\n")
_UNDEFINED = re.compile(r"(?m)(?:\(([^\s()]+)\+0x[0-9a-f]+\))?: undefined reference to [`'](.*)'$")


class HostObject(NamedTuple):
    """What the host stage gives."""

    data: bytes
    warnings: str
    kernels: dict[int, frozenset[str]]  # for each entry point, the PTX's names of the kernels that it can reach
    variables: dict[str, list[int]]  # for each device variable that host code uses, the entry points that do
    depfile: str  # one make rule, with all that the host passes and the runtime's compile read


class _Runtime(NamedTuple):
    """What all of a toolchain's units share."""

    data: bytes
    inputs: str
    wrapped: list[str]  # the functions of other libraries that it stands in for
    shortcut: list[str]  # the option that spares a second compile of the device code, if nvcc has it


_runtimes: weakref.WeakKeyDictionary[Toolchain, _Runtime] = weakref.WeakKeyDictionary()
_compiling = threading.Lock()


@functools.cache
def _sources() -> dict[str, str]:
    paths = (path for path in _SOURCES.rglob("*") if path.suffix in (".h", ".cpp", ".inc", ".ld"))
    return dict(sorted((path.relative_to(_SOURCES).as_posix(), path.read_text("utf-8")) for path in paths))


@functools.cache
def runtime_digest() -> str:
    """Covers the runtime's sources and the options of this stage."""
    return record_key("host runtime 1", [("options", f"{_CODE_OPTIONS} {_LINK_OPTIONS}"), *_sources().items()])


def host_programs(toolchain: Toolchain, store: LocalStore) -> list[str]:
    """The files that only this stage depends on: cudafe++, the assembler, the linker, and what that links in.

    Asking takes a dozen processes, so the answer is kept for as long as the compilers and the search path are the same.
    """
    places = [("program", path) for path in (toolchain.nvcc, toolchain.host, toolchain.environment["PATH"])]
    key = record_key("host programs 1", [*toolchain.fields, *places])
    with contextlib.suppress(Malformed):
        if all(map(os.path.isfile, known := parse_json(store.get(key) or b"", [str]))):
            return list(known)
    store.put(key, to_json(found := _ask_for_programs(toolchain)), quiet=True)
    return found


def _ask_for_programs(toolchain: Toolchain) -> list[str]:
    with toolchain.workspace() as folder:

        def ask(*command: str) -> str:
            return Runner().run(list(command), folder, toolchain.environment)[1].strip()

        def locate(kind: str, name: str) -> str:
            lines = ask(toolchain.host, f"-print-{kind}-name={name}").split("\n")  # a wrapper may add some of its own
            return next((line for line in lines if re.search(rf"(^|[/-]){re.escape(name)}$", line)), lines[-1])

        here = re.findall(r"(?m)^#\$ _HERE_=(.*)$", ask(*toolchain.command, "--dryrun", "-c", "probe.cu"))
        wanted = [os.path.join(toolchain.resolve(path), "cudafe++") for path in here[-1:]]
        wanted += [locate("prog", name) for name in ("as", "ld.bfd")]
        inputs = [locate("file", name) for name in _LINK_INPUTS.split()]
    programs = []
    for name in wanted:
        if not (path := shutil.which(name, path=toolchain.environment["PATH"])):
            raise ToolchainError(f"launchers need {name}, which is missing; install binutils and the whole of nvcc")
        programs.append(path)
    return [*programs, *(os.path.normpath(path) for path in inputs if os.path.isabs(path))]


def compile_host(
    work: Workspace, arguments: Sequence[str], virtual: Arch, units: Sequence[str] = (UNIT,)
) -> HostObject:
    """`arguments` are the options and include folders that the front end had. Raises `Rejected`."""
    _write_runtime(work)
    with _compiling:
        if work.toolchain not in _runtimes:
            _runtimes[work.toolchain] = _compile_runtime(work)
        runtime = _runtimes[work.toolchain]
    objects = [f"{unit}.o" for unit in units] if units[1:] else [_OBJECT]
    log = "".join(map(functools.partial(_compile_unit, work, [*arguments, *runtime.shortcut], virtual), units, objects))
    if units[1:]:
        status, said = work.run(work.toolchain.host, "-r", "-nostdlib", "-fuse-ld=bfd", *objects, "-o", _OBJECT)
        if status:
            raise Rejected(said, general=True)
    reach = Reach((work.folder / _OBJECT).read_bytes())
    warnings = _RULE.sub("", log) + _link(work, runtime, reach)
    depfile = f"unit:{''.join(_RULE.findall(log))}{runtime.inputs}\n"
    return HostObject((work.folder / _LINKED).read_bytes(), warnings, reach.kernels(), reach.variables(), depfile)


def preprocess_host(work: Workspace, arguments: Sequence[str], virtual: Arch, units: Sequence[str]) -> str | None:
    """As `Workspace.preprocess`, for what `compile_host` would read."""
    _write_runtime(work)
    logs = [work.preprocess(*_unit_command(work, list(arguments), virtual, unit, _OBJECT)) for unit in units]
    return None if None in logs else _RULE.sub("", "".join(map(str, logs)))


def _for_host(work: Workspace, *options: str) -> list[str]:
    words = " ".join([_CODE_OPTIONS, _PRINT_RULES, *options]).split()
    if work.toolchain.host_version.startswith("gcc"):
        words += ["-fno-gnu-unique", "-fno-canonical-system-headers"]
    return ["-Xcompiler", ",".join(words)]


def _write_runtime(work: Workspace) -> None:
    """Even a unit that reuses the compiled runtime needs its files, which the audit reads."""
    for name, text in _sources().items():
        (work.folder / _FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
        work.write(f"{_FOLDER}/{name}", text)
    names = "".join(f"ERROR_NAME({name})\n" for name in _error_names(work.toolchain))
    work.write(f"{_FOLDER}/error_names.inc", names)
    work.write(f"{_FOLDER}/all.cc", "".join(f'#include "{name}"\n' for name in _sources() if name.endswith(".cpp")))


def _compile_runtime(work: Workspace) -> _Runtime:
    """Its files are compiled as one, since most of the time goes to the toolkit's headers."""
    quiet = "-Wno-deprecated-gpu-targets"
    status, log = work.nvcc("-c", "-O2", "-std=c++17", quiet, *_for_host(work), f"{_FOLDER}/all.cc", "-o", _RUNTIME)
    if status:
        raise ToolchainError(f"{work.toolchain} cannot compile the runtime for launchers:\n{_RULE.sub('', log)}")
    data = (work.folder / _RUNTIME).read_bytes()
    defined = [symbol.name for symbol in symbols(elf_sections(data)) if symbol.section]
    wrapped = [match[1] for name in defined if (match := re.fullmatch(r"__wrap_(\w+)", name))]
    shortcut = ["-fdevice-syntax-only"]
    lacks_it = work.nvcc("--dryrun", "-c", quiet, *shortcut, "probe.cu")[0]
    return _Runtime(data, "".join(_RULE.findall(log)), wrapped, [] if lacks_it else shortcut)


def _error_names(toolchain: Toolchain) -> list[str]:
    for header in (Path(folder, "driver_types.h") for folder in toolchain.include_dirs):
        if header.is_file():
            return re.findall(r"(?m)^\s*(cudaSuccess|cudaError\w+)\s*=\s*\d", header.read_text("utf-8", "replace"))
    raise ToolchainError(f"launchers need driver_types.h, which {toolchain} lacks; install the CUDA runtime's headers")


def _unit_command(work: Workspace, arguments: list[str], virtual: Arch, unit: str, output: str) -> list[str]:
    same_names = f"--orig_src_path_name,{unit}"  # as in the PTX, whatever the folder
    # nvcc does not tell the stubs about --default-stream.
    per_thread = ["-Dcubinet_per_thread"] if any(word.endswith("per-thread") for word in arguments) else []
    return [
        *("-c", "--keep", "-gencode", gencode(virtual)),  # without --keep, names hold a process id
        *("-Xcompiler", "-O2", *arguments),  # a level of the user's comes later, and wins
        *_for_host(work, f"-I{_FOLDER}/stubs", *per_thread),
        *("-Xcicc", same_names, "-Xcudafe", same_names),
        *(unit, "-o", output),
    ]


def _compile_unit(work: Workspace, arguments: list[str], virtual: Arch, unit: str, output: str) -> str:
    status, log = work.nvcc(*_unit_command(work, arguments, virtual, unit, output))
    if status:
        log = _RULE.sub("", log).replace(
            f"{TOOLKIT_LINK}/bin/../", work.toolchain.resolve(f"{TOOLKIT_LINK}/bin/..") + "/"
        )
        raise Rejected(log, general=not re.search(rf"required from|detected during|instantiation|{UNIT}\W+\d", log))
    return log


def _link(work: Workspace, runtime: _Runtime, reach: Reach) -> str:
    """Returns the linker's warnings. It drops what no launcher reaches before it looks for what is undefined."""
    (work.folder / _RUNTIME).write_bytes(runtime.data)
    command = [work.toolchain.host, *_LINK_OPTIONS.split(), f"-Wl,-T,{_FOLDER}/object.ld"]
    command += [f"-Wl,--wrap={name}" for name in runtime.wrapped]
    command += [_OBJECT, _RUNTIME, "-lstdc++", "-lm", "-ldl", "-o", _LINKED]
    status, log = work.runner.run(command, str(work.folder), work.toolchain.environment)
    if not status:
        return log
    if not (missing := _UNDEFINED.findall(log)):
        raise CompileError("interrupted" if work.runner.cancelled else f"the linker failed:\n{log}".strip())
    entries = reach.entries({section for section, _ in missing})
    text = "\n".join(f"error: {_why_missing(name)}" for name in sorted({name for _, name in missing}))
    raise Rejected(text, next(iter(entries), None), general=not entries)


def _why_missing(name: str) -> str:
    if name == "__cudaInitModule":
        return (
            "the launcher's host code uses a __managed__ variable, which cubinet's runtime lacks; "
            "use cudaMallocManaged, or a __device__ variable and cudaMemcpyToSymbol"
        )
    if re.fullmatch(r"(__cuda|cuda|cu)[A-Z]\w*", name):
        name = re.sub(r"(_v\d)?(_ptsz|_ptds)?$", "", name)
        return f"the launcher uses {name}, a CUDA call that cubinet's runtime lacks; make that call from Python instead"
    return (
        f"the launcher uses {name}, which its source does not define; "
        "a launcher cannot link another library, so list the file that has it under 'link', or leave the call out"
    )
