"""Generates the translation unit of a shard: the source, then probes that name each variant.

A probe is device data or a tiny kernel whose text in the PTX answers a question:

    cubinet_probe_all    points, for each instance, to its kernel, which instantiates it and gives its symbol, and to a
                         list of its parameters' descriptions. The front end is quadratic in the number of variables
    cubinet_probe_cN     holds instance N's constants
    cubinet_probe_gN_M   is a kernel that stores the address of its global M
    cubinet_probe_vN_M   points to the description of that global
    cubinet_probe_tN     holds the compiler's spelling of the Nth template argument that may be a type

A launcher has only the list. Its entry point, from `host/launcher.h`, instantiates it and the kernels that it launches.
All probes are removed before the PTX is assembled. The source's macros are in force, so every name has the prefix.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ...cxx import binding_class, is_pack, template_argument, tokens, with_packs, with_template_arguments
from ...model import Entry, Values

UNIT = "cubinet_unit.cu"
PREPROCESSED = "cubinet_unit.cpp1.ii"  # as --keep leaves it
DEFINES = "cubinet_defines.h"

# nvcc derives the suffix of internal symbols from the first external name, or at random if there is none.
_ANCHOR = 'extern "C" { __device__ int cubinet_probe_anchor = 1; }'
_END_OF_NAMING = " struct cubinet_end_of_naming;"

SORTS = ("struct", "bool", "int", "uint", "float", "void", "pointer", "reference")  # as `include/probes.h` numbers them
# Keywords that the probes use, and that a source may have defined away for the sake of another compiler.
_KEYWORDS = ("auto", "constexpr", "decltype", "extern", "nullptr", "static", "static_cast", "struct", "using")
_FUNDAMENTAL = {"bool", "char", "double", "float", "int", "long", "short", "signed", "unsigned", "true", "false"}
INCLUDE = Path(__file__).parent.parent


class Instance(NamedTuple):
    """What a unit needs to know of a variant. Variants of several entries can share one."""

    expression: str
    signature: tuple[str, ...]  # empty, or the parameter list
    bindings: tuple[tuple[str, str], ...]
    globals: tuple[str, ...]
    constants: tuple[tuple[str, str], ...]
    types: tuple[str, ...]  # the template arguments that only the compiler can tell the dtype of
    launcher: bool


class Question(NamedTuple):
    """Asks for the layout of one of an instance's parameters, or of one of its globals."""

    instance: int
    position: int
    is_global: bool


@functools.lru_cache(maxsize=4096)
def may_name_a_type(value: str) -> bool:
    """False for what is plainly a number, a pointer, or a type that C++ has built in."""
    return bool(re.fullmatch(r"(?!\d)[\w:][\w:<>, ]*", value)) and not (
        _FUNDAMENTAL.issuperset(value.split()) or is_pack(value) or template_argument(value) != value
    )


def named_types(members: Sequence[Instance]) -> dict[str, int]:
    """Each template argument that gets a probe, in order, and the first instance that has it."""
    found: dict[str, int] = {}
    for index, instance in enumerate(members):
        for value in instance.types:
            found.setdefault(value, index)
    return found


def instances(entry: Entry, rows: Sequence[Values]) -> list[Instance]:
    """The instance of each row of `entry`'s values."""
    names = entry.template or ()
    signature = () if entry.signature is None else (entry.signature,)
    texts = [*signature, *entry.globals, *(text for _, text in entry.constants)]
    mentioned = [name for name in names if name in tokens(" ".join(texts))]

    def instance(values: dict[str, str]) -> Instance:
        expression = entry.function if entry.template is None else with_template_arguments(entry.function, values)
        types = tuple(filter(may_name_a_type, values.values()))
        if not mentioned:
            return Instance(expression, signature, (), entry.globals, entry.constants, types, entry.launcher)
        return Instance(
            expression,
            tuple(with_packs(text, values) for text in signature),
            tuple((name, values[name]) for name in mentioned if not is_pack(values[name])),
            entry.globals,
            tuple((name, with_packs(text, values)) for name, text in entry.constants),
            types,
            entry.launcher,
        )

    return [instance(dict(zip(names, values, strict=False))) for values in rows]


@functools.cache
def _pasted(name: str) -> str:
    """Pasted, not included, so that the unit's text is all that a key must cover."""
    return (INCLUDE / name).read_text("utf-8").rstrip()


def defines_text(defines: Sequence[tuple[str, str]]) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in defines)


def unit_text(mains: Sequence[str], members: Sequence[Instance], pointers: bool = True) -> str:
    """It ends with three sections, each with a line for each instance. NVRTC does without `pointers`."""
    pointers = pointers and not members[0].launcher
    probes = [_probes(index, one) for index, one in enumerate(members)]
    for number, (value, index) in enumerate(named_types(members).items()):
        probes[index] += _spelling_probe(number, value)
    items = "\n".join(_items(index, one, pointers) for index, one in enumerate(members))
    table = f'extern "C" {{ __device__ cubinet_address cubinet_probe_all[] = {{{items}}}; }}'
    return "\n".join([_naming(mains, members) + _END_OF_NAMING, *probes, table, ""])


def instances_on(lines: Iterable[int], unit: str, count: int) -> list[int]:
    """The instance that each of these lines of a unit is about, for those that are about one."""
    first = unit.count("\n") - 3 * count + 1
    return [(line - first) % count for line in lines if 0 <= line - first < 3 * count]


