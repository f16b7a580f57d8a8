"""The things that cubinet speaks of: targets, entries and their variants, images, C++ types and dtypes."""

from ..base import TYPE_CHECKING, on_demand
from .arch import ARCH_SETS, HOST_ARCH, Arch, cuda_version, dotted, obstacle, parse_arch, parse_archs, parse_gpu
from .dtypes import DTYPE_OF, SCALAR_CODES, SIZES, SPELLINGS, dtype_name, dtype_of_code, is_instance
from .entry import MODES, UNDEFINED, Entry, Scope, Values, Variant, natural_order, spell
from .image import RESOURCES, Effects, Facts, Image, LauncherFacts, fatbin_size
from .params import Bits, Param, Pointee, Size, array_of, parameter_types
from .table import DEPTH_LIMIT, EncodedImage, Table, checked_type, encode_table

if TYPE_CHECKING:
    from .declarations import declaration
    from .elf import HostRequirements, Section, Symbol, elf_sections, elf_symbols, host_requirements
    from .library_types import dtype_of_type, library_type, plain_spelling, pointee_spelling, recognised
    from .state import FIXED, HOST, READS, SET, WRITES, connected, copies_can_differ, jit_may_copy, row_to_add
    from .wrappers import Strided, TensorMap
else:
    __getattr__ = on_demand(
        __name__,
        declaration="declarations",
        HostRequirements="elf",
        Section="elf",
        Symbol="elf",
        elf_sections="elf",
        elf_symbols="elf",
        host_requirements="elf",
        dtype_of_type="library_types",
        library_type="library_types",
        plain_spelling="library_types",
        pointee_spelling="library_types",
        recognised="library_types",
        FIXED="state",
        HOST="state",
        READS="state",
        SET="state",
        WRITES="state",
        connected="state",
        copies_can_differ="state",
        jit_may_copy="state",
        row_to_add="state",
        Strided="wrappers",
        TensorMap="wrappers",
    )

__all__ = [
    "ARCH_SETS",
    "DEPTH_LIMIT",
    "DTYPE_OF",
    "FIXED",
    "HOST",
    "HOST_ARCH",
    "MODES",
    "READS",
    "RESOURCES",
    "SCALAR_CODES",
    "SET",
    "SIZES",
    "SPELLINGS",
    "UNDEFINED",
    "WRITES",
    "Arch",
    "Bits",
    "Effects",
    "EncodedImage",
    "Entry",
    "Facts",
    "HostRequirements",
    "Image",
    "LauncherFacts",
    "Param",
    "Pointee",
    "Scope",
    "Section",
    "Size",
    "Strided",
    "Symbol",
    "Table",
    "TensorMap",
    "Values",
    "Variant",
    "array_of",
    "checked_type",
    "connected",
    "copies_can_differ",
    "cuda_version",
    "declaration",
    "dotted",
    "dtype_name",
    "dtype_of_code",
    "dtype_of_type",
    "elf_sections",
    "elf_symbols",
    "encode_table",
    "fatbin_size",
    "host_requirements",
    "is_instance",
    "jit_may_copy",
    "library_type",
    "natural_order",
    "obstacle",
    "parameter_types",
    "parse_arch",
    "parse_archs",
    "parse_gpu",
    "plain_spelling",
    "pointee_spelling",
    "recognised",
    "row_to_add",
    "spell",
]
