"""Packs a bundle as a wheel, optionally with only some of its architectures."""

from __future__ import annotations

import base64
import hashlib
import io
import keyword
import os
import re

import cubinet
from cubinet.base import ArgumentError, BundleError, abbreviate, count, file_digest, record_key, show_path, to_json
from cubinet.compiler import Snapshot
from cubinet.formats import BundleContents, BundleReader, ListedVariant, write_bundle, write_zip
from cubinet.model import Arch

from .manylinux import platform_tag
from .names import check_module
from .output import WHEEL, publish

_SIZE_LIMIT = 0xFFFFFFFE
_MODULE = '''\
"""CUDA kernels, compiled ahead of time by cubinet."""

from functools import cache
from importlib.resources import files

import cubinet

__version__ = "{version}"
__all__ = ["open"]


@cache
def open(**options):
    """The bundle of kernels, opened once. Takes the options of `cubinet.open`."""
    return cubinet.open(files(__name__) / "kernels.cubinet", **options)
'''


class Wheel:
    """A wheel to be made. Creating it checks its name and version."""

    def __init__(self, name: str, version: str, archs: tuple[Arch, ...]) -> None:
        from packaging.version import InvalidVersion, Version

        self.name, self.archs = name, archs
        self.module = re.sub("[-.]", "_", name)
        if not re.fullmatch("[A-Za-z]([A-Za-z0-9._-]*[A-Za-z0-9])?", name) or keyword.iskeyword(self.module):
            raise ArgumentError(f"'{name}' cannot name a wheel: use letters, digits, '-', '_' and '.', from a letter")
        check_module(name, self.module)
        try:
            self.version = str(Version(version))
        except InvalidVersion:
            raise ArgumentError(f"'{version}' is no version that pip accepts; write it like 1.0 or 2.1rc1") from None
        self._stem = f"{re.sub('_+', '_', self.module).lower()}-{self.version}"

    def filename(self, bundle: str) -> str:
        """It has the platform's tag if the bundle has host code."""
        reader = BundleReader(bundle, show_path(bundle))
        if not any(entry.launcher for entry in reader.entries()):
            return self.portable_filename
        return f"{self._stem}-py3-none-{_platform(_sliced(reader, self.archs))}.whl"

    @property
    def portable_filename(self) -> str:
        return f"{self._stem}-py3-none-any.whl"

    def inputs(self, bundle: str) -> str:
        """A key for all that decides its bytes."""
        content = file_digest(bundle) if os.path.isfile(bundle) else ""
        inputs = [content, self.name, self.version, list(map(str, self.archs)), cubinet.__version__]
        return record_key("wheel 3", [("of", to_json(inputs).decode())])

    def write(self, bundle: str, path: str) -> bytes:
        """Every member of the bundle is checked on the way."""
        buffer = io.BytesIO()
        reader = BundleReader(bundle, show_path(bundle))
        write_bundle(buffer.write, contents := _sliced(reader, self.archs))
        platform = _platform(contents)
        if buffer.tell() > _SIZE_LIMIT:
            raise BundleError(f"{show_path(bundle)} is over a wheel's limit of 4 GiB; split it with --arch")
        info = f"{self._stem}.dist-info"
        members = {
            f"{self.module}/__init__.py": _MODULE.format(version=self.version).encode(),
            f"{self.module}/kernels.cubinet": buffer.getvalue(),
            f"{info}/METADATA": _headers(
                ("Metadata-Version", "2.1"),
                ("Name", self.name),
                ("Version", self.version),
                ("Summary", "Prebuilt CUDA kernels"),
                ("Requires-Python", ">=3.10"),
                ("Requires-Dist", f"cubinet>={cubinet.__version__}"),
                *_jit_extra(reader),
            ),
            f"{info}/WHEEL": _headers(
                ("Wheel-Version", "1.0"),
                ("Generator", "cubinet"),
                ("Root-Is-Purelib", str(platform == "any").lower()),
                *(("Tag", f"py3-none-{tag}") for tag in platform.split(".")),
            ),
        }
        lines = [f"{name},sha256={_sha256(data)},{len(data)}\n" for name, data in members.items()]
        members[f"{info}/RECORD"] = "".join([*lines, f"{info}/RECORD,,\n"]).encode()
        return publish(path, WHEEL, lambda write: write_zip(write, members.items(), deflate=True))


def _jit_extra(reader: BundleReader) -> list[tuple[str, str]]:
    """The extra that installs what a miss needs: NVRTC for kernels, and nvcc for host code and linking."""
    if not reader.has_sources:
        return []
    entries, extras = reader.entries(), []
    snapshots = [Snapshot(*reader.sources(digest)) for digest in {entry.snapshot for entry in entries}]
    mains = (one.sources.content(one.files[name].digest) for one in snapshots for name in one.mains)
    beyond_nvrtc = any(entry.launcher for entry in entries) or any(one.linked for one in snapshots)
    if beyond_nvrtc or any(b"<<<" in text for text in mains):
        extras.append("nvcc")
    if not all(entry.launcher for entry in entries):  # a bundle of CUDA 12 is for drivers that cannot run 13's code
        extras.append("nvrtc-cu12" if reader.toolchain.get("nvcc", "").startswith("12.") else "nvrtc")
    return [("Provides-Extra", "jit"), ("Requires-Dist", f'cubinet[{",".join(extras)}]; extra == "jit"')]


def _platform(contents: BundleContents) -> str:
    images = {one.image for variant, placements in contents.variants if variant.entry.launcher for one in placements}
    return platform_tag([contents.image(image).host for image in sorted(images)])


def _headers(*fields: tuple[str, str]) -> bytes:
    return "".join(f"{name}: {value}\n" for name, value in fields).encode()


def _sha256(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


def _sliced(reader: BundleReader, archs: tuple[Arch, ...]) -> BundleContents:
    """The bundle with only the images for `archs`, if any are given."""
    contents = reader.contents()
    if not archs:
        return contents
    present = sorted({arch for entry in contents.entries for arch in entry.archs})
    if unknown := [arch for arch in archs if arch not in present]:
        raise BundleError(f"{reader.label} has no {abbreviate(unknown)}; it has {abbreviate(present, 32)}")
    variants = [
        ListedVariant(variant, [one for one in all_ if one.arch in archs]) for variant, all_ in contents.variants
    ]
    if bare := [
        new.variant
        for old, new in zip(contents.variants, variants, strict=True)
        if old.placements and not new.placements and any(map(new.variant.entry.exists_for, archs))
    ]:
        raise BundleError(
            f"with only {abbreviate(archs, 32)}, {count(len(bare), 'variant')} would lose "
            f"every image: {abbreviate(bare)}"
        )
    entries = [entry._replace(archs=tuple(one for one in entry.archs if one in archs)) for entry in contents.entries]
    return contents._replace(entries=entries, variants=variants)
