"""A wheel that holds one bundle: its name, what its bytes depend on, and writing it."""

from __future__ import annotations

import keyword
import os
import re

import cubinet
from cubinet.base import ArgumentError, file_digest, show_path
from cubinet.formats import BundleReader, open_bundle, write_zip
from cubinet.model import Arch

from .manylinux import platform_tag
from .names import check_module
from .output import WHEEL, publish

_NAME = "[A-Za-z]([A-Za-z0-9._-]*[A-Za-z0-9])?"  # my-kernels: what pip takes, if it starts with a letter


class Wheel:
    """A wheel to be made of a bundle, with only the images for `archs` if any are given."""

    def __init__(self, name: str, version: str, archs: tuple[Arch, ...]) -> None:
        """Raise `ArgumentError` if pip would refuse the name or the version, or the module would hide another."""
        self.name = name
        self.archs = archs
        self.module = re.sub("[-.]", "_", name)
        if not re.fullmatch(_NAME, name) or keyword.iskeyword(self.module):
            raise ArgumentError(f"'{name}' cannot name a wheel: use letters, digits, '-', '_' and '.', from a letter")
        check_module(name, self.module)
        self.version = _normal_version(version)
        normal_name = re.sub("_+", "_", self.module).lower()
        self._stem = f"{normal_name}-{self.version}"

    def filename(self, bundle: str) -> str:
        """Return the name of the wheel's file for the bundle at this path. Host code gives it a platform's tag."""
        reader = open_bundle(bundle, show_path(bundle))
        return f"{self._stem}-py3-none-{self._platform(reader)}.whl"

    @property
    def portable_filename(self) -> str:
        """The name of the wheel's file if the bundle has no host code."""
        return f"{self._stem}-py3-none-any.whl"

    def _platform(self, reader: BundleReader) -> str:
        return platform_tag(reader.host_code(self.archs))

    def inputs(self, bundle: str) -> dict[str, str]:
        """Return all that decides the wheel's bytes, by name. A bundle that is not built yet has no digest."""
        return {
            "bundle": file_digest(bundle) if os.path.isfile(bundle) else "",
            "name": self.name,
            "version": self.version,
            "archs": " ".join(map(str, self.archs)),
            "cubinet": cubinet.__version__,
        }

    def write(self, bundle: str, path: str) -> str:
        """Write the wheel of `bundle` to `path`, and return its digest. All that goes in is checked on the way."""
        from . import wheel_files  # a build with nothing to do need not import the bundle's writer

        reader = open_bundle(bundle, show_path(bundle))
        dist_info = f"{self._stem}.dist-info"
        files = {
            f"{self.module}/__init__.py": wheel_files.module_text(self.version),
            f"{self.module}/kernels.cubinet": wheel_files.repacked_bundle(reader, self.archs),
            **wheel_files.typing_files(self.module, reader),
            **wheel_files.extension_modules(self.module, reader),
            f"{dist_info}/METADATA": wheel_files.metadata(self.name, self.version, reader),
            f"{dist_info}/WHEEL": wheel_files.wheel_tags(self._platform(reader)),
        }
        record_name = f"{dist_info}/RECORD"
        files[record_name] = wheel_files.record(files, record_name)
        return publish(path, WHEEL, lambda write: write_zip(write, files.items(), deflate=True))


def _normal_version(version: str) -> str:
    """Return `version` as pip spells it, such as `2.1rc1` for `2.1-RC1`."""
    from packaging.version import InvalidVersion, Version  # slow to import, and only wheels need it

    try:
        return str(Version(version))
    except InvalidVersion:
        raise ArgumentError(f"'{version}' is no version that pip accepts; write it like 1.0 or 2.1rc1") from None
