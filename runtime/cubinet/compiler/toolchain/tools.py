"""nvcc and its host compiler: what they say they are, and how to run them apart from the user's environment."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shutil
import tempfile
from collections.abc import Iterator

from ...base import CompileError, ToolchainError, regex
from ...model import OLDEST_DRIVER, Arch, parse_arch
from ...store import TOOLKIT, LocalStore, Memo
from .discovery import INSTALL_HINT, find_host_compiler, find_nvcc
from .fingerprint import Fingerprint
from .folders import work_folder
from .process import Runner
from .wrappers import HOST_QUESTIONS, NVCC_QUESTION, digest_of_steps, is_host_wrapper

# In a work folder: a link to the toolkit, and the folder for a link to the host compiler.
TOOLKIT_LINK = "toolkit"
_HOST_LINKS = "host"

IGNORED_VARIABLES = ("NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS", "NVCC_CCBIN", "CPATH", "CPLUS_INCLUDE_PATH")
_PASSED_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "HOME")

_OLDEST_NVCC = 12
_FULL_DISK_BYTES = 1 << 20
_QUOTED_OUTPUT = 2000  # characters from the end of a broken program's output
_DEVICE_PROGRAMS = ("nvcc", "cicc", "ptxas", "fatbinary", "libdevice.10.bc")

# nvcc runs each of its steps through a shell, with paths in double quotes, or in none.
_SHELL_SPECIAL = regex.lazy(r'[$`"\\\n]')  # what even double quotes do not protect
_PLAIN_PATH = regex.lazy(r"[\w/.+@ -]+")  # /opt/gcc 13/bin/g++
_PLAIN_NAME = regex.lazy(r"[\w.+-]+", re.ASCII)  # g++-13

# What `nvcc --dryrun` prints.
_VARIABLE = regex.lazy(r"^#\$ (\w+)=(.*)$", re.MULTILINE)  # #$ _HERE_=/usr/local/cuda/bin
_QUOTED_FOLDER = regex.lazy(r'"(?:-I)?([^"]+)"')  # "-I/usr/local/cuda/include", or any other quoted word
_EMBEDDED_IMAGE = regex.lazy(r"kind=(elf|ptx),sm=(\w+)")  # --image3=kind=elf,sm=90,file=probe.cubin

# What `g++ -E -v` prints.
_HOST_VERSION = regex.lazy(r"\b(gcc|clang) version (\S+)")  # gcc version 12.2.0
_SEARCH_LIST = regex.lazy(r"#include <\.\.\.> search starts here:\n(.*?)\nEnd of search list", re.DOTALL)
# The program that a step runs: ` /usr/lib/gcc/12/cc1plus -E`, or ` "/usr/bin/clang" -cc1 -E`.
_PREPROCESSOR = regex.lazy(r'^ "?(/.*?/cc1plus(?="? )|/.*?(?="? -cc1 ))', re.MULTILINE)

_toolchains: dict[tuple[str | None, ...], Toolchain] = {}  # by all that `find_toolchain` chose them by


def find_toolchain(store: LocalStore) -> Toolchain:
    """Return the toolchain that the environment selects. A process makes it once, and again if its files change."""
    nvcc = find_nvcc()
    host = find_host_compiler()
    variables = [os.environ.get(name) for name in _PASSED_VARIABLES]
    choice = (*nvcc, *host, os.path.realpath(nvcc.path), *variables)
    toolchain = _toolchains.get(choice)
    if toolchain is None or not toolchain.fingerprint.unchanged():
        toolchain = _toolchains[choice] = Toolchain(store)
    elif toolchain.has_wrapper:  # which can read its flags from anywhere, so that only asking it shows a change
        current = Toolchain(store)
        if current.fields != toolchain.fields:
            toolchain = _toolchains[choice] = current
    return toolchain


class Toolchain:
    """nvcc and its host compiler. Run `command` in a `workspace`, with `environment`.

    nvcc passes paths to a shell. So it is given links with plain names, and their folders' real names never get there.
    """

    # What nvcc says of itself.
    version: str  # such as "13.0.88"
    cuda: int  # the version as a driver gives it, such as 13000
    programs_folder: str
    spelled_include_dirs: list[str]  # the folders of the toolkit's headers, as nvcc names them in a workspace
    include_dirs: list[str]  # the same, as they are named anywhere else

    # What the host compiler says of itself.
    host_version: str  # such as "gcc 12.2.0"
    search_path: list[str]  # the folders that are searched for a <header>, in order
    system_dirs: list[str]  # those of them that are not the toolkit's

    def __init__(self, store: LocalStore) -> None:
        self.nvcc, self.nvcc_how = find_nvcc()
        self.host, self.host_how = find_host_compiler()
        self._host_link = _link_name_for_host(self.host)
        self._root = _toolkit_root(self.nvcc)  # None if `nvcc` is a wrapper
        self.command = [self._nvcc_in_workspace(), "-ccbin", self._host_link or self.host]
        self.environment = _scrubbed_environment()
        self.has_wrapper = not self._root or is_host_wrapper(self.host)
        self._supported: set[Arch] = set()

        with self.workspace() as folder:
            variables = self._ask_nvcc(folder)
            preprocessors = self._ask_host(folder, variables)
            wrapped_steps = self._ask_wrappers(folder)
        profile = os.path.join(self.programs_folder, "nvcc.profile")
        others = [path for path in (self.host, profile, *preprocessors) if os.path.isfile(path)]
        if not self._root:
            others.append(self.nvcc)
        self.fingerprint = Fingerprint(store, self._device_programs(variables), others=others)

        self.summary = {  # for a bundle
            "nvcc": self.version,
            "nvcc programs": self.fingerprint.programs,
            "host compiler": self.host_version,
        }
        self.fields = [  # for image keys
            ("nvcc", f"{self.version} {self.fingerprint.programs}"),
            ("host compiler or nvcc wrapper", f"{self.host_version} {self.fingerprint.others}"),
            ("system include path", os.pathsep.join(self.system_dirs)),
        ]
        if self.has_wrapper:
            self.fields.append(("flags that a compiler's wrapper adds", wrapped_steps))

    def __str__(self) -> str:
        return f"nvcc {self.version} ({self.host_version})"

    def _nvcc_in_workspace(self) -> str:
        """Return the name to run nvcc by.

        The real nvcc finds its toolkit from that name, so it is run through `TOOLKIT_LINK`. A wrapper is run as it is.
        """
        if not self._root:
            return self.nvcc
        return os.path.join(TOOLKIT_LINK, os.path.relpath(os.path.realpath(self.nvcc), self._root))

    @contextlib.contextmanager
    def workspace(self) -> Iterator[str]:
        """Yield a new folder to run `command` in, which holds only the links that it needs."""
        try:
            with work_folder(_shell_safe_temporary_folder()) as folder:
                self._add_links(folder)
                try:
                    yield folder
                except Exception:
                    # Not every step of nvcc reports a failed write, so a full disk can look like any other error.
                    if shutil.disk_usage(folder).free < _FULL_DISK_BYTES:
                        raise OSError(f"no space left in {os.path.dirname(folder)}") from None
                    raise
        except OSError as error:
            raise CompileError(f"cannot use the temporary folder (set TMPDIR to move it): {error}") from None

    def _add_links(self, folder: str) -> None:
        """Make the links that `command` names."""
        if self._root:
            os.symlink(self._root, os.path.join(folder, TOOLKIT_LINK))
        if self._host_link:
            os.mkdir(os.path.join(folder, _HOST_LINKS))
            os.symlink(self.host, os.path.join(folder, self._host_link))

    def resolve(self, spelled: str) -> str:
        """Return the path that nvcc means by `spelled`, in a form that is valid outside a workspace too."""
        if self._root and spelled.startswith(TOOLKIT_LINK + "/"):
            spelled = self._root + spelled.removeprefix(TOOLKIT_LINK)
        path = os.path.normpath(spelled)
        if "/../" in spelled and os.path.isabs(path) and not os.path.exists(path):
            return os.path.realpath(spelled)  # the ".." climbs out of a link, which `normpath` cannot know
        return path

    @property
    def headers(self) -> str | None:
        """The folder of the toolkit's headers. None for a distribution's toolkit, which has them among the system's."""
        return self.include_dirs[0] if self.include_dirs else None

    def recorded_name(self, path: str) -> str:
        """Return what a stored image calls a header or its folder, wherever the toolkit is installed."""
        headers = self.headers
        if headers and f"{path}/".startswith(headers + "/"):
            return TOOLKIT + path.removeprefix(headers)
        return path

    def _output_of(self, folder: str, command: list[str]) -> str:
        """Run a command that fails only if the toolchain is broken, and return what it printed."""
        status, output = Runner().run(command, folder, self.environment)
        if status:
            name = self.nvcc if command[0] == self.command[0] else command[0]
            raise ToolchainError(f"{name} does not work (exit status {status}):\n{output.strip()[-_QUOTED_OUTPUT:]}")
        return output

    def _ask_nvcc(self, folder: str) -> dict[str, str]:
        """Learn nvcc's version and folders from a dry run. Return the variables that it sets for its steps."""
        steps = self._output_of(folder, [*self.command, "--dryrun", "-ptx", "-Wno-deprecated-gpu-targets", "probe.cu"])
        variables = dict(_VARIABLE.findall(steps))
        version = _nvcc_version(steps)
        if version is None or "_HERE_" not in variables:
            raise ToolchainError(f"{self.nvcc} does not answer like nvcc")
        major, minor, build = version
        if major < _OLDEST_NVCC:
            raise ToolchainError(
                f"{self.nvcc} is nvcc {major}.{minor}, and cubinet needs {_OLDEST_NVCC} or newer; {INSTALL_HINT}"
            )
        if _SHELL_SPECIAL.search(variables["_HERE_"]):
            raise ToolchainError(
                f"nvcc cannot work from {variables['_HERE_']!r}; set CUBINET_NVCC to the real nvcc, not a wrapper"
            )
        self.version = f"{major}.{minor}.{build}"
        self.cuda = major * 1000 + minor * 10
        self.programs_folder = self.resolve(variables["_HERE_"])
        self.spelled_include_dirs = _folders_in(variables.get("INCLUDES", "") + variables.get("SYSTEM_INCLUDES", ""))
        self.include_dirs = [self.resolve(path) for path in self.spelled_include_dirs]
        return variables

    def _device_programs(self, variables: dict[str, str]) -> list[str]:
        """Return the files that decide nvcc's device code, each from the first folder where its steps would find it."""
        spelled = [variables.get("CICC_PATH", ""), variables.get("NVVMIR_LIBRARY_DIR", "")]
        spelled += variables.get("PATH", "").split(os.pathsep)
        folders = [self.programs_folder, *map(self.resolve, spelled)]
        programs = []
        for name in _DEVICE_PROGRAMS:
            for folder in folders:
                path = os.path.join(folder, name)
                if os.path.isabs(path) and os.path.isfile(path):
                    programs.append(path)
                    break
        return programs

    def _ask_host(self, folder: str, variables: dict[str, str]) -> list[str]:
        """Learn the host compiler's version and search path under nvcc. Return its preprocessors."""
        system_includes = [self.resolve(path) for path in _folders_in(variables.get("SYSTEM_INCLUDES", ""))]
        options = [f"-isystem{path}" if path in system_includes else f"-I{path}" for path in self.include_dirs]
        output = self._output_of(folder, [self.host, "-E", "-v", *options, "-x", "c++", os.devnull])
        version = _HOST_VERSION.search(output)
        search_list = _SEARCH_LIST.search(output)
        if not version or not search_list:
            raise ToolchainError(f"{self.host} does not answer like g++ or clang++")
        self.host_version = f"{version[1]} {version[2]}"
        searched = [self.resolve(line.strip()) for line in search_list[1].splitlines()]
        self.search_path = _with_missing_folders(searched, self.include_dirs)
        self.system_dirs = [path for path in self.search_path if path not in self.include_dirs]
        return _PREPROCESSOR.findall(output)

    def _ask_wrappers(self, folder: str) -> str:
        """Return a digest of the steps that the real compilers would run, with all that their wrappers add."""
        commands = []
        if is_host_wrapper(self.host):
            commands += [[self.host, *question] for question in HOST_QUESTIONS]
        if not self._root:
            commands.append([*self.command, *NVCC_QUESTION])
        # The status is of no account: a wrapper that refuses to link can still serve for kernels.
        answers = [Runner().run(command, folder, self.environment)[1] for command in commands]
        places = [os.path.realpath(folder), folder, os.path.dirname(self.programs_folder), os.path.dirname(self.host)]
        return digest_of_steps(answers, places)

    def require(self, arch: Arch) -> None:
        """Raise `ToolchainError` unless this nvcc can compile for `arch`."""
        is_plain = not arch.suffix and not arch.source
        if arch in self._supported or (is_plain and arch.capability in self.capabilities):
            return
        supported: Memo[bool] = Memo(LocalStore(), f"nvcc has {arch}", self.fields, shape=bool)
        if not supported.recall():
            self._try_target(arch)
            supported.keep(True)
        self._supported.add(arch)

    def _try_target(self, arch: Arch) -> None:
        """Raise `ToolchainError` if a dry run for `arch` fails. `--list-gpu-code` omits `a` and `f` targets."""
        with self.workspace() as folder:
            trial = [*self.command, "--dryrun", "-fatbin", "-gencode", gencode(arch), "probe.cu"]
            status, _ = Runner().run(trial, folder, self.environment)
            if status:
                known = self._list_gpu_code(folder).split()
                known.sort(key=lambda name: (len(name), name))  # so that sm_100 follows sm_90
                raise ToolchainError(f"nvcc {self.version} cannot compile for {arch}; it has {', '.join(known)}")

    @functools.cached_property
    def capabilities(self) -> list[int]:
        """The GPUs that this nvcc knows, such as 90 for sm_90, oldest first."""
        memo: Memo[list[int]] = Memo(LocalStore(), "nvcc's GPUs", self.fields, shape=[int])
        capabilities = memo.recall()
        if capabilities is None:
            with self.workspace() as folder:
                listing = self._list_gpu_code(folder)
            capabilities = sorted({int(number) for number in re.findall(r"sm_(\d+)", listing)})
            memo.keep(capabilities)
        return capabilities

    def _list_gpu_code(self, folder: str) -> str:
        """Return nvcc's list of its targets, with a name such as sm_90 on each line."""
        return self._output_of(folder, [self.command[0], "--list-gpu-code"])

    def targets(self, name: str) -> list[Arch]:
        """Return the targets that `-arch=NAME` stands for, where `name` is "all" or "all-major"."""
        with self.workspace() as folder:
            steps = self._output_of(folder, [*self.command, "--dryrun", "-fatbin", f"-arch={name}", "probe.cu"])
        prefixes = {"elf": "sm", "ptx": "compute"}
        targets = {parse_arch(f"{prefixes[kind]}_{number}") for kind, number in _EMBEDDED_IMAGE.findall(steps)}
        if not targets:
            raise ToolchainError(f"nvcc {self.version} does not say what -arch={name} stands for; list the targets")
        return sorted(targets)

    def least_driver(self, arch: Arch) -> int:
        """Return the oldest driver that can load this nvcc's image for `arch`.

        Machine code runs on any driver of its major version. PTX needs a newer one only for the features that it uses.
        """
        if arch.ptx:
            return OLDEST_DRIVER
        return self.cuda // 1000 * 1000


