"""A project in a temporary folder, and the real commands run on it."""

import json
import os
import resource
import shlex
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import cubinet

ROOT = Path(__file__).resolve().parent.parent

SCALE = "template <class T, int N> __global__ void scale(T* x, T a, int n) { if (threadIdx.x < n) x[N] *= a; }\n"
MANIFEST = """\
version: 1
archs: [sm_80]
kernels:
  scale:
    source: k.cu
    template:
      T: [float, int]
      N: [1, 2]
"""
SCONSTRUCT = """\
from cubinet_build import generate
env = Environment(tools=[generate])
bundle = env.KernelBundle("out.cubinet", "kernels.yaml")
"""


class Workspace:
    """Starts with `k.cu` and `kernels.yaml`, which builds `out.cubinet`. `env` adds to every command's."""

    def __init__(self, root, files=None):
        self.root = Path(root)
        self.bundle = self.root / "out.cubinet"
        self.env = {}
        self.write({"k.cu": SCALE, "kernels.yaml": MANIFEST, **(files or {})})

    def __truediv__(self, name):
        return self.root / name

    def write(self, files):
        for name, content in files.items():
            (self / name).parent.mkdir(parents=True, exist_ok=True)
            (self / name).write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        return self

    def edit(self, name, old, new):
        text = (self / name).read_text()
        assert old in text
        (self / name).write_text(text.replace(old, new))

    def script(self, name, text):
        """An executable shell script."""
        self.write({name: "#!/bin/sh\n" + textwrap.dedent(text)})
        (self / name).chmod(0o755)
        return str(self / name)

    def start(self, *arguments, env=None, **options):
        """Starts Python with `arguments`."""
        merged = {**os.environ, **self.env, **(env or {})}
        return subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env={name: str(value) for name, value in merged.items() if value is not None},
            **{"cwd": self.root, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
            encoding="utf-8",
            errors="replace",
        )

    def run(self, *arguments, status=0, **options):
        process = self.start(*arguments, **options)
        out, err = process.communicate(timeout=600)
        assert process.returncode == status, out + err
        assert "Traceback" not in err, err
        return subprocess.CompletedProcess(arguments, status, out, err)

    def python(self, code, **options):
        return self.run("-c", textwrap.dedent(code), **options)

    def cli(self, *arguments, **options):
        return self.run("-m", "cubinet_build", *arguments, **options)

    def capped(self, *arguments, **options):
        """The command with 2 GiB of memory and 20 seconds of processor time."""

        def cap():
            resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
            resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

        return self.cli(*arguments, preexec_fn=cap, **options)

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)

    def scons(self, *arguments, **options):
        if not (self / "SConstruct").exists():
            self.write({"SConstruct": SCONSTRUCT})
        return self.run("-m", "SCons", "-Q", *arguments, **options)

    def build(self, *arguments, **options):
        """Returns the counts."""
        return self.json("build", "kernels.yaml", "-o", "out.cubinet", *arguments, **options)

    def failure(self, *arguments, status=1, **options):
        """Returns what a failing build says."""
        return self.cli("build", "kernels.yaml", "-o", "out.cubinet", *arguments, status=status, **options).stderr

    def wrap_nvcc(self, before):
        """Has the real nvcc run by a script, which first runs `before` for each front-end compile."""
        text = f'case "$*" in *front.ptx*) {before};; esac\nexec {shlex.quote(real_nvcc())} "$@"\n'
        self.env["CUBINET_NVCC"] = self.script("bin/nvcc", text)

    def count_compiles(self, then=":"):
        """Returns a function that tells how many units have been compiled."""
        log = self.write({"compiles": ""}) / "compiles"
        self.wrap_nvcc(f"echo >> {log}; {then}")
        return lambda: len(log.read_text())

    def constant(self, name="value", arch="sm_80", **params):
        return self.open().kernel("scale", **{"T": "int", "N": 1, **params}).image(arch).constants[name]

    def open(self, **options):
        return cubinet.open(self.bundle, **{"jit": "on", **options})


def real_nvcc():
    from cubinet.compiler import find_toolchain
    from cubinet.store import LocalStore

    return find_toolchain(LocalStore()).nvcc


def copy_toolkit(copy):
    """A copy of the toolkit, whose large programs are links."""
    real = Path(real_nvcc()).parent.parent
    shutil.copytree(real / "include", copy / "include", ignore=shutil.ignore_patterns("cccl"))
    shutil.copytree(real / "bin", copy / "bin", copy_function=os.symlink)
    (copy / "bin/nvcc").unlink()
    shutil.copy(real / "bin/nvcc", copy / "bin/nvcc")
    (copy / "nvvm").symlink_to(real / "nvvm")
    return copy


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
