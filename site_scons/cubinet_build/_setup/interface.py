"""The functions of `torch.utils.cpp_extension`, with PyTorch's arguments."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Iterable, Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING

from cubinet.base import ArgumentError, ToolchainError

from . import loading
from .description import Description
from .toolkit import TORCH_HEADERS, cuda_home, toolchain
from .version import TorchVersion

if TYPE_CHECKING:
    from setuptools import Extension

Path = str | os.PathLike[str]


def CppExtension(name: str, sources: Iterable[Path], *arguments: object, **keywords: object) -> Extension:
    """Return a `setuptools.Extension` that cubinet builds. It takes that class's arguments."""
    from .build_ext import PyTorchExtension  # `load` needs no setuptools
    from .distribution import watch

    watch()
    keywords.pop("py_limited_api", None)  # the module suits every Python as it is
    keywords.setdefault("language", "c++")
    return PyTorchExtension(name, [os.fspath(source) for source in sources], *arguments, **keywords)


def CUDAExtension(name: str, sources: Iterable[Path], *arguments: object, **keywords: object) -> Extension:
    """Return a `setuptools.Extension` with CUDA sources. `extra_compile_args` may have lists for `cxx` and `nvcc`."""
    keywords.pop("dlink", None)  # the flag -rdc=true says the same
    device_libraries = keywords.pop("dlink_libraries", None)
    extension = CppExtension(name, sources, *arguments, **keywords)
    if isinstance(device_libraries, Iterable):
        extension.libraries = [*extension.libraries, *device_libraries]
    return extension


def SyclExtension(name: str, *arguments: object, **keywords: object) -> Extension:
    """Raise `ArgumentError`, since cubinet compiles no SYCL."""
    raise ArgumentError(f"cannot build {name}: cubinet compiles C++ and CUDA, and not SYCL")


def load(
    name: str,
    sources: Path | Iterable[Path],
    extra_cflags: Sequence[str] | None = None,
    extra_cuda_cflags: Sequence[str] | None = None,
    extra_sycl_cflags: Sequence[str] | None = None,
    extra_ldflags: Sequence[str] | None = None,
    extra_include_paths: Sequence[Path] | None = None,
    build_directory: Path | None = None,
    verbose: bool = False,
    with_cuda: bool | None = None,
    with_sycl: bool | None = None,
    is_python_module: bool = True,
    is_standalone: bool = False,
    keep_intermediates: bool = True,
) -> ModuleType | str:
    """Build an extension if need be, and return its module. Raise `RuntimeError` if it does not build.

    Without `is_python_module`, its operators are registered, and the path of its shared object is returned.
    """
    if with_sycl:
        raise ArgumentError(f"cannot build {name}: cubinet compiles C++ and CUDA, and not SYCL")
    if is_standalone:
        raise ArgumentError(f"cannot build {name} as a program: cubinet's extensions only run in Python, on PyTorch")
    if isinstance(sources, str | os.PathLike):
        sources = [sources]
    description = Description(
        name=name,
        sources=[os.fspath(source) for source in sources],
        include_dirs=[os.fspath(folder) for folder in extra_include_paths or ()],
        defines={},
        nvcc_flags=_shell_words(extra_cuda_cflags),
        cxx_flags=_shell_words(extra_cflags),
        link_flags=_shell_words(extra_ldflags),
    )
    folder = os.fspath(build_directory or loading.build_folder(name))
    return loading.build_and_load(description, folder, verbose, is_python_module)


