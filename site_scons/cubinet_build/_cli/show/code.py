"""Prints a variant's PTX or machine code, without that of the others in its image."""

from __future__ import annotations

import re
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from cubinet.base import KernelNotFound
from cubinet.compiler import Ptx
from cubinet.formats import BundleReader, ListedVariant, Placement
from cubinet.model import parse_arch

from ..._terminal import highlighted
from ..display import describe
from ..result import Result
from .choice import Chosen, for_target, no_image
from .disassembler import disassemble, find_disassembler
from .fatbin import modules_in

_NAMES = {"ptx": "PTX", "sass": "machine code"}  # by the option that asks for it
_EXAMPLES = {"ptx": "compute_80", "sass": "sm_90"}
_SYMBOL = r"[\w$]+"
_PROTOTYPE = rf"(?m)^(\.visible |\.weak )?\.entry (?P<name>{_SYMBOL})\s*\([^()]*\)[^;{{]*;"


class _Listing(NamedTuple):
    """The code of one variant for one target."""

    name: str
    arch: str
    kind: str
    text: str


def code_of(chosen: Chosen, arch: str | None, kinds: Sequence[str]) -> Result:
    """Return the code of each of `kinds`, for the target `arch` or else for all."""
    listings = [listing for kind in kinds for listing in _listings(chosen, arch, kind)]
    variant, placements = chosen.listed
    data = describe(variant, [placement.arch for placement in placements])
    data["code"] = [listing._asdict() for listing in listings]

    def text() -> str:
        parts = [f"// {name}: {_NAMES[kind]} for {arch}\n{code}" for name, arch, kind, code in listings]
        return highlighted("\n\n".join(parts), sys.stdout)

    return Result(data, text)


def _listings(chosen: Chosen, arch: str | None, kind: str) -> Iterator[_Listing]:
    """Yield the code of one kind. Raise if there is none."""
    reader = chosen.reader
    images: list[tuple[ListedVariant, Placement]] = []
    for listed in chosen.with_device_code:
        of_kind = [placement for placement in listed.placements if placement.arch.ptx == (kind == "ptx")]
        images += [(listed, placement) for placement in for_target(of_kind, _as_kind(arch, kind))]
    if chosen.with_device_code and not images:
        advice = f". Add a target such as {_as_kind(arch, kind) or _EXAMPLES[kind]} to its archs"
        raise no_image(chosen, _NAMES[kind], arch, advice)
    images = [(listed, placement) for listed, placement in images if reader.facts(placement).kernels]
    if not images:
        raise KernelNotFound(f"{chosen.listed.variant} has no kernel, and so no {_NAMES[kind]}")
    for listed, placement in images:
        yield _Listing(str(listed.variant), str(placement.arch), kind, _code(reader, placement))


def _as_kind(arch: str | None, kind: str) -> str | None:
    """Return the target of this kind that goes with `arch`: `compute_80` for the PTX of `sm_80`."""
    if arch is None:
        return None
    return parse_arch(arch)._replace(ptx=kind == "ptx", source="").code


def _code(reader: BundleReader, placement: Placement) -> str:
    """Return the code of the kernels that the function at `placement` is, launches or holds."""
    kernels = reader.facts(placement).kernels
    fatbins = reader.image(placement).fatbin
    with reader.reading(reader.code_members(placement.image)[0]):
        modules = modules_in(fatbins, placement.arch.ptx)
        if placement.arch.ptx:
            texts = [_ptx(module, kernels) for module in modules]
        else:
            program = find_disassembler()
            texts = [disassemble(program, module, kernels, with_lines=reader.mode != "release") for module in modules]
    return "\n\n".join(filter(None, texts))


def _ptx(module: bytes, kernels: Collection[str]) -> str:
    """Return what a module has of `kernels`, which may be nothing."""
    ptx = Ptx(module.rstrip(b"\0").decode("utf-8", "replace"))
    if not any(map(ptx.is_kernel, kernels)):
        return ""
    return _indented(_without_needless_prototypes(ptx.excerpt(kernels)))


def _without_needless_prototypes(ptx: str) -> str:
    """Return PTX without the prototype of each kernel that nothing but its definition names."""
    mentions = Counter(re.findall(_SYMBOL, ptx))
    return re.sub(_PROTOTYPE, lambda prototype: "" if mentions[prototype["name"]] == 2 else prototype[0], ptx)


def _indented(ptx: str) -> str:
    """Return PTX with its instructions indented, and no run of empty lines. A fatbin keeps neither as it was."""
    lines: list[str] = []
    depth = 0
    for line in map(str.strip, ptx.strip().split("\n")):
        if not line and not lines[-1]:
            continue
        depth += line.count("{") - line.count("}")
        is_outside = depth <= 0 or (depth == 1 and line == "{")
        if (is_outside and not line.startswith(".param")) or line.endswith(":") or not line:
            lines.append(line)
        else:
            lines.append(f"  {line}")
    return "\n".join(lines)
