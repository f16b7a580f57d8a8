"""Builds sources into modules, against cubinet's headers and against PyTorch's own.

`files` maps names to texts. Those that end in .cpp or .cu are compiled, and the rest are there to be included. What is
compiled is kept in the developer's cache, by content.
"""

import contextlib
import fcntl
import functools
import importlib.metadata
import importlib.util
import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest

import cubinet
import cubinet_build
from cubinet.base import digest
from cubinet.compiler import Nvcc, Runner, find_toolchain, plan_shards, scan
from cubinet.compiler.extension import schemas, sources
from cubinet.compiler.extension.stages import stage_source
from cubinet.compiler.toolchain import Workspace
from cubinet.formats import BundleReader
from cubinet.pytorch.extensions import load_extension
from cubinet.store import LocalStore
from cubinet_build._manifest import extensions, load_plan
from workspace import real_nvcc

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "cubinet-dev" / "extensions"
GENCODE = "-gencode=arch=compute_80,code=compute_80"  # the stand-in runs only PTX
WARNINGS = "-Wall,-Wextra,-Werror"
# What PyTorch's builder adds for a .cu file.
CUDA_OPTIONS = (
    *("-D__CUDA_NO_HALF_OPERATORS__", "-D__CUDA_NO_HALF_CONVERSIONS__", "-D__CUDA_NO_HALF2_OPERATORS__"),
    *("-D__CUDA_NO_BFLOAT16_CONVERSIONS__", "--expt-relaxed-constexpr"),
)

# cubinet's headers follow one release of PyTorch. An older one lacks some names, and rounds a few numbers otherwise.
RELEASE = re.search(r"PyTorch (\d+\.\d+)", Path(schemas.__file__).with_suffix(".txt").read_text())[1]
on_that_release = pytest.mark.skipif(
    not importlib.metadata.version("torch").startswith(f"{RELEASE}."), reason=f"cubinet's headers follow {RELEASE}"
)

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
    """An extension, and the folder with its manifest and its bundle."""

    name: str
    folder: Path

    @property
    def data(self):
        """Its library."""
        [library] = BundleReader(str(self.folder / "out.cubinet"), self.name).host_code()
        return library

    @property
    def ptx(self):
        """The PTX of each of its .cu files, which the store has from the build."""
        texts = {}
        with strict_build():
            plan = load_plan([str(self.folder / "kernels.yaml")])
            cache = Nvcc(toolchain())._host_libraries().cache
            for shard in plan_shards(plan.variants, plan.snapshots.__getitem__, "release"):
                if shard.job.library:
                    with toolchain().workspace() as folder:
                        compiler = stage_source(cache, Workspace(toolchain(), Runner(), Path(folder)), shard.job)
                        unit = compiler.device_code(shard.job.unit_file, shard.job.library.lead)
                    texts[shard.job.name] = unit.output.data.decode()
        return texts

    def load(self, scope="", find_module=None):
        """Return the module. Each `scope` has a copy of the library, with statics of its own."""
        if find_module:
            return load_extension(self.data, self.name, find_module, scope)
        path = self.folder / f"{digest_of(scope)}.cubinet"
        with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as copy:
            copy.write((self.folder / "out.cubinet").read_bytes())
        os.replace(copy.name, path)
        return cubinet.open(path).extension(self.name)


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
    options = [*options, f"-Xcompiler={WARNINGS}"]
    extension = {"sources": sources_in(files), "include_dirs": ["."], "options": options, "cxx_options": options}
    manifest = json.dumps({"archs": ["compute_80"], "extensions": {name: extension}})  # the stand-in runs only PTX
    project = {**files, "kernels.yaml": manifest}
    # Each checkout has a bundle of its own, since its headers may differ.
    folder = cached((project, cubinet.__file__), lambda output: write(output, project))
    with strict_build():
        cubinet_build.build(folder / "kernels.yaml", folder / "out.cubinet")
    return Built(name, folder)


@contextlib.contextmanager
def strict_build():
    """Use the developer's store, and take cubinet's headers for a project's own, so that their warnings count."""

    def scan_as_plain(files, source, include_dirs, *others):
        return scan(files, source, [folder.path for folder in include_dirs], *others)

    support_options = (*extensions._SUPPORT_OPTIONS, f"-Xcompiler={WARNINGS}")
    with (
        mock.patch.dict(os.environ, CUBINET_CACHE=str(CACHE / "store")),
        mock.patch.object(sources, "scan", scan_as_plain),
        mock.patch.object(extensions, "_SUPPORT_OPTIONS", support_options),
    ):
        yield


def compile_unit(source, files, options):
    """Compile one of `files`, and raise an error if it has a fault or a warning."""
    others = set(sources_in(files)) - {source}
    build("unit", {name: text for name, text in files.items() if name not in others}, options)


# Against PyTorch's own


def real_module(name, files, options=()):
    """Build an extension with PyTorch's own builder, and import it. The stand-in does not run its kernels."""
    import torch

    names = sources_in(files)
    uses_cuda = any(source.endswith(".cu") for source in names) or "cuda" in "".join(files.values()).lower()
    other_headers = ["-idirafter", str(pytorch_cuda() / "include")]  # cuBLAS's and the like, which ATen's include
    nvcc_options = [GENCODE, "-Xcompiler", ",".join(other_headers), *options]
    setup = SETUP.format(
        kind="CUDAExtension" if uses_cuda else "CppExtension",
        name=name,
        sources=names,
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
