from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

sources = ["csrc/bindings.cpp", "csrc/twice.cu"]
setup(
    name="frozen-setup",
    version="1.0",
    packages=["frozen_setup"],
    ext_modules=[CUDAExtension("frozen_setup._C", sources, define_macros=[("SPACE", "frozen_setup")])],
    cmdclass={"build_ext": BuildExtension},
)
