"""A failed build shows every error, once, in the user's terms, and with few compiles."""

import re

import pytest

from cubinet.compiler import Rejected, scan_texts
from cubinet.compiler.instances import Instance
from cubinet.compiler.messages import with_user_paths
from cubinet.compiler.probes.unit import unit_text
from cubinet.compiler.sources.walk import ScanOptions

KERNELS = """\
#include <cstdint>
using Small = short;
template <class T> __device__ void inner() { static_assert(sizeof(T) > 2, "too narrow"); }
template <class T> __global__ void typed(T*) { inner<T>(); }
template <int N> __global__ void sized() { static_assert(N % 2, "even"); }
template <int N> __global__ void roomy(int* x) { __shared__ int s[N]; s[*x] = 1; *x = s[x[1]]; }
"""
LAUNCHERS = """\
__global__ void k(int) {}
void absent_a(); void absent_b();
void fine() { k<<<1, 1>>>(1); }
void uses_a() { absent_a(); }
void uses_a_too() { absent_a(); }
void uses_b() { absent_b(); }
template <int N> void sized() { static_assert(N % 2, "even"); }
template <int N> void on_host() {
#ifndef __CUDA_ARCH__
    static_assert(N % 2, "even on the host");
#endif
}
int variable;
"""


def manifest(section, entries, archs="[80]"):
    """Entry number N, from 0, is on line N + 3."""
    lines = [f"  {name}: {{source: k.cu, {extra}}}" for name, extra in entries.items()]
    return "\n".join([f"archs: {archs}", f"{section}:", *lines, ""])


def failure(ws, *arguments):
    """Return a failed build's messages, and how many times it ran a front end."""
    lines = ws.failure("-j1", *arguments, env={"CUBINET_DEBUG": "cc"}).splitlines(keepends=True)
    commands = [line for line in lines if "cubinet.cc" in line]
    message = "".join(line for line in lines if "cubinet.cc" not in line)
    assert "cubinet_" not in message
    return message, sum("front.ptx" in command and "--dryrun" not in command for command in commands)


def blamed(message):
    return re.findall(r"kernels.yaml:(\d+): cannot compile (.*) for ", message)


def test_one_compile_names_every_kernel_that_the_front_end_rejects(ws):
    entries = {
        "typed": "template: {T: [float, int8_t, Small]}",
        "sized": "template: {N: [1, 2, 3, 4]}",
        "absent": "",
    }
    noise = "".join(f"struct Noisy{n} {{ __device__ Noisy{n}() = default; }};\n" for n in range(300))
    ws.write({"k.cu": KERNELS + noise, "kernels.yaml": manifest("kernels", entries, "[80, 90]")})
    message, compiles = failure(ws)
    assert sorted(blamed(message)) == [
        ("3", "typed(T=Small)"),
        ("3", "typed(T=int8_t)"),
        ("4", "sized(N=2)"),
        ("4", "sized(N=4)"),
        ("5", "absent"),
    ]
    assert message.count('failed with "even"') == 1
    assert "Noisy" not in message
    assert compiles == 1


def test_keep_going_finds_what_an_earlier_step_hid_and_says_it_once_for_all_targets(ws):
    entries = {"sized": "template: {N: [1, 2]}", "roomy": "template: {N: [1, 88888, 99999]}"}
    ws.write({"k.cu": KERNELS, "kernels.yaml": manifest("kernels", entries, "[80, 90]")})
    message, compiles = failure(ws, "-k")
    assert blamed(message) == [("3", "sized(N=2)"), ("4", "roomy(N=88888)"), ("4", "roomy(N=99999)")]
    assert message.index("too much shared data") < message.index("for sm_90: failed")
    assert message.endswith("the build of roomy, sized failed; the errors are above\n")
    assert compiles == 3


def test_a_bad_instruction_is_traced_to_its_kernel(ws):
    source = 'template <int N> __global__ void k() { if (N == 7) asm volatile("nonsense;"); }'
    ws.write({"k.cu": source, "kernels.yaml": manifest("kernels", {"k": f"template: {{N: {list(range(20))}}}"})})
    message, compiles = failure(ws)
    assert (blamed(message), compiles) == ([("3", "k(N=7)")], 1)
    assert ".ptx" not in message


@pytest.mark.parametrize(
    ("statement", "subject"),
    [
        ("*p = declared()", "some variant of a, k"),
        ('asm volatile("mov.u32 %q0, 1;" :: "r"(N))', "some variant of a, k"),
        ("static_assert(sizeof(void*) == 1 }", "a, k"),
        ('asm volatile("{")', "k(N=2)"),
    ],
    ids=["ptxas", "code generator", "syntax", "open brace"],
)
def test_an_error_that_names_no_variant_is_blamed_on_no_sound_one(ws, statement, subject):
    source = f"""\
        __device__ int declared();
        __global__ void a() {{}}
        template <int N> __global__ void k(int* p) {{ if constexpr (N == 2) {{ {statement}; }} }}
        """
    ws.write({"k.cu": source, "kernels.yaml": manifest("kernels", {"a": "", "k": "template: {N: [1, 2, 3]}"})})
    message, _ = failure(ws)
    assert [name for _, name in blamed(message)] == [subject]
    assert "hint: a " not in message


