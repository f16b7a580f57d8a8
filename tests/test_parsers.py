"""Seeded property tests of every parser: whatever goes in, only `cubinet.Error` may come out."""

import contextlib
import json
import os
import re
from argparse import Namespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import cubinet
from cubinet.base import Malformed
from cubinet.compiler import ProjectFiles, cut_at_commas, parse_command, parse_options
from cubinet.compiler.options.nvcc_table import RULES
from cubinet.compiler.probes.cubin import Cubin
from cubinet.compiler.probes.dwarf import BadLayout
from cubinet.compiler.probes.layouts import read_layouts
from cubinet.compiler.probes.ptx import Ptx
from cubinet.compiler.probes.uses import Uses
from cubinet.compiler.sources.includes import includes, macro_names
from cubinet.compiler.sources.scanner import scan
from cubinet.compiler.sources.snapshot import Snapshot
from cubinet.cxx import canonical, tokens
from cubinet.formats import BundleReader
from cubinet.store import CompiledShard, LocalStore
from cubinet_build._cli import coverage, diff, listing
from cubinet_build._manifest import load_plan
from forgery import Forgery
from workspace import MANIFEST, SCALE, Workspace

EXAMPLES = int(os.environ.get("PARSER_EXAMPLES", 300))  # raise it for a longer search
seeded = settings(
    max_examples=EXAMPLES, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)

RICH = f"""\
x-a: &a {{N: 2}}
include_dirs: [., {{package: yaml}}]
options: [-std=c++17, -DA=1, -Xptxas, -O2]
extend: {{scale: [{{N: 3}}]}}
{MANIFEST}\
    defines: {{B: [1, 2]}}
    variants: [{{<<: *a, T: "Pair<int, int>"}}]
    exclude: [{{N: 2, arch: 80}}]
    headers: "*.cu"
    globals: [g]
    constants: {{c: N}}
    signature: T*, T, int
    budget: {{spills: 0}}
launchers:
  run: {{source: [k.cu], code: "int x", link: o.cu, function: "f<T*, P...>", template: {{T: int, P: ""}}, requires: 80}}
"""
YAML_BITS = [
    *"[]{}:,-&*!|>'\"\\#?\n\t <~\0",
    "*a",
    "<<: ",
    "\n    ",
    "arch",
    "null",
    "\\ud800",
    "\xff",
    "99999999999999999999",
    "\n---\n",
]
CXX_BITS = [*'#<>"/*\\\n\r .\0', "include", "_next", "__has_include(", "..", "k.cu", "a.h", "/*", "*/", "\xff"]
OPTIONS = [
    *("-std=c++11", "--std c++17", "-O3", "-DN=1,M", "-D 'F(x)=x, y'", "-UN", "-isystem=a", "-include k.cu"),
    *("-iquote a", "-rdc true", "-dc", "-dlto", "-G", "-t4", "-lm", "x.o", "-arch=sm_90a"),
    *("-arch compute_80 -code sm_86,compute_80", "-arch=all", "-x cu", "-ccbin g++", "--options-file b.rsp"),
    *("-optf=a.rsp", "-Xptxas -v,--split-compile=2,-O1", '-Xptxas "-O1 -w"', "-Xlinker -z,now"),
    *("-Xcudafe --diag_suppress=1", "-Werror all-warnings", "-Xcompiler -isystem,a,-Wp,-DA,-UB"),
    *("-Xcompiler=-fsanitize=a,b", "-Xcompiler --param -Xcompiler a=1", "-Wall", "-fPIC;SHELL:-m64"),
]
INCLUDES = b"""\
#include "a.h"
#if __has_include(<d/../a.h>) && LIB_HAS_INCLUDE("../k.cu")
#include_next <k.cu>
#define NAME(x) <DIR/x.h>
#define DIR d
# /* */ include NAME(a)
"""
PTX_BITS = [*'{}()[];,\n"=', ".entry x(", "/*", "999999999999", "-1", "\n.global .align 1 .b8 "]
JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.sampled_from(["", "x", "..", "sm_80", "\ud800", "\0", -1, 0, 1, 1 << 70]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["", "T", "x"]), inner, max_size=2),
    max_leaves=4,
)


