"""The GEMM of examples/cutlass as a PyTorch extension. It is stripped, and only the binding reads PyTorch's headers."""

import os
import shlex

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

options = {"cxx": ["-O2", "-g0"], "nvcc": [*shlex.split(os.environ["GEMM_OPTIONS"]), "-Xfatbin=-compress-all"]}
module = CUDAExtension("pytorch_gemm", ["binding.cpp", "gemm.cu"], extra_compile_args=options, extra_link_args=["-s"])
setup(name="pytorch-gemm", version="1", ext_modules=[module], cmdclass={"build_ext": BuildExtension})
