"""Builds the extensions that a `setup.py` describes. `cubinet_build.cpp_extension` is its public face."""

from typing import TYPE_CHECKING

from cubinet.base import on_demand

# Only some of these need setuptools.
if TYPE_CHECKING:
    from .arch_flags import get_cuda_arch_flags
    from .build_ext import BuildExtension
    from .description import BUILDER_NVCC_FLAGS
    from .distribution import watch
    from .folder.project import build_project
    from .interface import (
        CppExtension,
        CUDAExtension,
        SyclExtension,
        check_compiler_is_gcc,
        check_compiler_ok_for_platform,
        get_build_directory,
        get_compiler_abi_compatibility_and_version,
        get_cxx_compiler,
        get_default_build_root,
        include_paths,
        is_ninja_available,
        join_cuda_home,
        library_paths,
        load,
        load_inline,
        remove_extension_h_precompiler_headers,
        verify_ninja_availability,
    )
    from .toolkit import cuda_home
else:
    __getattr__ = on_demand(
        __name__,
        get_cuda_arch_flags="arch_flags",
        BuildExtension="build_ext",
        BUILDER_NVCC_FLAGS="description",
        watch="distribution",
        CppExtension="interface",
        CUDAExtension="interface",
        SyclExtension="interface",
        check_compiler_is_gcc="interface",
        check_compiler_ok_for_platform="interface",
        get_build_directory="interface",
        get_compiler_abi_compatibility_and_version="interface",
        get_cxx_compiler="interface",
        get_default_build_root="interface",
        include_paths="interface",
        is_ninja_available="interface",
        join_cuda_home="interface",
        library_paths="interface",
        load="interface",
        load_inline="interface",
        remove_extension_h_precompiler_headers="interface",
        verify_ninja_availability="interface",
        build_project="folder.project",
        cuda_home="toolkit",
    )

__all__ = [
    "BUILDER_NVCC_FLAGS",
    "BuildExtension",
    "CUDAExtension",
    "CppExtension",
    "SyclExtension",
    "build_project",
    "check_compiler_is_gcc",
    "check_compiler_ok_for_platform",
    "cuda_home",
    "get_build_directory",
    "get_compiler_abi_compatibility_and_version",
    "get_cuda_arch_flags",
    "get_cxx_compiler",
    "get_default_build_root",
    "include_paths",
    "is_ninja_available",
    "join_cuda_home",
    "library_paths",
    "load",
    "load_inline",
    "remove_extension_h_precompiler_headers",
    "verify_ninja_availability",
    "watch",
]
