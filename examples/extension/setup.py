"""An ordinary PyTorch extension, which knows nothing of cubinet. docs/tutorials/extension.md makes a wheel of it."""

from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="swiglu",
    version="0.1",
    packages=["swiglu"],
    install_requires=["torch"],
    ext_modules=[CUDAExtension("swiglu._C", ["csrc/bindings.cpp", "csrc/kernel.cu"])],
    cmdclass={"build_ext": BuildExtension},
)
