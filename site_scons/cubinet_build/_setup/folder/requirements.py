"""Installs what a `setup.py` needs and this environment lacks, in a folder that lasts for one build."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from cubinet.base import ArgumentError, ToolchainError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

# These are PyTorch, would install it, or are running already.
_NOT_NEEDED = ("torch", "torchvision", "torchaudio", "cubinet")
# Modules that scripts import without declaring them, because PyTorch's users have them. Each has its package.
USUALLY_THERE = {
    "Cython": "Cython",
    "jinja2": "jinja2",
    "ninja": "ninja",
    "numpy": "numpy",
    "psutil": "psutil",
    "pybind11": "pybind11",
    "requests": "requests",
    "setuptools_scm": "setuptools-scm",
    "typing_extensions": "typing-extensions",
    "wheel": "wheel",
}


def declared_requirements(project: str) -> list[str]:
    """Return what must be installed before the project's `setup.py` starts. Raise `ArgumentError`."""
    requirements: list[str] = []
    path = os.path.join(project, "pyproject.toml")
    if os.path.isfile(path):
        try:
            with open(path, "rb") as file:
                requirements += tomllib.load(file).get("build-system", {}).get("requires", [])
        except ValueError as error:  # it is not TOML, or not UTF-8
            raise ArgumentError(f"{path}: {error}") from None
    if not any(_caps_setuptools(_parse(requirement)) for requirement in requirements):
        requirements.append("setuptools>=77")  # the first that reads all of a recent pyproject.toml
    with open(os.path.join(project, "setup.py"), "rb") as script:
        if b"pkg_resources" in script.read():
            requirements.append("setuptools<81")  # later ones lack that module
    return requirements


def provide(requirements: Iterable[str], folder: str) -> None:
    """Install those of `requirements` that are not met into `folder`, which is on the script's path."""
    wanted = [requirement for requirement in map(_parse, requirements) if _applies(requirement)]
    lacking = {canonicalize_name(requirement.name) for requirement in wanted if not _is_met(requirement, folder)}
    if not lacking:
        return
    missing = [str(requirement) for requirement in wanted if canonicalize_name(requirement.name) in lacking]
    print(f"installing {', '.join(missing)}, for setup.py alone", file=sys.stderr)
    command = [*_installer(), "--quiet", "--target", folder, *missing]
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise ToolchainError(
            f"cannot install {', '.join(missing)}, which setup.py needs; install that, and try again:\n"
            + result.stderr.strip()
        )
    importlib.invalidate_caches()


def _parse(text: str) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement as error:
        raise ArgumentError(f"the project's build requirement '{text}' is not valid: {error}") from None


def _caps_setuptools(requirement: Requirement) -> bool:
    """Tell whether a requirement sets a newest version of setuptools, in any of its clauses."""
    if canonicalize_name(requirement.name) != "setuptools" or not _applies(requirement):
        return False
    return any(clause.operator not in (">", ">=", "!=") for clause in requirement.specifier)


def _applies(requirement: Requirement) -> bool:
    """Tell whether a requirement is for this platform, and is one that cubinet does not answer itself."""
    if canonicalize_name(requirement.name) in _NOT_NEEDED:
        return False
    return requirement.marker is None or requirement.marker.evaluate()


def _is_met(requirement: Requirement, folder: str) -> bool:
    """Tell whether the package that the script would import has a version that will do."""
    for package in importlib.metadata.distributions(name=requirement.name, path=[folder, *sys.path]):
        return requirement.specifier.contains(package.version, prereleases=True)
    return False


def _installer() -> list[str]:
    """Return the command that installs packages for this Python."""
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip", "install", "--disable-pip-version-check", "--no-compile"]
    uv = shutil.which("uv")
    if uv:
        return [uv, "pip", "install", "--python", sys.executable]
    raise ToolchainError("setup.py needs packages that are not installed, and there is no pip or uv to install them")
