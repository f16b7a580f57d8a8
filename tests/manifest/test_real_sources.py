"""What a manifest offers so that sources need no wrapper: lists of them, `code`, written arguments and `requires`."""

import pytest

import cubinet
from cubinet.model import parse_arch
from cubinet_build._manifest import load_plan
from workspace import Workspace

FILES = {
    "lib/base.cuh": "#pragma once\nnamespace lib { template <class T, int N> struct Traits {}; }\n",
    "lib/fwd.cuh": """\
        namespace lib {
        template <class T> struct silu {};
        template <class Traits, class Act> __global__ void fwd(int* x) {}
        template <int N, class... Ts> __global__ void many(Ts... values) {}
        template <int N> __global__ void number(int* x) { *x = N; }
        }
        #define ACT oops
        #define T oops
        #ifdef WIDE
        #define SIZE 2
        #else
        #define SIZE 1
        #endif
        #if __CUDA_ARCH__ >= 900
        __global__ void hopper() {}
        #endif
        """,
    "other/more.cuh": '#include "beside.h"\n#include "../lib/base.cuh"\n',
    "other/beside.h": "constexpr int beside = 3;",
    "top.h": "constexpr int top = 4;",
    "kernels.yaml": """\
        archs: [sm_80, sm_90]
        x-shared: &all
          source: [lib/base.cuh, lib/fwd.cuh, other/more.cuh]
          code: |
            #include "top.h"
            using namespace lib;
        kernels:
          fwd:
            <<: *all
            function: fwd<Traits<const T*, W*2>, ACT<T>>
            template: {W: [2, 1+2], T: [float, int*], ACT: silu}
            constants: {sum: beside + top + W}
          many: {<<: *all, template: {N: 8 >> 1, Ts: ["", "int, float"]}, signature: Ts...}
          placed: {<<: *all, function: "many<1, Ts..., char>", template: {Ts: ["", "int, float"]}}
          number: {<<: *all, function: number<SIZE>, defines: {WIDE: [<undefined>, 0], STEADY: [1]}}
          hopper: {<<: *all, requires: sm_90}
          alone: {code: "__global__ void alone() {}", archs: 80}
        """,
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("real"), FILES)
    ws.build()
    return ws


@pytest.fixture
def plan(ws, monkeypatch):
    monkeypatch.chdir(ws.root)

    def plan(entry, source="", archs="sm_80"):
        ws.write({"k.cu": source, "kernels.yaml": f"archs: [{archs}]\nkernels:\n  k:\n    source: k.cu\n    {entry}"})
        return load_plan(["kernels.yaml"])

    return plan


def symbol(built, name, **params):
    return built.open().kernel(name, **params).image("sm_80").symbol


def test_a_name_in_function_stands_for_its_value_as_a_template_parameter_would(built):
    assert "TraitsIPKfLi4EEENS_4siluIfE" in symbol(built, "fwd", W=2, T="float")
    assert "TraitsIPKPiLi6EEE" in symbol(built, "fwd", W="1+2", T="int*")


def test_sources_and_code_are_included_in_order_and_a_miss_has_them_too(built):
    image = built.open().kernel("fwd", W=5, T="char").image("sm_80")
    assert (image.origin, image.constants) == ("jit", {"sum": 12})
    assert symbol(built, "alone") == "_Z5alonev"


def test_a_pack_may_be_empty(built):
    sizes = {
        (name, pack): [param.size for param in built.open().kernel(name, Ts=pack).image("sm_80").params]
        for name in ("many", "placed")
        for pack in ("", "int, float")
    }
    assert list(sizes.values()) == [[], [4, 4], [1], [4, 4, 1]]
    assert "manyILi4E" in symbol(built, "many", Ts="")
    with pytest.raises(cubinet.ArgumentError, match="only a pack at the end can be empty"):
        built.open().kernel("many", N="", Ts="int")


def test_a_define_can_be_left_undefined(built):
    assert "Li1E" in symbol(built, "number", WIDE=None, STEADY=1)
    assert "Li2E" in symbol(built, "number", WIDE=0, STEADY=1)
    kernel = built.open().kernel("number", WIDE=None, STEADY=1)
    assert kernel.params == {"STEADY": "1", "WIDE": None}
    assert "number(WIDE=<undefined>)" in repr(kernel)
    assert "number(STEADY=2, WIDE=0)" in repr(built.open().kernel("number", WIDE=0, STEADY=2))
    assert cubinet.jit("", "k", defines={"A": None}) is cubinet.jit("", "k")


def test_an_entry_exists_only_where_its_requirement_is_met(built, driver, tmp_path, monkeypatch):
    monkeypatch.setenv("CUBINET_MISSES", str(tmp_path / "misses"))
    driver.configure(gpus=["8.0"])
    bundle = built.open()
    bundle.preload()
    assert bundle.kernel("hopper").image("sm_90").origin == "bundle"
    with pytest.raises(cubinet.KernelNotFound, match=r"requires sm_90, which needs 9\.0 or newer"):
        bundle.kernel("hopper").launch(1, 1)
    assert not (tmp_path / "misses").exists()
    assert "hopper" not in [row["name"] for row in built.json("coverage", "out.cubinet", "--gpu", "8.0")]
    built.cli("wheel", "out.cubinet", "--name", "k", "--version", "1", "--arch", "sm_80", "-o", tmp_path)


