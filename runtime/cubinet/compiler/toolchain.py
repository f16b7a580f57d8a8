"""Finds nvcc and its host compiler, and asks them what they are."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator

from .. import _record
from .._arch import Arch
from .._errors import CompileError, ToolchainError
from .._store import Store
from .fingerprint import toolchain_digests
from .process import Runner
from .shards import RECIPE

LINK = "toolkit"
INSTALL_HINT = "install cubinet's 'nvcc' extra and g++, or set CUBINET_NVCC"
IGNORED_VARIABLES = ("NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS", "NVCC_CCBIN", "CPATH", "CPLUS_INCLUDE_PATH")
_SHELL_SPECIAL = re.compile(r'[$`"\\\n]')


class NoCompiler(ToolchainError):
    """There is no nvcc or no host compiler, as opposed to one that is named but broken."""


def wheel_toolkits() -> Iterator[str]:
    """The folders where NVIDIA's wheels may have put a toolkit, newest first."""
    for entry in filter(None, sys.path):
        with contextlib.suppress(OSError):
            names = [name for name in os.listdir(os.path.join(entry, "nvidia")) if re.fullmatch(r"cu\d+", name)]
            yield from (os.path.join(entry, "nvidia", name) for name in sorted(names, reverse=True))


def toolkits() -> Iterator[tuple[str, str]]:
    """Each folder that may hold a toolkit, in order of preference, and why."""
    yield from ((root, "this environment's toolkit wheels") for root in wheel_toolkits())
    yield from ((os.environ[name], name) for name in ("CUDA_HOME", "CUDA_PATH") if os.environ.get(name))
    if on_path := shutil.which("nvcc"):
        yield os.path.dirname(os.path.dirname(on_path)), "PATH"
    yield "/usr/local/cuda", "the default install"


def _find_nvcc() -> tuple[str, str]:
    chosen = os.environ.get("CUBINET_NVCC")
    if chosen and chosen.lower() == "none":
        raise NoCompiler(f"there is no nvcc, as CUBINET_NVCC is 'none'; {INSTALL_HINT}")
    if chosen:
        return _named("CUBINET_NVCC", chosen), "CUBINET_NVCC"
    for root, how in toolkits():
        if path := shutil.which("nvcc" if how == "PATH" else os.path.join(root, "bin", "nvcc")):
            return os.path.abspath(path), how
    raise NoCompiler(
        f"found no nvcc in this environment's wheels, CUDA_HOME, CUDA_PATH, PATH or /usr/local/cuda; {INSTALL_HINT}"
    )


def _find_host() -> tuple[str, str]:
    if chosen := os.environ.get("CUBINET_CXX"):
        return _named("CUBINET_CXX", chosen), "CUBINET_CXX"
    for name in "g++", "c++", "clang++":
        if path := shutil.which(name):
            return os.path.abspath(path), "PATH"
    raise NoCompiler("nvcc needs a host compiler, and PATH has no g++; install one, or set CUBINET_CXX")


def _named(variable: str, name: str) -> str:
    if path := shutil.which(os.path.expanduser(name)):
        return os.path.abspath(path)
    raise ToolchainError(f"{variable} is '{name}', which is not a program that can be run")


