"""The manifest format: values as typed, errors with a way out, and limits. Needs no compiler."""

import json
from importlib.resources import files

import jsonschema
import pytest
import yaml

import cubinet
from cubinet_build import _manifest
from cubinet_build._manifest import load_plan, parse_targets
from workspace import MANIFEST, ROOT

HEAD = "version: 1\narchs: [sm_80]\nkernels:\n  k:\n    source: k.cu\n"


@pytest.fixture
def plan(ws, monkeypatch):
    monkeypatch.chdir(ws.root)

    def plan(text, *others, archs=None):
        ws.write({"kernels.yaml": text})
        return load_plan(["kernels.yaml", *others], parse_targets(archs))

    return plan


def labels(plan):
    """Return each variant's name, with even those defines that have one value."""
    return sorted(variant.entry._replace(fixed_defines={}).label(variant.values) for variant in plan.variants)


def keys(plan):
    return sorted(variant.key for variant in plan.variants)


def refusal(plan, *arguments):
    with pytest.raises(cubinet.ManifestError) as caught:
        plan(*arguments)
    return str(caught.value)


def test_rows_multiply_add_and_exclude(plan):
    found = plan("""
        archs: [sm_80, sm_90]
        defines: {FAST: 1}
        kernels:
          k:
            source: k.cu
            template: {T: [float, __half], N: [1, 2]}
            variants:
              - {T: double, N: 8}
              - {N: 4, FAST: 0}
            exclude:
              - {T: __half, N: [2, 4]}
              - {T: double, arch: sm_80}
    """)
    assert {str(variant): list(map(str, variant.archs)) for variant in found.variants} == {
        "k(T=float, N=1, FAST=1)": ["sm_80", "sm_90"],
        "k(T=float, N=2, FAST=1)": ["sm_80", "sm_90"],
        "k(T=__half, N=1, FAST=1)": ["sm_80", "sm_90"],
        "k(T=float, N=4, FAST=0)": ["sm_80", "sm_90"],
        "k(T=double, N=8, FAST=1)": ["sm_90"],
    }
    assert found.entries[0].defaults == {"FAST": "1"}


def test_a_template_of_names_lists_only_its_rows(plan):
    assert labels(plan(HEAD + "    template: [T, N]\n    variants: [{N: 3, T: int}]")) == ["k(T=int, N=3)"]
    assert keys(plan(HEAD + "    template: []")) != keys(plan(HEAD))


def test_entries_add_to_the_top_but_replace_archs_and_shard(plan, ws):
    ws.write({"a/x.h": "", "b/x.h": ""})
    text = """
        archs: 8.0+PTX
        options: [-O3, -DA=1, -Ia]
        shard: 7
        kernels:
          own: {source: k.cu, archs: [9.0a], shard: 2, options: -DA=2 --use_fast_math -I b}
          top: {source: k.cu}
    """
    own, top = plan(text).entries
    assert (own.options, own.defaults, own.shard) == (("-O3", "--use_fast_math"), {"A": "2"}, 2)
    assert (top.options, top.defaults, top.shard) == (("-O3",), {"A": "1"}, 7)
    assert list(map(str, top.archs)) == ["sm_80", "compute_80"]
    assert [list(map(str, entry.archs)) for entry in plan(text, archs="SM_120").entries] == [["sm_90a"], ["sm_120"]]


@pytest.mark.parametrize(
    ("options", "words", "defines"),
    [
        ("-Xcompiler '-fPIC -Wall' -rdc=false", ("-Xcompiler", "-fPIC,-Wall"), {}),
        ("[-Xcompiler, -fPIC -Wall, -isystem/usr/include]", ("-Xcompiler", "-fPIC,-Wall"), {}),
        ("""-DA="a b" -O3 -D B='"c"' -DC=F<1,2>""", ("-O3",), {"A": '"a b"', "B": '"c"', "C": "F<1,2>"}),
        ("[-DT2=unsigned int, -DGONE, -UGONE]", ("-UGONE",), {"T2": "unsigned int"}),
    ],
)
def test_options_as_makefiles_spell_them(plan, options, words, defines):
    found = plan(f"{HEAD}    options: {options}")
    assert (found.entries[0].options, found.entries[0].defaults) == (words, defines)
    assert [snapshot.include_dirs for snapshot in found.snapshots.values()] == [[]]


