"""From an edit of a launcher to its result, beside `nvcc -shared` of the same source."""

from __future__ import annotations

import itertools
import json
from pathlib import Path

from bench import HERE, PYTHON, Bench, Times, medians, require
from results import Measurement, timed_rows

_SOURCES = {"a small launcher": "small_launcher.cu", "a small launcher that uses std": "std_launcher.cu"}
_MANIFEST = {"archs": ["sm_90"], "launchers": {"scale": {"source": "edited.cu"}}}
_STATEMENT = "x[i] *= factor"
_BAR = {"times": 1.3}


def load(bench: Bench) -> list[Measurement]:
    """Changes a number in a launcher's kernel, and times a new Python that gets the launcher from cubinet_build.load
    and calls it on the stand-in driver. The peer is nvcc -shared -O2 of the same file, which is neither loaded nor
    called, and pays for no Python. cubinet spares both launchers the special functions of <cmath>, and the one that
    does not name std also what those include. Medians of five interleaved edits."""
    return [row for work, source in _SOURCES.items() for row in _measure(bench, work, HERE / "kernels" / source)]


def _measure(bench: Bench, work: str, source: Path) -> list[Measurement]:
    """Return the rows for one launcher."""
    folder = bench.fresh("checkout")
    (folder / "kernels.yaml").write_text(json.dumps(_MANIFEST))
    numbers = itertools.count(2)

    def with_cubinet() -> Times:
        edited = source.read_text().replace(_STATEMENT, f"{_STATEMENT} + {next(numbers)}")
        (folder / "edited.cu").write_text(edited)
        run = bench.run(PYTHON, HERE / "probes" / "edited.py", cwd=folder, env=bench.standin)
        require("1 image compiled" in run.errors, f"the edit was not compiled:\n{run.errors}")
        return run.times

    def with_nvcc() -> Times:
        nvcc = Path(bench.toolchain["nvcc"]["path"])
        compilers = [nvcc, "-ccbin", bench.toolchain["host"]["path"]]
        libraries = f"-L{nvcc.parent.parent / 'lib'}"  # where the toolkit's wheels have them, unknown to nvcc
        options = ["-shared", "-O2", "-Xcompiler", "-fPIC", "-gencode=arch=compute_90,code=sm_90", libraries]
        return bench.run(*compilers, *options, "edited.cu", "-o", "edited.so", cwd=folder).times

    with_cubinet()  # the build before the first edit
    ours, theirs = medians(bench.size(5, 1), with_cubinet, with_nvcc)
    return timed_rows(f"edit of {work}, to its result", ours, "nvcc -shared", theirs, wall=_BAR)
