"""Builds an extension and loads it into this process, for `load` and `load_inline`."""

from __future__ import annotations

import contextlib
import importlib.util
import io
import json
import os
import sys
from collections.abc import Mapping, Sequence
from types import ModuleType

from blake3 import blake3

from cubinet.base import ArgumentError, Error, atomic

from .._manifest import parse_targets
from .arch_flags import choose_for_script
from .bundles import ScriptProgress, build_bundle, job_limit
from .description import Description
from .importer import bundle_beside, write_importer
from .run import RUN
from .targets import Choice

AT_RUN_TIME = (
    "A project that compiles as it runs, through torch.utils.cpp_extension.load, has two ways: list those sources in "
    "a CUDAExtension in setup.py and import that module, or import `load` from cubinet_build.cpp_extension"
)


def default_build_root() -> str:
    """Return the folder that has a build folder for each extension that is loaded."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(cache, "torch_extensions")


def build_folder(name: str) -> str:
    """Return an extension's default build folder, which is made if need be."""
    folder = os.path.join(os.environ.get("TORCH_EXTENSIONS_DIR") or default_build_root(), "cubinet", name)
    os.makedirs(folder, exist_ok=True)
    return folder


def build_and_load(description: Description, folder: str, verbose: bool, as_module: bool) -> ModuleType | str:
    """Return the extension's module, or else the path of a shared object that `torch.ops.load_library` takes."""
    if RUN.has_stand_in:
        raise ArgumentError(f"setup.py loads {description.name}, which needs a real PyTorch. {AT_RUN_TIME}")
    progress = ScriptProgress(sys.stderr if verbose else io.StringIO())
    try:
        choice = _choose_for_this_machine(description, progress) if description.has_cuda else None
        # Processes that give one name to different extensions must not take each other's.
        identity = repr((description.manifest_entry(), choice)).encode()
        importer = os.path.abspath(os.path.join(folder, blake3(identity).hexdigest(8), f"{description.name}.so"))
        build_bundle(description, choice, folder, bundle_beside(importer), progress, job_limit())
        if not os.path.exists(importer):
            write_importer(description.name, importer)
    except Error as error:
        raise RuntimeError(f"Error building extension '{description.name}': {error}") from None  # as PyTorch words it
    spec = importlib.util.spec_from_file_location(description.name, importer)
    assert spec
    module = importlib.util.module_from_spec(spec)
    return module if as_module else importer


def _choose_for_this_machine(description: Description, progress: ScriptProgress) -> Choice:
    """Choose the targets. The code is about to run here, so this machine's GPUs come before the default."""
    choice = choose_for_script((), description.nvcc_flags, progress.warning)
    if choice.is_default:
        with contextlib.suppress(ArgumentError):  # there is no GPU
            return Choice(parse_targets("native"), "this machine's GPUs")
    return choice


def module_definition(functions: str | Sequence[str] | Mapping[str, str]) -> list[str]:
    """Return the lines of C++ that bind these functions. A mapping gives their docstrings."""
    if isinstance(functions, str):
        functions = [functions]
    if not isinstance(functions, Mapping):
        functions = {name: name for name in functions}
    lines = [f'  m.def("{name}", {name}, {json.dumps(doc, ensure_ascii=False)});' for name, doc in functions.items()]
    return ["PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {", *lines, "}"]


def write_source(folder: str, name: str, parts: Sequence[str]) -> str:
    """Write a source of these parts, and return its path, which depends on the text."""
    text = "\n".join([*parts, ""]).encode()
    stem, suffix = os.path.splitext(name)
    path = os.path.join(folder, f"{stem}-{blake3(text).hexdigest(8)}{suffix}")
    if not os.path.exists(path):
        with atomic.replacing(path) as file:
            file.write(text)
    return path
