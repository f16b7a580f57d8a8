"""The setuptools command that builds PyTorch extensions with cubinet, and any other extension as usual."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterable, Mapping
from typing import ClassVar

from setuptools import Distribution, Extension
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

from cubinet.base import Error

from .._manifest import parse_targets
from .arch_flags import choose_for_script
from .bundles import ScriptProgress, build_bundle, job_limit
from .description import Description
from .importer import bundle_beside, copy_in_one_step, remove_shadows, write_importer
from .patches import refuse_patched_builder
from .run import RUN
from .toolkit import TORCH_HEADERS

# setuptools gives the host compiler the flags that Python was built with. These are the ones that change the code.
_PYTHON_FLAGS = ("-O2", "-DNDEBUG", "-fwrapv")
_one_at_a_time = threading.Lock()  # setuptools may use threads, and each build already uses every processor


class PyTorchExtension(Extension):  # type: ignore[misc]
    """An extension that `CppExtension` or `CUDAExtension` made."""


def is_for_pytorch(extension: Extension) -> bool:
    """Tell whether cubinet builds this extension. Some scripts make a plain one, with PyTorch's paths or libraries."""
    if isinstance(extension, PyTorchExtension):
        return True
    has_headers = any(os.fspath(folder).startswith(TORCH_HEADERS) for folder in extension.include_dirs)
    has_libraries = not {"torch", "torch_python", "c10"}.isdisjoint(extension.libraries)
    return has_headers or has_libraries


