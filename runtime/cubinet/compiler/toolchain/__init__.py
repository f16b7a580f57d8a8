"""The compiler's programs: finding them, fingerprinting them, and running them."""

from .capacity import default_jobs
from .discovery import INSTALL_HINT, NoCompiler
from .fingerprint import Fingerprint
from .folders import work_folder
from .process import Runner
from .steps import RefusedCommand, Steps, preprocess
from .toolkits import find_toolkits, wheel_toolkits
from .tools import IGNORED_VARIABLES, TOOLKIT_LINK, Toolchain, find_toolchain, gencode
from .workspace import EPOCH, Workspace

__all__ = [
    "EPOCH",
    "IGNORED_VARIABLES",
    "INSTALL_HINT",
    "TOOLKIT_LINK",
    "Fingerprint",
    "NoCompiler",
    "RefusedCommand",
    "Runner",
    "Steps",
    "Toolchain",
    "Workspace",
    "default_jobs",
    "find_toolchain",
    "find_toolkits",
    "gencode",
    "preprocess",
    "wheel_toolkits",
    "work_folder",
]