def test_extend_adds_rows_and_outranks_an_exclude(plan, ws):
    ws.write({"more.yaml": "extend: {scale: [{T: int, N: 2}, {N: 9}]}"})
    found = labels(plan(MANIFEST + "    exclude: [{N: 2}]", "more.yaml"))
    assert found == [
        f"scale(T={t}, N={n})" for t, n in [("float", 1), ("float", 9), ("int", 1), ("int", 2), ("int", 9)]
    ]
    ws.write({"more.yaml": "extend: {scal: []}"})
    assert (
        refusal(plan, MANIFEST, "more.yaml") == "more.yaml:1: there is no entry 'scal' to extend; did you mean 'scale'?"
    )


def test_keys_ignore_spacing_targets_and_other_variants(plan):
    [key] = keys(plan(HEAD + "    template: {T: 'A<B<int>,unsigned int>'}"))
    other = HEAD.replace("sm_80", "sm_90") + "    template: {T: [' A < B<int> , unsigned  int >', float]}\n    shard: 1"
    assert key in keys(plan(other))


@pytest.mark.parametrize(
    "line", ["function: j", "options: [-O2]", "defines: {A: 1}", "signature: int", "globals: [g]", "constants: {c: 1}"]
)
def test_keys_follow_whatever_shapes_the_code(plan, line):
    assert keys(plan(f"{HEAD}    {line}")) != keys(plan(HEAD))


@pytest.mark.parametrize("text", ["on", "no", "010", "1e5", "8.10", "1:30", "0x10", "-1", "256u", "NULL", "1_000"])
def test_values_stay_as_typed(plan, text):
    assert labels(plan(f"{HEAD}    template: {{A: [{text}]}}\n    defines:\n      B: {text}")) == [
        f"k(A={text}, B={text})"
    ]


def test_only_booleans_are_respelt(plan):
    assert labels(plan(HEAD + "    template: {A: [True, FALSE, 'True']}")) == ["k(A=True)", "k(A=false)", "k(A=true)"]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("{T: [Pair<int,float>, int]}", ["Pair<int,float>", "int"]),
        ("{T: [A<B<int, 2>, C<1, 1>>, 1<<4, 8>>1]}", ["1<<4", "8>>1", "A<B<int,2>,C<1,1>>"]),
        ("{T: std::tuple<int,int,int>}", ["std::tuple<int,int,int>"]),
        ("{T: [f(1, 2), (1<2)]}", ["(1<2)", "f(1,2)"]),
    ],
)
def test_commas_inside_brackets_do_not_split(plan, text, values):
    assert labels(plan(f"{HEAD}    template: {text}")) == [f"k(T={value})" for value in values]


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        (
            "template: {T: [Pair<int, int]}",
            ":6: the brackets in 'Pair<int' do not close before a comma; put the value in quotes",
        ),
        ("source: j.cu", ":6: the key 'source' is already on line 5; remove or rename one"),
        ("tempalte: {}", ":6: unknown key 'tempalte' in the entry k; did you mean 'template'?"),
        ("template: {BLOCK: 1}\n    variants: [{BLOK: 2}]", ":7: k has no parameter 'BLOK'; did you mean 'BLOCK'?"),
        (
            "template: {T: [float]}\n    exclude: [{T: flaot}]",
            ":7: this exclude matches no variant of k: T is never flaot; did you mean 'float'?",
        ),
        ("exclude: [{arch: sm_90}]", ":6: this exclude matches nothing: k is not built for sm_90"),
        ("template: [T, N]\n    variants: [{T: int}]", ":7: this row of k needs a value for N"),
        ("template: {arch: 1}", ":4: the name 'arch' is reserved"),
        ("template: {T: 1}\n    defines: {T: 1}", ":4: T is both a template parameter and a define"),
        ("template: {T: [!X]}", "in quotes"),
        ("template: {T: 'a // b'}", ":6: a value of T: 'a // b' holds a comment"),
        ("archs: [hopper]", ":6: 'hopper' is no architecture; write it like sm_90"),
        ("shard: 0", ":6: shard must be a whole number, at least 1, not '0'"),
        ("budget: {regs: 1}", ":6: unknown key 'regs' in budget; did you mean 'registers'?"),
        ("include_dirs: [nowhere]", ":6: there is no folder nowhere; paths are relative to the manifest"),
        ("include_dirs: [{package: no_such_package}]", ":6: the package 'no_such_package' is not installed"),
        ("headers: '*.inc'", ":6: the pattern '*.inc' matches no file"),
        ("options:\n      - -O3\n      - -e k", ":8: the option '-e k' picks kernels; list them in the manifest"),
        ("options: -ccbin=clang", "chooses a program; use CUBINET_NVCC or CUBINET_CXX"),
        ("options: [-Xcompiler, -fplugin=x.so]", "the host compiler may only get -W, -f"),
        ("options: ['-Xcompiler=-Wp,-MD,x']", "the host compiler may only get -W, -f"),
        ("options: ['-Xptxas=-o,x']", "chooses the output"),
        ("defines: A=1 B=2", "looks like several defines"),
        ("globals: a, b", ":6: a global must be one C++ name"),
        ("options: [other.cu]", "'other.cu' is no option"),
    ],
)
def test_errors_give_file_line_and_a_way_out(plan, tail, message):
    text = refusal(plan, f"{HEAD}    {tail}\n")
    assert text.startswith("kernels.yaml:")
    assert message in text