def mutate(data, original, bits=None):
    """`original` with up to three short spans replaced. In text, a few are replaced by a copy or by a long run."""
    pieces = st.binary(max_size=4) if bits is None else st.sampled_from([bit.encode("latin-1") for bit in ["", *bits]])
    random = data.draw(st.randoms(use_true_random=True))
    for _ in range(random.randint(1, 3)):
        at, piece = random.randint(0, len(original)), data.draw(pieces)
        if bits and (luck := random.random()) < 0.2:
            start = random.randint(0, len(original))
            piece += original[start : start + random.choice([1, 4, 16, 200])]
            piece *= random.choice([30, 3000]) // len(piece or b" ") if luck < 0.04 else 1
        original = original[:at] + piece + original[at + (len(piece) if bits is None else random.randint(0, 6)) :]
    return original


def replace_somewhere(data, value):
    places = []

    def visit(holder):
        for key in range(len(holder)) if isinstance(holder, list) else holder if isinstance(holder, dict) else ():
            places.append((holder, key))
            visit(holder[key])

    visit(value)
    holder, key = data.draw(st.randoms(use_true_random=True)).choice(places)
    holder[key] = data.draw(JSON)
    return value


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    manifest = MANIFEST + "    globals: g\n    constants: {c: N}"
    source = """\
        __device__ int g, *holder = &g;
        __device__ __noinline__ int callee(int x) { return atomicAdd(holder, x); }
        __device__ int (*pointer)(int) = callee;
        __global__ void caller(int* x) { *x = pointer(*x); }
        """
    files = {"k.cu": source + SCALE, "kernels.yaml": manifest}
    ws = Workspace(tmp_path_factory.mktemp("parsers"), files)
    ws.wrap_nvcc(f"trap 'cp front.ptx {ws.root}' EXIT")
    ws.edit("bin/nvcc", "exec ", "")
    ws.build(env={"CUBINET_DEBUG": "asm", "TMPDIR": ws.root})
    return ws


def test_manifests(ws):
    @seeded
    @given(st.data())
    def check(data):
        ws.write({"kernels.yaml": mutate(data, RICH.encode(), YAML_BITS)})
        with contextlib.suppress(cubinet.ManifestError, cubinet.BundleError):
            load_plan([str(ws / "kernels.yaml")])

    assert len(load_plan([str(ws.write({"kernels.yaml": RICH, "o.cu": ""}) / "kernels.yaml")]).variants) == 15
    check()


@seeded
@given(
    st.lists(
        st.sampled_from(["a", "1", "1e", ".", "+", "-", "<", ">", "=", ":", "&", "/", "*", "u8", '"s t"', "'c'"]),
        max_size=6,
    )
)
def test_canonical_text_keeps_its_tokens_and_ignores_spacing(words):
    text = canonical(" ".join(words))
    assert tokens(text) == words
    assert canonical(text) == text == canonical(" \t".join(words) + " ")


def test_the_include_scanner(ws):
    @seeded
    @given(st.data())
    def check(data):
        source = mutate(data, INCLUDES, CXX_BITS)
        ws.write({"k.cu": source, "a.h": '#include "k.cu"', "d/x": ""})
        with contextlib.suppress(cubinet.ManifestError):
            snapshot = scan(ProjectFiles(), str(ws / "k.cu"), [str(ws.root)])
            assert Snapshot(*snapshot.sources).mains[0] in snapshot.files
        assert ("last.h", True, False, False) in list(includes(source + b' */ ;\n#include "last.h"\n'))
        assert all(name and "\0" not in name for name, _ in macro_names([source]))

    check()


def test_ptx(built):
    original = (built / "front.ptx").read_bytes()

    def read(text):
        ptx = Ptx(text.decode("utf-8", "surrogateescape"))
        symbols = [symbol for symbol in ptx.pointers("cubinet_probe_all")[:1] if ptx.is_kernel(symbol)]
        ptx.cleaned(None, str), ptx.cleaned(symbols, str), ptx.external, ptx.visible, ptx.bodies(), ptx.kernel_texts()
        kernels = [symbols, ["_Z6callerPi"]]
        Uses([ptx]).variables(kernels, {"g": [0]}), Uses([ptx]).depend_on_neighbours(kernels)
        return (
            list(map(ptx.offsets, symbols)),
            ptx.data("cubinet_probe_c0")[:1],
            ptx.stored_variable("cubinet_probe_g0_0"),
        )

    @seeded
    @given(st.data())
    def check(data):
        with contextlib.suppress(cubinet.CompileError):
            read(mutate(data, original, PTX_BITS))

    assert read(original) == ([[0, 8, 12]], b"\1", "g")
    check()


