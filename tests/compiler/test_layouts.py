"""Layouts that are read from the front end's C equal those in the debug information of a second run."""

import collections
import contextlib
import os
import random
import re
import subprocess
from pathlib import Path

import pytest

import cubinet
from cubinet.base import Malformed
from cubinet.compiler.probes.device_c.answers import DeviceC
from cubinet.compiler.probes.device_c.attributes import hidden_attribute
from cubinet.compiler.probes.device_c.source_lines import Doubt
from cubinet.compiler.probes.dwarf import BadLayout
from workspace import ROOT, Workspace, real_nvcc

pytestmark = pytest.mark.recipe

SOURCE = Path(__file__).with_suffix(".cu").read_text()


def structs_in(namespace, source=SOURCE):
    body = re.search(rf"namespace {namespace} {{\n(.*?)\n}}\n", source, re.DOTALL)[1]
    return [f"{namespace}::{name}" for name in re.findall(r"(?m)^(?:struct|union) (?:\S+\) )?(\w+)", body)]


def manifest_for(types, more=""):
    return f"archs: compute_80\nkernels:\n  by_value: {{source: k.cu, shard: 999, template: {{T: {types}}}}}\n{more}"


class BothWays:
    """Builds a project as usual, and again with every layout from the debug information."""

    def __init__(self, ws):
        self.ws = ws
        self.doubted = {}  # why a struct took the second run, by the symbol of its kernel or global
        self.inputs = None  # of the reader, for the shard of by_value
        self.questions = []
        start = DeviceC.__init__
        read = DeviceC._checked_layout

        def start_and_note(device_c, *inputs):
            if b"_Z8by_value" in inputs[0]:  # the other shard is compiled beside it, and may come last
                self.inputs = inputs
            start(device_c, *inputs)

        def read_and_note(device_c, question, *facts):
            self.questions.append((question, *facts))
            try:
                return read(device_c, question, *facts)
            except Doubt as reason:
                self.doubted[question.symbol] = str(reason)
                raise

        def doubt(*_):
            raise Doubt("the test asks for the second run")

        bundles = []
        for name, layout in ("cheap", read_and_note), ("slow", doubt):
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(DeviceC, "__init__", start_and_note)
                patch.setattr(DeviceC, "_checked_layout", layout)
                result = ws.cli("build", "kernels.yaml", "-o", f"{name}.cubinet", env={"CUBINET_CACHE": ws / name})
            assert "layouts are unknown" not in result.stderr
            ws.bundle = ws / f"{name}.cubinet"
            bundles.append((ws.open(), ws.bundle.read_bytes()))
        (self.cheap, self.cheap_bytes), (self.slow, self.slow_bytes) = bundles

    def image(self, entry, **values):
        """Return a variant's image, which must have the same parameters either way."""
        cheap, slow = (bundle.kernel(entry, **values).image("compute_80") for bundle in (self.cheap, self.slow))
        assert list(map(spelled_out, cheap.params)) == list(map(spelled_out, slow.params)), values
        return cheap


def spelled_out(param):
    """Return all that is known of a type, in a form whose differences pytest can show."""
    parts = [*(param.members or ()), param.element, param.pointee and param.pointee.layout]
    own = (
        param.name,
        param.type,
        param.size,
        param.offset,
        param.kind,
        param.bits,
        param.pointee and param.pointee[:5],
    )
    return [own, *(spelled_out(part) for part in parts if part)]


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    manifest = manifest_for(structs_in("cheap") + structs_in("slow"), "  by_pointer: {source: k.cu, globals: table}")
    return BothWays(Workspace(tmp_path_factory.mktemp("layouts"), {"k.cu": SOURCE, "kernels.yaml": manifest}))


@pytest.mark.parametrize("name", structs_in("cheap"))
def test_a_usual_struct_takes_no_second_run(both, name):
    assert both.doubted.get(both.image("by_value", T=name).symbol) is None


@pytest.mark.parametrize("name", structs_in("slow"))
def test_what_the_c_leaves_open_takes_a_second_run(both, name):
    image = both.image("by_value", T=name)
    assert image.symbol in both.doubted
    assert image.params[0].fields


def named_fields(fields, path="", start=0):
    """Yield the designator, the offset and the size of each field that C++ can name."""
    for field in fields:
        offset = start + field.offset
        if field.name is None:
            yield from named_fields(field.fields, path, offset)
        elif field.name.isidentifier() and not field.name.startswith("hidden") and not field.bits:
            yield path + field.name, offset, field.size
            if field.kind in ("struct", "union") and not field.name.startswith("opaque"):
                yield from named_fields(field.fields, f"{path}{field.name}.", offset)


