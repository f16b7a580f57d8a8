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
    "CUDA_HOME",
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

IS_LINUX = True
IS_MACOS = IS_WINDOWS = IS_HIP_EXTENSION = False
ROCM_HOME = ROCM_VERSION = HIP_HOME = SYCL_HOME = None
CUDNN_HOME = os.environ.get("CUDNN_HOME") or os.environ.get("CUDNN_PATH")
LIB_EXT = CLIB_EXT = ".so"
CLIB_PREFIX = "lib"
EXEC_EXT = ""
SHARED_FLAG = "-shared"
SUBPROCESS_DECODE_ARGS = ()
TORCH_LIB_PATH = library_paths()[0]
COMMON_NVCC_FLAGS = _setup.COMMON_NVCC_FLAGS
COMMON_MSVC_FLAGS: list[str] = []
COMMON_HIP_FLAGS: list[str] = []
COMMON_HIPCC_FLAGS: list[str] = []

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
