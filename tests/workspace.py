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
import in_process
import replay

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

_MEMORY_CAP = 2 * 1024**3
_PROCESSOR_SECONDS_CAP = 20


class Workspace:
    """A project that starts with `k.cu` and `kernels.yaml`, and builds `out.cubinet`.

    `env` is added to the environment of every command, and a command's own `env=` to that. None unsets a variable.
    """

    def __init__(self, root, files=None):
        self.root = Path(root)
        self.bundle = self.root / "out.cubinet"
        self.env = {}
        self.write({"k.cu": SCALE, "kernels.yaml": MANIFEST, **(files or {})})

    def __truediv__(self, name):
        return self.root / name

    def write(self, files):
        """Write each file, with text dedented and bytes as they are. Return the workspace."""
        for name, content in files.items():
            if not isinstance(content, bytes):
                content = textwrap.dedent(content).encode()
            (self / name).parent.mkdir(parents=True, exist_ok=True)
            (self / name).write_bytes(content)
        return self

    def edit(self, name, old, new):
        """Replace `old`, which must be there, throughout a file."""
        text = (self / name).read_text()
        assert old in text
        (self / name).write_text(text.replace(old, new))

    def script(self, name, text):
        """Write an executable shell script, and return its path."""
        self.write({name: "#!/bin/sh\n" + textwrap.dedent(text)})
        (self / name).chmod(0o755)
        return str(self / name)

    def _environment(self, env):
        merged = {**os.environ, **self.env, **(env or {})}
        return {name: str(value) for name, value in merged.items() if value is not None}

    def start(self, *arguments, env=None, **options):
        """Start Python with `arguments`, and return the process. `options` go to `subprocess.Popen`."""
        defaults = {"cwd": self.root, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env=self._environment(env),
            encoding="utf-8",
            errors="replace",
            **(defaults | options),
        )

    def run(self, *arguments, status=0, **options):
        """Run Python with `arguments` in a new process, which must end with `status` and print no traceback."""
        process = self.start(*arguments, **options)
        out, err = process.communicate(timeout=600)
        return _checked(subprocess.CompletedProcess(arguments, process.returncode, out, err), status)

    def _run_module(self, module, *arguments, **options):
        """Run `python -m module`. It shares compiles with other tests, unless the test is about the process itself."""
        added = {**self.env, **(options.get("env") or {})}
        if "preexec_fn" in options or any(name.startswith("PYTHON") for name in added):
            return self.run("-m", module, *arguments, **options)
        return self.run(replay.__file__, module, *arguments, **options)

    def python(self, code, **options):
        """Run `code` in a new process."""
        return self.run("-c", textwrap.dedent(code), **options)

    def cli(self, *arguments, status=0, env=None, new_process=False, **options):
        """Run the `cubinet` command, which must end with `status`.

        It runs in the test's own process unless that could show. A test that is about start-up, or about what one
        process leaves for the next, asks for a `new_process`.
        """
        arguments = [str(argument) for argument in arguments]
        environment = self._environment(env)
        if new_process or options or not in_process.can_run(arguments, environment):
            return self._run_module("cubinet_build", *arguments, status=status, env=env, **options)
        return _checked(in_process.run(arguments, self.root, environment), status)

    def capped(self, *arguments, **options):
        """Run the command with 2 GiB of memory and 20 seconds of processor time."""

        def set_limits():
            resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_CAP, _MEMORY_CAP))
            resource.setrlimit(resource.RLIMIT_CPU, (_PROCESSOR_SECONDS_CAP, _PROCESSOR_SECONDS_CAP))

        return self.cli(*arguments, preexec_fn=set_limits, **options)

    def json(self, *arguments, **options):
        """Run the command with `--json`, and return what it prints, parsed."""
        return json.loads(self.cli(*arguments, "--json", **options).stdout)

    def scons(self, *arguments, **options):
        """Run SCons, with the usual SConstruct unless the project has one."""
        if not (self / "SConstruct").exists():
            self.write({"SConstruct": SCONSTRUCT})
        return self._run_module("SCons", "-Q", *arguments, **options)

    def build(self, *arguments, **options):
        """Build the bundle, and return the counts of what was compiled, cached and fetched."""
        return self.json("build", "kernels.yaml", "-o", "out.cubinet", *arguments, **options)

    def failure(self, *arguments, status=1, **options):
        """Run a build that must fail, and return its message."""
        return self.cli("build", "kernels.yaml", "-o", "out.cubinet", *arguments, status=status, **options).stderr

    def wrap_nvcc(self, before):
        """Put a script in front of the real nvcc, which runs the shell code `before` ahead of each front end."""
        text = f'case "$*" in *front.ptx*) {before};; esac\nexec {shlex.quote(real_nvcc())} "$@"\n'
        self.env["CUBINET_NVCC"] = self.script("bin/nvcc", text)

    def count_compiles(self, then=":"):
        """Return a function that tells how many units have been compiled. The shell code `then` runs before each."""
        self.write({"compiles": ""})
        log = self / "compiles"
        self.wrap_nvcc(f"echo >> {log}; {then}")
        return lambda: len(log.read_text())

    def constant(self, name="value", arch="sm_80", **params):
        """Return a constant that a variant of `scale` exports."""
        kernel = self.open().kernel("scale", **{"T": "int", "N": 1, **params})
        return kernel.image(arch).constants[name]

    def open(self, **options):
        """Open the bundle, with the JIT on unless `options` say otherwise."""
        return cubinet.open(self.bundle, **{"jit": "on", **options})


def _checked(result, status):
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def real_nvcc():
    """Return the path of the nvcc that cubinet finds."""
    from cubinet.compiler import find_toolchain
    from cubinet.store import LocalStore

    return find_toolchain(LocalStore()).nvcc


def copy_toolkit(copy):
    """Make the folder `copy` a toolkit whose headers and nvcc a test may edit, and return it. The rest is links."""
    real = Path(real_nvcc()).parent.parent
    shutil.copytree(real / "include", copy / "include", ignore=shutil.ignore_patterns("cccl"))
    shutil.copytree(real / "bin", copy / "bin", copy_function=os.symlink)
    (copy / "bin/nvcc").unlink()
    shutil.copy(real / "bin/nvcc", copy / "bin/nvcc")
    (copy / "nvvm").symlink_to(real / "nvvm")
    return copy


def wait_until(condition, seconds=60):
    """Poll `condition` until it holds, and fail the test if it takes longer than `seconds`."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