def linked_units(files: Sequence[str]) -> dict[str, str]:
    """The name and text of a unit for each file that is compiled apart."""
    return {
        f"cubinet_linked{at}.cu": f'{_ANCHOR.replace("anchor", f"anchor{at}")}\n#include "{file}"\n'
        for at, file in enumerate(files)
    }


def layouts_text(unit: str, questions: Sequence[Question]) -> str:
    """A unit to compile with -G. Its struct `cubinet_layoutN` has one member, of the type that question N is about.

    It starts as `unit` does, which may have been preprocessed, but instantiates no kernel.
    """
    lines = [unit.rpartition(_END_OF_NAMING)[0]]
    for number, (index, position, is_global) in enumerate(questions):
        if is_global:
            nth = f"1, cubinet_scope{index}::cubinet_v{position}"
        else:
            nth = f"{position}, decltype(cubinet_plain(cubinet_value<cubinet_f{index}>()))"
        lines.append(
            f"struct cubinet_layout{number} {{ cubinet_nth<{nth}>::cubinet_as cubinet_member; }}; "
            f'extern "C" __attribute__((global)) cubinet_void cubinet_probe_l{number}'
            f"(cubinet_layout{number}* cubinet_in, cubinet_address* cubinet_out) {{ *cubinet_out = cubinet_in + 1; }}"
        )
    return "\n".join([*lines, ""])


def _naming(mains: Sequence[str], members: Sequence[Instance]) -> str:
    """The sources, and for instance N its scope and `cubinet_fN`, the type of its address."""
    names = sorted({name for instance in members for name, _ in instance.bindings})
    lines = [
        _ANCHOR,
        _pasted("probes/probes.h"),
        *(f"cubinet_binder({name})" for name in names),
        *(f'#include "{main}"' for main in mains),
        "#pragma pack()",
        *(f"#undef {keyword}" for keyword in _KEYWORDS),
        *([_pasted("host/runtime/launcher.h")] if members[0].launcher else []),
        *(f"{_scope(at, one)}using cubinet_f{at} = decltype({address(at, one)});" for at, one in enumerate(members)),
    ]
    return "\n".join(lines)


def address(index: int, instance: Instance) -> str:
    """C++ for the address of an instance's function."""
    if instance.signature:
        return f"static_cast<cubinet_scope{index}::cubinet_overload>(&{instance.expression})"
    return f"&{instance.expression}"


def _scope(index: int, instance: Instance) -> str:
    """A struct in which the template parameters have their names, for the C++ text that may use them."""
    members = []
    for text in instance.signature:
        pointer = f"cubinet_void (*)({text})"
        if instance.launcher:  # whose result is whatever a call with those arguments gives
            call = f"{instance.expression}(cubinet_value<cubinet_A>()...)"
            members.append(
                "template <class... cubinet_A> static auto cubinet_pick(cubinet_kernel<cubinet_A...>)"
                f" -> decltype({call}) (*)(cubinet_A...);"
            )
            pointer = f"decltype(cubinet_pick(static_cast<{pointer}>(nullptr)))"
        members.append(f"using cubinet_overload = {pointer};")
    for at, (_, text) in enumerate(instance.constants):
        members.append(f"static constexpr cubinet_integer cubinet_c{at} = cubinet_export(({text}));")
    for at, name in enumerate(instance.globals):
        members.append(f"static __device__ __forceinline__ cubinet_any_address cubinet_g{at}() {{ return &{name}; }}")
        members.append(f"using cubinet_v{at} = decltype(cubinet_variable(&{name}));")
    bases = ", ".join(binding_class(name, value) for name, value in instance.bindings)
    return f"struct cubinet_scope{index}{' : ' if bases else ''}{bases} {{ {' '.join(members)} }}; " if members else ""


def _probes(index: int, instance: Instance) -> str:
    pointer, scope, probes = address(index, instance), f"cubinet_scope{index}", []
    if instance.constants:
        values = ", ".join(f"{scope}::cubinet_c{at}" for at in range(len(instance.constants)))
        probes.append(f"__device__ cubinet_integer cubinet_probe_c{index}[] = {{{values}}};")
    for at in range(len(instance.globals)):
        signature = _signature(f"{scope}::cubinet_v{at}")
        probes.append(f"__device__ cubinet_address cubinet_probe_v{index}_{at} = {signature};")
        probes.append(
            f"__global__ cubinet_void cubinet_probe_g{index}_{at}(cubinet_any_address* cubinet_out)"
            f" {{ *cubinet_out = {scope}::cubinet_g{at}(); }}"
        )
    return f'extern "C" {{ {" ".join(probes)} }}' + f" cubinet_launcher({index}, {pointer})" * instance.launcher


def _items(index: int, instance: Instance, pointers: bool) -> str:
    """The instance's part of `cubinet_probe_all`."""
    kernel = f"(cubinet_address)static_cast<cubinet_f{index}>({address(index, instance)}), "
    return kernel * pointers + _signature(f"cubinet_f{index}", "launcher_" * instance.launcher) + ","


def _signature(pointer: str, kind: str = "") -> str:
    return f"cubinet_{kind}signature(static_cast<{pointer}>(nullptr))"


def _spelling_probe(number: int, value: str) -> str:
    """If `value` is no type, the first overload drops out, and the second spells `void`."""
    return (
        f" template <class cubinet_D> decltype(cubinet_D::template cubinet_of<{value}>()) cubinet_t{number}(cubinet_D);"
        f" cubinet_spelling<cubinet_void> cubinet_t{number}(...);"
        f' extern "C" {{ __device__ cubinet_short_text cubinet_probe_t{number} ='
        f" decltype(cubinet_t{number}(cubinet_types()))::cubinet_get(); }}"
    )