def test_an_entry_named_twice(plan, ws):
    ws.write({"more.yaml": "\n" + MANIFEST})
    assert refusal(plan, MANIFEST, "more.yaml") == (
        "more.yaml:5: the entry scale is already at kernels.yaml:4; rename one, or use 'extend'"
    )


CLEAN = """\
# Größe
version: 1
archs: [sm_80]
include_dirs: [a/b]
options: [-std=c++17, -Xptxas, -O2]
kernels:
  k:
    source: a/k.cu
    template: {T: [int]}
"""
MERGED = "x-base: &base\n  source: a/k.cu\n  template: {T: [no]}\n" + CLEAN.replace("source: a/k.cu", "<<: *base")


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("utf-32"),
        CLEAN.encode("latin-1"),
        f"---\n{CLEAN}...\n".encode(),
        MERGED.encode(),
        CLEAN.replace("[sm_80]", "80").replace("[a/b]", "a/b").replace("[int]", "int").encode(),
        CLEAN.replace("[-std=c++17, -Xptxas, -O2]", "-std=c++17 -Xptxas -O2").encode(),
        CLEAN.replace("a/", "a\\").encode(),
    ],
    ids=range(11),
)
def test_files_as_people_save_them(plan, ws, saved):
    ws.write({"a/k.cu": "#include <h.h>", "a/b/h.h": ""})
    assert keys(plan(saved)) == keys(plan(CLEAN))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MANIFEST.replace("    source", "\tsource"), "indent with spaces, not tabs"),
        ("# nothing\n", "kernels.yaml:1: the manifest is empty"),
        ("version: 3\nnew_key: 1", "kernels.yaml:1: this manifest has version 3, newer than this cubinet's 2; upgrade"),
        (MANIFEST.replace("k.cu", "k.cuh"), "kernels.yaml:5: there is no source file k.cuh; did you mean 'k.cu'?"),
        (MANIFEST.replace("archs: [sm_80]\n", ""), "kernels.yaml:3: scale has no architectures"),
        (MANIFEST + "---\n" + MANIFEST, "a manifest is one YAML document"),
        ("- a\n", "kernels.yaml:1: the manifest must be a mapping, but is a list"),
        ("a: 1\nb: \x01", "kernels.yaml:2: not YAML: it holds a control character"),
    ],
    ids=range(8),
)
def test_messages_name_the_cause(plan, text, message):
    assert message in refusal(plan, text)


