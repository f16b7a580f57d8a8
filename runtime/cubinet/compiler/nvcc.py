"""The recipe: one translation unit, through nvcc, to one image per target.

    nvcc -ptx      on a copy of the snapshot, with a scrubbed environment
    (read the probes, remove them and the build's paths, drop the kernels nobody asked for)
    nvcc -fatbin   compressed

The machine code equals what one plain nvcc run makes of the same instantiations.
"""

from __future__ import annotations

import functools
import os
import posixpath
import re
import struct
import tempfile
from pathlib import Path

from .. import _debug
from .._arch import Arch
from .._errors import CompileError
from .._product import Outside, Product
from .._record import file_digest
from .failure import Rejected
from .halving import compile_halving
from .options import parse_options
from .process import Runner
from .ptx import Ptx
from .shards import Job
from .snapshot import EPOCH
from .tables import Probed
from .toolchain import LINK, Toolchain, gencode
from .unit import DEFINES, UNIT, defines_text, unit_text

MODE_OPTIONS = {"release": [], "lineinfo": ["-lineinfo"], "debug": ["-G"]}
_KILLED = re.compile(
    r"died due to signal 9|Killed signal|^Killed$|out of memory|memory exhausted|bad_alloc", re.M | re.I
)
_CRASHED = re.compile(r"died due to signal|terminated program|internal compiler error|^Segmentation fault", re.M)
_IO_ERROR = re.compile("No space left on device|Disk quota exceeded|Input/output error|File too large|File size limit")


def compile_shard(toolchain: Toolchain, runner: Runner, job: Job, archs: list[Arch]) -> list[Product]:
    """One product per target, in several parts if its instances clash. Raises `Rejected`."""
    return compile_halving(functools.partial(_compile_unit, toolchain, runner), job, archs)


def _compile_unit(toolchain: Toolchain, runner: Runner, job: Job, archs: list[Arch]) -> list[Product]:
    """`archs` share one virtual architecture, and so one run of the front end. Raises `Rejected`."""
    if parse_options(job.options).words != job.options:  # a bundle's options are checked nowhere else
        raise CompileError(f"cannot pass on the options {job.options!r}")
    with toolchain.workspace() as name:
        return _Run(toolchain, runner, job, Path(name)).compile(archs)