def load_inline(
    name: str,
    cpp_sources: str | Sequence[str],
    cuda_sources: str | Sequence[str] | None = None,
    sycl_sources: str | Sequence[str] | None = None,
    functions: str | Sequence[str] | Mapping[str, str] | None = None,
    extra_cflags: Sequence[str] | None = None,
    extra_cuda_cflags: Sequence[str] | None = None,
    extra_sycl_cflags: Sequence[str] | None = None,
    extra_ldflags: Sequence[str] | None = None,
    extra_include_paths: Sequence[Path] | None = None,
    build_directory: Path | None = None,
    verbose: bool = False,
    with_cuda: bool | None = None,
    with_sycl: bool | None = None,
    is_python_module: bool = True,
    with_pytorch_error_handling: bool = True,
    keep_intermediates: bool = True,
    use_pch: bool = False,
    no_implicit_headers: bool = False,
) -> ModuleType | str:
    """Do as `load` does, with sources that are text. Each of `functions` is bound under its own name."""
    cpp_parts = _parts(cpp_sources)
    cuda_parts = _parts(cuda_sources)
    if not no_implicit_headers:
        cpp_parts.insert(0, "#include <torch/extension.h>")
        if cuda_parts:
            cuda_parts[:0] = [f"#include <{header}>" for header in ("torch/types.h", "cuda.h", "cuda_runtime.h")]
    if functions is not None:
        cpp_parts += loading.module_definition(functions)

    folder = os.fspath(build_directory or loading.build_folder(name))
    sources = [loading.write_source(folder, "main.cpp", cpp_parts)]
    if cuda_parts:
        sources.append(loading.write_source(folder, "cuda.cu", cuda_parts))
    return load(
        name,
        sources,
        extra_cflags=extra_cflags,
        extra_cuda_cflags=extra_cuda_cflags,
        extra_ldflags=extra_ldflags,
        extra_include_paths=extra_include_paths,
        build_directory=folder,
        verbose=verbose,
        with_sycl=with_sycl or bool(sycl_sources),
        is_python_module=is_python_module,
    )


def _parts(sources: str | Sequence[str] | None) -> list[str]:
    """Return a new list of the texts in `sources`."""
    if not sources:
        return []
    return [sources] if isinstance(sources, str) else list(sources)


def _shell_words(flags: Sequence[str] | None) -> list[str]:
    """Split flags as the shell does that PyTorch's `load` passes them to."""
    return [word for flag in flags or () for word in shlex.split(flag)]


def include_paths(device_type: str | bool = "cpu", torch_include_dirs: bool = True, cuda: bool = False) -> list[str]:
    """Return the include folders of PyTorch, and of CUDA if asked. An extension that has the first is cubinet's."""
    paths = [TORCH_HEADERS] if torch_include_dirs else []
    if cuda or device_type in ("cuda", True):
        paths.append(join_cuda_home("include"))
    return paths


def library_paths(
    device_type: str | bool = "cpu",
    torch_include_dirs: bool = True,
    cross_target_platform: str | None = None,
    cuda: bool = False,
) -> list[str]:
    """Return the library folders of PyTorch, and of CUDA if asked. cubinet links nothing from them."""
    paths = [os.path.join(os.path.dirname(TORCH_HEADERS), "lib")] if torch_include_dirs else []
    if cuda or device_type in ("cuda", True):
        paths.append(join_cuda_home("lib64" if os.path.isdir(join_cuda_home("lib64")) else "lib"))
    return paths


def get_default_build_root() -> str:
    """Return the folder under which `load` builds, unless TORCH_EXTENSIONS_DIR is set."""
    return loading.default_build_root()


def get_cxx_compiler() -> str:
    """Return the path of the host compiler."""
    return toolchain().host


def check_compiler_is_gcc(compiler: str) -> bool:
    """Tell whether the host compiler, which is the only one that is used, is GCC."""
    return toolchain().host_version.startswith("gcc")


def check_compiler_ok_for_platform(compiler: str) -> bool:
    """Return True: nothing is linked with PyTorch, so no compiler needs to match PyTorch's."""
    return True


def get_compiler_abi_compatibility_and_version(compiler: str) -> tuple[bool, TorchVersion]:
    """Return True, and the host compiler's version."""
    return True, TorchVersion(toolchain().host_version.split()[-1])


def is_ninja_available() -> bool:
    """Tell whether ninja is installed. cubinet does not use it."""
    return shutil.which("ninja") is not None


def verify_ninja_availability() -> None:
    """Do nothing, since no build needs ninja."""


def remove_extension_h_precompiler_headers() -> None:
    """Do nothing, since there are none."""


def get_build_directory(name: str, verbose: bool = False) -> str:
    """Return the folder that `load` builds the extension `name` in."""
    return loading.build_folder(name)


def join_cuda_home(*parts: str) -> str:
    """Return a path in the CUDA toolkit."""
    home = cuda_home()
    if home is None:
        raise ToolchainError("there is no CUDA toolkit; `cubinet doctor` says what to install")
    return os.path.join(home, *parts)
