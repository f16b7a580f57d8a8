"""NVRTC as a `Compiler`: the JIT where there is no nvcc or no host compiler. Its images are bare cubins or PTX."""

from __future__ import annotations

import contextlib
import copy
import os
from collections.abc import Iterator

from ...base import CompileError, ToolchainError, record_key
from ...model import Arch, ptx_of_driver
from ...store import CompiledShard, LocalStore
from ..halving import compile_halving
from ..job import Job, Stage
from ..sources.includes import includes
from ..toolchain import Fingerprint, Runner, work_folder
from .compilation import Compilation
from .installs import OLDEST, Install, extra_for, installs
from .library import NvrtcLibrary
from .options import STAND_INS, STAND_INS_LINK
from .precompiled import SINCE, fixed_path

_FAMILIES_SINCE = (12, 9)  # the first NVRTC that has targets such as sm_100f

_loaded: dict[Install, Nvrtc] = {}


class NoNvrtc(ToolchainError):
    """No copy of NVRTC can be used. `causes` says why, with no advice."""

    def __init__(self, causes: list[str], advice: str) -> None:
        super().__init__("; ".join([*causes, advice]))
        self.causes = causes


class BeyondNvrtc(ToolchainError):
    """A job needs nvcc. `causes` says why."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.causes = [cause]


class Nvrtc:
    """Compiles in this process. Get one from `find`."""

    kind = "nvrtc"
    headers: str | None = None  # its images do not record which they read

    def __init__(self, store: LocalStore, install: Install) -> None:
        self.path = install.path
        self.found_by = install.found_by
        self.lacking = install.lacking
        self.version = "{}.{}".format(*install.version)
        self._install = install
        self._library = NvrtcLibrary(install)
        stand_ins = sorted(str(path) for path in STAND_INS.rglob("*") if path.is_file())
        self._fingerprint = Fingerprint(store, [install.builtins, install.path], install.include_dirs, stand_ins)
        self.fields = [
            ("nvrtc", f"{self.version} {self._fingerprint.programs}"),
            ("toolkit headers", self._fingerprint.headers),
            ("system headers", self._fingerprint.others),
        ]

    def __str__(self) -> str:
        return str(self._install)

    @classmethod
    def find(cls, store: LocalStore, gpu: int | None = None, driver_version: int | None = None) -> Nvrtc:
        """Return the first copy that knows `gpu`, preferring those whose machine code the driver can run.

        If none knows the GPU, return the one that comes closest. Raise `NoNvrtc` if none will do at all.
        """
        reasons = []
        usable = []
        for install in sorted(installs(), key=lambda install: _is_newer(install, driver_version)):
            try:
                _check_version(install)
                nvrtc = cls._load(store, install)
            except ToolchainError as error:
                reasons.append(str(error))
                continue
            if driver_version and _is_newer(install, driver_version):
                nvrtc = nvrtc._for_older_driver(driver_version)
            if gpu is None or gpu in nvrtc.capabilities():
                return nvrtc
            usable.append(nvrtc)
        if usable and gpu is not None:
            return max(usable, key=lambda nvrtc: nvrtc._newest_gpu_before(gpu))

        major = driver_version // 1000 if driver_version else None
        causes = list(dict.fromkeys(reasons)) or ["found no NVRTC"]
        raise NoNvrtc(causes, f"for JIT alone, {extra_for(major)} is enough")

    def _for_older_driver(self, driver_version: int) -> Nvrtc:
        """Return this compiler, but labelling its PTX as that driver's own.

        NVRTC cannot tell which version its PTX needs. The driver checks each feature against the label.
        """
        major, minor = ptx_of_driver(driver_version)
        nvrtc = copy.copy(self)
        nvrtc._install = self._install._replace(ptx_label=(major, minor))
        nvrtc.fields = [*self.fields, ("PTX label", f"{major}.{minor}")]
        return nvrtc

    @classmethod
    def _load(cls, store: LocalStore, install: Install) -> Nvrtc:
        """Return the compiler for `install`. A process makes it once, and again if its files change."""
        nvrtc = _loaded.get(install)
        if nvrtc is None or not nvrtc._fingerprint.unchanged():
            nvrtc = _loaded[install] = cls(store, install)
        return nvrtc

    def _newest_gpu_before(self, gpu: int) -> int:
        """Return the newest GPU that it knows and that is older than `gpu`, or 0."""
        return max((known for known in self.capabilities() if known < gpu), default=0)

    def stage_fields(self, stage: Stage) -> list[tuple[str, str]]:
        """Return nothing for an image key, since `compile` refuses a job that has such a stage."""
        return []

    def capabilities(self) -> list[int]:
        """Return the GPUs that it knows, such as 90 for sm_90."""
        return self._library.capabilities()

    def least_driver(self, arch: Arch) -> int:
        """Return the oldest driver that can load its image for `arch`."""
        return self._install.least_driver(arch)

    def require(self, arch: Arch) -> None:
        """Raise `ToolchainError` unless it can compile for `arch`."""
        if arch.suffix == "f" and self._install.version < _FAMILIES_SINCE:
            raise ToolchainError(f"{self} cannot compile for {arch}; families' targets came with 12.9")
        known = self.capabilities()
        if arch.capability not in known:
            names = ", ".join(f"sm_{capability}" for capability in known)
            raise ToolchainError(f"{self} cannot compile for {arch}; it has {names}")

    def compile(self, job: Job, archs: list[Arch], runner: Runner) -> list[CompiledShard]:
        """Compile `job` for the only target in `archs`. It starts no process, so `runner` is not used."""
        if "host" in job.stages:
            what = "a launcher" if job.kind == "launchers" else "an extension's source"
            raise BeyondNvrtc(f"{what} has host code, which {self} cannot compile. That is NVRTC's limit")
        if job.snapshot.linked:
            raise BeyondNvrtc(f"the entry has files to link, which {self} cannot do")
        return compile_halving(self._compile_unit, job, archs)

    def _compile_unit(self, job: Job, archs: list[Arch]) -> list[CompiledShard]:
        """Compile all of a job's variants as one translation unit, with a precompiled header if that may pay."""
        [arch] = archs
        with _staged(job) as folder:
            if self._install.version >= SINCE and _may_recur(job):
                with fixed_path(folder) as path:
                    if path:
                        fingerprint = record_key("nvrtc 1", self.fields)
                        return [Compilation(self._install, self._library, job, arch, path, fingerprint).run()]
            return [Compilation(self._install, self._library, job, arch, folder, None).run()]


