"""The first to run: a kernel, a variable and a launcher, as machine code and from PTX. It needs only NumPy."""

import numpy as np
import pytest

import cubinet

from .machine import last_loaded

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.time_limit(30),
    pytest.mark.parametrize("rig", ["primary"], indirect=True),
]

N = 100
X = np.arange(N)


@pytest.fixture(params=["sm_", "compute_"], ids=["machine_code", "ptx"])
def form(request):
    """How the name of the loaded image's target starts."""
    return request.param


@pytest.fixture
def bundle(rig, smoke, only_ptx, form):
    bundle = cubinet.open(smoke if form == "sm_" else only_ptx(smoke), jit="off")
    bundle.set_global("offset", 3.0)
    return bundle


def test_a_kernel(rig, bundle, form):
    kernel = bundle.kernel("scale")
    for stream in None, rig.stream():  # the second launch takes the native path
        y = rig.blank(N)
        rig.launch(kernel, 2, 64, rig.array(X), y, 2.0, N, stream=stream)
        rig.compare(kernel, y.get(), 2 * X + 3)
    assert last_loaded(kernel).image.arch.startswith(form)


def test_a_launcher(rig, bundle, form):
    launcher = bundle.launcher("scale_twice")
    for stream in None, rig.stream():
        y = rig.blank(N)
        launcher(rig.array(X), y, 2.0, N, stream=stream)
        rig.compare(launcher, y.get(), 4 * X + 9)
    assert last_loaded(launcher).image.arch.startswith(form)