@pytest.mark.parametrize(
    ("line", "general"),
    [("error: no", False), ("LLVM ERROR: no", False), ("nvcc fatal   : Unknown option", True)],
)
def test_an_error_with_no_place_fails_every_variant_only_if_it_is_about_the_command(line, general):
    rejected = Rejected.by_front_end(f"{line}\n", UNIT, INSTANCES)
    assert (rejected.general, len(rejected.by_instance(3))) == (general, 3 if general else 0)


@pytest.mark.parametrize("arch", ["sm_90", "compute_90"])
def test_only_the_listed_kernels_must_pass_ptxas(ws, arch):
    source = '__global__ void k() {}\n__global__ void bad() { asm volatile("nonsense;"); }'
    ws.write({"k.cu": source, "kernels.yaml": manifest("kernels", {"k": ""}, arch)})
    assert "ptxas" not in ws.cli("build", "kernels.yaml", "-o", "out.cubinet").stderr
    ws.write({"kernels.yaml": manifest("kernels", {"k": "", "bad": ""}, arch)})
    assert blamed(ws.failure()) == [("4", "bad")]


def test_a_kernel_in_a_namespace_gets_a_hint_to_name_it_in_full(ws):
    ws.write({"k.cu": "namespace my { __global__ void k() {} }", "kernels.yaml": manifest("kernels", {"k": ""})})
    assert "hint: if k is in a namespace, give its full name under 'function'" in ws.failure()


def test_one_compile_names_every_launcher_that_cannot_be_linked_before_other_targets_start(ws):
    entries = dict.fromkeys(["fine", "uses_a", "uses_a_too", "uses_b"], "")
    ws.write({"k.cu": LAUNCHERS, "kernels.yaml": manifest("launchers", entries, "[80, 89, 90]")})
    message, compiles = failure(ws)
    assert (blamed(message), compiles) == ([("4", "uses_a"), ("5", "uses_a_too"), ("6", "uses_b")], 1)
    assert (message.count("absent_a()"), message.count("absent_b()")) == (1, 1)


def test_keep_going_shows_the_errors_of_each_pass_over_launchers(ws):
    entries = {
        "k": "",
        "absent": "",
        "variable": "",
        "sized": "template: {N: [1, 2]}",
        "on_host": "template: {N: [1, 2]}",
        "uses_b": "",
    }
    ws.write({"k.cu": LAUNCHERS, "kernels.yaml": manifest("launchers", entries)})
    message, compiles = failure(ws, "-k")
    assert sorted(int(line) for line, _ in blamed(message)) == [3, 4, 5, 6, 7, 8]
    assert "hint: k is a kernel; list it under 'kernels'" in message
    assert "hint: variable is not a function" in message
    assert "absent is not a function" not in message
    assert re.search(r"(?m)^k\.cu[(:]10\b.* error: static assertion failed.*even on the host", message)
    assert compiles == 4  # for the names and templates, for the kernel, for the host pass, and for the linker


STRICT = (
    "-Werror all-warnings -Wmissing-launch-bounds -Xcompiler -Werror,-Wall,-Wextra,-Wmissing-declarations,-Wshadow"
    ",-Wcast-qual,-Wconversion,-Wunused-macros,-Wmissing-noreturn,-Wsuggest-attribute=const,-Wcast-align=strict"
)


def test_warning_options_fire_on_the_users_code_alone(ws):
    source = """\
        __constant__ int table[2];
        static __global__ void __launch_bounds__(32) k(int* x) { *x = table[0]; }
        int run(int* x, const float& y, int z = 1);
        int run(int* x, const float& y, int z) { k<<<1, 1>>>(x); return y > 0 ? z : 0; }
        """
    text = manifest("launchers", {"run": "globals: [table], constants: {c: 1}"}) + f"options: {STRICT}"
    ws.write({"k.cu": source, "kernels.yaml": text})
    assert "warning" not in ws.cli("build", "kernels.yaml", "-o", "out.cubinet").stderr
    ws.edit("k.cu", "y > 0 ? z : 0", "y * 2")
    message, _ = failure(ws)
    assert re.search(r"k\.cu:4:\d+: error: .*-Werror=float-conversion", message)
    assert re.search(r"k\.cu:4:\d+: error: unused parameter .z.", message)


