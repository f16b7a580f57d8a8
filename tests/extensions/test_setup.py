"""Extensions that a `setup.py` or `load` built, as PyTorch's users run them."""

import subprocess
import sys
import zipfile

import pytest

from cubinet_build.cpp_extension import load, load_inline

torch = pytest.importorskip("torch")

OPERATOR = """
#include <torch/library.h>
int64_t triple(int64_t x) { return 3 * x; }
TORCH_LIBRARY(NAMESPACE, m) { m.def("triple", triple); }
"""
SCRIPT = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension
extension = CppExtension("demo._C", ["ops.cpp"], define_macros=[("NAMESPACE", "demo")])
setup(name="demo", packages=["demo"], ext_modules=[extension], cmdclass={"build_ext": BuildExtension})
"""
WAYS_TO_LOAD = [
    "import demo._C",
    "torch.ops.load_library(*glob.glob('demo/_C*.so')); torch.ops.demo.triple; import demo._C",
]


def test_a_wheels_operators_are_there_however_the_package_loads_them(tmp_path):
    (tmp_path / "project/demo").mkdir(parents=True)
    for name, text in {"setup.py": SCRIPT, "ops.cpp": OPERATOR, "demo/__init__.py": ""}.items():
        (tmp_path / "project" / name).write_text(text)
    subprocess.run([sys.executable, "-m", "cubinet_build", "wheel", "project", "-o", "dist"], cwd=tmp_path, check=True)
    [wheel] = (tmp_path / "dist").iterdir()
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    for statement in WAYS_TO_LOAD:
        code = f"import glob, torch; {statement}; assert torch.ops.demo.triple(5) == 15"
        subprocess.run([sys.executable, "-c", code], cwd=tmp_path / "site", check=True)


def test_load_inline_binds_functions_and_launches_kernels(tmp_path, driver):
    cuda = """
    __global__ void add(float* x) { x[threadIdx.x] += STEP; }
    torch::Tensor step(torch::Tensor x) { add<<<1, x.numel()>>>(x.data_ptr<float>()); return x; }
    """
    module = load_inline(
        "inline_step",
        "torch::Tensor step(torch::Tensor x);",
        cuda,
        functions={"step": 'Adds a "step".'},
        extra_cuda_cflags=["-O2 -DSTEP=2", "-arch=compute_90"],  # the stand-in runs only PTX
        build_directory=tmp_path,
    )
    assert module.step(torch.ones(3, device="cuda")).tolist() == [3, 3, 3]
    assert 'Adds a "step".' in module.step.__doc__


def test_load_registers_operators_and_sees_an_edit(tmp_path):
    source = tmp_path / "ops.cpp"
    for namespace in "loaded_first", "loaded_second":
        source.write_text(OPERATOR.replace("NAMESPACE", namespace))
        path = load("loaded_ops", source, build_directory=tmp_path, is_python_module=False)
        assert path.endswith("loaded_ops.so") and getattr(torch.ops, namespace).triple(2) == 6
