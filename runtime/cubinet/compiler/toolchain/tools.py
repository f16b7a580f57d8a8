"""nvcc and its host compiler: what they say they are, and how to run them apart from the user's environment."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator

from ...base import CompileError, ToolchainError, record_key
from ...model import Arch, parse_arch
from ...store import TOOLKIT, LocalStore
from .discovery import INSTALL_HINT, find_host_compiler, find_nvcc
from .fingerprint import Fingerprint
from .folders import work_folder
from .process import Runner

TOOLKIT_LINK = "toolkit"
_HOST_LINKS = "host"
IGNORED_VARIABLES = ("NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS", "NVCC_CCBIN", "CPATH", "CPLUS_INCLUDE_PATH")
_SHELL_SPECIAL = re.compile(r'[$`"\\\n]')
_PLAIN_PATH = re.compile(r"[\w/.+@ -]+")
_PASSED_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "HOME")

_found: dict[tuple[str | None, ...], Toolchain] = {}


def find_toolchain(store: LocalStore) -> Toolchain:
    """Asks the programs what they are once in a process, and again only if they or their files have changed."""
    nvcc, host = find_nvcc(), find_host_compiler()
    choice = (*nvcc, *host, os.path.realpath(nvcc.path), *map(os.environ.get, _PASSED_VARIABLES))
    if not (choice in _found and _found[choice].files.unchanged()):
        _found[choice] = Toolchain(store)
    return _found[choice]


class Toolchain:
    """nvcc and its host compiler. Their folders' names never reach the shell that nvcc uses."""

    def __init__(self, store: LocalStore) -> None:
        self.nvcc, self.nvcc_how = find_nvcc()
        self.host, self.host_how = find_host_compiler()
        if not re.fullmatch(r"[\w.+-]+", os.path.basename(self.host), re.ASCII):
            raise ToolchainError(f"nvcc cannot run a host compiler named {self.host!r}; link to it by a plain name")
        # The real nvcc finds its toolkit from the name it is run by, so it is run through a link of ours.
        # A wrapper script is run as it is, and asked where the toolkit is.
        real = os.path.realpath(self.nvcc)
        is_real = os.path.isfile(os.path.join(os.path.dirname(real), "nvcc.profile")) and real.endswith("/nvcc")
        self._root = os.path.dirname(os.path.dirname(real)) if is_real else None
        program = os.path.join(TOOLKIT_LINK, os.path.relpath(real, self._root)) if self._root else self.nvcc
        # The host compiler's folder stays off PATH, where a wrapper named g++ would find itself.
        self._host_link = None if _PLAIN_PATH.fullmatch(self.host) else f"{_HOST_LINKS}/{os.path.basename(self.host)}"
        self.command = [program, "-ccbin", self._host_link or self.host]
        self.environment = {
            "PATH": os.environ.get("PATH", os.defpath),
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
        self.files = Fingerprint(store, programs, [], [*host_programs, *wrapper])
        digests = self.files.digests
        self.summary = {  # for a bundle
            "nvcc": self.version,
            "nvcc programs": digests["programs"],
            "host compiler": self.host_version,
        }
        self.fields = [  # for image keys
            ("nvcc", f"{self.version} {digests['programs']}"),
            ("host compiler or nvcc wrapper", f"{self.host_version} {digests['others']}"),
            ("system include path", os.pathsep.join(self.system_dirs)),
        ]

    def __str__(self) -> str:
        return f"nvcc {self.version} ({self.host_version})"

    @contextlib.contextmanager
    def workspace(self) -> Iterator[str]:
        """An empty folder to run `command` in. nvcc puts its path in a shell's double quotes."""
        try:
            parent = "/tmp" if _SHELL_SPECIAL.search(os.path.realpath(tempfile.gettempdir())) else None
            with work_folder(parent) as folder:
                if self._root:
                    os.symlink(self._root, os.path.join(folder, TOOLKIT_LINK))
                if self._host_link:
                    os.mkdir(os.path.join(folder, _HOST_LINKS))
                    os.symlink(self.host, os.path.join(folder, self._host_link))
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
        if self._root and spelled.startswith(TOOLKIT_LINK + "/"):
            spelled = self._root + spelled[len(TOOLKIT_LINK) :]
        path = os.path.normpath(spelled)
        through_link = "/../" in spelled and os.path.isabs(path) and not os.path.exists(path)
        return os.path.realpath(spelled) if through_link else path

    @property
    def headers(self) -> str | None:
        """The folder of the toolkit's headers. A distribution's toolkit has them among the system's."""
        return next(iter(self.include_dirs), None)

    def recorded_name(self, path: str) -> str:
        """What a stored image calls a header or its folder."""
        own = self.headers
        return TOOLKIT + path[len(own) :] if own and f"{path}/".startswith(own + "/") else path

    def _ask(self, folder: str, command: list[str]) -> str:
        status, output = Runner().run(command, folder, self.environment)
        if status:
            name = self.nvcc if command[0] == self.command[0] else command[0]
            raise ToolchainError(f"{name} does not work (exit status {status}):\n{output.strip()[-2000:]}")
        return output

    def _ask_nvcc(self, folder: str) -> list[str]:
        steps = self._ask(folder, [*self.command, "--dryrun", "-ptx", "-Wno-deprecated-gpu-targets", "probe.cu"])
        variables = dict(re.findall(r"(?m)^#\$ (\w+)=(.*)$", steps))
        numbers = [re.search(rf"__CUDACC_VER_{part}__=(\d+)", steps) for part in ("MAJOR", "MINOR", "BUILD")]
        if not all(numbers) or "_HERE_" not in variables:
            raise ToolchainError(f"{self.nvcc} does not answer like nvcc")
        major, minor, build = (int(number[1]) for number in numbers if number)
        if major < 12:
            raise ToolchainError(f"{self.nvcc} is nvcc {major}.{minor}, and cubinet needs 12 or newer; {INSTALL_HINT}")
        if _SHELL_SPECIAL.search(variables["_HERE_"]):
            raise ToolchainError(
                f"nvcc cannot work from {variables['_HERE_']!r}; set CUBINET_NVCC to the real nvcc, not a wrapper"
            )
        self.version, self.cuda = f"{major}.{minor}.{build}", major * 1000 + minor * 10
        listed = re.findall(r'"(?:-I)?([^"]+)"', variables.get("INCLUDES", "") + variables.get("SYSTEM_INCLUDES", ""))
        self.spelled_include_dirs = [path for path in listed if path != "-isystem"]
        self.include_dirs = [self.resolve(path) for path in self.spelled_include_dirs]
        self._system_includes = set(map(self.resolve, re.findall(r'"([^"]+)"', variables.get("SYSTEM_INCLUDES", ""))))
        here = self.programs_folder = self.resolve(variables["_HERE_"])
        folders = [here, *(self.resolve(variables.get(name, "")) for name in ("CICC_PATH", "NVVMIR_LIBRARY_DIR"))]
        folders += map(self.resolve, variables.get("PATH", "").split(os.pathsep))
        programs = []
        for name in "nvcc", "cicc", "ptxas", "fatbinary", "libdevice.10.bc":
            paths = (os.path.join(candidate, name) for candidate in folders if os.path.isabs(candidate))
            programs += [path for path in paths if os.path.isfile(path)][:1]
        self._profile = os.path.join(here, "nvcc.profile")
        return programs

    def _ask_host(self, folder: str) -> list[str]:
        toolkit = [("-isystem" if path in self._system_includes else "-I") + path for path in self.include_dirs]
        output = self._ask(folder, [self.host, "-E", "-v", *toolkit, "-x", "c++", os.devnull])
        version = re.search(r"\b(gcc|clang) version (\S+)", output)
        search = re.search(r"#include <\.\.\.> search starts here:\n(.*?)\nEnd of search list", output, re.DOTALL)
        if not version or not search:
            raise ToolchainError(f"{self.host} does not answer like g++ or clang++")
        self.host_version = f"{version[1]} {version[2]}"
        self.search_path = [self.resolve(line.strip()) for line in search[1].splitlines()]  # for <header>, in order
        for before, path in zip([None, *self.include_dirs], self.include_dirs, strict=False):
            if path not in self.search_path:  # a wheel may yet create it
                self.search_path.insert(self.search_path.index(before) + 1 if before else 0, path)
        self.system_dirs = [path for path in self.search_path if path not in self.include_dirs]
        preprocessors = re.findall(r'(?m)^ "?(/.*?/cc1plus(?="? )|/.*?(?="? -cc1 ))', output)
        return [path for path in (self.host, self._profile, *preprocessors) if os.path.isfile(path)]

    def require(self, arch: Arch) -> None:
        """Raises unless this nvcc has `arch`. `--list-gpu-code` omits `a` and `f` targets, so try it."""

        def attempt() -> str:
            with self.workspace() as folder:
                trial = [*self.command, "--dryrun", "-fatbin", "-gencode", gencode(arch), "probe.cu"]
                if Runner().run(trial, folder, self.environment)[0]:
                    known = self._ask(folder, [self.command[0], "--list-gpu-code"]).split()
                    known.sort(key=lambda name: (len(name), name))
                    raise ToolchainError(f"nvcc {self.version} cannot compile for {arch}; it has {', '.join(known)}")
            return ""

        if arch not in self._checked:
            self._remembered(f"has {arch}", attempt)
            self._checked.add(arch)

    @functools.cached_property
    def capabilities(self) -> list[int]:
        """The GPUs that this nvcc knows."""

        def listing() -> str:
            with self.workspace() as folder:
                return self._ask(folder, [self.command[0], "--list-gpu-code"])

        return sorted(set(map(int, re.findall(r"sm_(\d+)", self._remembered("GPUs", listing)))))

    def _remembered(self, question: str, ask: Callable[[], str]) -> str:
        """An answer that follows from the programs alone, so that the store can keep it for other processes."""
        store, key = LocalStore(), record_key("toolchain answer 1", [*self.fields, ("question", question)])
        if (answer := store.get(key)) is None:
            store.put(key, answer := os.fsencode(ask()), quiet=True)
        return os.fsdecode(answer)

    def targets(self, name: str) -> list[Arch]:
        """What `-arch=all` or `-arch=all-major` stands for."""
        with self.workspace() as folder:
            steps = self._ask(folder, [*self.command, "--dryrun", "-fatbin", f"-arch={name}", "probe.cu"])
        images = re.findall(r"kind=(elf|ptx),sm=(\w+)", steps)
        if not images:
            raise ToolchainError(f"nvcc {self.version} does not say what -arch={name} stands for; list the targets")
        return sorted({parse_arch(f"{'sm' if kind == 'elf' else 'compute'}_{number}") for kind, number in images})

    def least_driver(self, arch: Arch, options: tuple[str, ...]) -> int:
        """Machine code runs on any driver of its major version; PTX needs one as new as its toolkit."""
        if arch.ptx:
            return self.cuda
        newer_compression = any("compress-mode" in option for option in options)
        return max(self.cuda // 1000 * 1000, 12040 if newer_compression else 0)


def gencode(arch: Arch) -> str:
    """Unlike `-arch=sm_90a`, this embeds nothing but `arch`."""
    return f"arch={arch.virtual},code={arch.code}"
