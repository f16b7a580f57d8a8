"""A small project with the habits of real ones, and ways to look at its folder and its wheel."""

import email
import zipfile
from pathlib import Path

# These sources include nothing of PyTorch's, so that they compile quickly.
FILES = {
    "csrc/kernel.cu": """
        #include "made.h"
        #include "shared.h"
        #ifdef __CUDA_NO_HALF_OPERATORS__
        #error the script's -U must undo the builder's -D
        #endif
        static_assert(WIDTH == 4 && MADE == 1 && SHARED == 2);
        __global__ void fill(int* out) { *out = sizeof __FILE__; }
        void launch(int* out) { fill<<<1, 1>>>(out); }
    """,
    "csrc/plain.cpp": "int plain() { return 1; }",
    "demo/__init__.py": "",
    "demo/table.json": "{}",
    "demo/_C.cpython-39-x86_64-linux-gnu.so": "left by PyTorch's builder",
    "build/lib/demo/deleted.py": "",
    "pyproject.toml": """
        [build-system]
        requires = ["setuptools", "torch>=2"]
    """,
    "setup.py": """
        import importlib.metadata, pathlib, subprocess, sys, urllib.error, urllib.request
        import demo, torch
        from setuptools import setup
        from setuptools.dist import Distribution
        from torch.utils.cpp_extension import CUDA_HOME, BuildExtension, CppExtension, CUDAExtension

        assert torch.cuda.is_available() and torch.__version__ >= "2.6" and not torch.version.hip
        assert f"release {torch.version.cuda}," in subprocess.check_output([f"{CUDA_HOME}/bin/nvcc", "-V"], text=True)
        assert importlib.metadata.version("torch") == torch.__version__
        pathlib.Path("csrc/made.h").write_text("#define MADE 1")
        pathlib.Path("demo/gpu.py").write_text(f"CAPABILITY = {torch.cuda.get_device_capability()}")

        commands = {"build_ext": BuildExtension.with_options(use_ninja=False)}
        if "bdist_wheel" in sys.argv:
            class Cached(Distribution().get_command_class("bdist_wheel")):
                def run(self):
                    try:
                        urllib.request.urlretrieve(pathlib.Path("ready.whl").absolute().as_uri(), "fetched.whl")
                    except urllib.error.HTTPError:
                        super().run()
                    else:
                        sys.exit("a wheel was downloaded")
            commands["bdist_wheel"] = Cached

        setup(
            name="demo",
            version=f"1.2+torch{torch.__version__}",
            install_requires=[f"torch=={torch.__version__}", "einops"],
            extras_require={"old": [f"torch~={torch.__version__}; os_name == 'posix'"]},
            packages=["demo"],
            package_data={"demo": ["*.json", "*.so", "**/*.pyc"]},
            ext_modules=[
                CUDAExtension(
                    "demo._C",
                    ["csrc/kernel.cu"],
                    include_dirs=["../shared"],
                    define_macros=[("WIDTH", 4)],
                    libraries=["cuda"],
                    extra_compile_args={"nvcc": ["-U__CUDA_NO_HALF_OPERATORS__", "-arch=sm_80"]},
                ),
                CppExtension("demo_cpu", ["csrc/plain.cpp"], py_limited_api=True),
            ],
            cmdclass=commands,
            options={"bdist_wheel": {"py_limited_api": "cp39"}},
        )
    """,
    "ready.whl": "",
    "../shared/shared.h": "#define SHARED 2",
}


def write_project(ws, folder, files=FILES):
    (ws / folder).mkdir(parents=True)
    ws.write({f"{folder}/{name}": text for name, text in files.items()})


def state_of(folder):
    """Return the time of the last change to each file and folder."""
    return {path: path.lstat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def only_wheel(folder):
    [path] = Path(folder).iterdir()
    return path


def members(wheel):
    """Return the files that a wheel installs, beside its metadata."""
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist() if ".dist-info/" not in name}


def metadata(wheel):
    with zipfile.ZipFile(wheel) as archive:
        [name] = [name for name in archive.namelist() if name.endswith(".dist-info/METADATA")]
        return email.message_from_bytes(archive.read(name))