class Toolchain:
    """nvcc and its host compiler. Their folders' names never reach the shell that nvcc uses."""

    def __init__(self, store: Store) -> None:
        self.nvcc, self.nvcc_how = _find_nvcc()
        self.host, self.host_how = _find_host()
        if not re.fullmatch(r"[\w.+-]+", os.path.basename(self.host), re.ASCII):
            raise ToolchainError(f"nvcc cannot run a host compiler named {self.host!r}; link to it by a plain name")
        # The real nvcc finds its toolkit from the name it is run by, so it is run through a link of ours.
        # A wrapper script is run as it is, and asked where the toolkit is.
        real = os.path.realpath(self.nvcc)
        is_real = os.path.isfile(os.path.join(os.path.dirname(real), "nvcc.profile")) and real.endswith("/nvcc")
        self._root = os.path.dirname(os.path.dirname(real)) if is_real else None
        program = os.path.join(LINK, os.path.relpath(real, self._root)) if self._root else self.nvcc
        self.command = [program, "-ccbin", os.path.basename(self.host)]
        self.environment = {
            "PATH": os.pathsep.join([os.path.dirname(self.host), os.environ.get("PATH", os.defpath)]),
            "LC_ALL": "C",
            "TZ": "UTC",
            "SOURCE_DATE_EPOCH": "0",
            "TMPDIR": ".",  # the work folder, which is itself under the user's TMPDIR
            "PWD": "/proc/self/cwd",  # the folder that -G embeds
            **{name: os.environ[name] for name in ("LD_LIBRARY_PATH", "HOME") if name in os.environ},
        }
        self._checked: set[Arch] = set()
        with self.workspace() as folder:
            programs = self._ask_nvcc(folder)
            host_programs = self._ask_host(folder)
        wrapper = [] if self._root else [self.nvcc]
        digests = toolchain_digests(store, programs, self.include_dirs, [*host_programs, *wrapper])
        self.summary = {
            "recipe": RECIPE,
            "nvcc": self.version,
            "nvcc programs": digests["programs"],
            "toolkit headers": digests["own headers"],
            "host compiler": self.host_version,
        }
        self.fields = [
            ("nvcc", f"{self.version} {digests['programs']}"),
            ("toolkit headers", digests["headers"]),
            ("host compiler or nvcc wrapper", f"{self.host_version} {digests['others']}"),
        ]
        self.fingerprint = "nvcc " + _record.key("toolchain 1", self.fields)

    def __str__(self) -> str:
        return f"nvcc {self.version} ({self.host_version})"

    @contextlib.contextmanager
    def workspace(self) -> Iterator[str]:
        """An empty folder to run `command` in. nvcc puts its path in a shell's double quotes."""
        try:
            parent = "/tmp" if _SHELL_SPECIAL.search(os.path.realpath(tempfile.gettempdir())) else None
            with tempfile.TemporaryDirectory(prefix="cubinet-", dir=parent, ignore_cleanup_errors=True) as folder:
                if self._root:
                    os.symlink(self._root, os.path.join(folder, LINK))
                try:
                    yield folder
                except Exception:
                    if shutil.disk_usage(folder).free < 1 << 20:  # not every step of nvcc reports a failed write
                        raise OSError(f"no space left in {os.path.dirname(folder)}") from None
                    raise
        except OSError as error:
            raise CompileError(f"cannot use the temporary folder (set TMPDIR to move it): {error}") from None

    def resolve(self, spelled: str) -> str:
        """The path that nvcc means by `spelled`, from outside a workspace."""
        if self._root and spelled.startswith(LINK + "/"):
            spelled = self._root + spelled[len(LINK) :]
        return os.path.normpath(spelled)

    def _ask(self, folder: str, command: list[str]) -> str:
        status, output = Runner().run(command, folder, self.environment)
        if status:
            name = self.nvcc if command[0] == self.command[0] else command[0]
            raise ToolchainError(f"{name} does not work (exit status {status}):\n{output.strip()[-2000:]}")
        return output

    def _ask_nvcc(self, folder: str) -> list[str]:
        steps = self._ask(folder, [*self.command, "--dryrun", "-ptx", "-Wno-deprecated-gpu-targets", "probe.cu"])
        settings = dict(re.findall(r"(?m)^#\$ (\w+)=(.*)$", steps))
        numbers = [re.search(rf"__CUDACC_VER_{part}__=(\d+)", steps) for part in ("MAJOR", "MINOR", "BUILD")]
        if not all(numbers) or "_HERE_" not in settings:
            raise ToolchainError(f"{self.nvcc} does not answer like nvcc")
        major, minor, build = (int(number[1]) for number in numbers if number)
        if major < 12:
            raise ToolchainError(f"{self.nvcc} is nvcc {major}.{minor}, and cubinet needs 12 or newer; {INSTALL_HINT}")
        if _SHELL_SPECIAL.search(settings["_HERE_"]):
            raise ToolchainError(
                f"nvcc cannot work from {settings['_HERE_']!r}; set CUBINET_NVCC to the real nvcc, not a wrapper"
            )
        self.version, self.cuda = f"{major}.{minor}.{build}", major * 1000 + minor * 10
        listed = re.findall(r'"(?:-I)?([^"]+)"', settings.get("INCLUDES", "") + settings.get("SYSTEM_INCLUDES", ""))
        self.spelled_include_dirs = [path for path in listed if path != "-isystem"]
        self.include_dirs = [self.resolve(path) for path in self.spelled_include_dirs]
        here = self.resolve(settings["_HERE_"])
        folders = [here, *(self.resolve(settings.get(name, "")) for name in ("CICC_PATH", "NVVMIR_LIBRARY_DIR"))]
        folders += map(self.resolve, settings.get("PATH", "").split(os.pathsep))
        programs = []
        for name in "nvcc", "cicc", "ptxas", "fatbinary", "libdevice.10.bc":
            paths = (os.path.join(candidate, name) for candidate in folders if os.path.isabs(candidate))
            programs += [path for path in paths if os.path.isfile(path)][:1]
        self._profile = os.path.join(here, "nvcc.profile")
        return programs

    def _ask_host(self, folder: str) -> list[str]:
        output = self._ask(folder, [self.host, "-E", "-v", "-x", "c++", os.devnull])
        version = re.search(r"\b(gcc|clang) version (\S+)", output)
        search = re.search(r"#include <\.\.\.> search starts here:\n(.*?)\nEnd of search list", output, re.DOTALL)
        if not version or not search:
            raise ToolchainError(f"{self.host} does not answer like g++ or clang++")
        self.host_version = f"{version[1]} {version[2]}"
        self.system_dirs = [os.path.normpath(line.strip()) for line in search[1].splitlines()]
        preprocessors = re.findall(r'(?m)^ "?(/.*?/cc1plus)"? ', output)
        return [path for path in (self.host, self._profile, *preprocessors) if os.path.isfile(path)]

    def require(self, arch: Arch) -> None:
        """Raises unless this nvcc has `arch`. `--list-gpu-code` omits `a` and `f` targets, so try it."""
        if arch not in self._checked:
            with self.workspace() as folder:
                trial = [*self.command, "--dryrun", "-fatbin", "-gencode", gencode(arch), "probe.cu"]
                if Runner().run(trial, folder, self.environment)[0]:
                    known = self._ask(folder, [self.command[0], "--list-gpu-code"]).split()
                    known.sort(key=lambda name: (len(name), name))
                    raise ToolchainError(f"nvcc {self.version} cannot compile for {arch}; it has {', '.join(known)}")
            self._checked.add(arch)

    def least_driver(self, arch: Arch, options: tuple[str, ...]) -> int:
        """Machine code runs on any driver of its major version; PTX needs one as new as its toolkit."""
        if arch.ptx:
            return self.cuda
        newer_compression = any("compress-mode" in option for option in options)
        return max(self.cuda // 1000 * 1000, 12040 if newer_compression else 0)


def gencode(arch: Arch) -> str:
    """Unlike `-arch=sm_90a`, this embeds nothing but `arch`."""
    return f"arch={arch.virtual},code={arch}"
