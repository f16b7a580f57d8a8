"""The smoke test under NVIDIA's memory checker, where the machine has it."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cubinet.compiler.toolchain.toolkits import find_toolkits

from .builds import ROOT

pytestmark = [pytest.mark.gpu, pytest.mark.time_limit(120)]

FOUND_ERRORS = 99  # an exit status
# cubinet asks the driver questions whose answer can be an error, such as whether there is a context.
OPTIONS = ["--tool=memcheck", "--target-processes=application-only", "--report-api-errors=no", "--launch-timeout=60"]


@pytest.fixture
def sanitize(pytestconfig, gpu, smoke, tmp_path):
    """Runs pytest under the sanitizer, and gives the exit status and the output."""
    if gpu.standin:
        pytest.skip("compute-sanitizer does not run on the stand-in")
    places = ["compute-sanitizer", *(Path(toolkit.root, "bin/compute-sanitizer") for toolkit in find_toolkits())]
    programs = [shutil.which(place) for place in places if shutil.which(place)]
    if not programs:
        pytest.skip("needs compute-sanitizer")

    def sanitize(tests):
        command = [
            *(programs[0], *OPTIONS, f"--error-exitcode={FOUND_ERRORS}", sys.executable, "-m", "pytest", tests),
            *("--gpu", "-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'tests'}"),
            f"--builds={pytestconfig.getoption('--builds').resolve()}",
        ]
        done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        if "Device not supported" in done.stdout:
            pytest.skip(f"compute-sanitizer does not support {gpu} here")
        return done.returncode, done.stdout

    return sanitize


def test_the_smoke_test_has_no_memory_errors(sanitize):
    status, output = sanitize("tests/gpu/test_smoke.py")
    assert status == 0, output
    assert "ERROR SUMMARY: 0 errors" in output, output
    assert re.search(r"^\d+ passed(, \d+ warnings?)? in ", output, re.MULTILINE), output


def test_the_sanitizer_sees_a_stray_write_of_a_smoke_kernel(sanitize):
    """Without this, a clean report could mean that cubinet's modules went unchecked."""
    status, output = sanitize("tests/gpu/drills.py::test_a_stray_write")
    assert status != 0, output
    assert "Invalid __global__ write of size 4" in output, output