class _Run:
    def __init__(self, toolchain: Toolchain, runner: Runner, job: Job, folder: Path) -> None:
        self.toolchain, self.runner, self.job, self.folder = toolchain, runner, job, folder
        self.options = [*MODE_OPTIONS[job.mode], *job.options, "-Wno-deprecated-gpu-targets"]

    def compile(self, archs: list[Arch]) -> list[Product]:
        with _debug.phase(f"front end, {archs[0].virtual}, {len(self.job.instances)} variants"):
            ptx, warnings = self._front_end(archs[0].virtual)
        outside = self._audit()
        pointers = (ptx.pointers(f"cubinet_probe_k{index}") for index in range(len(self.job.instances)))
        symbols = [found[0] if found else "" for found in pointers]
        probed = Probed(self.job, ptx, symbols)
        wanted = set(symbols)
        pruning: tuple[str, ...] = ()
        # Only a debug build leaves pruning to ptxas, whose -e makes it warn falsely about -maxrregcount.
        if self.job.mode == "debug":
            self._write("entries.opt", "-e " + ",".join(sorted(wanted)))  # too long for a command line
            pruning = "-Xptxas", "--options-file,entries.opt"
        text = ptx.cleaned(None if pruning else wanted, self._portable)
        self._write("unit.ptx", text)
        products = []
        for arch in archs:
            with _debug.phase(f"back end, {arch}"):
                fatbin, cubin, report = self._back_end(arch, pruning)
            driver = self.toolchain.least_driver(arch, self.job.options)
            part = probed.part(arch, driver, fatbin, cubin, report)
            products.append(Product([part], driver, outside, warnings + _without_statistics(report)))
            keep_assembly(arch, text, cubin)
        return products

    def _write(self, name: str, text: str) -> None:
        (self.folder / name).write_bytes(text.encode("utf-8", "surrogateescape"))
        os.utime(self.folder / name, (EPOCH, EPOCH))  # ptxas records the mtime of each file in its line table

    def _front_end(self, virtual: Arch) -> tuple[Ptx, str]:
        job, toolchain = self.job, self.toolchain
        job.snapshot.stage(str(self.folder))
        unit = unit_text(job.snapshot.main, job.instances)
        self._write(UNIT, unit)
        # Defines go in a file because nvcc would split them at commas and hand them to a shell, and through
        # the host compiler because only its -include comes before cuda_runtime.h.
        self._write(DEFINES, defines_text(job.defines))
        host = ["-include", DEFINES, "-MD", "-MF", "unit.d", "-MT", "unit"]
        if toolchain.host_version.startswith("gcc"):
            host.append("-fno-canonical-system-headers")
        host += [f"-fmacro-prefix-map={path}={self._portable(path)}" for path in toolchain.spelled_include_dirs]
        self._write("host.rsp", " ".join(re.sub(r"""([\s"'\\])""", r"\\\1", word) for word in host))
        status, log = self._nvcc(
            *("-ptx", "-gencode", gencode(virtual), *self.options),
            *(f"-I{folder}" for folder in job.snapshot.include_dirs),
            *("-Xcompiler", "@host.rsp"),
            *("-Xcicc", f"--orig_src_path_name,{UNIT}"),  # else internal symbols hash the absolute path
            *(UNIT, "-o", "front.ptx"),
        )
        if status:
            log = log.replace(f"{LINK}/bin/../", toolchain.resolve(f"{LINK}/bin/..") + "/")
            raise Rejected.by_front_end(log, unit, job.instances)
        return Ptx((self.folder / "front.ptx").read_bytes().decode("utf-8", "surrogateescape")), log

    def _back_end(self, arch: Arch, pruning: tuple[str, ...]) -> tuple[bytes, bytes | None, str]:
        status, report = self._nvcc(
            *("-fatbin", "--keep", "-gencode", gencode(arch), *self.options),  # without --keep, -G is random
            *pruning,
            *("-Xptxas", "-v"),
            *("-Xfatbin", "-compress-all", "unit.ptx"),
        )
        if status:
            raise Rejected(_without_statistics(report))
        fatbin = (self.folder / "unit.fatbin").read_bytes()
        if len(fatbin) < 16 or sum(struct.unpack_from("<6xHQ", fatbin)) != len(fatbin):
            raise CompileError("nvcc wrote an incomplete fatbin")
        return fatbin, None if arch.ptx else next(self.folder.glob("unit*.cubin")).read_bytes(), report

    def _nvcc(self, *arguments: str) -> tuple[int, str]:
        """Returns a failure only if it is the code's fault."""
        status, log = self.runner.run(
            [*self.toolchain.command, *arguments], str(self.folder), self.toolchain.environment
        )
        if status:
            if self.runner.cancelled or status in (-2, 130):
                raise CompileError("interrupted")
            own_words = re.sub(r"(?m)^\s.*|^\d+/.*: (?:warning|error(?!: error writing)).*", "", log)
            if status in (-9, 137) or _KILLED.search(own_words):
                raise CompileError(
                    "the compiler was killed, most likely for lack of memory; "
                    f"try fewer jobs (-j) or a smaller 'shard'\n{log}".strip()
                )
            if status < 0 or 128 < status < 160 or _CRASHED.search(own_words) or _IO_ERROR.search(log):
                raise CompileError(f"the compiler could not finish (exit status {status})\n{log}".strip())
        return status, log

    def _portable(self, path: str) -> str:
        """A name for `path` that is the same on every machine."""
        path = self.toolchain.resolve(path.removeprefix("/proc/self/cwd/"))
        for label, folders in (("cuda/include", self.toolchain.include_dirs), ("system", self.toolchain.system_dirs)):
            for folder in sorted(folders, key=len):
                if (path + "/").startswith(folder + "/"):
                    return label + path[len(folder) :]
        return path.removeprefix(f"{self.folder}/")

    def _audit(self) -> Outside:
        """Checks, by the compiler's own list, that it read nothing that the key leaves out."""
        toolchain = self.toolchain
        text = os.fsdecode((self.folder / "unit.d").read_bytes()).replace("\\\n", " ")
        folders = sorted([*toolchain.include_dirs, *toolchain.system_dirs], key=len, reverse=True)
        names, system = set(), set()
        for word in re.findall(r"(?:\\[ #]|\S)+", text)[1:]:
            path = toolchain.resolve(re.sub(r"\\([ #])|\$(\$)", r"\1\2", word))
            if not posixpath.isabs(path) and not path.startswith(".."):
                continue  # the work folder holds nothing but the snapshot and what was generated
            folder = next((folder for folder in folders if path.startswith(folder + "/")), None)
            if folder is None:
                raise Rejected(
                    f"the compiler read {path}, which is outside the snapshot, so no key would cover it; add its "
                    "folder to 'include_dirs' and include it by a relative name (list it in 'headers' if a macro "
                    "computes that name)",
                    general=True,
                )
            names.add(path[len(folder) + 1 :])
            if folder not in toolchain.include_dirs:
                system.add(path)
        return Outside(tuple(sorted(names)), tuple((path, file_digest(path)) for path in sorted(system)))


def _without_statistics(report: str) -> str:
    return re.sub(r"(?m)^(ptxas info\s*:.*|\s+\d+ bytes stack frame.*|.*Too big maxrregcount.*)\n", "", report)


def keep_assembly(arch: Arch, ptx: str, cubin: bytes | None) -> None:
    if "asm" in _debug.flags:
        folder = Path(tempfile.mkdtemp(prefix=f"cubinet-asm-{arch}-"))
        (folder / "unit.ptx").write_bytes(ptx.encode("utf-8", "surrogateescape"))
        if cubin:
            (folder / "unit.cubin").write_bytes(cubin)
        _debug.log("asm", "kept in %s", folder)
