"""The jobs of an extension: one for each of its sources, and those that compile what every extension is linked with."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator
from typing import ClassVar

from ...base import record_key
from ...model import HOST_ARCH, Arch, Variant
from ..host.job import HostJob
from ..instances import Instance
from ..job import Library
from ..sources.snapshot import Snapshot

CUDA_RUNTIME = "runtime"  # the name of the `SupportJob` that compiles cubinet's CUDA runtime


class SourceJob(HostJob):
    """Compiles one C or C++ source to an object file. Its only instance has the unit's name."""

    kind: ClassVar[str] = "source"
    relative_cost: ClassVar[int] = 2

    @property
    def name(self) -> str:
        """What tells the unit from the others of its extension."""
        return self.instances[0].expression

    @property
    def source(self) -> str:
        """The file's name in the snapshot."""
        return self.snapshot.mains[0]

    @property
    def unit_file(self) -> str:
        """The name of the generated file that includes the source. Its suffix tells nvcc the language."""
        return "cubinet_linked0.c" if self.source.endswith(".c") else "cubinet_linked0.cpp"

    @property
    def device_files(self) -> list[str]:
        """Nothing, since no device code is linked."""
        return []

    def unit_text(self) -> str:
        """Return the translation unit."""
        return f'#include "{self.source}"\n'


class CudaSourceJob(SourceJob):
    """Compiles one CUDA source: to an image with all its kernels for each target, and to one object file."""

    kind: ClassVar[str] = "cuda source"
    relative_cost: ClassVar[int] = 4

    @property
    def unit_file(self) -> str:
        """The name of the generated file that includes the source."""
        return "cubinet_linked0.cu"

    def prelude(self) -> str:
        """Return the macros that come before all else. The rows of the unit's kernels take its name from one."""
        octal = "".join(f"\\{byte:03o}" for byte in self.name.encode())
        return f'{super().prelude()}#define cubinet_unit "{octal}"\n'

    def unit_text(self) -> str:
        """Return the translation unit.

        nvcc makes internal names from a unit's first external one, or if there is none, from its own process id.
        """
        mark = record_key("unit name 1", [("name", self.name)])[:16]
        return f"char cubinet_mark_{mark} = 0;\n{super().unit_text()}"


class SupportJob(SourceJob):
    """Compiles a folder of `library`, or the CUDA runtime. Nothing of a project is in its key, so all share it."""

    kind: ClassVar[str] = "support"
    relative_cost: ClassVar[int] = 1

    @property
    def source(self) -> str:
        """The name in the snapshot of the folder's first file."""
        return self.name

    def unit_text(self) -> str:
        """Return one unit for all the files of the folder, since most of the time goes to their headers."""
        files = _by_folder(self.snapshot).get(posixpath.dirname(self.name), [])
        return "".join(f'#include "{name}"\n' for name in files)


def jobs_for(
    variant: Variant, snapshot: Snapshot, mode: str, target: Arch | None
) -> Iterator[tuple[SourceJob, list[Arch]]]:
    """Yield the jobs for an entry of an extension, each with its targets. With `target`, that is the only one."""
    entry = variant.entry
    if not entry.unit:
        for name in CUDA_RUNTIME, *(files[0] for files in _by_folder(snapshot).values()):
            yield SupportJob(snapshot, (), entry.options, "release", _named(name)), [HOST_ARCH]
        return

    fields = (snapshot, variant.scope.defines, entry.options, mode, _named(entry.unit))
    if entry.is_for_host:
        yield SourceJob(*fields), [HOST_ARCH]
        return
    lead = max(entry.arch_list)
    job = CudaSourceJob(*fields, Library(entry.arch_list, lead))
    if target:
        yield job, [target]
    else:  # the object needs the lead's launch stubs, so the two share a run of the front end
        yield job, [*entry.archs, HOST_ARCH._replace(source=str(lead))]


def _by_folder(snapshot: Snapshot) -> dict[str, list[str]]:
    """Return the sources of `library`, by their folder in its snapshot."""
    folders: dict[str, list[str]] = {}
    for name in *snapshot.mains, *snapshot.linked:
        folders.setdefault(posixpath.dirname(name), []).append(name)
    return folders


def _named(name: str) -> tuple[Instance]:
    return (Instance(name, (), (), (), (), ()),)
