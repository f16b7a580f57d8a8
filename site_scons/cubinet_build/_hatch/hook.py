"""The hook itself, which Hatchling finds by the entry point `hatch`."""

from __future__ import annotations

import contextlib
import os
import posixpath
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from typing import TypedDict, cast

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.plugin import hookimpl
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import cubinet
from cubinet.base import Error, abbreviate, suggest
from cubinet.formats import BundleReader

from .._pack import platform_tag
from .settings import HookSettings, mistake, parse_settings
from .tags import narrowed


class _BuildData(TypedDict, total=False):
    """The part of Hatchling's build data that the hook uses."""

    build_hooks: tuple[str, ...]
    dependencies: list[str]
    force_include: dict[str, str]
    force_include_editable: dict[str, str]
    infer_tag: bool
    pure_python: bool
    tag: str


@hookimpl
def hatch_register_build_hook() -> type[BundleHook]:
    """Return the hook's class."""
    return BundleHook


@contextlib.contextmanager
def _without_traceback() -> Iterator[None]:
    """End the build with cubinet's message alone, where an installer would bury it under a traceback."""
    try:
        yield
    except Error as error:
        raise SystemExit(f"cubinet: error: {error}") from None


class BundleHook(BuildHookInterface):  # type: ignore[type-arg]
    """Builds the bundle for a wheel or an editable install, and puts its sources in an sdist."""

    PLUGIN_NAME = "cubinet"

    def initialize(self, version: str, build_data: Mapping[str, object]) -> None:
        """Add to what Hatchling is about to collect. `version` is "standard" or "editable"."""
        data = cast(_BuildData, build_data)
        self._scratch = tempfile.TemporaryDirectory(prefix="cubinet-hook-")
        self._own_tag: str | None = None
        self._platform = "any"
        with _without_traceback():
            if self.target_name == "sdist":
                self._add_to_sdist(parse_settings(self.root, self.config), data)
            elif self.target_name == "wheel" and version == "editable":
                self._add_to_editable(parse_settings(self.root, self.config), data)
            elif self.target_name == "wheel":
                self._add_to_wheel(parse_settings(self.root, self.config), data)
            else:
                return
        self._require_cubinet(data)

    def finalize(self, version: str, build_data: Mapping[str, object], artifact_path: str) -> None:
        """Delete the temporary files, and refuse a wheel whose tag a later hook has made wrong."""
        self._scratch.cleanup()
        if self._own_tag is None:
            return
        data = cast(_BuildData, build_data)
        hides_inferred = data["tag"] == self._own_tag and data["infer_tag"]
        if hides_inferred or narrowed(data["tag"], self._platform) != data["tag"]:
            os.unlink(artifact_path)
            with _without_traceback():
                raise mistake("another hook sets the wheel's tag too; move this table below the other hooks' tables")

    def _add_to_wheel(self, settings: HookSettings, data: _BuildData) -> None:
        """Build the bundle outside the project, so that nothing that is left there can be shipped or grow stale."""
        from .editable import build_bundle
        from .sources import project_sources

        in_wheel, _ = self._places(settings)
        bundle = os.path.join(self._scratch.name, "kernels.cubinet")
        build_bundle(settings, bundle)
        data["force_include"][bundle] = in_wheel
        if not settings.ship_sources:  # they may lie in the package, beside its Python
            for name in project_sources(self.root, settings).files:
                self._leave_out(name)
        self._set_tag(platform_tag(BundleReader(bundle, settings.bundle).host_code()), data)

    def _set_tag(self, platform: str, data: _BuildData) -> None:
        """Narrow the wheel's tag to the `platform` that the bundle needs."""
        self._platform = platform
        if platform != "any":
            data["pure_python"] = False
        if data["infer_tag"] and "tag" not in data:
            return  # Hatchling will tag it for this very Python and machine
        is_last = data["build_hooks"][-1] == self.PLUGIN_NAME
        if platform != "any" or is_last:
            data["tag"] = narrowed(data.get("tag", "py3-none-any"), platform)
            if not is_last:
                self._own_tag = data["tag"]

    def _add_to_editable(self, settings: HookSettings, data: _BuildData) -> None:
        """Build the bundle in the checkout, and install the `.pth` file that keeps it up to date."""
        from .editable import build_bundle, pth_line

        _, in_checkout = self._places(settings)
        build_bundle(settings, in_checkout)
        pth = os.path.join(self._scratch.name, "bundle.pth")
        with open(pth, "w", encoding="ascii") as file:
            file.write(pth_line(self.root, in_checkout))
        # Once the first of these maps has anything, Hatchling passes over the second.
        forced = data["force_include_editable"] or data["force_include"]
        forced[pth] = f"_{self.metadata.core.name.replace('-', '_')}_cubinet.pth"

    def _add_to_sdist(self, settings: HookSettings, data: _BuildData) -> None:
        """Include all that the bundle is built from, even what git ignores, and leave out any bundle."""
        from .sources import project_sources

        sources = project_sources(self.root, settings)
        if sources.outside:
            raise mistake(
                f"an sdist cannot hold {abbreviate(sources.outside)}, outside the project's folder or above a link; "
                "link to a folder that holds it and name it through that, or build only a wheel"
            )
        for name in sources.files:
            path = os.path.join(self.root, name)
            if os.path.islink(path):  # Hatchling would keep the link, which may lead out of the sdist
                copy = os.path.join(self._scratch.name, "links", name)
                os.makedirs(os.path.dirname(copy), exist_ok=True)
                path = shutil.copy(path, copy)
            data["force_include"][path] = name
        for number, folder in enumerate(sources.include_dirs):
            is_empty = not any(name.startswith(folder + os.sep) for name in sources.files)
            if is_empty and folder != os.curdir:  # a build needs the folder, and an sdist has only files
                marker = os.path.join(self._scratch.name, str(number))
                open(marker, "wb").close()
                data["force_include"][marker] = f"{folder}/.keep"
        for name in settings.bundle, f"src/{settings.bundle}":
            self._leave_out(name)

    def _leave_out(self, name: str) -> None:
        """Keep Hatchling from collecting one of the project's files, unless the project forces it in."""
        self.build_config.build_reserved_paths.add(self.build_config.get_distribution_path(name))

    def _places(self, settings: HookSettings) -> tuple[str, str]:
        """Return the bundle's path in the wheel and in the checkout. A setting may be either, in a `src` layout."""
        in_wheel = self.build_config.get_distribution_path(settings.bundle)
        checkout_folders = {}  # by their paths in the wheel
        for file in self.build_config.builder.recurse_selected_project_files():
            checkout_folders[posixpath.dirname(file.distribution_path)] = os.path.dirname(file.path)

        folder = posixpath.dirname(in_wheel)
        while folder and folder not in checkout_folders:
            folder = posixpath.dirname(folder)
        if folder not in checkout_folders or (not folder and "/" in in_wheel):
            hint = suggest(posixpath.dirname(in_wheel), filter(None, checkout_folders))
            raise mistake(f"the bundle {settings.bundle} is in none of the wheel's packages; {hint}")
        in_checkout = os.path.join(checkout_folders[folder], posixpath.relpath(in_wheel, folder or os.curdir))
        if not in_checkout.endswith(".cubinet") or os.path.isdir(in_checkout):
            raise mistake(f"the bundle must be a file whose name ends in .cubinet, and {settings.bundle} is not")
        return in_wheel, in_checkout

    def _require_cubinet(self, data: _BuildData) -> None:
        """Require a cubinet that can read the bundle, unless the project needs cubinet only for an extra."""
        core = self.metadata.core
        for_extras = [text for texts in core.optional_dependencies.values() for text in texts]
        if _names_cubinet(for_extras) and not _names_cubinet(core.dependencies):
            return
        requirement = f"cubinet>={cubinet.__version__}"
        if Requirement(requirement) not in map(Requirement, core.dependencies):
            data["dependencies"].append(requirement)


def _names_cubinet(requirements: list[str]) -> bool:
    return any(canonicalize_name(Requirement(text).name) == "cubinet" for text in requirements)
