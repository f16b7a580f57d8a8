"""Tests that go wrong on purpose, to show that the runner and the sanitizer notice. pytest runs them only by name:

    ./dev gpu tests/gpu/drills.py -k "not stray"

Each test after a failure must pass.
"""

import ctypes
import os
import signal

import pytest

import cubinet

from .rig import FENCE

pytestmark = [pytest.mark.gpu, pytest.mark.parametrize("rig", ["primary"], indirect=True)]

FAULTED = []


@pytest.fixture
def scale(smoke, runnable):
    return cubinet.open(runnable(smoke), jit="off").kernel("scale")


def test_a_kernel_faults(rig, scale):
    FAULTED.append(True)
    x = rig.array([1])
    scale.launch(1, 1, x, 256, 2.0, 1)
    x.get()


def test_after_the_fault(rig, scale):
    assert not FAULTED, "this process has a spoilt context"
    x = rig.array([1])
    scale.launch(1, 1, x, x, 2.0, 1)
    rig.compare(scale, x.get(), [2])


def test_a_stray_write(rig, scale):
    """The last thread writes just past the allocation, which only a sanitizer sees."""
    n = 2 + len(FENCE) // 4
    scale.launch(1, n, rig.blank(n), rig.blank(1), 2.0, n)


@pytest.mark.time_limit(0.1)
def test_a_hang_with_the_gil_held(rig):
    ctypes.PyDLL(None).sleep(3600)


def test_a_crash(rig):
    os.kill(os.getpid(), signal.SIGSEGV)


def test_a_skip(rig):
    pytest.skip("needs what no machine has")


def test_after_all_that(rig):
    assert rig.array([1]).get() == [1]
