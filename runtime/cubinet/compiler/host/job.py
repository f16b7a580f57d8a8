"""The job of compiling host code, which has a unit and stages of its own."""

from __future__ import annotations

import re
from typing import ClassVar

from ...model import Arch
from ..job import Job, Library, Stage
from ..options.record import CompileOptions, compile_options
from ..sources import special_functions
from .unit import host_unit_text

_HOST_SUFFIXES = (".cpp", ".cc", ".cxx")
_DEVICE_CODE = re.compile(rb"\b__(?:global|device|constant)__\b|<<<")


class HostJob(Job):
    """A job that has launchers. It gives one target's kernels, and the host library that all its targets share.

    It may have kernels among its instances too, so that they share a module, and so variables, with the launchers.
    """

    kind: ClassVar[str] = "launchers"
    relative_cost: ClassVar[int] = 3

    @property
    def stages(self) -> tuple[Stage, ...]:
        """The optional stages that this job has."""
        return ("host", *super().stages)

    @property
    def device_files(self) -> list[str]:
        """The linked files that have device code."""
        return [name for name in self.snapshot.linked if name not in self.host_files]

    @property
    def host_files(self) -> list[str]:
        """The linked files that go to the host compiler alone.

        nvcc sends every `.cpp` file there. But a project may keep CUDA in one, and compile it with `-x cu`.
        """
        snapshot = self.snapshot
        names = [name for name in snapshot.linked if name.endswith(_HOST_SUFFIXES)]
        return [
            name for name in names if not _DEVICE_CODE.search(snapshot.sources.content(snapshot.files[name].digest))
        ]

    @property
    def may_be_apart(self) -> bool:
        """Whether it has several units, and only their code could ask for device linking. A kernel's `link` does."""
        instances = (*self.instances, *(self.library.elsewhere if self.library else ()))
        if not self.device_files or compile_options(self.options).links:
            return False
        return all(instance.launcher for instance in instances)

    def apart(self) -> SeparateHostJob:
        """Return the same job with no device linking."""
        return SeparateHostJob(*self)

    def prelude(self) -> str:
        """Return the macros that come before all else."""
        omission = special_functions.OMISSION if self._omits_special_functions() else ""
        return f"{self._arch_list()}{omission}{super().prelude()}"

    def _arch_list(self) -> str:
        """Return the lines that put every target of the library in `__CUDA_ARCH_LIST__`.

        CUB puts that list in its kernels' names, and picks its policies by it. So each target must see the whole of it,
        as in one run of nvcc for them all.
        """
        if not self.library:
            return ""
        numbers = sorted({10 * target.capability for target in self.library.targets})
        arch_list = ",".join(map(str, numbers))
        return f"#undef __CUDA_ARCH_LIST__\n#define __CUDA_ARCH_LIST__ {arch_list}\n"

    def _omits_special_functions(self) -> bool:
        """Return whether the units are spared the costliest part of `<cmath>`. A debugger's user may want it all."""
        if self.compile_options.has_line_table:
            return False
        mentions = self.mentions()
        return not mentions.std or (not mentions.reach_them and self._starts_with_own_text())

    def _starts_with_own_text(self) -> bool:
        """Return whether the top of this class's `unit_text` comes before all of the project's code."""
        return self.kind == HostJob.kind and not self.snapshot.linked and not self.snapshot.forced

    def unit_text(self) -> str:
        """Return the translation unit that holds the job's instances."""
        text = host_unit_text(self.snapshot.mains, self.instances)
        if self._omits_special_functions() and self.mentions().std:
            return special_functions.THEIR_INCLUDES + text
        return text

    def whole(self, virtual: Arch) -> HostJob:
        """Return the job of the whole library, which is the same for all its targets. `virtual` is one of those."""
        library = self.library or Library((virtual,), virtual)
        instances = tuple(sorted({*self.instances, *library.elsewhere}))
        return self._replace(instances=instances, library=library._replace(elsewhere=()))


class SeparateHostJob(HostJob):
    """A `HostJob` whose units each get a device module. The compiler chooses it, so no key or request names it."""

    @property
    def compile_options(self) -> CompileOptions:
        """The entry's options, parsed, with what the mode adds. Raises `CompileError`."""
        return super().compile_options._replace(relocatable=False)
