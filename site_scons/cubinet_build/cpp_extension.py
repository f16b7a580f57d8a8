"""Stands in for `torch.utils.cpp_extension`. A `setup.py` that imports from here builds one wheel for every PyTorch."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from . import _setup
from ._setup import (
    CppExtension,
    CUDAExtension,
    SyclExtension,
    check_compiler_is_gcc,
    check_compiler_ok_for_platform,
    get_compiler_abi_compatibility_and_version,
    get_cxx_compiler,
    get_default_build_root,
    include_paths,
    is_ninja_available,
    library_paths,
    load,
    load_inline,
    remove_extension_h_precompiler_headers,
    verify_ninja_availability,
)

if TYPE_CHECKING:
    from ._setup import BuildExtension

    CUDA_HOME: str | None

__all__ = [
    "COMMON_NVCC_FLAGS",
    "CUDA_HOME",
    "HIP_HOME",
    "IS_HIP_EXTENSION",
    "IS_WINDOWS",
    "LIB_EXT",
    "ROCM_HOME",
    "ROCM_VERSION",
    "SUBPROCESS_DECODE_ARGS",
    "SYCL_HOME",
    "TORCH_LIB_PATH",
    "BuildExtension",
    "CUDAExtension",
    "CppExtension",
    "SyclExtension",
    "check_compiler_is_gcc",
    "check_compiler_ok_for_platform",
    "get_compiler_abi_compatibility_and_version",
    "get_cxx_compiler",
    "get_default_build_root",
    "include_paths",
    "is_ninja_available",
    "library_paths",
    "load",
    "load_inline",
    "remove_extension_h_precompiler_headers",
    "verify_ninja_availability",
]

# What a build adds for each .cu file. Scripts change or replace this list, most often to get `half`'s operators back.
COMMON_NVCC_FLAGS = list(_setup.BUILDER_NVCC_FLAGS)
IS_WINDOWS = False
IS_HIP_EXTENSION = False
HIP_HOME = None
ROCM_HOME = None
ROCM_VERSION = None
SYCL_HOME = None
LIB_EXT = ".so"
SUBPROCESS_DECODE_ARGS = ()
TORCH_LIB_PATH = library_paths()[0]

# PyTorch keeps these private, and scripts use them all the same.
_TORCH_PATH = os.path.dirname(TORCH_LIB_PATH)
_find_cuda_home = _setup.cuda_home
_get_build_directory = _setup.get_build_directory
_get_cuda_arch_flags = _setup.get_cuda_arch_flags
_join_cuda_home = _setup.join_cuda_home


def __getattr__(name: str) -> object:
    """Return the names that need setuptools or a compiler, only when they are asked for."""
    if name == "BuildExtension":
        _setup.watch()
        return _setup.BuildExtension
    if name == "CUDA_HOME":
        return _setup.cuda_home()
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
