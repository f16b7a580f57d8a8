"""Packs a bundle as a wheel, optionally with only some of its architectures."""

from __future__ import annotations

import base64
import hashlib
import io
import keyword
import os
import re

import cubinet
from cubinet import _record
from cubinet._arch import Arch
from cubinet._archive import Archive, Listed
from cubinet._errors import ArgumentError, BundleError, count, some
from cubinet.compiler.snapshot import Snapshot, shown

from ._output import publish
from ._writer import Contents, write_bundle
from ._zipper import write_zip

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
    def __init__(self, name: str, version: str, archs: tuple[Arch, ...]) -> None:
        from packaging.version import InvalidVersion, Version

        self.name, self.archs = name, archs
        self.module = re.sub("[-.]", "_", name)
        if not re.fullmatch("[A-Za-z]([A-Za-z0-9._-]*[A-Za-z0-9])?", name) or keyword.iskeyword(self.module):
            raise ArgumentError(f"'{name}' cannot name a wheel: use letters, digits, '-', '_' and '.', from a letter")
        if self.module.lower() in ("cubinet", "cubinet_build"):
            raise ArgumentError(f"a wheel named '{name}' would replace cubinet itself")
        try:
            self.version = str(Version(version))
        except InvalidVersion:
            raise ArgumentError(f"'{version}' is no version that pip accepts; write it like 1.0 or 2.1rc1") from None
        self._stem = f"{re.sub('_+', '_', self.module).lower()}-{self.version}"
        self.filename = f"{self._stem}-py3-none-any.whl"

    def inputs(self, bundle: str) -> str:
        content = _record.file_digest(bundle) if os.path.isfile(bundle) else ""
        return _record.key(
            "wheel 1", [("of", repr((content, self.name, self.version, self.archs, cubinet.__version__)))]
        )

    def write(self, bundle: str, path: str) -> bytes:
        """Every member of the bundle is checked on the way."""
        buffer = io.BytesIO()
        write_bundle(buffer.write, _sliced(Archive(bundle, shown(bundle)), self.archs))
        if buffer.tell() > _SIZE_LIMIT:
            raise BundleError(f"{shown(bundle)} is over a wheel's limit of 4 GiB; split it with --arch")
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
            ),
            f"{info}/WHEEL": _headers(
                ("Wheel-Version", "1.0"), ("Generator", "cubinet"), ("Root-Is-Purelib", "true"), ("Tag", "py3-none-any")
            ),
        }
        lines = [f"{name},sha256={_sha256(data)},{len(data)}\n" for name, data in members.items()]
        members[f"{info}/RECORD"] = "".join([*lines, f"{info}/RECORD,,\n"]).encode()
        return publish(path, lambda write: write_zip(write, members.items(), deflate=True))


def _headers(*fields: tuple[str, str]) -> bytes:
    return "".join(f"{name}: {value}\n" for name, value in fields).encode()


def _sha256(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


def _sliced(archive: Archive, archs: tuple[Arch, ...]) -> Contents:
    entries, variants = archive.entries(), archive.variants()
    if archs:
        present = sorted({arch for entry in entries for arch in entry.archs})
        if unknown := [arch for arch in archs if arch not in present]:
            raise BundleError(f"{archive.label} has no {some(unknown)}; it has {some(present, 32)}")
        if bare := [
            one.variant for one in variants if one.placements and not any(p.arch in archs for p in one.placements)
        ]:
            raise BundleError(
                f"with only {some(archs, 32)}, {count(len(bare), 'variant')} would lose every image: {some(bare)}"
            )
        entries = [entry._replace(archs=tuple(arch for arch in entry.archs if arch in archs)) for entry in entries]
        variants = [Listed(variant, [p for p in placements if p.arch in archs]) for variant, placements in variants]

    def image(digest: str) -> tuple[bytes, bytes]:
        return archive.member(f"images/{digest}.json"), archive.member(archive.fatbin_member(digest))

    digests = {entry.snapshot for entry in entries}
    snapshots = [Snapshot.from_archive(archive, digest) for digest in digests] if archive.has_sources else None
    return Contents(archive.mode, archive.toolchain, entries, variants, image, snapshots)
