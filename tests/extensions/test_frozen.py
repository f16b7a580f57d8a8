"""The extensions that a release built must keep running. Add to `tests/frozen`, but never change what is there."""

import importlib
import inspect
import re
import zipfile

import pytest
import torch

import cubinet
from cubinet.pytorch.extensions import helpers
from workspace import ROOT

FROZEN = ROOT / "tests" / "frozen"
NO_BINARY_FOR_GPU = 209
CXX = ROOT / "runtime" / "cubinet" / "compiler" / "extension"


def helpers_that_libraries_call():
    """Return the name of each helper that cubinet's C++ has."""
    modules = "|".join(helpers.MODULES)
    text = "".join(path.read_text() for path in CXX.rglob("*") if path.suffix in (".h", ".cuh", ".cpp"))
    return set(re.findall(rf'"((?:{modules})\.\w+)"', text))


def described(name):
    """Return a helper's name, with its parameters if cubinet defines it as a function."""
    module_name, _, attribute = name.partition(".")
    helper = getattr(helpers.MODULES[module_name], attribute)
    if not inspect.isfunction(helper) or helper.__qualname__ != attribute:
        return name
    parameters = inspect.signature(helper).parameters.values()
    return f"{name}({', '.join(str(parameter.replace(annotation=parameter.empty)) for parameter in parameters)})"


def test_every_helper_that_a_released_library_can_call_is_still_there():
    """List each new helper. A line may change only by gaining an optional parameter, and it is never removed."""
    lines = (FROZEN / "helpers.txt").read_text().splitlines()
    names = {line.partition("(")[0] for line in lines} | helpers_that_libraries_call()
    assert [described(name) for name in sorted(names)] == lines


def check_module(module, space):
    """Use all that `project3` binds. `space` is the namespace of its operator."""
    x = torch.arange(6.0, requires_grad=True).reshape(2, 3)
    column, strides = module.column(x, module.Side.right, scale=10)
    assert (column.tolist(), column.requires_grad, strides) == ([21, 51], False, [3, 1])
    assert module.column(x, side=module.Side.left)[0].tolist() == [1, 4]
    with pytest.raises(ValueError, match=r"x has the shape \[3\]"):
        module.column(x[0], module.Side.left)

    tally = module.Tally(1)
    tally.total += 2
    assert tally.add(4) == 7

    on_gpu = torch.tensor([1.0, 2.5], device="cuda")
    assert module.twice(on_gpu).tolist() == [2, 5]
    assert getattr(torch.ops, space).twice(on_gpu.double()).tolist() == [2, 5]


def installed(wheel_name, folder, monkeypatch):
    """Unpack a frozen wheel, and import its extension."""
    [wheel] = FROZEN.glob(f"{wheel_name}-*.whl")
    zipfile.ZipFile(wheel).extractall(folder)
    monkeypatch.syspath_prepend(folder)
    return importlib.import_module(f"{wheel_name}._C")


@pytest.mark.parametrize("name", ["frozen_all", "frozen_setup"])
def test_a_released_wheel_runs(name, tmp_path, driver, monkeypatch):
    """The first was made from a bundle, and the second from a `setup.py`."""
    check_module(installed(name, tmp_path, monkeypatch), name)


def test_the_extension_of_a_format_3_bundle_runs_and_compiles_a_miss(driver):
    """Its stored host code must find its kernels in an image that is compiled today."""
    module = cubinet.open(FROZEN / "format3.cubinet", jit="warn").extension("frozen_all._C")
    check_module(module, "frozen_bundle")

    on_other_gpu = torch.ones(2, device="cuda:1")
    driver.launches.clear()
    driver.refuse_loads(1, NO_BINARY_FOR_GPU)
    driver.execute(False)  # it cannot run machine code
    try:
        with pytest.warns(cubinet.JitWarning, match="compiling frozen_all._C:twice.cu for sm_90"):
            module.twice(on_other_gpu)
    finally:
        driver.execute(True)
    assert [launch.arch for launch in driver.launches] == ["sm_90"]
