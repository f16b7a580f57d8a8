"""Variables that kernels and launchers share: one copy in each context, or on the host one in the process."""

import shutil

import pytest

import cubinet

from .conftest import require_compiler

pytestmark = pytest.mark.gpu


def append(bundle, digit, **options):
    bundle.kernel("append", DIGIT=digit).launch(1, 1, **options)


def total(rig, bundle):
    """Return the device's variable, which a kernel and a launcher must agree on."""
    out = rig.blank(1)
    bundle.kernel("report").launch(1, 1, out)
    assert out.get() == [bundle.launcher("read_total")()]
    return out.get()[0]


def test_variants_in_two_shards_and_launchers_share(rig, host_code):
    append(host_code, 1)
    assert host_code.launcher("append_nine")() == 1
    append(host_code, 2)
    assert total(rig, host_code) == 192
    assert host_code.launcher("count_calls")() == 1


def test_every_kind_of_launch_shares(rig, host_code):
    """PyCUDA cannot make the later ones, which must not get a second copy of the module."""
    stream = rig.raw_stream()
    append(host_code, 1)
    rig.gpu.call("cuCtxSynchronize")
    append(host_code, 2, stream=stream)
    append(host_code, 1, stream=stream, cooperative=True)
    host_code.launcher("append_nine")(stream=stream)
    assert total(rig, host_code) == 1219


def test_python_and_host_code_set_one_constant(rig, host_code):
    host_code.set_global("base", 100)
    append(host_code, 1)
    host_code.launcher("append_nine")()
    host_code.launcher("set_base")(1000)
    append(host_code, 2)
    assert total(rig, host_code) == 109_002


def test_a_second_context_has_its_own_device_variables(rig, host_code):
    host_code.launcher("append_nine")()
    other = type(rig)(rig.gpu)
    other.create()
    try:
        append(host_code, 1)
        assert host_code.launcher("append_nine")() == 2
        assert total(other, host_code) == 19
    finally:
        other.destroy()
    assert total(rig, host_code) == 9


def test_a_file_that_is_opened_twice_shares_and_a_copy_does_not(rig, hosts, runnable, tmp_path):
    path = shutil.copy(runnable(hosts), tmp_path / "first.cubinet")
    copy = shutil.copy(path, tmp_path / "second.cubinet")
    first, again, apart = (cubinet.open(each, jit="off") for each in (path, path, copy))
    for digit, bundle in (1, first), (2, again), (2, apart):
        append(bundle, digit)
        bundle.launcher("append_nine")()
    assert [total(rig, bundle) for bundle in (first, again, apart)] == [1929, 1929, 29]
    assert [bundle.launcher("count_calls")() for bundle in (first, again, apart)] == [2, 2, 1]


@pytest.mark.parametrize("rig", ["primary"], indirect=True)
def test_a_miss_does_not_split_a_variable(rig, hosts, runnable, tmp_path):
    require_compiler("nvcc")
    bundle = cubinet.open(shutil.copy(runnable(hosts), tmp_path), jit="on")
    append(bundle, 1)
    with pytest.raises(cubinet.KernelNotFound, match=r"shares the variable (base|total)"):
        append(bundle, 3)
    assert total(rig, bundle) == 1
