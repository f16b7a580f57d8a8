"""The node between a bundle and its wheel."""

from __future__ import annotations

import os

from cubinet.base import Error
from cubinet.store import LocalStore

from .._engine import BuildRecord, load_record, save_record, why_outdated
from .._pack import WHEEL, Wheel
from .internals import Environment, SConsNode, has_builder, path_to_read, rename
from .steps import OutputCheck, without_traceback


class WheelStep(OutputCheck):
    """Has the wheel written unless the record of its last build fits. Its only child is the bundle.

    A wheel's name depends on the bundle's host code. So it is guessed at first, and set once the bundle is built.
    """

    def __init__(self, env: Environment, folder: SConsNode, bundle: SConsNode, wheel: Wheel) -> None:
        self._bundle = bundle
        self._wheel = wheel
        try:
            filename = wheel.filename(self._bundle_path())  # the last build's bundle is the best guess
        except Error:
            filename = wheel.portable_filename
        super().__init__(env, folder.File(filename))
        self.known_children.append(bundle)

    def check_output(self) -> None:
        WHEEL.check(self.output.abspath)

    def why_outdated(self) -> str | None:
        """Give the wheel its final name, and return why it must be written, if it must."""
        if os.path.isfile(self._bundle_path()):
            rename(self.output, self._wheel.filename(self._bundle_path()))
        record = load_record(LocalStore(), self.output.abspath)
        return why_outdated(record, self._wheel.inputs(self._bundle_path()), self.output.abspath)

    def write_wheel(self) -> None:
        """Write the wheel and its record. This is the output's action."""
        with without_traceback():
            inputs = self._wheel.inputs(self._bundle_path())
            digest = self._wheel.write(self._bundle_path(), self.output.abspath)
            save_record(LocalStore(), self.output.abspath, BuildRecord(inputs, digest))

    def _bundle_path(self) -> str:
        """Return where to read the bundle. One that is a target is always built here, never in a repository."""
        if has_builder(self._bundle):
            return str(self._bundle.abspath)
        return path_to_read(self._bundle)
