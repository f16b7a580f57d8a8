"""The benchmarks take too long to run here, so these check that what they name in cubinet still exists."""

import ast
import importlib.util
import inspect
import os
import runpy
import subprocess
import sys

import pytest

import standin
from workspace import ROOT

BENCHMARKS = ROOT / "benchmarks"
PROBES = BENCHMARKS / "probes"
PHASES = runpy.run_path(str(PROBES / "victim.py"))["PHASES"]
NEED_PYTORCH = {"allocate", "gemm", "tensors"}


def import_in(folder, names):
    """Import modules of `folder` in a new process, which has the stand-in driver as the benchmarks give it."""
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "LD_LIBRARY_PATH": str(standin.build().parent)}
    command = [sys.executable, "-c", f"import {', '.join(names)}"]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_benchmarks_import():
    names = {path.stem for path in BENCHMARKS.glob("*.py")}
    if not importlib.util.find_spec("matplotlib"):
        names.remove("chart")
    import_in(BENCHMARKS, sorted(names))


def test_the_probes_import():
    names = {path.stem for path in PROBES.glob("*.py")} - NEED_PYTORCH
    import_in(PROBES, sorted(names))


@pytest.mark.parametrize("function", [phase.function for phase in PHASES.values() if phase.function])
def test_each_phase_of_the_soak_names_a_function(function):
    """The soak looks for these names on the stack, so each must be defined in its module, not imported into it."""
    module_name, _, name = function.rpartition(".")
    tree = ast.parse(inspect.getsource(importlib.import_module(module_name)))
    assert name in [node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]
