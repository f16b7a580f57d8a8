"""The back end: from a unit's PTX to a compressed fatbin that holds one target and nothing else."""

from __future__ import annotations

import functools
import re
import struct
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...base import CompileError, debug, regex
from ...model import Arch
from ..failure import Rejected
from ..job import Job
from ..probes.assembly import Assembled, has_only_light_kernels, without_statistics
from ..probes.cubin import Cubin
from ..probes.ptx import Ptx
from ..toolchain import Workspace, gencode
from .front_end import QUIET, Translated, translate_for_optimiser
from .link import link, optimise, runtime_calls, undefined
from .ptx_version import write_with_oldest_label

NEEDS_MACHINE_CODE = "is in the device runtime, which cannot be linked with PTX"

_ZSTANDARD_BY_DEFAULT = 13000  # from this toolkit on; drivers before CUDA 12.4 cannot read that compression
_PTX_LINE = regex.lazy(r"(?m)^ptxas (?P<file>\w+\.ptx), line (?P<line>\d+); (?P<message>.*)")
_FATBIN_HEADER = struct.Struct("<6xHQ")  # its own size, and the size of what follows


class _Pruned(NamedTuple):
    """The PTX modules that are to be assembled, and what ptxas needs to finish the pruning."""

    texts: list[str]
    arguments: tuple[str, ...] = ()


class BackEnd:
    """Assembles one run of the front end, for any of its targets. Only the `wanted` kernels are kept."""

    def __init__(self, work: Workspace, job: Job, translated: Translated, wanted: set[str]) -> None:
        self._work = work
        self._job = job
        self._options = job.compile_options
        self._translated = translated
        self._wanted = wanted
        self._optimiser_inputs: list[str] = []

    def assemble_for(self, arch: Arch) -> Assembled:
        """Return the code for `arch`. Raise `Rejected` if ptxas or the linker finds fault with it."""
        if self._needs_merging(arch):
            merged, report = self._merge(arch)
            pruned = self._prune([merged])
            links = bool(runtime_calls([merged]))  # the device runtime is all that is left to link
        else:
            report = ""
            pruned = self._pruned_units
            links = self._options.links

        if arch.ptx:
            return self._pack_ptx(pruned.texts[0], arch, report)
        if links:
            report += self._assemble_and_link(pruned, arch)
            source = "unit.cubin"
        else:
            source = "unit.ptx"
            self._work.write(source, pruned.texts[0])

        is_light = not links and not self._options.wants_statistics and has_only_light_kernels(pruned.texts[0])
        own_report = self._pack(arch, source, *pruned.arguments, statistics=not is_light)
        fatbin = self._read_fatbin()
        cubin = self._read_cubin()
        if is_light and cubin.uses_stack():  # only ptxas can say how much of it is spills
            own_report = self._pack(arch, source, *pruned.arguments)
            fatbin = self._read_fatbin()
            cubin = self._read_cubin()
        keep_assembly(arch, pruned.texts[0], cubin)
        return Assembled(fatbin, cubin, report + own_report)

    def _pack_ptx(self, text: str, arch: Arch, report: str) -> Assembled:
        """Return the code for a PTX target, in a form that the oldest possible driver takes."""
        accepted = write_with_oldest_label(self._work, "unit.ptx", text, arch)
        text = accepted or text
        self._require_whole(Ptx(text), arch)
        if not accepted:  # plain nvcc would pack it, and every driver refuse it
            self._nvcc(arch._replace(ptx=False), "-cubin", "unit.ptx", "-o", "check.cubin", statistics=False)
        compression = []
        if self._work.toolchain.cuda >= _ZSTANDARD_BY_DEFAULT and not self._options.sets_compress_mode:
            compression = ["--compress-mode=speed"]  # which is LZ4
        report += self._pack(arch, "unit.ptx", *compression)
        keep_assembly(arch, text, None)
        return Assembled(self._read_fatbin(), None, report)

    def _pack(self, arch: Arch, source: str, *arguments: str, statistics: bool = True) -> str:
        """Make `unit.fatbin` of `source`, and return the tools' report."""
        whole_program = self._options._replace(relocatable=False).nvcc_words
        words = ["-fatbin", *whole_program, *arguments, "-Xfatbin", "-compress-all", source]
        return self._nvcc(arch, *words, statistics=statistics)

    def _needs_merging(self, arch: Arch) -> bool:
        """Return whether the units are to become one module before they are assembled, as -dlto has it."""
        if self._options.optimises_at_link and not self._options.debug:
            return True
        return arch.ptx and len(self._translated.units) > 1  # the driver links no PTX

    def _merge(self, arch: Arch) -> tuple[Ptx, str]:
        """Return all the units as one module, and the linker's warnings. The targets share the linker's inputs."""
        if not self._optimiser_inputs:
            for unit in self._translated.units:
                self._optimiser_inputs.append(translate_for_optimiser(self._work, self._job, unit, arch.virtual))
        return optimise(self._work, self._options, self._optimiser_inputs, arch)

    @functools.cached_property
    def _pruned_units(self) -> _Pruned:
        return self._prune(self._translated.modules)

    def _prune(self, modules: Sequence[Ptx]) -> _Pruned:
        """Remove the probes, this machine's paths, and the kernels that nobody asked for."""
        rename = self._work.portable
        if not self._options.debug:
            wanted = set(self._wanted)
            if self._options.links:  # one file may launch another's kernel
                wanted.update(*(module.external for module in modules))
            return _Pruned([module.cleaned(wanted, rename) for module in modules])
        # Debug information refers to every kernel, so a debug build leaves the choice of kernels to ptxas.
        texts = [module.cleaned(None, rename) for module in modules]
        if self._options.links or not self._wanted:
            return _Pruned(texts)
        self._work.write("entries.opt", "-e " + ",".join(sorted(self._wanted)))  # too long for a command line
        return _Pruned(texts, ("-Xptxas", "--options-file,entries.opt"))

    def _assemble_and_link(self, pruned: _Pruned, arch: Arch) -> str:
        """Assemble each module by itself, and link them into `unit.cubin`. Return the tools' reports."""
        report = ""
        cubins = []
        for number, text in enumerate(pruned.texts):
            source = f"part{number}.ptx"
            cubin = f"part{number}.cubin"
            self._work.write(source, text)
            report += self._nvcc(arch, "-cubin", *self._options.nvcc_words, *pruned.arguments, source, "-o", cubin)
            cubins.append(cubin)
        modules = [Ptx(text) for text in pruned.texts]
        return report + link(self._work, self._options, cubins, modules, arch)

    def _require_whole(self, ptx: Ptx, arch: Arch) -> None:
        """Raise `Rejected` if `unit.ptx` needs a linker. The driver compiles PTX, but links nothing with it."""
        if not undefined([ptx]):
            return
        # Only ptxas knows all that the driver supplies.
        target = gencode(arch._replace(ptx=False))
        status, log = self._work.nvcc("-cubin", "-gencode", target, QUIET, "unit.ptx", "-o", "check.cubin")
        if status == 0 or "Unresolved extern" not in log:
            return
        calls = runtime_calls([ptx])
        if not calls:
            raise Rejected(log)
        raise Rejected(
            f"error: {calls[0]} {NEEDS_MACHINE_CODE}; "
            f"build this entry for machine code alone, with its own 'archs' or 'exclude: {{arch: {arch}}}'"
        )

    def _nvcc(self, arch: Arch, *arguments: str, statistics: bool = True) -> str:
        """Run one step, and return the tools' report. Without --keep, -G would give other bytes each time."""
        # A fatbin keeps the options for ptxas beside its PTX, and the driver would get them.
        verbose = ("-Xptxas", "-v") if statistics and not arch.ptx else ()
        status, report = self._work.nvcc("--keep", "-gencode", gencode(arch), *arguments, QUIET, *verbose)
        if status:
            raise Rejected(_with_kernels_for_lines(self._work, without_statistics(report)))
        return report

    def _read_cubin(self) -> Cubin:
        return Cubin(next(self._work.folder.glob("unit*.cubin")).read_bytes())

    def _read_fatbin(self) -> bytes:
        """Read the fatbin, and check its length: on a full disk, nvcc can cut it short and still succeed."""
        fatbin = (self._work.folder / "unit.fatbin").read_bytes()
        if len(fatbin) < _FATBIN_HEADER.size or sum(_FATBIN_HEADER.unpack_from(fatbin)) != len(fatbin):
            raise CompileError("nvcc wrote an incomplete fatbin")
        return fatbin