class BuildExtension(build_ext):  # type: ignore[misc]
    """The `build_ext` command. It takes `--arch`, and `archs=` in `with_options` means the same."""

    user_options: ClassVar = [*build_ext.user_options, ("arch=", None, "the targets, such as 'sm_80 sm_90'")]

    @classmethod
    def with_options(cls, **options: object) -> type[BuildExtension]:
        """Return a subclass that is made with these options."""

        def initialise(self: BuildExtension, *arguments: object, **keywords: object) -> None:
            cls.__init__(self, *arguments, **(keywords | options))

        return type(cls.__name__, (cls,), {"__init__": initialise})

    def __init__(self, dist: Distribution, **options: object) -> None:
        self.use_ninja = False
        self.no_python_abi_suffix = False
        self.archs: str | Iterable[object] | None = None
        super().__init__(dist, **options)  # which makes each option an attribute

    def initialize_options(self) -> None:
        """Give each of the command line's options its default."""
        super().initialize_options()
        self.arch: str | None = None

    def build_extension(self, ext: Extension) -> None:
        """Build one extension."""
        if not is_for_pytorch(ext):
            super().build_extension(ext)
            return
        try:
            with _one_at_a_time:
                self._build_with_cubinet(ext)
        except Error as error:
            failure = error
            if not str(error).startswith(("cannot build", "cannot compile")):  # which go on to name the extension
                failure = type(error)(f"cannot build {ext.name}: {error}")
            RUN.failures.append(failure)
            raise CompileError(str(failure)) from None  # which setuptools prints with no traceback

    def _build_with_cubinet(self, extension: Extension) -> None:
        """Write the extension's bundle, and the file that imports it."""
        refuse_patched_builder()
        description = self._describe(extension)
        progress = ScriptProgress(sys.stderr)
        choice = None
        if description.has_cuda:
            asked = RUN.archs or parse_targets(self.arch or self.archs)
            choice = choose_for_script(asked, description.nvcc_flags, progress.warning, RUN.told_gpus)
        importer = self.get_ext_fullpath(extension.name)
        build_bundle(description, choice, self.build_temp, bundle_beside(importer), progress, job_limit())
        write_importer(description.name, importer)
        remove_shadows(importer)

    def _describe(self, extension: Extension) -> Description:
        """Gather what the extension and the command's own options say."""
        flags = extension.extra_compile_args
        if not isinstance(flags, Mapping):
            flags = {"cxx": flags, "nvcc": flags}
        macros = [*extension.define_macros, *(self.define or ())]
        undefined = [f"-U{name}" for name in (*extension.undef_macros, *(self.undef or ()))]
        common = [*undefined, "-g"] if self.debug else undefined
        libraries = [f"-l{name}" for name in extension.libraries]
        # setuptools adds the environment's folder for the sake of Python's headers.
        shared_dirs = [folder for folder in self.include_dirs if folder != os.path.join(sys.exec_prefix, "include")]
        return Description(
            name=self.get_ext_fullname(extension.name).replace("/", "."),
            sources=_texts(extension.sources),
            include_dirs=_texts([*extension.include_dirs, *shared_dirs]),
            defines={name: "1" if value is None else str(value) for name, value in macros},
            nvcc_flags=_texts([*common, *flags.get("nvcc", ())]),
            cxx_flags=_texts([*_PYTHON_FLAGS, *common, *flags.get("cxx", ())]),
            link_flags=_texts([*libraries, *extension.extra_objects, *extension.extra_link_args]),
        )

    def _own_extensions(self) -> list[Extension]:
        return [extension for extension in self.extensions or () if is_for_pytorch(extension)]

    def get_ext_filename(self, fullname: str) -> str:
        """Return the path of a module's file within the packages. cubinet's have no Python's name in them."""
        usual: str = super().get_ext_filename(fullname)
        # setuptools also asks by the last part of a name alone.
        matches = [
            is_for_pytorch(extension)
            for extension in self.extensions or ()
            if f".{self.get_ext_fullname(extension.name)}".endswith(f".{fullname}")
        ]
        if self.no_python_abi_suffix or (matches and all(matches)):
            return _untagged(usual)
        return usual

    def get_ext_fullpath(self, ext_name: str) -> str:
        """Return the path that a module's file is written to."""
        usual: str = super().get_ext_fullpath(ext_name)
        if any(extension.name == ext_name for extension in self._own_extensions()):
            return _untagged(usual)
        return usual

    def _places(self, extension: Extension) -> tuple[str, str]:
        """Return the path of an extension's importer in the build folder, and its path among the sources."""
        *packages, module = self.get_ext_fullname(extension.name).replace("/", ".").split(".")
        folder = self.get_finalized_command("build_py").get_package_dir(".".join(packages))
        return os.path.join(self.build_lib, *packages, f"{module}.so"), os.path.join(folder, f"{module}.so")

    def copy_extensions_to_source(self) -> None:
        """Finish an in-place or editable build."""
        for extension in self._own_extensions():
            built, in_place = self._places(extension)
            if os.path.exists(built):  # an optional one may have failed
                copy_in_one_step(bundle_beside(built), bundle_beside(in_place))
                copy_in_one_step(built, in_place)
                for path in remove_shadows(in_place):
                    print(f"removed {path}, which Python would import in place of {in_place}", file=sys.stderr)
        extensions = self.extensions
        self.extensions: list[Extension] = [extension for extension in extensions if not is_for_pytorch(extension)]
        try:
            super().copy_extensions_to_source()
        finally:
            self.extensions = extensions

    def get_outputs(self) -> list[str]:
        """Return the files that the command makes."""
        bundles = [bundle_beside(self._places(extension)[0]) for extension in self._own_extensions()]
        return sorted({*super().get_outputs(), *bundles})

    def get_output_mapping(self) -> dict[str, str]:
        """Return the place among the sources of each file that an in-place build makes."""
        mapping: dict[str, str] = super().get_output_mapping()
        if self.inplace:
            for built, in_place in map(self._places, self._own_extensions()):
                mapping[bundle_beside(built)] = bundle_beside(in_place)
        return mapping

    def built_bundles(self) -> list[str]:
        """Return the paths of the bundles that are in the build folder."""
        paths = [bundle_beside(self._places(extension)[0]) for extension in self._own_extensions()]
        return [path for path in paths if os.path.exists(path)]


def _texts(items: Iterable[object]) -> list[str]:
    """Return paths and flags as plain text."""
    return [str(item) for item in items]


def _untagged(path: str) -> str:
    """Return `pkg/_C.so` for `pkg/_C.cpython-312-x86_64-linux-gnu.so`."""
    folder, name = os.path.split(path)
    return os.path.join(folder, name.partition(".")[0] + ".so")