def assert_nvcc_agrees(ws, bundle, names):
    lines = ['#include "k.cu"']
    for name in names:
        [param] = bundle.kernel("by_value", T=name).image("compute_80").params
        fields = list(named_fields(param.fields))
        counts = collections.Counter(member for member, _, _ in fields)
        for member, offset, size in fields:
            if counts[member] == 1:  # unlike one in an anonymous union of a base that is there twice
                lines.append(f'static_assert(__builtin_offsetof({name}, {member}) == {offset}, "offset");')
                lines.append(f'static_assert(sizeof((({name}*)0)->{member}) == {size}, "size");')
    assert len(lines) > 2 * len(names)
    ws.write({"asserts.cu": "\n".join(lines)})
    command = [real_nvcc(), "-w", "-ptx", "-arch=compute_80", "asserts.cu"]
    result = subprocess.run(command, cwd=ws.root, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_each_member_lies_where_nvcc_has_it(both):
    assert_nvcc_agrees(both.ws, both.cheap, structs_in("cheap") + structs_in("slow"))


@pytest.mark.parametrize("macro", ["ATTRIBUTES", "EMPTY_BASES"])
def test_a_member_that_something_unseen_moves_lies_where_nvcc_has_it(ws, macro):
    source = f"#define {macro}\n" + Path(__file__).with_name("test_layouts_hidden.cu").read_text()
    with_attributes, _, with_bases = source.partition("#else")
    names = re.findall(r"(?m)^HOLDER\((\w+)", with_attributes if macro == "ATTRIBUTES" else with_bases)
    ws.write({"k.cu": source, "kernels.yaml": manifest_for(names)}).build()
    assert_nvcc_agrees(ws, ws.open(), names)


@pytest.mark.parametrize(
    "code",
    [
        "enum class alignas(4) E : char { a };",
        'enum struct\n# 3 "a;b.h"\n[[gnu::aligned(4)]] E : char;',
        "enum E { a } __attribute__((aligned(8)));",
        "using A = int __attribute__((unused, __aligned__(8)));",
        "using A = W<T{}>\n__attribute((aligned));",
        "typedef int A __attribute__((aligned(8)));",
        "alignas(8) int typedef A;",
        "typedef decltype(T{}) A __attribute__((aligned(8)));",
        "struct S { int (__attribute__((aligned(8))) x); };",
        "struct S { int [[gnu::aligned(8)]] x; };",
        "struct S { int* const __attribute__((aligned(16))) x; };",
        "struct S { W<p->x, int __attribute__((aligned(8)))> x; };",
        "auto f() -> int __attribute__((aligned(8)));",
        "char quote = '\"'; using A = int __attribute__((aligned(8))); char other = '\"';",
        "#pragma ms_struct on",
        'struct __attribute__((scalar_storage_order("big-endian"))) S { int x; };',
    ],
)
def test_an_attribute_that_the_c_may_omit_is_found(code):
    assert hidden_attribute(f"int before;\n{code}\nint after;\n")


@pytest.mark.parametrize(
    "code",
    [
        "template <class T, int N = (1 > 0)> struct alignas(alignof(T)) [[gnu::aligned(8)]] S { using U = T; };",
        "struct S { alignas(8) W<int> a[1 << 2] = {}; public: int b __attribute__((aligned(8))) = c > d; };",
        "typedef struct __attribute__((aligned(8))) { int x; } S __attribute__((aligned(16)));",
        "typedef __attribute__((aligned(8))) short4 Type; alignas(16) Array<T, size(Shape{})> member;",
        "extern __attribute__((shared)) __attribute__((aligned(16))) char memory[];",
        'enum E { aligned }; using A = W<aligned>; static_assert(x, "using alignas(8); (");',
    ],
)
def test_a_usual_alignment_casts_no_doubt(code):
    assert hidden_attribute(f"int before;\n{code}\nint after;\n") is None


def test_members_that_are_named_like_the_front_ends_own_are_never_left_out():
    source = """
        struct Point { int x; };
        struct S { float __a_, __b_; Point __v_; int __b_size; int __vptrs; };
        struct Slow { S s; __int128 wide; float4 v; };
        extern "C" __global__ void k(S s, Slow slow) {}
    """
    from_c, slow = cubinet.jit(source, "k").image("sm_80").params
    names = ["__a_", "__b_", "__v_", "__b_size", "__vptrs"]
    assert [field.name for field in from_c.fields] == names
    assert [field.name for field in slow.fields[0].fields] in (names, [])  # nvcc 13.5 loses some, so it takes bytes


NAMES = """
namespace mine { struct float2 { int first, second; }; }
struct Größe { short länge; };
struct S : Größe { int größe; Größe 名前; int mask_u1024; mine::float2 pair; float2 real; };
extern "C" __global__ void k(S s, mine::float2 pair) {}
"""


def assert_names_are_the_sources(params):
    fields = params[0].fields
    assert [field.name for field in fields] == ["länge", "größe", "名前", "mask_u1024", "pair", "real"]
    assert fields[2].type == "Größe"
    assert [part.kind for field in fields[4:] for part in field.fields] == ["int32", "int32", "float32", "float32"]
    assert [field.name for field in params[1].fields] == ["first", "second"]


@pytest.mark.parametrize("compiler", ["nvcc", "nvrtc"])
def test_names_beyond_ascii_and_namesakes_of_cudas_types(monkeypatch, compiler):
    if compiler == "nvrtc":
        monkeypatch.setenv("CUBINET_NVCC", "none")
    assert_names_are_the_sources(cubinet.jit(NAMES, "k").image("sm_80").params)


@pytest.mark.slow
def test_names_and_namesakes_in_a_launcher(ws):
    source = NAMES + "void launch(S s, mine::float2 pair) { k<<<1, 1>>>(s, pair); }"
    ws.write({"k.cu": source, "kernels.yaml": "archs: sm_80\nlaunchers:\n  launch: {source: k.cu}"}).build()
    assert_names_are_the_sources(ws.open().launcher("launch")._signature(80).image.params)


def test_pointers_and_globals_take_no_second_run(both):
    image = both.image("by_pointer")
    assert all(param.pointee.layout for param in image.params[:3])
    assert len(both.doubted) == len(structs_in("slow"))


def test_the_bundles_are_the_same(both):
    assert both.cheap_bytes == both.slow_bytes


def test_nested_types_are_spelled_without_namespaces_or_typedefs(both):
    fields = both.image("by_value", T="cheap::Arrays").params[0].fields
    assert [field.type for field in fields[:2]] == ["int[2][3]", "Array<Array<long,2>,3>"]
    assert both.image("by_value", T="cheap::Typedefs").params[0].fields[3].type == "int[2][3]"


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        (b"int x;float y;", b"int  x;float y;"),
        (b"int x;float y;", b"int (x);float y;"),
        (b"int x;float y;", b"int x __attribute__((new_rule));float y;"),
        (b"int x;float y;", b"int x;_Float32 y;"),
        (b"float y;};", b"float y;} [[gnu::packed]];"),
        (b"\nstruct Point {", b"\n#pragma new_rule\nstruct Point {"),
    ],
)
def test_c_that_a_later_compiler_might_write_is_doubted(both, usual, other):
    content, preprocessed = both.inputs
    content = re.sub(rb'\n# \d+ "[^\n]*\n(?=float y;)', b"", content)
    question = next(question for question in both.questions if "5cheap5Bases" in question[0].symbol)
    assert DeviceC(content, preprocessed)._checked_layout(*question)
    with pytest.raises(Doubt):
        DeviceC(content.replace(usual, other), preprocessed)._checked_layout(*question)


