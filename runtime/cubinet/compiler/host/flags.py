"""The options with which all host code is compiled and linked."""

from __future__ import annotations

from ..toolchain import Toolchain

# A section for each function and variable lets `reach` see what refers to what, and the linker drop the rest.
_CODE_OPTIONS = "-fPIC -fvisibility=hidden -ffunction-sections -fdata-sections -fno-lto"
LINK_OPTIONS = (
    "-shared -s -pthread -fuse-ld=bfd -Wl,--gc-sections,--as-needed,--build-id=none,--hash-style=gnu,--no-demangle "
    "-Wl,-z,defs,-z,relro,-z,now,-z,noexecstack,-z,noseparate-code"
)
# For a launch's sake. A wide load of what was just stored in parts stalls the processor.
RUNTIME_OPTIONS = ["-fno-plt", "-fno-tree-slp-vectorize"]

_GCC_OPTIONS = [
    "-fno-gnu-unique",  # so that two libraries never share a static
    "-fno-canonical-system-headers",
    # Or gcc would drop a static that one unit only writes or only reads, and hide that other units share it.
    "-fno-ipa-reference-addressable",
]
# clang has no option like that last one. But it leaves alone any variable that has an annotation.
_CLANG_KEEP_VARIABLES = """\
#pragma clang attribute push(__attribute__((annotate("cubinet"))), apply_to = variable(is_global))
{}
#pragma clang attribute pop
"""
# The debug information is read only for its types, and the linker strips it. Version 2 is what PTX has too.
_DESCRIBE_TYPES = ["-g2", "-gdwarf-2", "-ggnu-pubnames", "-fno-debug-types-section"]
_GCC_DESCRIBE_TYPES = ["-fno-var-tracking", "-fno-var-tracking-assignments", "-gno-statement-frontiers"]
_CLANG_DESCRIBE_TYPES = ["-fstandalone-debug"]

# For keys.
ALL_OPTIONS = repr(
    [
        *(_CODE_OPTIONS, LINK_OPTIONS, RUNTIME_OPTIONS, _DESCRIBE_TYPES),
        *(_GCC_OPTIONS, _GCC_DESCRIBE_TYPES),
        *(_CLANG_KEEP_VARIABLES, _CLANG_DESCRIBE_TYPES),
    ]
)


def code_options(toolchain: Toolchain, describes_types: bool = False) -> list[str]:
    """Return the host compiler's options for any host code. They come after the user's, and so override those."""
    is_gcc = _is_gcc(toolchain)
    words = _CODE_OPTIONS.split()
    if is_gcc:
        words += _GCC_OPTIONS
    if not describes_types:
        return [*words, "-g0"]
    return [*words, *_DESCRIBE_TYPES, *(_GCC_DESCRIBE_TYPES if is_gcc else _CLANG_DESCRIBE_TYPES)]


def keeping_variables(toolchain: Toolchain, text: str) -> str:
    """Return a unit's `text` in a form from which the host compiler drops no variable in use, and splits none."""
    return text if _is_gcc(toolchain) else _CLANG_KEEP_VARIABLES.format(text)


def _is_gcc(toolchain: Toolchain) -> bool:
    return toolchain.host_version.startswith("gcc")
