"""Builds sources into modules, against cubinet's headers and against PyTorch's own.

`files` maps names to texts. Those that end in .cpp or .cu are compiled, and the rest are there to be included. What is
compiled is kept in the developer's cache, by content.
"""

import ctypes
import fcntl
import functools
import importlib.metadata
import importlib.util
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import NamedTuple

from cubinet.base import digest
from cubinet.compiler import Runner, find_toolchain
from cubinet.compiler.extension import headers
from cubinet.compiler.host import runtime_object
from cubinet.compiler.host.flags import code_options
from cubinet.compiler.host.link import link_library
from cubinet.compiler.probes.unit import UNIT
from cubinet.compiler.toolchain import Workspace
from cubinet.drivers import cuda
from cubinet.pytorch.extensions import load_extension
from cubinet.store import LocalStore
from workspace import real_nvcc

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cubinet-dev" / "extensions"
LIBRARY = Path(headers.__file__).with_name("library")
GENCODE = "-gencode=arch=compute_80,code=compute_80"  # the stand-in runs only PTX
WARNINGS = "-Wall,-Wextra,-Werror"
# What PyTorch's builder adds for a .cu file.
CUDA_OPTIONS = (
    *("-D__CUDA_NO_HALF_OPERATORS__", "-D__CUDA_NO_HALF_CONVERSIONS__", "-D__CUDA_NO_HALF2_OPERATORS__"),
    *("-D__CUDA_NO_BFLOAT16_CONVERSIONS__", "--expt-relaxed-constexpr"),
)
INCLUDE = re.compile(r'#\s*include\s*[<"]([^>"]+)')

SETUP = """\
import setuptools
from torch.utils import cpp_extension as builder
setuptools.setup(
    name="oracle",
    ext_modules=[builder.{kind}({name!r}, {sources!r}, extra_compile_args={options!r}, library_dirs=["lib"])],
    cmdclass={{"build_ext": builder.BuildExtension.with_options(use_ninja=False, no_python_abi_suffix=True)}},
)
"""


class Built(NamedTuple):
    """An extension's library, and the PTX of each of its .cu files."""

    name: str
    data: bytes
    ptx: dict[str, str]

    def load(self, scope="", find_module=None):
        """Return the module. Each `scope` has a copy of the library, with statics of its own."""
        return load_extension(self.data, self.name, find_module or self.device_module, scope + digest_of(self.ptx))

    def device_module(self, unit):
        module = ctypes.c_void_p()
        cuda.call("cuModuleLoadData", ctypes.byref(module), self.ptx[unit].encode())
        return module.value


def digest_of(*values):
    return digest(repr(values).encode())[:32]


def cached(key, make):
    """Return the folder for `key`. Unless the cache has it, `make` is given an empty one to fill."""
    folder = CACHE / digest_of(key, toolchain().fields)
    if not folder.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock, tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not folder.exists():
                Path(scratch, "made").mkdir()
                make(Path(scratch, "made"))
                Path(scratch, "made").rename(folder)
    return folder


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def sources_in(files):
    return [name for name in files if name.endswith((".cpp", ".cu"))]


@functools.cache
def toolchain():
    return find_toolchain(LocalStore())


# Against cubinet's headers


def module(name, files, options=()):
    """Build an extension against cubinet's headers, and import it. `options` are nvcc's, for every source."""
    return build(name, files, options).load()


def build(name, files, options=()):
    """Build an extension against cubinet's headers, with warnings as errors."""
    options = (f"-DTORCH_EXTENSION_NAME={name.rpartition('.')[2]}", *options)
    units = {source: compile_unit(source, files, options) for source in sources_in(files)}
    library = {path.relative_to(LIBRARY).as_posix(): path for path in sorted(LIBRARY.rglob("*.*"))}
    library = {name: path.read_text() for name, path in library.items()}
    folders = [*(compile_unit(source, library, ()) for source in sources_in(library)), *units.values()]

    def link(output):
        with toolchain().workspace() as folder:
            work = Workspace(toolchain(), Runner(), Path(folder))
            runtime_object.write_runtime(work)
            objects = [(unit / "unit.o").read_bytes() for unit in folders]
            (output / "library.so").write_bytes(link_library(work, objects, compiled_runtime(work)).data)

    data = (cached((folders, runtime_object.runtime_digest()), link) / "library.so").read_bytes()
    ptx = {source: (unit / "unit.ptx").read_text() for source, unit in units.items() if source.endswith(".cu")}
    return Built(name, data, ptx)


def compiled_runtime(work):
    def make(output):
        work.write(UNIT, "")  # its time says when the compile began
        (output / "runtime.o").write_bytes(runtime_object._compile(work).data)

    return (cached(runtime_object.runtime_digest(), make) / "runtime.o").read_bytes()