def test_a_layout_that_the_probes_contradict_is_not_used(ws, monkeypatch):
    read = DeviceC.__init__

    def read_with_a_narrower_member(device_c, content, preprocessed):
        read(device_c, content.replace(b"double first;", b"float first; float spurious;"), preprocessed)

    monkeypatch.setattr(DeviceC, "__init__", read_with_a_narrower_member)
    source = "struct S { double first; float second[2]; };\ntemplate <class T> __global__ void by_value(T value) {}"
    ws.write({"k.cu": source, "kernels.yaml": manifest_for(["S"])}).build()
    [param] = ws.open().kernel("by_value", T="S").image("compute_80").params
    assert [field.name for field in param.fields] == ["first", "second"]


@pytest.mark.slow
def test_c_of_another_form_raises_nothing_but_doubt(both):
    content, preprocessed = both.inputs
    own_lines = preprocessed[preprocessed.rindex("\n# ", 0, preprocessed.index("struct Empty {};")) :]
    words = re.findall(rb"\w+|\W", content[: content.index(b"cubinet_probe_anchor")])
    chance = random.Random(1)
    for _ in range(int(os.environ.get("PARSER_EXAMPLES", 100))):
        changed = list(words)
        for position in chance.sample(range(len(words)), 30):
            changed[position] = chance.choice([b"", b"0", chance.choice(words)])
        device_c = DeviceC(b"".join(changed) + content[content.index(b"cubinet_probe_anchor") :], own_lines)
        for question in both.questions:
            with contextlib.suppress(Doubt, BadLayout, Malformed, RecursionError):
                device_c._checked_layout(*question)