BOMB = "x-0: &a0 [x, x]\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
THOUSAND = list(range(1000))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            f"{HEAD}    template: {{A: {THOUSAND}, B: {THOUSAND}, C: {THOUSAND}}}",
            "1,000,000,000 variants, over the limit",
        ),
        (BOMB + MANIFEST, "over the limit of 2,000,000 values"),
        ("x-a: " + "[" * 100_000, "nesting is over the limit of 32 levels"),
        ("#" * (33 << 20), "over the limit of 32 MiB"),
        (f"{HEAD}    template: {{A: {'x' * 70_000}}}", "longer than the limit of 65,536 characters"),
        (f"{HEAD}    options: -O{'3' * 70_000}", "longer than the limit of 65,536 characters"),
        (f"defines: {[f'D{n}' for n in range(600)]}\n{HEAD}", "defines is over the limit of 512 items"),
    ],
    ids=["product", "aliases", "nesting", "size", "value", "option", "defines"],
)
def test_refusals_come_at_once_under_a_memory_cap(ws, text, message):
    ws.write({"kernels.yaml": text})
    assert message in ws.capped("plan", "kernels.yaml", status=2).stderr


def test_awkward_input_within_the_limits_is_planned_under_the_same_caps(ws):
    ws.write({"k.cu": "/*#/**/" * 50_000 + "#/*" * 50_000 + "#" + " " * 40_000_000, "inc/deep/x.h": ""})
    for name in "ab":
        (ws / "inc" / name).symlink_to(".")
    raw_strings = 'R"(R"( ' * 9000
    ws.write({"kernels.yaml": f"{HEAD}    headers: inc/**/*.h\n    template: {{T: '{raw_strings}'}}"})
    assert "1 variant" in ws.capped("plan", "kernels.yaml").stdout


def test_a_snapshot_over_its_limit_is_refused_unread(ws):
    ws.write({"k.cu": '#include "huge.h"'})
    with open(ws / "huge.h", "wb") as file:
        file.truncate(3 << 30)
    assert "huge.h is over a snapshot's limit of 512 MiB" in ws.capped("plan", "kernels.yaml", status=2).stderr


SCHEMA = json.loads((files("cubinet_build") / "starter" / "manifest.schema.json").read_text())


def test_the_schema_has_the_parsers_keys():
    definitions = SCHEMA["definitions"]
    assert set(SCHEMA["properties"]) == set(_manifest.TOP_KEYS)
    assert set(definitions["entry"]["properties"]) == set(_manifest.LAUNCHER_KEYS)
    assert set(definitions["extension"]["properties"]) == set(_manifest.EXTENSION_KEYS)
    assert set(definitions["budget"]["properties"]) == set(_manifest.BUDGET_KEYS)
    assert set(definitions["package"]["properties"]) == set(_manifest.PACKAGE_KEYS)


def test_the_schema_and_the_parser_agree(plan):
    for path in [*ROOT.glob("manifests/*.yaml"), *ROOT.glob("examples/*/*.yaml"), *ROOT.glob("site_scons/*/*/*.yaml")]:
        jsonschema.validate(yaml.safe_load(path.read_text()), SCHEMA)
        assert load_plan([str(path)]).variants
    for tail in "shard: 0", "sorce: x", "budget: {spills: -1}", "template: {T: {a: 1}}", "variants: [3]", "host: x":
        assert refusal(plan, f"{HEAD}    {tail}")
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(yaml.safe_load(f"{HEAD}    {tail}"), SCHEMA)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
def test_names_that_are_not_ascii_survive_each_encoding(plan, ws, encoding):
    ws.write({"größe €.cu": ""})
    assert labels(plan((HEAD.replace("k.cu", "größe €.cu") + "    defines: {A: '\"é…\"'}").encode(encoding))) == [
        'k(A="é…")'
    ]
