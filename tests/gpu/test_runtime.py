"""cubinet's CUDA runtime against NVIDIA's: sources/calls.cu, built both ways, must print the same.

Each section runs in new processes, so that both runtimes start with no context. NVIDIA's cannot use the stand-in, so a
rehearsal compares only what needs no GPU, and checks cubinet's side against the values that the program expects.
"""

import difflib
import os
import re
import subprocess
import sys

import pytest

from .builds import ROOT, SOURCES

pytestmark = pytest.mark.gpu

SECTIONS = re.findall(r"SECTION\((\w+)\),", (SOURCES / "calls.cu").read_text())
WITHOUT_A_GPU = "error_names"

WITH_CUBINET = """\
import sys, cubinet
if sys.argv[2:]:
    from gpu.machine import find_machine
    find_machine(rehearse=True)
sys.exit(cubinet.open(sys.argv[1], jit="off").launcher("run")())
"""


def printed(section, *command):
    """Return the lines that a section prints, and last the exit status."""
    environment = {**os.environ, "SECTION": section}
    environment.pop("CUDA_LOG_FILE", None)  # its lines have times in them
    done = subprocess.run(command, cwd=ROOT / "tests", env=environment, capture_output=True, text=True)
    errors = done.stderr.splitlines() if done.returncode else []
    return [*done.stdout.splitlines(), *errors, f"exit status {done.returncode}"]


@pytest.fixture
def with_cubinet(gpu, calls, runnable):
    flags = ["--rehearse"] if gpu.standin else []
    return lambda section: printed(section, sys.executable, "-c", WITH_CUBINET, runnable(calls), *flags)


@pytest.fixture
def with_nvidia(calls):
    return lambda section: printed(section, calls.with_name("calls"))


def assert_same(nvidias, cubinets):
    """Fail unless the lines are equal, and are of a section that ran."""
    __tracebackhide__ = True
    changes = list(difflib.unified_diff(nvidias, cubinets, "NVIDIA", "cubinet", lineterm="", n=0))
    if changes:
        pytest.fail("\n".join(["the runtimes differ", *changes]), pytrace=False)
    has_started = not nvidias[0].startswith("call ") or nvidias[0].endswith(": cudaSuccess")
    if not has_started or "the end" not in nvidias or nvidias[-1] != "exit status 0":
        pytest.fail("\n".join(["both failed alike", *nvidias]), pytrace=False)


@pytest.mark.parametrize("section", SECTIONS)
def test_both_print_the_same(gpu, with_nvidia, with_cubinet, section):
    if gpu.standin and section != WITHOUT_A_GPU:
        pytest.skip("NVIDIA's runtime does not run on the stand-in")
    assert_same(with_nvidia(section), with_cubinet(section))


def test_a_difference_is_noticed(with_nvidia, with_cubinet):
    nvidias = with_nvidia(WITHOUT_A_GPU)
    changed = [line.replace("2 is cudaErrorMemoryAllocation", "2 is else") for line in with_cubinet(WITHOUT_A_GPU)]
    with pytest.raises(pytest.fail.Exception, match=r"-2 is cudaErrorMemoryAllocation\n\+2 is else"):
        assert_same(nvidias, changed)
    with pytest.raises(pytest.fail.Exception, match="both failed alike"):
        assert_same(with_nvidia("no such section"), with_cubinet("no such section"))


@pytest.mark.parametrize("section", SECTIONS)
def test_cubinets_gives_what_the_program_expects(gpu, with_cubinet, section):
    """Calls succeed, but for those that should not, and those that this driver does not support."""
    if gpu.standin and section == "clusters":
        pytest.skip("a cluster does not run on the stand-in")
    lines = with_cubinet(section)
    wrong = r"WRONG .*|refused .*: cudaSuccess,.*|call .*: (?!cudaSuccess|cudaErrorNotSupported)\w+"
    assert [line for line in lines if re.fullmatch(wrong, line)] == []
    assert "the end" in lines, "\n".join(lines)
    assert lines[-1] == "exit status 0", "\n".join(lines)
