"""What an application pays: importing, and getting an image."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from bench import CUBINET, PYTHON, ROOT, Bench, medians
from results import Measurement
from scaling import many
from workloads import tiny

_RELEASE = "f2e4e8a"
_PYCUDA_SETUP = """\
import atexit
import pycuda.driver
from pycuda.compiler import SourceModule
pycuda.driver.init()
atexit.register(pycuda.driver.Device(0).make_context().pop)"""


class _ScriptTimes(NamedTuple):
    """The seconds that one statement of a script took, and those of its whole process."""

    statement: float
    process: float


def open_bundle(bench: Bench) -> list[Measurement]:
    """In a new process, times open, kernel and image on a bundle of 100 variants, beside PyCUDA's SourceModule
    of one of them from a warm cache, on the stand-in driver. Its source includes only the kernel's own
    header. The first row starts after the imports, and the second is the whole process. Medians of 21
    interleaved runs."""
    folder = tiny(1).check_out(bench.fresh("checkout"))
    source = tiny(1).unit(["template __global__ void tiny<7>(int*);"])
    module = (
        f"SourceModule({source!r}, nvcc={bench.toolchain['nvcc']['path']!r}, no_extern_c=True, "
        f"include_dirs=[{str(folder)!r}], cache_dir={str(bench.fresh('pycuda'))!r})"
    )
    peer = _in_new_process(bench, _PYCUDA_SETUP, module, bench.standin)
    ours, theirs = medians(bench.size(21, 5), _opener(bench, 100), peer)
    return [
        Measurement(
            "open a bundle and get an image, after imports",
            ours.statement,
            "PyCUDA, warm SourceModule",
            theirs.statement,
            faster=20,
            headline=True,
        ),
        Measurement(
            "open a bundle and get an image: whole process", ours.process, "PyCUDA, warm SourceModule", theirs.process
        ),
    ]


def open_large(bench: Bench) -> list[Measurement]:
    """In a new process and after the imports, times open, kernel and image on a large bundle and on a small one.
    Medians of 41 interleaved runs."""
    large, small = medians(bench.size(41, 5), _opener(bench, many(bench)), _opener(bench, 100))
    work = f"open and get an image, {many(bench):,} variants"
    return [Measurement(work, large.statement, "100 variants", small.statement, times=2)]


def imports(bench: Bench) -> list[Measurement]:
    """Times the import statement in a new process, with bytecode cached. Medians of 21 interleaved runs."""
    contenders = [_in_new_process(bench, "", f"import {name}") for name in ("cubinet", "numpy")]
    ours, theirs = medians(bench.size(21, 5), *contenders)
    return [Measurement("import cubinet", ours.statement, "import numpy", theirs.statement, times=0.5)]


def first_image(bench: Bench) -> list[Measurement]:
    """In a new process with bytecode cached, times the import, open, kernel and image together, on a bundle of 100
    variants. The peer is the runtime of the released commit f2e4e8a, taken from the git history, on the same
    bundle, which that commit builds. Medians of 41 interleaved runs."""
    release = bench.fresh("release")
    bench.run("git", "-C", ROOT, "archive", "-o", release / "release.tar", _RELEASE, "runtime", "site_scons")
    bench.run("tar", "xf", "release.tar", cwd=release)

    # The peer builds the bundle, since it cannot read the newest format. `open_bundle` times a hit on that one.
    folder = tiny(100).check_out(bench.fresh("open-100"))
    env = {"PYTHONPATH": f"{release / 'runtime'}:{release / 'site_scons'}", "CUBINET_CACHE": release / "store"}
    bench.run(*CUBINET, "build", "kernels.yaml", "-o", "kernels.cubinet", cwd=folder, env=env)

    statement = f"import cubinet\n{_image_statement(folder)}"
    contenders = [_in_new_process(bench, "", statement, {"PYTHONPATH": top / "runtime"}) for top in (ROOT, release)]
    ours, theirs = medians(bench.size(41, 5), *contenders)
    work = "import cubinet and get a first image"
    return [Measurement(work, ours.statement, f"release {_RELEASE}", theirs.statement, faster=1.5)]


def _opener(bench: Bench, count: int) -> Callable[[], _ScriptTimes]:
    """Return a contender that gets an image from a bundle of `count` variants, once cubinet is imported."""
    folder = tiny(count).check_out(bench.fresh(f"open-{count}"))
    bench.build(folder)
    return _in_new_process(bench, "import cubinet", _image_statement(folder))


def _image_statement(folder: Path) -> str:
    """Return a Python statement that gets an image from the bundle of tiny kernels in `folder`."""
    image = f"cubinet.open({str(folder / 'kernels.cubinet')!r}).kernel('tiny0', N=7).image('sm_90')"
    return f"assert {image}.origin == 'bundle'"


def _in_new_process(
    bench: Bench, setup: str, statement: str, env: dict[str, str] | None = None
) -> Callable[[], _ScriptTimes]:
    """Return a contender that runs `setup` and then times `statement`, in a new Python process."""
    script = f"{setup}\nimport time\nstart = time.perf_counter()\n{statement}\nprint(time.perf_counter() - start)"

    def contender() -> _ScriptTimes:
        run = bench.run(PYTHON, "-c", script, env=env)
        return _ScriptTimes(statement=float(run.output), process=run.times.wall)

    contender()  # to warm its caches
    return contender