def test_a_warning_of_the_host_passes_is_shown_once_with_its_variants_line(ws):
    source = "void first() {}\ntemplate <int N> void run(int spare) { int unused; }\n"
    entries = {"first": "", "run": "template: {N: [1]}"}
    text = manifest("launchers", entries, "[80, 90]") + "options: -Xcompiler -Wunused-parameter,-Wextra"
    ws.write({"k.cu": source, "kernels.yaml": text})
    message = ws.cli("build", "kernels.yaml", "-o", "out.cubinet").stderr
    assert message.count('variable "unused" was declared') == 1
    assert len(re.findall(r"(?m)^k\.cu:2:\d+: warning: unused parameter", message)) == 1
    assert "kernels.yaml:4:   required from here" in message
    assert "cubinet_" not in message


INSTANCES = [Instance(expression, (), (), (), (), ()) for expression in ("k<float,1>", "k<half,1>", "k<half,2>")]
UNIT = unit_text(["0/k.cu"], INSTANCES)
LAST_LINE = UNIT.count("\n")  # which is about the last instance
GCC_LOG = f"""\
In file included from cubinet_unit.cu:9:
0/k.cu: In instantiation of 'void k() [with T = __half; int N = 2]':
cubinet_unit.cu:{LAST_LINE}:4:   required from here
0/k.cu:1:5: warning: unused variable 'error' [-Wunused-variable]
    1 | int error: 1;
      |     ^~~~~
0/k.cu:2:5: error: invalid cast
    2 | cast(x);
      | ^~~~
cc1plus: some warnings being treated as errors
"""
CLANG_LOG = f"""\
0/k.cu:2:5: error: invalid cast
    2 | cast(x);
      | ^~~~
cubinet_unit.cu:{LAST_LINE}:4: note: in instantiation of function template specialization 'k<__half, 2>' requested here
  {LAST_LINE} | generated
      | ^
1 error generated.
"""


@pytest.mark.parametrize("log", [GCC_LOG, CLANG_LOG], ids=["gcc", "clang"])
def test_a_host_compilers_error_is_traced_to_its_instance(log):
    rejected = Rejected.by_front_end(log, UNIT, INSTANCES)
    assert (list(rejected.faults), rejected.general, rejected.unowned_errors()) == ([2], False, [])
    shown = with_user_paths(rejected.log, scan_texts("", {}, [], ScanOptions()), "kernels.yaml:3")
    assert shown.endswith("k.cu:2:5: error: invalid cast\n    2 | cast(x);\n      | ^~~~\n")


@pytest.mark.parametrize(
    ("error", "faults", "general", "is_sure"),
    [
        ('no\n  detected during instantiation of "void k<T,N>() [with T=__half, N=2]" ', [2], False, True),
        ('no\n  detected during instantiation of "void k<T,N>() [with T=Alias, N=1]" ', [1], False, True),
        ('no\n  detected during instantiation of "void k<T,N>() [with T=Alias, N=1]" at line 4', [], False, True),
        ('calling a __host__ function("f") from a __global__ function("k<float, (int)1> ") is no', [0], False, True),
        ('identifier "x" is undefined in device code', [], False, True),
        ('expected a ";"', [], True, True),
        (
            'declaration is incompatible\n  detected during instantiation of "void k<T,N>() [with T=float, N=1]"',
            [],
            False,
            False,
        ),
    ],
    ids=range(7),
)
def test_what_an_error_tells_of_the_instances(error, faults, general, is_sure):
    rejected = Rejected.by_front_end(f"0/k.cu(1): error: {error}\n", UNIT, INSTANCES)
    assert (list(rejected.faults), rejected.general, rejected.is_sure) == (faults, general, is_sure)


@pytest.mark.parametrize(("section", "name", "suffix"), [("kernels", "k", "cu"), ("launchers", "run", "cpp")])
def test_the_errors_of_every_linked_file_are_shown(ws, section, name, suffix):
    linked = {f"one.{suffix}": "int one = first_mistake;", f"two.{suffix}": "int two = second_mistake;"}
    text = manifest(section, {name: f"link: [{', '.join(linked)}]"})
    ws.write({"k.cu": "__global__ void k() {} void run() {}", **linked, "kernels.yaml": text})
    message, _ = failure(ws)
    assert re.findall(r"error: .*?(\w+_mistake)", message) == ["first_mistake", "second_mistake"]


def test_a_function_that_two_files_define_is_named(ws):
    files = {"k.cu": "void run() {}", "again.cpp": "void run() {}"}
    ws.write({**files, "kernels.yaml": manifest("launchers", {"run": "link: again.cpp"})})
    message, _ = failure(ws)
    assert "error: run() is defined twice among the source and the files under 'link'" in message