def gencode(arch: Arch) -> str:
    """Return the value of `-gencode` that embeds nothing but `arch`, whereas `-arch=sm_90a` adds PTX."""
    return f"arch={arch.virtual},code={arch.code}"


def _toolkit_root(nvcc: str) -> str | None:
    """Return the toolkit that `nvcc` belongs to, or None if it is a wrapper, which may run any."""
    folder, name = os.path.split(os.path.realpath(nvcc))
    if name == "nvcc" and os.path.isfile(os.path.join(folder, "nvcc.profile")):
        return os.path.dirname(folder)
    return None


def _link_name_for_host(host: str) -> str | None:
    """Return the name of a link to run the host compiler by, or None if its path is safe in a shell as it is.

    Its folder is not put on PATH instead, since a wrapper named g++ would then find itself.
    """
    name = os.path.basename(host)
    if not _PLAIN_NAME.fullmatch(name):
        raise ToolchainError(f"nvcc cannot run a host compiler named {host!r}; link to it by a plain name")
    return None if _PLAIN_PATH.fullmatch(host) else f"{_HOST_LINKS}/{name}"


def _scrubbed_environment() -> dict[str, str]:
    """Return an environment in which the compilers give the same bytes for anyone, at any time."""
    environment = {
        "PATH": os.defpath,
        "LC_ALL": "C",
        "TZ": "UTC",
        "SOURCE_DATE_EPOCH": "0",
        "TMPDIR": ".",  # the work folder, which is itself under the user's TMPDIR
        "PWD": "/proc/self/cwd",  # the folder that -G embeds
    }
    for name in _PASSED_VARIABLES:
        if name in os.environ:
            environment[name] = os.environ[name]
    return environment