def _check_version(install: Install) -> None:
    """Raise `ToolchainError` if a copy of NVRTC is too old for cubinet."""
    if install.version < OLDEST:
        raise ToolchainError(f"{install} is older than {OLDEST[0]}.{OLDEST[1]}, the oldest that cubinet supports")


def _is_newer(install: Install, driver_version: int | None) -> bool:
    """Return whether a copy of NVRTC is of a later major version than the driver, which then takes only PTX."""
    return driver_version is not None and driver_version // 1000 < install.version[0]


@contextlib.contextmanager
def _staged(job: Job) -> Iterator[str]:
    """Yield a work folder that holds the job's snapshot, and a link to the stand-in headers."""
    try:
        with work_folder() as folder:
            job.snapshot.stage(folder)
            os.symlink(STAND_INS, os.path.join(folder, STAND_INS_LINK))
            yield folder
    except OSError as error:
        raise CompileError(f"cannot use the temporary folder (set TMPDIR to move it): {error}") from None


def _may_recur(job: Job) -> bool:
    """Return whether a precompiled header could pay: there may be other variants, and there are headers to parse."""
    has_template = any("<" in instance.expression for instance in job.instances)
    if not has_template:
        return False
    return bool(job.snapshot.forced) or any(any(includes(text)) for text in job.snapshot.contents().values())
