"""The files that users keep, which every later cubinet must read. Each has one module, which reads and writes it."""

from .bundle import (
    ROOT,
    BundleContents,
    BundleReader,
    ListedVariant,
    Placement,
    encode_entry,
    select_placements,
    write_bundle,
)
from .zip import ZipReader, write_zip

__all__ = [
    "ROOT",
    "BundleContents",
    "BundleReader",
    "ListedVariant",
    "Placement",
    "ZipReader",
    "encode_entry",
    "listing",
    "misses",
    "select_placements",
    "write_bundle",
    "write_zip",
]
