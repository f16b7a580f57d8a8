"""The things that cubinet speaks of: targets, entries and their variants, images, C++ tokens and dtypes."""

from ..base import TYPE_CHECKING, on_demand
from .arch import ARCH_SETS, Arch, cuda_version, dotted, obstacle, parse_arch, parse_archs, parse_gpu
from .dtypes import DTYPE_OF, SCALAR_CODES, SIZES, SPELLINGS, dtype_name, dtype_of_code, is_instance
from .entry import MODES, UNDEFINED, Entry, Values, Variant, natural_order, spell
from .image import RESOURCES, Facts, Image, LauncherFacts
from .params import Bits, Param, Pointee, Size, array_of
from .table import DEPTH_LIMIT, Part, Table, checked_type, encode_table
from .tokens import LENGTH_LIMIT, canonical, tokens

if TYPE_CHECKING:
    from .elf import Needs, Section, elf_sections, needs_of
    from .library_types import dtype_of_type, library_type, plain_spelling, pointee_spelling, recognised
    from .wrappers import Strided, TensorMap
else:
    __getattr__ = on_demand(__name__, "wrappers", "library_types", "elf")

__all__ = [
    "ARCH_SETS",
    "DEPTH_LIMIT",
    "DTYPE_OF",
    "LENGTH_LIMIT",
    "MODES",
    "RESOURCES",
    "SCALAR_CODES",
    "SIZES",
    "SPELLINGS",
    "UNDEFINED",
    "Arch",
    "Bits",
    "Entry",
    "Facts",
    "Image",
    "LauncherFacts",
    "Needs",
    "Param",
    "Part",
    "Pointee",
    "Section",
    "Size",
    "Strided",
    "Table",
    "TensorMap",
    "Values",
    "Variant",
    "array_of",
    "canonical",
    "checked_type",
    "cuda_version",
    "dotted",
    "dtype_name",
    "dtype_of_code",
    "dtype_of_type",
    "elf_sections",
    "encode_table",
    "is_instance",
    "library_type",
    "natural_order",
    "needs_of",
    "obstacle",
    "parse_arch",
    "parse_archs",
    "parse_gpu",
    "plain_spelling",
    "pointee_spelling",
    "recognised",
    "spell",
    "tokens",
]