@pytest.mark.parametrize(
    ("requires", "built_for"),
    [
        ("sm_90", "sm_90 sm_90a sm_100f sm_103a sm_120"),
        ("sm_90a", "sm_90a"),
        ("[sm_90a, sm_100f]", "sm_90a sm_100f sm_103a"),
        ("sm_121", ""),
    ],
)
def test_a_target_meets_a_requirement_if_it_has_its_features(plan, requires, built_for):
    found = plan(f"requires: {requires}", archs='sm_80, "compute_80:sm_90", sm_90, sm_90a, sm_100f, sm_103a, sm_120')
    assert found.variants[0].archs == tuple(map(parse_arch, built_for.split()))
    assert any("k is not built, since it requires" in warning for warning in found.warnings) == (not built_for)


def test_an_error_in_code_points_to_the_manifest(ws):
    ws.write({"kernels.yaml": "archs: [80]\nkernels:\n  k:\n    code: oops\n"})
    assert "kernels.yaml:4: code(1): error" in ws.failure()


@pytest.mark.parametrize(
    ("entry", "warning"),
    [
        ("defines: {A: [null, 1]}", "write <undefined>"),
        ("defines: {A: 1}\n    variants: {A: ~}", "write <undefined>"),
        ('defines: {A: ["null", NULL]}', None),
        ("template:\n      N: 128, 256", "N has the one value '128, 256'"),
        ("defines:\n      N: 1, 2", "N has the one value"),
        ('template:\n      N: "128, 256"\n      T: Pair<int, f(1, 2)>', None),
    ],
)
def test_a_value_that_likely_means_something_else_is_warned_of(plan, entry, warning):
    warnings = plan(entry).warnings
    if warning is None:
        assert not warnings
    else:
        [line] = warnings
        assert warning in line


THREE = "template <int M, template <class, class> class N, typename K = P<1, 2>> __global__ void k() {}"


@pytest.mark.parametrize(
    ("source", "names", "order"),
    [
        (THREE, "K M N", "M N K"),
        (THREE, "N M", "M N"),
        (THREE, "K X Y", "X Y K"),
        (THREE, "Z Y X", "Z Y X"),
        ("template <int N, class... M> /* template <int M, int N> */ static __global__ void k(M...);", "M N", "N M"),
        ("template <int N, int M> __global__ void k(int);" + THREE, "N M", "N M"),
        ("template <int N, int M> __global__ void kk(); template <int N, int M> void _k();", "M N", "M N"),
    ],
)
def test_template_parameters_are_matched_by_name(plan, source, names, order):
    def listing(names):
        return plan("template: {" + ", ".join(f"{name}: [{name}1, {name}2]" for name in names.split()) + "}", source)

    found = listing(names)
    assert found.entries[0].template == tuple(order.split())
    assert {variant.key for variant in found.variants} == {variant.key for variant in listing(order).variants}
    if names == order:
        assert not found.warnings
    else:
        [warning] = found.warnings
        assert "the C++'s order" in warning


def test_a_parameter_cannot_be_skipped(plan):
    with pytest.raises(cubinet.ManifestError, match=r"kernels.yaml:3: .*K is template parameter 3 in the C\+\+"):
        plan("template: {M: 1, K: int}", THREE)


def test_only_the_functions_own_namespace_gives_the_order(plan):
    source = """
        namespace a { template <int M, int N> __global__ void k() {} }
        namespace b::c { inline namespace v1 { template <int N, int M> __global__ void k() {} } }
        """
    for function, order in ("a::k", ("M", "N")), ("b::c::k", ("N", "M")):
        for listed in "{M: 1, N: 2}", "{N: 2, M: 1}":
            assert plan(f"function: {function}\n    template: {listed}", source).entries[0].template == order


def test_operators_in_a_value_bind_within_it_and_a_pack_may_have_one_member(ws):
    source = """
        template <class T> constexpr int size = sizeof(T);
        template <int N, class... Ts> __global__ void k(Ts...) {}
        #include WHICH
        """
    manifest = """
        archs: 80
        kernels:
          k:
            source: [k.cu, sub/more.cuh]
            headers: sub/*.h
            defines: {WHICH: '"x.h"'}
            function: k<W * 2, Ts...>
            template: {W: size<int> + size<char>, Ts: [int, "int, char"]}
            signature: Ts...
            constants: {n: sizeof...(Ts)}
        """
    ws.write({"k.cu": "", "sub/more.cuh": source, "sub/x.h": "", "kernels.yaml": manifest}).build()
    images = [ws.open().kernel("k", Ts=pack).image(80) for pack in ("int", "int, char")]
    assert [(image.symbol[:11], image.constants["n"]) for image in images] == [("_Z1kILi10EJ", 1), ("_Z1kILi10EJ", 2)]


def test_mistakes_in_function_and_link_are_named(plan, ws):
    assert "never uses N" in plan("function: k<3>\n    template: {N: [1, 2]}").warnings[0]
    assert "write <undefined>" in plan("defines: {A: 1}\nextend: {k: [{A: null}]}").warnings[0]
    ws.write({"ops.cu": "", "libops.a": b"!<arch>\n"})
    assert len(next(iter(plan("link: [ops.cu, ./ops.cu]").snapshots.values())).linked) == 1
    for entry, message in ("link: libops.a", "is compiled code"), ("link: ./k.cu", "is a source of k already"):
        with pytest.raises(cubinet.ManifestError, match=message):
            plan(entry)
