"""The `torch` that a script imports under `cubinet wheel`. It answers questions about the build, and has no tensors.

It describes a CUDA build of PyTorch, on a machine with one GPU for each target, so that scripts build their CUDA code.
"""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

from cubinet.model import Arch

from ..._manifest import parse_targets
from ..run import RUN
from ..targets import TURING, choose_targets
from ..toolkit import BUILDER, TORCH_VERSION, cuda_version
from ..version import TorchVersion

_PACKAGE = """\
from cubinet_build._setup.folder.stand_in import install

install({archs!r})
"""


def write_package(folder: str, archs: Sequence[Arch]) -> None:
    """Write a `torch` package in `folder`. It is a real one, so that the programs that a script starts find it too."""
    files = {
        "torch/__init__.py": _PACKAGE.format(archs=[str(arch) for arch in archs]),
        f"torch-{TORCH_VERSION}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: torch\nVersion: {TORCH_VERSION}\n",
    }
    for name, text in files.items():
        path = os.path.join(folder, name)
        os.makedirs(os.path.dirname(path))
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)


def install(archs: Sequence[str]) -> None:
    """Fill in the `torch` package that is being imported."""
    RUN.has_stand_in = True
    RUN.archs = parse_targets(archs)
    for name, members in _modules().items():
        module = sys.modules.get(name) or _add(name, ModuleType(name))
        vars(module).update(members, __getattr__=_Missing(name))
    _add("torch.utils.cpp_extension", importlib.import_module(BUILDER))


def _add(name: str, module: ModuleType) -> ModuleType:
    """Make `module` importable as `name`, and an attribute of its parent."""
    if module.__spec__ is None:
        module.__spec__ = ModuleSpec(name, None, is_package=True)
        module.__path__ = []
    sys.modules[name] = module
    parent, _, last = name.rpartition(".")
    setattr(sys.modules[parent], last, module)
    return module


class _Missing:
    """A module's `__getattr__`, which explains why a name is not there."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __call__(self, name: str) -> object:
        raise AttributeError(
            f"{self._module}.{name} is not in the stand-in for PyTorch that `cubinet wheel` gives to setup.py; to "
            f"build with a real PyTorch, have setup.py import from {BUILDER}, and run `pip wheel --no-build-isolation`"
        )


def _gpus() -> list[int]:
    """Return the capability of each GPU that the script is told of, oldest first."""
    choice = choose_targets(RUN.archs, (), warn=lambda message: None)
    # Scripts refuse Turing, or leave out kernels for it. That is no loss to risk for a target that nobody asked for.
    archs = [arch for arch in choice.archs if not (choice.is_default and arch.capability == TURING.capability)]
    return sorted({arch.capability for arch in archs})


def _capability(device: object = None) -> tuple[int, int]:
    """Answer `torch.cuda.get_device_capability`. The device is a number, a text such as `cuda:1`, or None."""
    RUN.told_gpus = _gpus()
    index = str(device).rpartition(":")[2]
    return divmod(RUN.told_gpus[int(index) if index.isdecimal() else 0], 10)


def _properties(device: object = None) -> SimpleNamespace:
    """Answer `torch.cuda.get_device_properties`, with only what follows from a target."""
    major, minor = _capability(device)
    return SimpleNamespace(name=f"NVIDIA sm_{major}{minor}", major=major, minor=minor)


def _arch_list() -> list[str]:
    return [f"sm_{gpu}" for gpu in _gpus()]


def _gencode_flags() -> str:
    return " ".join(f"-gencode arch=compute_{gpu},code=sm_{gpu}" for gpu in _gpus())


def _yes(*arguments: object, **keywords: object) -> bool:
    return True


def _no(*arguments: object, **keywords: object) -> bool:
    return False


def _nothing(*arguments: object, **keywords: object) -> None:
    return None


def _modules() -> dict[str, dict[str, object]]:
    """Return the members of each module, with parents before their children."""
    version = TorchVersion(TORCH_VERSION)
    cuda = cuda_version()
    absent: dict[str, object] = {"is_available": _no, "is_built": _no, "_is_compiled": _no}
    home = os.path.join(os.path.expanduser("~"), ".cache", "torch")
    return {
        "torch": {
            "__version__": version,
            "compiled_with_cxx11_abi": _yes,
            "device": lambda kind, index=None: kind if index is None else f"{kind}:{index}",
            "has_cuda": True,
        },
        "torch.version": {
            "__version__": TORCH_VERSION,
            "cuda": cuda,
            "debug": False,
            "git_version": "unknown",
            **dict.fromkeys(["hip", "rocm", "xpu"]),
        },
        "torch.torch_version": {"__version__": version, "TorchVersion": TorchVersion},
        "torch._C": {
            "_GLIBCXX_USE_CXX11_ABI": True,
            "_has_cuda": True,
            "has_openmp": False,
            "_cuda_getArchFlags": lambda: " ".join(_arch_list()),
            **dict.fromkeys(["_PYBIND11_COMPILER_TYPE", "_PYBIND11_STDLIB", "_PYBIND11_BUILD_ABI"]),
        },
        # An extension has no share in PyTorch's threads, so scripts are not told of OpenMP.
        "torch.__config__": {
            "show": lambda: f"PyTorch built with:\n  - CUDA Runtime {cuda}\n",
            "parallel_info": lambda: "ATen/Parallel:\nOpenMP not found\nATen parallel backend: native thread pool\n",
        },
        "torch.cuda": {
            "is_available": _yes,
            "_is_compiled": _yes,
            "is_initialized": _no,
            "init": _nothing,
            "set_device": _nothing,
            "current_device": lambda: 0,
            "device_count": lambda: len(_gpus()),
            "get_device_capability": _capability,
            "get_device_properties": _properties,
            "get_device_name": lambda device=None: _properties(device).name,
            "get_arch_list": _arch_list,
            "get_gencode_flags": _gencode_flags,
            "is_bf16_supported": lambda including_emulation=True: _gpus()[0] >= 80,
        },
        "torch.backends": {},
        "torch.backends.cuda": {"is_built": _yes},
        "torch.backends.cudnn": {**absent, "version": _nothing, "enabled": False},
        **{f"torch.backends.{name}": absent for name in ("mps", "mkl", "mkldnn", "openmp")},
        **{f"torch.{name}": absent for name in ("mps", "xpu", "mtia")},
        "torch.distributed": {"is_available": _no, "is_initialized": _no, "is_nccl_available": _no},
        "torch.hub": {"_get_torch_home": lambda: home, "get_dir": lambda: os.path.join(home, "hub")},
        "torch.utils": {},
        # Scripts import these whatever the platform, and only call them for AMD's GPUs.
        "torch.utils.hipify": {},
        "torch.utils.hipify.hipify_python": {},
    }
