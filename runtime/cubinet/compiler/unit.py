"""Generates the translation unit of a shard: the source, then probes that name each variant.

A probe is device data or a tiny kernel whose text in the PTX answers a question:

    cubinet_probe_kN     points to instance N's kernel, which instantiates it and gives its symbol
    cubinet_probe_sN     points to a list of its parameters' descriptions, shared between equal signatures
    cubinet_probe_cN     holds its constants
    cubinet_probe_gN_M   is a kernel that stores the address of its global M

All are removed before the PTX is assembled. The source's macros are in force, so every name has the prefix.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..model import Entry, Values, tokens

UNIT = "cubinet_unit.cu"
DEFINES = "cubinet_defines.h"

# nvcc derives the suffix of internal symbols from the first external name, or at random if there is none.
_ANCHOR = 'extern "C" { __device__ int cubinet_probe_anchor = 1; }'

SORTS = ("struct", "bool", "int", "uint", "float", "void", "pointer")  # as `include/probes.h` numbers them
INCLUDE = Path(__file__).with_name("include")


class Instance(NamedTuple):
    """What a unit needs to know of a variant. Variants of several entries can share one."""

    expression: str
    signature: tuple[str, ...]  # empty, or the parameter list
    bindings: tuple[tuple[str, str], ...]
    globals: tuple[str, ...]
    constants: tuple[tuple[str, str], ...]


def instances(entry: Entry, rows: Sequence[Values]) -> list[Instance]:
    """The instance of each row of `entry`'s values."""
    names = entry.template or ()
    signature = () if entry.signature is None else (entry.signature,)
    mentioned = set(tokens(" ".join([*signature, *entry.globals, *(text for _, text in entry.constants)])))
    bound = [(index, name) for index, name in enumerate(names) if name in mentioned]
    function, count, globals_, constants = entry.function, len(names), entry.globals, entry.constants
    return [
        Instance(
            function if entry.template is None else f"{function}<{','.join(values[:count])}>",
            signature,
            tuple([(name, values[index]) for index, name in bound]) if bound else (),
            globals_,
            constants,
        )
        for values in rows
    ]


@functools.cache
def _templates() -> str:
    """Pasted, not included, so that the unit's text is all that a key must cover."""
    return (INCLUDE / "probes.h").read_text("utf-8").rstrip()


def defines_text(defines: Sequence[tuple[str, str]]) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in defines)


def unit_text(main: str, members: Sequence[Instance], pointers: bool = True) -> str:
    """Instance N is alone on the Nth of the last `len(members)` lines. NVRTC does without `pointers`."""
    names = sorted({name for instance in members for name, _ in instance.bindings})
    lines = [
        _ANCHOR,
        f'#include "{main}"',
        "#pragma pack()",
        _templates(),
        *(f"cubinet_binder({name})" for name in names),
    ]
    lines += [_probes(index, instance, pointers) for index, instance in enumerate(members)]
    return "\n".join(lines) + "\n"


def address(index: int, instance: Instance) -> str:
    """C++ for the address of an instance's kernel."""
    if instance.signature:
        return f"static_cast<cubinet_scope{index}::cubinet_overload>(&{instance.expression})"
    return f"&{instance.expression}"


def _probes(index: int, instance: Instance, pointers: bool) -> str:
    pointer, scope = address(index, instance), f"cubinet_scope{index}"
    if pointers:
        probes = f"__device__ auto cubinet_probe_k{index} = {pointer}; "
        pointer = f"cubinet_probe_k{index}"
    else:
        probes = ""
    null = f"static_cast<decltype({pointer})>(nullptr)"
    probes += f"__device__ const void* cubinet_probe_s{index} = cubinet_signature({null});"
    if not (instance.signature or instance.constants or instance.globals):
        return f'extern "C" {{ {probes} }}'
    members = [f"using cubinet_overload = void (*)({text});" for text in instance.signature]
    if instance.constants:
        members += [
            f"static constexpr cubinet_integer cubinet_c{at} = cubinet_export(({text}));"
            for at, (_, text) in enumerate(instance.constants)
        ]
        values = ", ".join(f"{scope}::cubinet_c{at}" for at in range(len(instance.constants)))
        probes += f" __device__ cubinet_integer cubinet_probe_c{index}[] = {{{values}}};"
    for at, name in enumerate(instance.globals):
        members.append(f"static __device__ __forceinline__ const volatile void* cubinet_g{at}() {{ return &{name}; }}")
        probes += (
            f" __global__ void cubinet_probe_g{index}_{at}(const volatile void** cubinet_out)"
            f" {{ *cubinet_out = {scope}::cubinet_g{at}(); }}"
        )
    bases = ", ".join(f"decltype(cubinet_bind_{name}<{value}>())" for name, value in instance.bindings)
    return f'struct {scope}{" : " if bases else ""}{bases} {{ {" ".join(members)} }}; extern "C" {{ {probes} }}'
