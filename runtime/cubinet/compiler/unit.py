"""Generates the translation unit of a shard: the source, then probes that name each variant.

A probe is device data or a tiny kernel whose text in the PTX answers a question:

    cubinet_probe_kN     points to instance N's kernel, which instantiates it and gives its symbol
    cubinet_probe_sN     points to a list of its parameters' descriptions, shared between equal signatures
    cubinet_probe_cN     holds its constants
    cubinet_probe_gN_M   is a kernel that stores the address of its global M

All are removed before the PTX is assembled. The source's macros are in force, so every name has the prefix.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .._entry import Entry, Values
from .._tokens import tokens

UNIT = "cubinet_unit.cu"
DEFINES = "cubinet_defines.h"

# nvcc derives the suffix of internal symbols from the first external name, or at random if there is none.
_ANCHOR = 'extern "C" { __device__ int cubinet_probe_anchor = 1; }'

# A description is 8 words, then __PRETTY_FUNCTION__, which spells the type. The words are the sort, size and
# alignment of the type and of what it points to, then whether that is const. NVRTC has no <type_traits>.
SORTS = ("struct", "bool", "int", "uint", "float", "void", "pointer")
_PRELUDE = """\
template <class @T, bool = __is_enum(@T)> struct @sort { enum { @is = 0 }; };
template <class @T> struct @sort<@T, true> : @sort<__underlying_type(@T)> {};
template <class @T> struct @sort<@T*, false> { enum { @is = 6 }; };
#define @SORT(@T, @N) template <> struct @sort<@T, false> { enum { @is = @N }; };
@SORT(bool, 1) @SORT(char, (char(-1) < 0 ? 2 : 3)) @SORT(signed char, 2) @SORT(short, 2) @SORT(int, 2)
@SORT(long, 2) @SORT(long long, 2) @SORT(unsigned char, 3) @SORT(unsigned short, 3) @SORT(unsigned, 3)
@SORT(unsigned long, 3) @SORT(unsigned long long, 3) @SORT(char16_t, 3) @SORT(char32_t, 3)
@SORT(float, 4) @SORT(double, 4)
template <class @T, class = void> struct @facts { enum : unsigned { @is = 5, @size = 1, @align = 1 }; };
template <class @T> struct @facts<@T, decltype(void(sizeof(@T[1])))> {
  enum : unsigned { @is = @sort<@T>::@is, @size = sizeof(@T), @align = alignof(@T) }; };
template <class @T> struct @target : @facts<void> { enum { @const = 0 }; };
template <class @T> struct @target<@T*> : @facts<@T> { enum { @const = 0 }; };
template <class @T> struct @target<volatile @T*> : @facts<@T> { enum { @const = 0 }; };
template <class @T> struct @target<const @T*> : @facts<@T> { enum { @const = 1 }; };
template <class @T> struct @target<const volatile @T*> : @facts<@T> { enum { @const = 1 }; };
template <class @T> struct @passed { using @as = @T; };
template <class @T> struct @passed<@T&> { using @as = @T*; };
template <unsigned @N> struct @text { unsigned @words[8]; char @name[@N]; };
template <class @T> __host__ __device__ constexpr auto @describe() {
  using @F = @facts<@T>; using @P = @target<@T>;
  @text<sizeof(__PRETTY_FUNCTION__)> @out{
    {@F::@is, @F::@size, @F::@align, @P::@is, @P::@size, @P::@align, @P::@const, 0}, {}};
  for (unsigned @i = 0; @i < sizeof(__PRETTY_FUNCTION__); ++@i) @out.@name[@i] = __PRETTY_FUNCTION__[@i];
  return @out; }
template <class @T> __device__ decltype(@describe<@T>()) @probe_type = @describe<@T>();
template <unsigned @N> struct @list { const void* @items[@N]; };
template <class... @A> __device__ @list<sizeof...(@A) + 1> @probe_list = {
  {&@probe_type<typename @passed<@A>::@as>..., nullptr}};
template <class @R, class... @A> __host__ __device__ constexpr const void* @signature(@R (*)(@A...)) {
  return &@probe_list<@A...>; }
struct @integer { unsigned long long @bits, @negative; };
template <class @T> __host__ __device__ constexpr @integer @export(@T @value) {
  static_assert(@sort<@T>::@is >= 1 && @sort<@T>::@is <= 3, "a constant must be an integer");
  return {static_cast<unsigned long long>(@value), @sort<@T>::@is == 2 && static_cast<long long>(@value) < 0}; }\
""".replace("@", "cubinet_")

# Binds a parameter's name to a type, a value or a template, whichever it is. Substituting text would turn `const T*`
# with `int*`, or `BLOCK*2` with `2+2`, into something else.
_BINDER = """\
template <class @X> struct @type_NAME { using NAME = @X; }; template <class @X> @type_NAME<@X> @bind_NAME(); \
template <auto @X> struct @value_NAME { static constexpr auto NAME = @X; }; \
template <auto @X> @value_NAME<@X> @bind_NAME(); \
template <template <class...> class @X> struct @alias_NAME { template <class... @A> using NAME = @X<@A...>; }; \
template <template <class...> class @X> @alias_NAME<@X> @bind_NAME();\
""".replace("@", "cubinet_")


class Instance(NamedTuple):
    """What a unit needs to know of a variant. Variants of several entries can share one."""

    expression: str
    signature: tuple[str, ...]  # empty, or the parameter list
    bindings: tuple[tuple[str, str], ...]
    globals: tuple[str, ...]
    constants: tuple[tuple[str, str], ...]


def instances(entry: Entry, rows: Sequence[Values]) -> list[Instance]:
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


def defines_text(defines: Sequence[tuple[str, str]]) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in defines)


def unit_text(main: str, members: Sequence[Instance], pointers: bool = True) -> str:
    """Instance N is alone on the Nth of the last `len(members)` lines. NVRTC does without `pointers`."""
    names = sorted({name for instance in members for name, _ in instance.bindings})
    lines = [
        _ANCHOR,
        f'#include "{main}"',
        "#pragma pack()",
        _PRELUDE,
        *(_BINDER.replace("NAME", name) for name in names),
    ]
    lines += [_probes(index, instance, pointers) for index, instance in enumerate(members)]
    return "\n".join(lines) + "\n"


def address(index: int, instance: Instance) -> str:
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
