"""An extension of 100 files: the builds after its first, by cubinet and by PyTorch's own builder."""

from __future__ import annotations

import itertools
import os
import re
from pathlib import Path

from bench import ROOT, Bench, Times, medians, require
from extension import PYTORCH, builder_variables, pytorch_python
from results import Measurement

_BUILDER = f"PyTorch {PYTORCH}'s builder"
_SECOND = "Python 3.10 and PyTorch 2.6"
_SETUP = """\
from glob import glob

from setuptools import setup
from {package}.cpp_extension import BuildExtension, CUDAExtension

module = CUDAExtension("timed", sorted(glob("csrc/*.c*")), extra_compile_args={{"cxx": ["-O2", "-g0"], "nvcc": []}})
setup(name="timed", ext_modules=[module], cmdclass={{"build_ext": BuildExtension}})
"""
_KERNEL = "__global__ void fill(int* x) { *x = 1; }\nvoid run_fill(int* x) { fill<<<1, 1>>>(x); }\n"
_PART = '#include "common.h"\nstd::int64_t part{index}(std::int64_t x) {{ return x + {number}; }}\n'
_COMPILED = re.compile(r"(\d+) images? compiled")
# Each builder's last line for a source, as in `[1/1] timed:part0.cpp for host: compiled` and `[1/1] c++ -MMD`.
_BUILT_SOURCE = re.compile(r"(?m)^\[\d+/\d+\] ")


class _Project:
    """A checkout of the extension, whose setup.py imports `package`.cpp_extension."""

    def __init__(self, bench: Bench, package: str, variables: dict[str, object]) -> None:
        self._bench = bench
        self._variables = variables
        self._numbers = itertools.count(1)
        self.folder = bench.fresh(package)
        (self.folder / "setup.py").write_text(_SETUP.format(package=package))
        (self.folder / "csrc").mkdir()
        (self.folder / "csrc" / "common.h").write_text("#pragma once\n#include <cstdint>\n")
        (self.folder / "csrc" / "fill.cu").write_text(_KERNEL)
        for index in range(bench.size(99, 4)):
            self._write_part(index, 0)

    def _write_part(self, index: int, number: int) -> None:
        (self.folder / "csrc" / f"part{index}.cpp").write_text(_PART.format(index=index, number=number))

    def build(self, python: Path) -> tuple[Times, str]:
        """Build in place. Return the time that it took, and all that it printed."""
        command = [python, "setup.py", "build_ext", "--inplace"]
        run = self._bench.run(*command, cwd=self.folder, env=self._variables)
        return run.times, run.output + run.errors

    def no_op(self) -> Times:
        """Build with nothing changed."""
        return self._rebuild(0)

    def edit(self) -> Times:
        """Change one .cpp file, and build."""
        self._write_part(0, next(self._numbers))
        return self._rebuild(1)

    def _rebuild(self, sources: int) -> Times:
        times, log = self.build(pytorch_python())
        require(len(_BUILT_SOURCE.findall(log)) == sources, f"expected {sources} sources to be compiled:\n{log}")
        return times


def many_files(bench: Bench) -> list[Measurement]:
    """Runs setup.py build_ext --inplace on an extension of 99 .cpp files and one .cu file, with nothing changed and
    with one .cpp file edited. The peer is torch.utils.cpp_extension with Ninja, in the same Python; the two scripts
    differ in one import. So that the first builds are affordable, the files are tiny and include no header of
    PyTorch's. The rows thus show each builder's own costs, and most of the peer's is its import of PyTorch. Wall time,
    as medians of five interleaved runs. Then a new checkout is built with Python 3.10 and PyTorch 2.6, from the same
    store, beside the peer's first build, which it repeats for each. It needs the PyTorch of ./dev test --full, and
    that of ./dev toolchains --only one-wheel."""
    second_python = _second_python()
    variables = builder_variables(bench)
    our_variables = variables | {
        "PYTHONPATH": os.pathsep.join([str(ROOT / "runtime"), str(ROOT / "site_scons")]),
        "CUBINET_NVCC": bench.toolchain["nvcc"]["path"],
    }
    ours = _Project(bench, "cubinet_build", our_variables)
    theirs = _Project(bench, "torch.utils", variables)
    ours.build(pytorch_python())
    their_first, _ = theirs.build(pytorch_python())

    rounds = bench.size(5, 1)
    our_no_op, their_no_op = medians(rounds, ours.no_op, theirs.no_op)
    our_edit, their_edit = medians(rounds, ours.edit, theirs.edit)

    our_second, log = _Project(bench, "cubinet_build", our_variables).build(second_python)
    compiled = _COMPILED.search(log)
    require(compiled, f"the build printed no summary:\n{log}")
    work = "extension of 100 files"
    return [
        Measurement(f"{work}, no-op", our_no_op.wall, _BUILDER, their_no_op.wall, faster=1),
        Measurement(f"{work}, one edited", our_edit.wall, _BUILDER, their_edit.wall, faster=1, headline=True),
        Measurement(f"{work}, for {_SECOND} next: sources compiled", int(compiled[1]), unit="count", limit=0),
        Measurement(f"{work}, for {_SECOND} next", our_second.wall, _BUILDER, their_first.wall),
    ]


def _second_python() -> Path:
    """Return the Python of the environment with the oldest PyTorch, which lies beside that of the newest."""
    python = pytorch_python().parents[2] / "one-wheel" / "bin" / "python"
    require(python.exists(), f"there is no {python}; ./dev toolchains --only one-wheel makes it")
    return python
