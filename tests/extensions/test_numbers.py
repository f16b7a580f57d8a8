"""The headers that need no tensor, against PyTorch's own."""

import difflib
import re
from pathlib import Path

import pytest

from . import support

HERE = Path(__file__).parent
OWN_REPORT = """
#include "numbers_host.h"
#include "bridge_functions.h"
FUNCTION(report) { return Object(value::text(numbers_report().c_str())); }
"""
REAL_REPORT = """
#include <Python.h>
#include "numbers_host.h"
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "real_numbers"};
PyMODINIT_FUNC PyInit_real_numbers() {
    PyObject* module = PyModule_Create(&definition);
    PyModule_AddStringConstant(module, "report", numbers_report().c_str());
    return module;
}
"""


def read(*names):
    return {name: (HERE / name).read_text() for name in names}


def functions_in(ptx):
    """Return the lines of each kernel, by its name. Labels have the kernel's place in the file, which is dropped."""
    kernels = re.findall(r"^\.visible \.entry (\w+)(.*?)^}$", ptx, re.M | re.S)
    return {name: re.sub(r"(\$L__BB|__local_depot)\d+", r"\1", body).splitlines() for name, body in kernels}


@pytest.fixture(scope="module")
def errors():
    return support.module("numbers_errors", read("numbers_errors.cu", "bridge_functions.h"), ["-DNDEBUG"])


@support.on_that_release
def test_device_code_is_the_same_as_with_pytorchs_headers():
    files = read("numbers_device.cu")
    own = functions_in(support.build("numbers_device", files).ptx["numbers_device.cu"])
    real = functions_in(support.real_ptx(files["numbers_device.cu"]))
    assert len(real) > 100
    assert own.keys() == real.keys()
    assert [name for name in real if own[name] != real[name]] == []


@support.on_that_release
def test_host_code_gives_the_same_bits_types_and_messages():
    files = read("numbers_host.h")
    own = support.module("own_numbers", {**files, **read("bridge_functions.h"), "own.cpp": OWN_REPORT})
    real = support.real_module("real_numbers", {**files, "real.cpp": REAL_REPORT}).report
    real = re.sub(r"\[F\d+ [^]]*\] (.*)\n", r"\1", real).splitlines()  # PyTorch starts one message with the time
    assert len(real) > 1000
    differences = list(difflib.unified_diff(real, own.report().splitlines(), n=0))
    assert not differences, "\n".join(differences)


def test_each_check_raises_its_exception(errors, capfd):
    types = [RuntimeError, IndexError, ValueError, TypeError, NotImplementedError, *[RuntimeError] * 4]
    for kind, wanted in enumerate(types):
        with pytest.raises(wanted, match=f"kind {kind}$") as caught:
            errors.fail(kind)
        assert caught.type is wanted
    assert errors.fail(9) == 9
    assert re.fullmatch(r"\[W numbers_errors.cu:\d+\] kind 9\n", capfd.readouterr().err)


def test_the_log_level_drops_what_is_below_it(errors, capfd):
    messages = ["verbose", "info", "warning", "error"]
    for level in range(-1, 4):
        assert errors.log_under(level) == 1
        assert re.findall(r"\] (\w+)", capfd.readouterr().err) == messages[level + 1 :]


def test_warnings_are_pythons_and_name_the_caller(errors):
    with pytest.warns(UserWarning) as caught:
        errors.warn()
    assert [str(warning.message).partition(" (")[0] for warning in caught] == ["always 0", "once 0", "always 1"]
    assert {warning.filename for warning in caught} == {__file__}


def test_a_failed_launch_raises_once(errors, driver):
    with pytest.raises(RuntimeError, match=r"CUDA error: invalid .*\n.*numbers_errors.cu:\d+"):
        errors.count(2000)
    assert errors.count(3) == 4