def included_by(source, files):
    """Return the texts of a source and of all that it includes, by their paths in a work folder."""
    texts = {f"source/{name}": text for name, text in files.items() if name == source or name not in sources_in(files)}
    own_headers = headers.header_texts(texts.values())
    waiting = list(texts)
    while waiting:
        path = waiting.pop()
        for name in INCLUDE.findall(texts[path]):
            beside = os.path.normpath(os.path.join(os.path.dirname(path.removeprefix("include/")), name))
            for header in {name, beside} & own_headers.keys():
                if f"include/{header}" not in texts:
                    texts[f"include/{header}"] = own_headers[header]
                    waiting.append(f"include/{header}")
    return dict(sorted(texts.items()))


def compile_unit(source, files, options):
    """Return a folder with a source's `unit.o`, and its `unit.ptx` if it is CUDA."""
    texts = included_by(source, files)
    is_cuda = source.endswith(".cu")
    stubs = [path.read_text() for path in sorted(runtime_object.SOURCES.glob("stubs/**/*.h"))] if is_cuda else []
    host_options = [*code_options(toolchain()), WARNINGS, f"-I{runtime_object.RUNTIME_FOLDER}/stubs"]
    command = ["-c", "-O2", "-Iinclude", "-Isource", "-Xcompiler", ",".join(host_options), *options]
    if not any(option.startswith("-std") for option in options):
        command.append("-std=c++17")
    if is_cuda:
        command += [GENCODE, *CUDA_OPTIONS, "--keep", "-Xcompiler", "-include,unit_name.h"]

    def make(output):
        with toolchain().workspace() as folder:
            work = Workspace(toolchain(), Runner(), Path(folder))
            runtime_object.write_runtime(work)
            write(work.folder, {**texts, "unit_name.h": f'#define cubinet_unit "{source}"\n'})
            status, log = work.nvcc(*command, f"source/{source}", "-o", str(output / "unit.o"))
            assert not status, log
            if is_cuda:
                (output / "unit.ptx").write_text(work.read(f"{Path(source).stem}.ptx"))

    return cached((source, texts, stubs, command), make)


# Against PyTorch's own


def real_module(name, files, options=()):
    """Build an extension with PyTorch's own builder, and import it. The stand-in does not run its kernels."""
    import torch

    sources = sources_in(files)
    uses_cuda = any(source.endswith(".cu") for source in sources) or "cuda" in "".join(files.values()).lower()
    other_headers = ["-idirafter", str(pytorch_cuda() / "include")]  # cuBLAS's and the like, which ATen's include
    nvcc_options = [GENCODE, "-Xcompiler", ",".join(other_headers), *options]
    setup = SETUP.format(
        kind="CUDAExtension" if uses_cuda else "CppExtension",
        name=name,
        sources=sources,
        options={"cxx": ["-O0", "-g0", *other_headers, *options], "nvcc": nvcc_options},
    )

    def make(output):
        write(output, {**files, "setup.py": setup})
        (output / "lib").mkdir()
        for runtime in pytorch_cuda().glob("lib/libcudart.so.*"):
            (output / "lib" / "libcudart.so").symlink_to(runtime)
        run_in(output, sys.executable, "setup.py", "build_ext", "--inplace")

    folder = cached((files, setup, torch.__version__, sys.version), make)
    spec = importlib.util.spec_from_file_location(name, folder / f"{name}.so")
    loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    return loaded


def real_ptx(source, options=()):
    """Return the PTX of the text of a .cu file, against PyTorch's own headers and with its builder's options."""
    root = Path(importlib.util.find_spec("torch").origin).parent
    folders = [root / "include", root / "include/torch/csrc/api/include", sysconfig.get_path("include")]
    command = ["-ptx", GENCODE, *CUDA_OPTIONS, *(f"-I{folder}" for folder in folders), *options]
    if not any(option.startswith("-std") for option in options):
        command.append("-std=c++20")

    def make(output):
        write(output, {"unit.cu": source})
        run_in(output, real_nvcc(), *command, "-Xcompiler", f"-idirafter,{pytorch_cuda() / 'include'}", "unit.cu")

    return (cached((source, command, importlib.metadata.version("torch")), make) / "unit.ptx").read_text()


def pytorch_cuda():
    """Return the folder of the CUDA libraries that were installed with PyTorch."""
    return Path(importlib.util.find_spec("torch").origin).parent.parent / "nvidia" / "cu13"


def run_in(folder, *command):
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    environment["CUDA_HOME"] = str(Path(real_nvcc()).parent.parent)
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert not result.returncode, result.stdout + result.stderr