def test_cubins(built):
    original = next(built.root.glob("cubinet-asm-*/unit.cubin")).read_bytes()

    def read(data):
        return Cubin(data).offsets("_Z5scaleIiLi1EEvPT_S0_i")

    @seeded
    @given(st.data())
    def check(data):
        for changed in mutate(data, original), mutate(data, original[:64]) + original[64:]:
            with contextlib.suppress(cubinet.CompileError):
                read(changed)

    assert read(original) == [0, 8, 12]
    check()


def test_bundles_whose_digests_are_right(built, driver, tmp_path):
    driver.configure(gpus=["8.0"])
    driver.record(False)
    path = str(tmp_path / "forged.cubinet")
    arguments = Namespace(bundle=path, old=str(built.bundle), new=path, gpu=["80"], driver=None, native=False)

    def launch():
        cubinet.open(path, jit="off", driver="libcuda").kernel("scale", T="int", N=1).launch(1, 1, None, 1, 1)

    uses = [
        launch,
        lambda: load_plan([path]),
        lambda: [
            BundleReader(path, path).image(placement)
            for _, placements in BundleReader(path, path).variants()
            for placement in placements
        ],
    ]
    uses += [
        lambda command=command: command(arguments).text() for command in (listing.list_, coverage.coverage, diff.diff)
    ]

    @seeded
    @given(st.data())
    def check(data):
        forgery = Forgery(built.bundle)
        if folder := data.draw(st.sampled_from(["", "entries", "variants", "images", "snapshots"])):
            name = forgery.find(folder)
            forgery.replace(name, replace_somewhere(data, json.loads(forgery.members[name])))
        else:
            replace_somewhere(data, forgery.root)
        forgery.save(path)
        for use in uses:
            with contextlib.suppress(cubinet.Error):
                use()

    Forgery(built.bundle).save(path)
    for use in uses:
        use()
    check()


@pytest.fixture(scope="module")
def rich(tmp_path_factory):
    """Has a launcher, a linked image and a struct's layout."""
    source = """\
        struct Base { short a : 3; };
        typedef double Aligned __attribute__((aligned(8)));  // so that the layout comes from debug information
        struct Params : Base { union { int i; float f; } u; Aligned d[2]; const int* p; };
        __device__ int twice(int);
        __global__ void k(Params p, int* x) { *x = twice(p.a); }
        int run(Params p, int* x) { k<<<1, 1>>>(p, x); return p.u.i; }
        """
    manifest = "archs: 90\nkernels: {k: &k {source: k.cu, link: ops.cu, requires: 80}}\nlaunchers: {run: *k}"
    files = {"k.cu": source, "ops.cu": "__device__ int twice(int x) { return 2 * x; }", "kernels.yaml": manifest}
    ws = Workspace(tmp_path_factory.mktemp("rich"), files)
    ws.wrap_nvcc(f"trap 'grep -q cubinet_probe_l0 front.ptx && cp front.ptx {ws.root}' EXIT")
    ws.edit("bin/nvcc", "exec ", "")
    ws.build()
    return ws


def test_layouts(rich):
    original = (rich / "front.ptx").read_bytes()
    start = original.index(b".debug_abbrev")
    words = re.split(rb"(?<=[ ,])(\d+)", original[start:])

    @seeded
    @given(st.data())
    def check(data):
        changed = original[:start] + mutate(data, original[start:], ["0", "1", "9", "255", "\n.b8 ", "\n.b32 ", ","])
        renumbered, random = [*words], data.draw(st.randoms(use_true_random=True))  # which keeps the rest readable
        for at in random.sample(range(1, len(words), 2), random.randint(1, 4)):
            renumbered[at] = random.choice([*random.choices(words[1::2], k=8), b"0", b"255", b"-1", b"4294967295"])
        for text in changed, original[:start] + b"".join(renumbered):
            with contextlib.suppress(BadLayout):
                read_layouts(Ptx(text.decode()), 1)

    assert [field.name for field in read_layouts(Ptx(original.decode()), 1)[0].fields] == ["a", "u", "d", "p"]
    check()


