"""The targets that `-arch`, `-code` and `-gencode` ask for."""

from __future__ import annotations

import re
from typing import NamedTuple

from ...base import ArgumentError
from ...model import ARCH_SETS, Arch, parse_arch


class TargetOptions(NamedTuple):
    """As in nvcc, the last `-arch` counts, and the others add up."""

    arch: str = ""
    codes: tuple[str, ...] = ()
    generated: tuple[str, ...] = ()

    def then(self, later: TargetOptions) -> TargetOptions:
        return TargetOptions(later.arch or self.arch, self.codes + later.codes, self.generated + later.generated)

    def names(self, implied: bool = True) -> list[str]:
        """As `archs` spells them. `-arch=sm_80` also embeds PTX, which is `implied`. Raises `ArgumentError`."""
        if self.codes and self.arch in ("", *ARCH_SETS):
            raise ArgumentError("the option -code needs one such as -arch=compute_80")
        if self.codes:
            own = [_target(self.arch, code) for code in self.codes]
        elif self.arch in ("", *ARCH_SETS):
            own = [self.arch] if self.arch else []
        else:
            arch = _parse(self.arch)
            own = list(map(str, [arch, arch.virtual, Arch(True, arch.capability)] if implied else [arch]))
        return list(dict.fromkeys([*own, *self.generated]))


def parse_target_option(action: str, value: str) -> TargetOptions:
    """Raises `ArgumentError`."""
    value = re.sub(r"""[\[\]"'\\\s]""", "", value)
    if action == "arch":
        return TargetOptions(arch=value if value in ARCH_SETS else str(_parse(value)))
    if action == "code":
        for code in value.split(","):
            _parse(code)
        return TargetOptions(codes=tuple(value.split(",")))
    arch, codes = re.findall(r"(?:^|,)arch=([^,]*)", value), re.sub(r"(?:^|,)arch=[^,]*", "", value).lstrip(",")
    if len(arch) != 1 or not codes.startswith("code="):
        raise ArgumentError("write it like arch=compute_80,code=sm_80")
    return TargetOptions(generated=tuple(_target(arch[0], code) for code in codes.replace("code=", "").split(",")))


def _parse(text: str) -> Arch:
    if not re.fullmatch(r"(sm|compute|lto)_\w+", text):
        raise ArgumentError(f"'{text}' is no architecture; write it like sm_90, sm_90a or compute_80")
    return parse_arch(text.replace("lto_", "sm_"))


def _target(arch: str, code: str) -> str:
    source, target = _parse(arch).virtual, _parse(code)
    if target.ptx and target != source:
        raise ArgumentError(f"the code {code} is not made from {arch}")
    if target.capability == source.capability and target.suffix in ("", source.suffix):
        return str(target._replace(suffix=source.suffix))
    return str(parse_arch(f"{source}:{target}"))
