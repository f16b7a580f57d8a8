"""Generates the translation unit of a shard: the sources, then probes that name each variant.

A probe is device data, or a tiny kernel, whose text in the PTX answers a question:

    cubinet_probe_all    points, for each instance, to its kernel and to a list that describes its parameters. The first
                         pointer instantiates the kernel, and gives its symbol. It is one array for all instances, since
                         the front end's time is quadratic in the number of variables
    cubinet_probe_cN     holds instance N's constants
    cubinet_probe_gN_M   is a kernel that stores the address of instance N's global M
    cubinet_probe_vN_M   points to the description of that global
    cubinet_probe_tN     holds the compiler's spelling of the Nth template argument that may be a type

`probes.h` has the templates behind them. All probes are removed before the PTX is assembled. The source's macros are
in force where the probes stand, so every generated name has the prefix `cubinet_`.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ...cxx import binding_class
from ..instances import Instance

UNIT = "cubinet_unit.cu"
PREPROCESSED = "cubinet_unit.cpp1.ii"  # as --keep leaves it
DEFINES = "cubinet_defines.h"

_PROBES_HEADER = Path(__file__).with_name("probes.h")
_END_OF_NAMING = " struct cubinet_end_of_naming;"  # `layouts_text` keeps what comes before this
# Keywords that the probes use, and that a source may have defined away for the sake of another compiler.
_KEYWORDS = ("auto", "constexpr", "decltype", "extern", "nullptr", "static", "static_cast", "struct", "using")


class InstanceLines(NamedTuple):
    """The C++ for one instance. A unit ends with a section for each field, which has one line for each instance.

    So the line number in a compiler's error tells which instance is at fault.
    """

    naming: str  # declares `cubinet_fN`, the type of the function's address
    probes: str
    table: str  # its items of `cubinet_probe_all`


class LayoutQuestion(NamedTuple):
    """Asks for the layout of one of an instance's parameters, or of one of its globals."""

    instance: int
    position: int
    is_global: bool
    symbol: str  # of the kernel, or of the global


def unit_text(sources: Sequence[str], instances: Sequence[Instance], pointers: bool = True) -> str:
    """Return the unit for some kernels. NVRTC has its own way to instantiate them, and does without `pointers`."""
    lines = [kernel_lines(index, instance, pointers) for index, instance in enumerate(instances)]
    return join_unit(sources, instances, lines)


def kernel_lines(index: int, instance: Instance, pointers: bool = True) -> InstanceLines:
    """Return the C++ for one kernel."""
    overload = [f"using cubinet_overload = cubinet_void (*)({parameters});" for parameters in instance.signature]
    table = f"cubinet_signature(static_cast<cubinet_f{index}>(nullptr)),"
    if pointers:
        table = f"(cubinet_address)static_cast<cubinet_f{index}>({address(index, instance)}), {table}"
    return InstanceLines(naming_line(index, instance, overload), probes_line(index, instance), table)


def join_unit(
    sources: Sequence[str], instances: Sequence[Instance], lines: Sequence[InstanceLines], headers: Sequence[Path] = ()
) -> str:
    """Return a whole unit. `lines` has the C++ for each instance, and `headers` are pasted after the sources."""
    bound_names = sorted({name for instance in instances for name, _ in instance.bindings})
    opening = [
        _anchor(""),
        _header_text(_PROBES_HEADER),
        *(f"cubinet_binder({name})" for name in bound_names),
        *(f'#include "{source}"' for source in sources),
        "#pragma pack()",
        *(f"#undef {keyword}" for keyword in _KEYWORDS),
        *map(_header_text, headers),
        *(line.naming for line in lines),
    ]
    probes = [line.probes for line in lines]
    for number, (value, index) in enumerate(named_types(instances).items()):
        probes[index] += _spelling_probe(number, value)
    items = "\n".join(line.table for line in lines)
    table = f'extern "C" {{ __device__ cubinet_address cubinet_probe_all[] = {{{items}}}; }}'
    return "\n".join(["\n".join(opening) + _END_OF_NAMING, *probes, table, ""])


def instances_on(line_numbers: Iterable[int], unit: str, count: int) -> list[int]:
    """Return the instance that each line of `unit` is about, skipping lines about none. It has `count` instances."""
    generated = len(InstanceLines._fields) * count
    first = unit.count("\n") - generated + 1
    return [(number - first) % count for number in line_numbers if first <= number < first + generated]


def named_types(instances: Sequence[Instance]) -> dict[str, int]:
    """Return each template argument that gets a spelling probe, in order, with the first instance that has it."""
    first_users: dict[str, int] = {}
    for index, instance in enumerate(instances):
        for value in instance.types:
            first_users.setdefault(value, index)
    return first_users


def defines_text(defines: Sequence[tuple[str, str]]) -> str:
    """Return a header that defines these macros."""
    return "".join(f"#define {name} {value}\n" for name, value in defines)


