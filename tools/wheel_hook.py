"""Hatchling's hook, which adds the extension to a wheel, or to the checkout for an editable install."""

from __future__ import annotations

import runpy
import sysconfig
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        native = runpy.run_path(str(Path(self.root, "tools", "build_native.py")))
        self._scratch = tempfile.TemporaryDirectory()
        folder, name = Path(self._scratch.name), native["NAME"]
        if reason := native["refresh"]() if version == "editable" else native["build"](folder):
            self.app.display_warning(native["warning"](reason))
        elif version != "editable":
            build_data["force_include"][str(folder / name)] = f"cubinet/launch/{name}"
            build_data["pure_python"] = False
            build_data["tag"] = f"cp310-abi3-{sysconfig.get_platform().replace('-', '_').replace('.', '_')}"

    def finalize(self, version: str, build_data: dict, artifact_path: str) -> None:
        self._scratch.cleanup()