MEMBER_TYPES = (
    *("char", "short", "int", "unsigned", "long", "long long", "float", "double", "bool", "uint16_t", "const int*"),
    *("float2", "float4", "char3", "Empty", "Plain", "Small", "__int128"),
    *("ns::Array<long long, 1>", "ns::Array<__int128, 1>"),
)
BIT_FIELD_TYPES = {"char": 8, "unsigned char": 8, "short": 16, "int": 32, "unsigned": 32, "long": 64, "bool": 1}


def random_member(chance, name, structs):
    if chance.random() < 0.2:
        kind, bits = chance.choice(list(BIT_FIELD_TYPES.items()))
        if chance.random() < 0.2:
            return f"{kind} : {chance.randint(0, bits)};"
        return f"{kind} hidden_{name} : {chance.randint(1, bits if chance.random() < 0.9 else 70)};"
    if chance.random() < 0.08:
        first = chance.choice(structs or MEMBER_TYPES)
        return f"union {{ {first} {name}a; {chance.choice(MEMBER_TYPES)} {name}b[{chance.randint(1, 5)}]; }};"
    kind = chance.choice(structs if structs and chance.random() < 0.3 else MEMBER_TYPES)
    bounds = chance.choice(["", "", "", "[1]", "[3]", "[2][2]"])
    return f"{kind} {name}{bounds}{chance.choice([''] * 15 + [' __attribute__((aligned(8)))'])};"


def random_family(chance, prefix, aligns_empty_structs):
    """Return the names and the definitions of a few structs. Each may hold those before it, or derive from them."""
    names = []
    lines = []
    for number in range(4):
        name = f"{prefix}_{number}"
        members = [random_member(chance, f"m{number}{index}", names) for index in range(chance.randint(0, 3))]
        bases = [base for base in [*names, "Empty", "Tail"] if chance.random() < 0.15]
        if aligns_empty_structs and chance.random() < 0.15:
            bases.append("AlignedEmpty")
        constructor = chance.choice(["", f"{name}();"])
        attribute = chance.choice([""] * 12 + ["alignas(32)", "__attribute__((packed))"])
        if not members and not aligns_empty_structs:
            attribute = ""
        packing = chance.choice([""] * 12 + ["1", "2", "4"])
        head = f"struct {attribute} {name} {': ' if bases else ''}{', '.join(bases)}"
        lines += [f"#pragma pack({packing})", f"{head} {{ {' '.join(members)} {constructor} }};", "#pragma pack()"]
        names.append(name)
    # Whatever room its member takes, a holder has the same size and alignment. So the probes cannot tell of a mistake.
    lines += [f"struct In{name} {{ char c; {name} held; char next; alignas(1024) char last; }};" for name in names]
    return [*names, *(f"In{name}" for name in names)], lines


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "aligns_empty_structs"), [(1, False), (2, True)])
def test_random_structs_are_the_same_either_way(ws, seed, aligns_empty_structs):
    """One empty struct that is aligned casts doubt on many others, so the first unit has none."""
    chance = random.Random(seed)
    names = []
    lines = [SOURCE, "struct alignas(16) AlignedEmpty {};"]
    for number in range(60):
        family, definitions = random_family(chance, f"S{number}", aligns_empty_structs)
        names += family
        lines += definitions
    both = BothWays(ws.write({"k.cu": "\n".join(lines), "kernels.yaml": manifest_for(names)}))
    for name in names:
        both.image("by_value", T=name)
    assert both.cheap_bytes == both.slow_bytes
    assert_nvcc_agrees(ws, both.cheap, names)
    assert len(both.doubted) < 0.7 * len(names)


@pytest.mark.slow
def test_the_structs_of_cudas_libraries_take_no_second_run(ws):
    source = Path(__file__).with_name("test_layouts_libraries.cu").read_text()
    names = structs_in("cheap", source)
    both = BothWays(ws.write({"k.cu": source, "kernels.yaml": manifest_for(names)}))
    assert not both.doubted
    assert both.cheap_bytes == both.slow_bytes
    assert_nvcc_agrees(ws, both.cheap, names)


@pytest.mark.slow
def test_cutlasss_params_take_no_second_run(ws):
    example = ROOT / "examples" / "cutlass"
    manifest = (example / "gemm.yaml").read_text().replace("sm_80", "compute_80")
    manifest = re.sub(r'.*"example::Gemm<cutlass::half_t.*\n', "", manifest)
    both = BothWays(ws.write({"gemm.cuh": (example / "gemm.cuh").read_text(), "kernels.yaml": manifest}))
    [params] = both.image("gemm", GEMM="example::Gemm<cutlass::bfloat16_t, 64, 64, 4>").params
    assert not both.doubted
    assert {field.name: field.type for field in params.fields}["params_A"] == "Params"
    assert both.cheap_bytes == both.slow_bytes