def _with_kernels_for_lines(work: Workspace, log: str) -> str:
    """Return a log in which ptxas names a kernel, in place of each line of a PTX file that the user never sees."""

    @functools.cache
    def kernels_by_line(file: str) -> dict[int, str | None]:
        return {number: kernel for number, (kernel, _) in enumerate(Ptx(work.read(file)).lines_by_kernel(), 1)}

    def reword(match: re.Match[str]) -> str:
        line = int(match["line"])
        if "Parsing error" in match["message"]:  # on a function's first line, the one before has left a brace open
            line -= 1
        kernel = kernels_by_line(match["file"]).get(line)
        where = f"'{kernel}'" if kernel else "a device function"
        return f"ptxas {match['message']}, in {where}"

    return _PTX_LINE.sub(reword, log)


def keep_assembly(arch: Arch, ptx: str, cubin: Cubin | None) -> None:
    """Save the PTX and the machine code in a temporary folder, if `CUBINET_DEBUG` has `asm`."""
    if "asm" in debug.flags:
        folder = Path(tempfile.mkdtemp(prefix=f"cubinet-asm-{arch}-"))
        (folder / "unit.ptx").write_bytes(ptx.encode("utf-8", "surrogateescape"))
        if cubin:
            (folder / "unit.cubin").write_bytes(cubin.data)
        debug.log("asm", "kept in %s", folder)
