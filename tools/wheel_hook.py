"""Hatchling's hook, which adds the extension to a wheel, or to the checkout for an editable install."""

from __future__ import annotations

import runpy
import sysconfig
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeHook(BuildHookInterface):
    """Builds the extension before Hatchling collects the wheel's files."""

    def initialize(self, version: str, build_data: dict) -> None:
        """Build the extension, or warn that the install has none. `version` is "editable" or "standard"."""
        # Hatchling loads this file by its path, so its neighbours cannot be imported.
        build_native = runpy.run_path(str(Path(self.root, "tools", "build_native.py")))
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":
            failure = build_native["refresh"]()
        else:
            failure = build_native["build"](Path(self._scratch.name))
            if not failure:
                _add_to_wheel(Path(self._scratch.name), build_native["MODULES"], build_data)
        if failure:
            self.app.display_warning(build_native["warning"](failure))

    def finalize(self, version: str, build_data: dict, artifact_path: str) -> None:
        """Delete the extension's temporary folder, once the wheel is written."""
        self._scratch.cleanup()


def _add_to_wheel(root: Path, modules: list[str], build_data: dict) -> None:
    """Include the modules under `root`, and tag the wheel for this platform and every Python from 3.10 on."""
    platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
    for module in modules:
        build_data["force_include"][str(root / module)] = module
    build_data["pure_python"] = False
    build_data["tag"] = f"cp310-abi3-{platform}"
