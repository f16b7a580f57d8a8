"""The targets that `-arch`, `-code` and `-gencode` ask for."""

from __future__ import annotations

from typing import NamedTuple

from ...base import ArgumentError, regex
from ...model import ARCH_SETS, Arch, parse_arch

_ARCH_NAME = regex.lazy(r"(sm|compute|lto)_\w+")
_LIST_PUNCTUATION = regex.lazy(r"""[\[\]"'\\\s]""")  # what surrounds the list in `code=[sm_80, compute_80]`
_ARCH_FIELD = regex.lazy(r"(?:^|,)arch=([^,]*)")  # the `arch=compute_80` in a -gencode


class TargetOptions(NamedTuple):
    """The values of the options that name targets."""

    arch: str = ""  # of -arch
    codes: tuple[str, ...] = ()  # of each -code
    generated: tuple[str, ...] = ()  # the targets of each -gencode, as `archs` spells them

    def then(self, later: TargetOptions) -> TargetOptions:
        """Return these options followed by `later` ones. As in nvcc, the last -arch counts, and the others add up."""
        return TargetOptions(later.arch or self.arch, self.codes + later.codes, self.generated + later.generated)

    def names(self, implied: bool = True) -> list[str]:
        """Return the targets as `archs` spells them. Raise `ArgumentError`.

        `-arch=sm_80` also embeds PTX. That target is left out unless `implied` is true.
        """
        return list(dict.fromkeys([*self._from_arch_and_code(implied), *self.generated]))

    def _from_arch_and_code(self, implied: bool) -> list[str]:
        """Return the targets that -arch and -code name together."""
        if self.codes:
            if not self.arch or self.arch in ARCH_SETS:
                raise ArgumentError("the option -code needs one such as -arch=compute_80")
            return [_target(self.arch, code) for code in self.codes]
        if not self.arch:
            return []
        if self.arch in ARCH_SETS:
            return [self.arch]
        arch = _parse(self.arch)
        if not implied:
            return [str(arch)]
        generic_ptx = Arch(True, arch.capability)  # `sm_90a` brings both `compute_90a` and `compute_90`
        return [str(arch), str(arch.virtual), str(generic_ptx)]


def parse_arch_option(value: str) -> TargetOptions:
    """Parse the value of an -arch, such as `sm_80` or `native`. Raise `ArgumentError`."""
    name = _LIST_PUNCTUATION.sub("", value)
    if name in ARCH_SETS:
        return TargetOptions(arch=name)
    return TargetOptions(arch=str(_parse(name)))


def parse_code_option(value: str) -> TargetOptions:
    """Parse the value of a -code, such as `sm_80,compute_80`. Raise `ArgumentError`."""
    codes = _LIST_PUNCTUATION.sub("", value).split(",")
    for code in codes:
        _parse(code)  # only to refuse a bad name here: the target depends on an -arch that may come later
    return TargetOptions(codes=tuple(codes))


def parse_gencode_option(value: str) -> TargetOptions:
    """Parse the value of a -gencode, such as `arch=compute_80,code=[sm_80,sm_86]`. Raise `ArgumentError`."""
    value = _LIST_PUNCTUATION.sub("", value)
    archs = _ARCH_FIELD.findall(value)
    code_fields = _ARCH_FIELD.sub("", value).lstrip(",")
    if len(archs) != 1 or not code_fields.startswith("code="):
        raise ArgumentError("write it like arch=compute_80,code=sm_80")
    codes = code_fields.replace("code=", "").split(",")
    return TargetOptions(generated=tuple(_target(archs[0], code) for code in codes))


def _parse(text: str) -> Arch:
    """Parse an architecture as nvcc spells it. `lto_80` ends up as machine code for `sm_80`."""
    if not _ARCH_NAME.fullmatch(text):
        raise ArgumentError(f"'{text}' is no architecture; write it like sm_90, sm_90a or compute_80")
    return parse_arch(text.replace("lto_", "sm_"))


def _target(arch: str, code: str) -> str:
    """Return the name of the target that is `code` made from the PTX of `arch`: `sm_80`, or `compute_80:sm_86`."""
    source = _parse(arch).virtual
    target = _parse(code)
    if target.ptx and target != source:
        raise ArgumentError(f"the code {code} is not made from {arch}")
    if target.capability == source.capability and target.suffix in ("", source.suffix):
        return str(target._replace(suffix=source.suffix))
    return str(parse_arch(f"{source}:{target}"))