def linked_units(files: Sequence[str]) -> dict[str, str]:
    """Return the name and the text of a unit for each file that is compiled apart."""
    return {
        f"cubinet_linked{index}.cu": f'{_anchor(str(index))}\n#include "{file}"\n' for index, file in enumerate(files)
    }


def layouts_text(unit: str, questions: Sequence[LayoutQuestion]) -> str:
    """Return a unit to compile with -G, whose struct `cubinet_layoutN` has one member of question N's type.

    It starts as `unit` does, which may have been preprocessed, but instantiates no kernel of the user's.
    """
    naming, _, _ = unit.rpartition(_END_OF_NAMING)
    lines = [naming]
    for number, (index, position, is_global, _) in enumerate(questions):
        if is_global:
            which = f"1, cubinet_scope{index}::cubinet_v{position}"
        else:
            which = f"{position}, decltype(cubinet_plain(cubinet_value<cubinet_f{index}>()))"
        # The kernel only uses the struct, so that the debug information describes it.
        lines.append(
            f"struct cubinet_layout{number} {{ cubinet_nth<{which}>::cubinet_as cubinet_member; }}; "
            f'extern "C" __attribute__((global)) cubinet_void cubinet_probe_l{number}'
            f"(cubinet_layout{number}* cubinet_in, cubinet_address* cubinet_out) {{ *cubinet_out = cubinet_in + 1; }}"
        )
    return "\n".join([*lines, ""])


def address(index: int, instance: Instance) -> str:
    """Return C++ for the address of an instance's function."""
    if instance.signature:
        return f"static_cast<cubinet_scope{index}::cubinet_overload>(&{instance.expression})"
    return f"&{instance.expression}"


def naming_line(index: int, instance: Instance, overload: Sequence[str]) -> str:
    """Return C++ that declares `cubinet_fN`, the type of an instance's address.

    An entry's signature, constants and globals may mention its template parameters. So they go in a struct,
    `cubinet_scopeN`, whose bases give those names their values. `overload` has the members that declare
    `cubinet_overload`, if the instance has a signature.
    """
    alias = f"using cubinet_f{index} = decltype({address(index, instance)});"
    members = list(overload)
    for number, (_, expression) in enumerate(instance.constants):
        members.append(f"static constexpr cubinet_integer cubinet_c{number} = cubinet_export(({expression}));")
    for number, name in enumerate(instance.globals):
        members.append(
            f"static __device__ __forceinline__ cubinet_any_address cubinet_g{number}() {{ return &{name}; }}"
        )
        members.append(f"using cubinet_v{number} = decltype(cubinet_variable(&{name}));")
    if not members:
        return alias
    head = f"struct cubinet_scope{index}"
    if instance.bindings:
        head += " : " + ", ".join(binding_class(name, value) for name, value in instance.bindings)
    return f"{head} {{ {' '.join(members)} }}; {alias}"


def probes_line(index: int, instance: Instance) -> str:
    """Return the probes for an instance's constants and globals."""
    scope = f"cubinet_scope{index}"
    probes = []
    if instance.constants:
        values = ", ".join(f"{scope}::cubinet_c{number}" for number in range(len(instance.constants)))
        probes.append(f"__device__ cubinet_integer cubinet_probe_c{index}[] = {{{values}}};")
    for number in range(len(instance.globals)):
        description = f"cubinet_signature(static_cast<{scope}::cubinet_v{number}>(nullptr))"
        probes.append(f"__device__ cubinet_address cubinet_probe_v{index}_{number} = {description};")
        probes.append(
            "__global__ cubinet_void __launch_bounds__(1)"  # or -Wmissing-launch-bounds would fire
            f" cubinet_probe_g{index}_{number}(cubinet_any_address* cubinet_out)"
            f" {{ *cubinet_out = {scope}::cubinet_g{number}(); }}"
        )
    return f'extern "C" {{ {" ".join(probes)} }}'


def _spelling_probe(number: int, value: str) -> str:
    """Return a probe that spells the type `value`. If it is no type, only the second overload fits, and spells void."""
    return (
        f" template <class cubinet_D> decltype(cubinet_D::template cubinet_of<{value}>()) cubinet_t{number}(cubinet_D);"
        f" cubinet_spelling<cubinet_void> cubinet_t{number}(...);"
        f' extern "C" {{ __device__ cubinet_short_text cubinet_probe_t{number} ='
        f" decltype(cubinet_t{number}(cubinet_types()))::cubinet_get(); }}"
    )


def _anchor(suffix: str) -> str:
    """Return a unit's first line. nvcc names internal symbols after the first external one, or else at random."""
    return f'extern "C" {{ __device__ int cubinet_probe_anchor{suffix} = 1; }}'


@functools.cache
def _header_text(path: Path) -> str:
    """Read one of cubinet's headers. They are pasted, not included, so that a key need cover only the unit's text."""
    return path.read_text("utf-8").rstrip()
