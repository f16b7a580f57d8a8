"""The options with which all host code is compiled and linked, and how it tells of the files that it read."""

from __future__ import annotations

import re

from ..toolchain import Toolchain

# A section for each function and variable lets `reach` see what refers to what, and the linker drop the rest.
CODE_OPTIONS = "-fPIC -fvisibility=hidden -ffunction-sections -fdata-sections -fno-lto -g0"
LINK_OPTIONS = (
    "-shared -s -pthread -fuse-ld=bfd -Wl,--gc-sections,--as-needed,--build-id=none,--hash-style=gnu,--demangle "
    "-Wl,-z,defs,-z,relro,-z,now,-z,noexecstack,-z,noseparate-code"
)
# nvcc runs the host compiler three times, and each would overwrite a depfile. So they print their rules instead.
_PRINT_RULES = "-MD -MF - -MT cubinet_rule"
_RULE = re.compile(r"(?m)^[\w ]*cubinet_rule:((?:.*\\\n)*.*)\n")


def host_compiler_arguments(toolchain: Toolchain, *more: str) -> list[str]:
    """Return the arguments by which nvcc gives the host compiler the usual options, and `more`."""
    words = [*CODE_OPTIONS.split(), *_PRINT_RULES.split(), *more]
    if toolchain.host_version.startswith("gcc"):
        words += ["-fno-gnu-unique", "-fno-canonical-system-headers"]
    return ["-Xcompiler", ",".join(words)]


def prerequisites_in(log: str) -> str:
    """Return the files in the make rules that a compile printed, as a rule spells them."""
    return "".join(_RULE.findall(log))


def without_rules(log: str) -> str:
    """Return the rest of what a compile printed: its warnings and errors."""
    return _RULE.sub("", log)