def _shell_safe_temporary_folder() -> str:
    """Return the temporary folder, or /tmp if its path would not survive the double quotes that nvcc puts it in."""
    folder = tempfile.gettempdir()
    return "/tmp" if _SHELL_SPECIAL.search(os.path.realpath(folder)) else folder


def _nvcc_version(steps: str) -> list[int] | None:
    """Return the major, minor and build numbers from the macros that a dry run defines, or None if one is missing."""
    numbers = []
    for part in "MAJOR", "MINOR", "BUILD":
        match = re.search(rf"__CUDACC_VER_{part}__=(\d+)", steps)
        if not match:
            return None
        numbers.append(int(match[1]))
    return numbers


def _folders_in(include_options: str) -> list[str]:
    """Return the folders in one of nvcc's variables, such as `"-I/cuda/include" "-isystem" "/cuda/include/cccl"`."""
    return [word for word in _QUOTED_FOLDER.findall(include_options) if word != "-isystem"]


def _with_missing_folders(searched: list[str], include_dirs: list[str]) -> list[str]:
    """Return the host compiler's search path, with each of the toolkit's `include_dirs` after the one before it.

    The compiler leaves out a folder that does not exist, but a wheel may yet create it.
    """
    search_path = list(searched)
    position = 0
    for folder in include_dirs:
        if folder not in search_path:
            search_path.insert(position, folder)
        position = search_path.index(folder) + 1
    return search_path
