"""Gives a project that has cubinet's extensions its requirement of cubinet, its commands, and its wheel's tag.

A script only names `BuildExtension`, and setuptools writes the metadata before it makes that command. So `watch` wraps
the method that runs a script's commands. It changes nothing for a project with no such extension.
"""

from __future__ import annotations

import contextlib
import email.message
import functools
import os
import re
import sys
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

from setuptools import Distribution
from setuptools.errors import BaseError

import cubinet
from cubinet.formats import BundleReader

from .._pack import platform_tag
from .build_ext import BuildExtension, is_for_pytorch
from .run import RUN
from .toolkit import OLDEST_TORCH, TORCH_VERSION

_WHEEL_MODULES = ("setuptools.command.bdist_wheel", "wheel.bdist_wheel", "wheel._bdist_wheel")
_MAJOR, _MINOR, _ = TORCH_VERSION.split(".")
_TORCH_LABEL = re.compile(rf"(torch|pt)\.?{_MAJOR}\.?{_MINOR}")  # in a local version such as `cu130torch2.14`
_TORCH_PIN = re.compile(rf"(?i)\btorch\s*(==|~=|>=)\s*{_MAJOR}\.{_MINOR}\b[^;]*")  # torch==2.14.0
_REQUIREMENT_FILES = ("setup.py", "setup.cfg", "pyproject.toml", "*requirements*.*", "requirements/*.*")


@functools.cache
def watch() -> None:
    """Have each project in this process adapted before its commands run."""
    run_commands = Distribution.run_commands

    def adapt_and_run(distribution: Distribution) -> None:
        if any(map(is_for_pytorch, distribution.ext_modules or ())):
            _adapt(distribution)
        run_commands(distribution)

    Distribution.run_commands = adapt_and_run


def _adapt(distribution: Distribution) -> None:
    """Change a project's metadata and commands."""
    requirements = [str(requirement) for requirement in distribution.install_requires or ()]
    if RUN.has_stand_in:
        # What the script made of the stand-in's version is not true of the wheel, which suits every PyTorch.
        if not _project_states_pin():
            requirements = [_without_pin(requirement) for requirement in requirements]
            distribution.extras_require = distribution.metadata.extras_require = {
                extra: [_without_pin(str(requirement)) for requirement in listed]
                for extra, listed in (distribution.extras_require or {}).items()
            }
        public_version, _, label = distribution.get_version().partition("+")
        if _TORCH_LABEL.search(label):
            distribution.metadata.version = public_version
    requirements.append(f"cubinet>={cubinet.__version__}")
    distribution.install_requires = requirements
    distribution.metadata.install_requires = requirements

    build_ext = distribution.get_command_class("build_ext")
    if not issubclass(build_ext, BuildExtension):
        # A script's own command stays in front, so that what it does before and after each build is still done.
        is_plain = issubclass(BuildExtension, build_ext) or build_ext.__module__.startswith("torch.")
        bases = (BuildExtension,) if is_plain else (build_ext, BuildExtension)
        distribution.cmdclass["build_ext"] = type("build_ext", bases, {})
    with contextlib.suppress(BaseError):  # an old setuptools has this command only if `wheel` is installed
        distribution.cmdclass["bdist_wheel"] = _wheel_command(distribution.get_command_class("bdist_wheel"))


def _project_states_pin() -> bool:
    """Tell whether the project's own files ask for the stand-in's version in so many words, and so mean it."""
    paths = [path for pattern in _REQUIREMENT_FILES for path in Path().glob(pattern) if path.is_file()]
    return any(_TORCH_PIN.search(path.read_text(errors="replace")) for path in paths)


def _without_pin(requirement: str) -> str:
    """Return a requirement, with every PyTorch that the wheel runs on in place of the stand-in's version."""
    pin = _TORCH_PIN.match(requirement)
    return f"torch>={OLDEST_TORCH}{requirement[pin.end() :]}" if pin else requirement


def _wheel_command(project_command: type) -> type:
    """Return a subclass of the project's `bdist_wheel` that always builds, and that gives the wheel its true tag."""
    standard = next(kind for kind in project_command.__mro__ if kind.__module__ in _WHEEL_MODULES)

    class bdist_wheel(project_command):  # type: ignore[misc]
        def run(self) -> None:
            # Some projects fetch a wheel for this PyTorch, and only build one if there is none.
            before = set(_wheels_in(self.dist_dir))
            with _no_wheel_downloads():
                super().run()
            if not self.distribution.have_run.get("build_ext") and not self.skip_build:
                print("the project's bdist_wheel built nothing, so the usual one is run", file=sys.stderr)
                for path in set(_wheels_in(self.dist_dir)) - before:
                    os.unlink(path)
                vars(standard)["run"](self)

        def get_tag(self) -> tuple[str, str, str]:
            if not all(map(is_for_pytorch, self.distribution.ext_modules)):
                usual: tuple[str, str, str] = super().get_tag()
                return usual
            bundles = self.get_finalized_command("build_ext").built_bundles()
            platform = platform_tag(code for path in bundles for code in BundleReader(path, path).host_code())
            if platform == "any" or self.plat_name_supplied:  # an editable wheel is named before it is built
                platform = super().get_tag()[2]
            return "py3", "none", platform

        def write_wheelfile(self, wheelfile_base: str, generator: str = "") -> None:
            super().write_wheelfile(wheelfile_base, "cubinet")

    return bdist_wheel


def _wheels_in(folder: str) -> list[str]:
    """Return the paths of the wheels in a folder, which need not exist."""
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return [os.path.join(folder, name) for name in names if name.endswith(".whl")]


@contextlib.contextmanager
def _no_wheel_downloads() -> Iterator[None]:
    """Have urllib answer "not found" for every wheel inside the block, without asking any server."""
    opener = urllib.request.OpenerDirector
    real_open: Callable[..., object] = opener.open

    def guarded_open(self: object, request: str | urllib.request.Request, *rest: object, **keywords: object) -> object:
        url = request if isinstance(request, str) else request.full_url
        if url.partition("?")[0].endswith(".whl"):
            raise urllib.error.HTTPError(url, 404, "cubinet builds the wheel itself", email.message.Message(), None)
        return real_open(self, request, *rest, **keywords)

    opener.open = guarded_open  # type: ignore[method-assign,assignment]
    try:
        yield
    finally:
        opener.open = real_open  # type: ignore[method-assign]
