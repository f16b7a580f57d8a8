"""The files and folders that a manifest names. Its paths start from its own folder, and may be written with `\\`."""

from __future__ import annotations

import os

from cubinet.base import show_path

from .basis import PlanInputs
from .nodes import Node

PACKAGE_KEYS = ("package", "path")
_COMPILED_MAGICS = (b"\x7fELF", b"!<arch>", b"\x50\xed\x55\xba")  # an object or a cubin, an archive, a fatbin


class ManifestPaths:
    """Makes one manifest's paths absolute, and raises `ManifestError` for those that lead nowhere."""

    def __init__(self, basis: PlanInputs, manifest_path: str) -> None:
        self.folder = basis.real(os.path.dirname(manifest_path))
        self._basis = basis
        self._sources: dict[str, str] = {}  # by their text, since thousands of entries may name one

    def absolute(self, node: Node, text: str) -> str:
        """Return the path that `text`, which is written at `node`, stands for. It need not exist."""
        return os.path.join(self.folder, _checked_path(node, text))

    def is_folder(self, text: str) -> bool:
        """Tell whether `text` names a folder."""
        return "\0" not in text and self._basis.is_folder(os.path.join(self.folder, _with_slashes(text)))

    def include_dir(self, node: Node) -> str:
        """Return the folder of an item of `include_dirs`, which is a path, or a folder in a Python package."""
        text = self._in_package(node) if isinstance(node.value, dict) else node.text("an include dir")
        path = self.absolute(node, text)
        if not self._basis.is_folder(path):
            raise node.error(f"there is no folder {self._basis.missing(path)}")
        return path

    def _in_package(self, node: Node) -> str:
        """Return the path that `{package: NAME, path: FOLDER}` stands for."""
        fields = node.fields("an include dir", PACKAGE_KEYS)
        if "package" not in fields:
            raise node.error("an include dir is a path, or {package: NAME, path: FOLDER}")
        name = fields["package"].text("package")
        top_package, *inner = name.split(".")  # to ask Python for a subpackage would import its parent
        if "path" in fields:
            inner.append(_with_slashes(fields["path"].text("path")))
        path = self._basis.package(top_package, *inner)
        if not path:
            raise node.error(f"the package '{name}' is not installed; give the name that Python imports it by")
        return path

    def headers(self, node: Node) -> list[str]:
        """Return the files that an item of `headers` matches."""
        pattern = node.text("a header pattern")
        paths = self._basis.glob(self.folder, _checked_path(node, pattern))
        if not paths:
            raise node.error(f"the pattern '{pattern}' matches no file; patterns are relative to the manifest")
        return paths

    def source(self, node: Node) -> str:
        """Return the file of an item of `source` or `link`."""
        text = node.text("a source")
        if text not in self._sources:
            self._sources[text] = self._checked_source(node, self.absolute(node, text))
        return self._sources[text]

    def _checked_source(self, node: Node, path: str) -> str:
        """Return `path`, unless it has no file, or one that is no source."""
        located = self._basis.locate(path)
        if not located:
            raise node.error(f"there is no source file {self._basis.missing(path)}")
        if self._basis.files.content(located).startswith(_COMPILED_MAGICS):
            raise node.error(f"{show_path(path)} is compiled code, which cubinet cannot take; list its sources instead")
        return path

    def sources(self, node: Node) -> list[str]:
        """Return the files of an item of `sources`, which is a path or a pattern."""
        text = node.text("a source")
        if not any(character in text for character in "*?[") or self._basis.locate(self.absolute(node, text)):
            return [self.source(node)]
        return self.headers(node)

    def code(self, node: Node) -> str:
        """Make the text under `code` a source beside the manifest, and return its path. It is written to no disk."""
        place = os.path.join(os.getcwd(), f"{node.place}: code")  # as a path, since messages show it like one
        return self._basis.write(self.folder, node.text("code"), place)


def _checked_path(node: Node, text: str) -> str:
    """Return `text` with forward slashes, unless it can be no path."""
    if not text or "\0" in text:
        raise node.error(f"{text!r} is no path")
    return _with_slashes(text)


def _with_slashes(text: str) -> str:
    """Return a path that may have been written on Windows with forward slashes."""
    return text.replace("\\", "/")
