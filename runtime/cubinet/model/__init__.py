"""The things that cubinet speaks of: targets, entries and their variants, images, C++ tokens and dtypes."""

from .arch import Arch, cuda_version, dotted, obstacle, parse_arch, parse_archs, parse_gpu
from .dtypes import DTYPE_OF, SCALAR_CODES, SPELLINGS, dtype_name, is_instance
from .entry import DEFAULT_SHARD, MODES, Entry, Values, Variant, natural_order, spell
from .image import Facts, Image, Param, Pointee
from .table import Part, Table, encode_table
from .tokens import LENGTH_LIMIT, canonical, tokens

__all__ = [
    "DEFAULT_SHARD",
    "DTYPE_OF",
    "LENGTH_LIMIT",
    "MODES",
    "SCALAR_CODES",
    "SPELLINGS",
    "Arch",
    "Entry",
    "Facts",
    "Image",
    "Param",
    "Part",
    "Pointee",
    "Table",
    "Values",
    "Variant",
    "canonical",
    "cuda_version",
    "dotted",
    "dtype_name",
    "encode_table",
    "is_instance",
    "natural_order",
    "obstacle",
    "parse_arch",
    "parse_archs",
    "parse_gpu",
    "spell",
    "tokens",
]
