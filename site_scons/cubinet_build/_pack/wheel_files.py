"""The content of each file in a wheel: its module, its stubs, its bundle, and the three files of `.dist-info`."""

from __future__ import annotations

import base64
import hashlib
import io
from collections.abc import Mapping

import cubinet
from cubinet.base import BundleError, abbreviate, count
from cubinet.compiler import Snapshot, needs_nvcc
from cubinet.formats import BundleContents, BundleReader, ListedVariant, read_contents, write_bundle
from cubinet.model import Arch

from .stubs import EXTENSION_STUB, package_stub

_BUNDLE_SIZE_LIMIT = 0xFFFFFFFE  # the largest member that `write_zip` can describe
_MODULE = '''\
"""CUDA kernels, compiled ahead of time by cubinet."""

from functools import cache
from importlib.resources import files

import cubinet

__version__ = "{version}"
__all__ = ["open"]


@cache
def open(jit=None, driver=None):
    """The bundle of kernels, opened once. Takes the options of `cubinet.open`."""
    return cubinet.open(files(__name__) / "kernels.cubinet", jit, driver)
'''


_EXTENSION_MODULE = '''\
"""A PyTorch extension, compiled ahead of time by cubinet."""

import sys

from {package} import open

_module = open().extension("{name}")
_module.__file__ = __file__
_module.__spec__ = __spec__
sys.modules[__name__] = _module
'''


def extension_modules(package: str, reader: BundleReader) -> dict[str, bytes]:
    """Return, by its path, a module for each extension that makes its name importable. `package` opens the bundle."""
    names = sorted({entry.extension for entry in reader.entries()} - {""})
    if package in names:
        raise BundleError(f"the wheel's package would hide the extension {package}; give the wheel another name")
    if not all(word.isidentifier() for name in names for word in name.split(".")):
        raise BundleError(f"{reader.label} is damaged: an extension has a name that cannot be imported")
    return {
        f"{name.replace('.', '/')}.py": _EXTENSION_MODULE.format(package=package, name=name).encode() for name in names
    }


def module_text(version: str) -> bytes:
    """Return the `__init__.py` that opens the bundle."""
    return _MODULE.format(version=version).encode()


def typing_files(package: str, reader: BundleReader) -> dict[str, bytes]:
    """Return, by their paths, the files that tell type checkers and editors what `package` holds."""
    entries = reader.entries()
    files = {f"{package}/py.typed": b"", f"{package}/__init__.pyi": package_stub(entries).encode()}
    for entry in entries:
        if entry.name == entry.extension and entry.name.startswith(f"{package}."):
            files[f"{entry.name.replace('.', '/')}.pyi"] = EXTENSION_STUB.encode()
    return files


def repacked_bundle(reader: BundleReader, archs: tuple[Arch, ...]) -> bytes:
    """Return the bundle in the newest format, with only the images for `archs` if any are given."""
    contents = read_contents(reader)
    if archs:
        contents = _only_for(contents, archs, reader.label)
    buffer = io.BytesIO()
    write_bundle(buffer.write, contents)
    if buffer.tell() > _BUNDLE_SIZE_LIMIT:
        raise BundleError(f"{reader.label} is over a wheel's limit of 4 GiB; split it with --arch")
    return buffer.getvalue()


def _only_for(contents: BundleContents, archs: tuple[Arch, ...], label: str) -> BundleContents:
    """Drop the images for other targets than `archs`. Refuse if a variant that could have one would have none left."""
    present = sorted({arch for entry in contents.entries for arch in entry.archs})
    absent = [arch for arch in archs if arch not in present]
    if absent:
        raise BundleError(f"{label} has no {abbreviate(absent)}; it has {abbreviate(present, 32)}")

    variants = []
    lost = []
    for variant, placements in contents.variants:
        kept = [placement for placement in placements if placement.arch in archs or placement.arch.is_host]
        variants.append(ListedVariant(variant, kept))
        if placements and not kept and any(variant.entry.exists_for(arch) for arch in archs):
            lost.append(variant)
    if lost:
        raise BundleError(
            f"with only {abbreviate(archs, 32)}, {count(len(lost), 'variant')} would lose "
            f"every image: {abbreviate(lost)}"
        )

    entries = []
    for entry in contents.entries:
        kept_archs = tuple(arch for arch in entry.archs if arch in archs)
        entries.append(entry._replace(archs=kept_archs))
    return contents._replace(entries=entries, variants=variants)


def metadata(name: str, version: str, reader: BundleReader) -> bytes:
    """Return `METADATA`. A bundle with sources gets the extra `jit`, which installs what a miss needs."""
    fields = [
        ("Metadata-Version", "2.1"),
        ("Name", name),
        ("Version", version),
        ("Summary", "Prebuilt CUDA kernels"),
        ("Requires-Python", ">=3.10"),
        ("Requires-Dist", f"cubinet>={cubinet.__version__}"),
    ]
    if reader.has_sources:
        compilers = ",".join(_compilers_for_misses(reader))
        fields.append(("Provides-Extra", "jit"))
        fields.append(("Requires-Dist", f'cubinet[{compilers}]; extra == "jit"'))
    return _headers(fields)


def _compilers_for_misses(reader: BundleReader) -> list[str]:
    """Return those of cubinet's own extras that install a compiler which the bundle's misses need."""
    entries = reader.entries()
    with_host_code = [entry for entry in entries if entry.launcher or entry.extension]
    by_snapshot = {entry.snapshot: entry for entry in entries}
    extras = []
    if with_host_code or any(
        needs_nvcc(entry, Snapshot(*reader.sources(digest))) for digest, entry in by_snapshot.items()
    ):
        extras.append("nvcc")
    if len(with_host_code) < len(entries):
        # A bundle of CUDA 12 is for drivers that cannot run the machine code of CUDA 13.
        is_cuda_12 = reader.toolchain.get("nvcc", "").startswith("12.")
        extras.append("nvrtc-cu12" if is_cuda_12 else "nvrtc")
    return extras


def wheel_tags(platform: str) -> bytes:
    """Return `WHEEL`, which says what wrote the wheel and where it can be installed."""
    fields = [
        ("Wheel-Version", "1.0"),
        ("Generator", "cubinet"),
        ("Root-Is-Purelib", "true" if platform == "any" else "false"),
        ("Tag", f"py3-none-{platform}"),
    ]
    return _headers(fields)


def record(files: Mapping[str, bytes], own_name: str) -> bytes:
    """Return `RECORD`, which lists the hash and the size of each of `files`, and then itself without them."""
    lines = []
    for name, data in files.items():
        sha256 = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        lines.append(f"{name},sha256={sha256},{len(data)}\n")
    lines.append(f"{own_name},,\n")
    return "".join(lines).encode()


def _headers(fields: list[tuple[str, str]]) -> bytes:
    return "".join(f"{name}: {value}\n" for name, value in fields).encode()