def test_options(ws):
    folder = str(ws.write({"a.rsp": "-DB=2 -optf a.rsp", "b.rsp": "-I'a b' -O3"}).root)
    names = st.lists(st.sampled_from([f" -{name}{end}" for name in RULES for end in " ="]), max_size=8)
    original = b"-Xcompiler '-fPIC -Wall' -DA=\\\"x\\\" -I a,b -gencode arch=compute_80,code=[sm_80,lto_80] -Xptxas=-v"

    @seeded
    @given(st.data())
    def check(data):
        seed = data.draw(
            st.just(original) | st.lists(st.sampled_from(OPTIONS), max_size=4).map(" ".join).map(str.encode)
        )
        text = os.fsdecode(mutate(data, seed, [*"-=,;'\"\\ \n$`[]\0\xff", "-X", "-D", *data.draw(names)]))
        cut_at_commas(items := text.split(","), [not item.startswith(" ") for item in items])
        for parse in (
            parse_options,
            lambda text: parse_options(text.split(" ")),
            lambda text: parse_command(text, folder),
        ):
            with contextlib.suppress(cubinet.ArgumentError):
                words = (found := parse(text)).words
                assert all(re.fullmatch(r"[\w=.,+:-]+", word) for word in words)
                assert parse_options(words).words == words
                found.targets.names()

    assert "-dlto" in parse_options(original.decode()).words
    check()


@pytest.mark.parametrize("quote", ["", "'"])
def test_a_long_run_of_escaped_quotes_is_read_within_the_caps(ws, quote):
    option = quote.join(["-DA=", '"\\' * 32000, ""])
    ws.write({"kernels.yaml": f"options: {json.dumps([option] * 2)}\n{MANIFEST}"})
    assert " holds a" in ws.capped("plan", "kernels.yaml", status=2).stderr


def test_launchers_linked_images_and_layouts_are_right_or_refused(rich, driver, tmp_path):
    driver.record(False)
    whole, path = rich.bundle.read_bytes(), tmp_path / "changed.cubinet"
    value = {"a": 1, "u": {"i": 7}, ...: 0}

    def launch():
        cubinet.open(path, jit="off").kernel("k").launch(1, 1, value, None)

    def call():
        return cubinet.open(path, jit="off").launcher("run")(value, None)

    @seeded
    @given(st.data())
    def damaged(data):
        path.write_bytes(mutate(data, whole))
        with contextlib.suppress(cubinet.BundleError):
            launch()
            assert call() == 7

    @seeded
    @given(st.data())
    def forged(data):
        forgery = Forgery(rich.bundle)
        name = data.draw(st.sampled_from([name for name in forgery.members if name.endswith(".json")]))
        forgery.replace(name, replace_somewhere(data, json.loads(forgery.members[name])))
        forgery.save(path)
        # A launcher is loaded but not called: with a table that lies about its parameters, it is any other program.
        for use in launch, lambda: cubinet.open(path, jit="off").preload(), lambda: load_plan([str(path)]):
            with contextlib.suppress(cubinet.Error):
                use()

    path.write_bytes(whole)
    assert call() == 7
    damaged()
    forged()


def test_store_entries_whose_checksums_are_right(built):
    def request(jit):
        return built.open(jit=jit).kernel("scale", T="int", N=9).image("sm_80")

    good = request("on").fatbin
    store = LocalStore()
    payloads = {entry.key: store.get(entry.key) for entry in store.entries()}

    @seeded
    @given(st.data())
    def check(data):
        key = data.draw(st.sampled_from(sorted(payloads, key=lambda key: len(payloads[key]))))
        payload, head = payloads[key], data.draw(st.sampled_from([32, 128, 1 << 30]))
        store.put(key, mutate(data, payload[:head]) + payload[head:])
        with contextlib.suppress(cubinet.KernelNotFound):
            assert request("off").fatbin == good
        with contextlib.suppress(Malformed):
            assert CompiledShard.decode(store.get(key)).images("store")
        store.put(key, payload)

    assert request("off").origin == "store"
    check()
