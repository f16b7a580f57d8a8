"""Whatever rows and settings a scan finds, the manifest that it writes reads back as exactly those."""

import itertools
import random

import pytest
import yaml

from cubinet.compiler import IncludeDir
from cubinet.formats import ForcedInclude
from cubinet.model import parse_arch
from cubinet_build._manifest import load_plan, load_yaml
from cubinet_build._scan import flow_text, manifest_text
from cubinet_build._scan.entries import ScannedEntry
from cubinet_build._scan.functions import ManifestFunction
from cubinet_build._scan.inputs.sources import ScanSource, SourceSettings

ARCHS = (parse_arch("sm_80"), parse_arch("sm_90"))
PLAIN = SourceSettings(ARCHS, (), (), (), ())
COLUMNS = [["float", "Pair<int,float>", "const int*", "on"], ["8", "64", "-1", "'#'", "&f"], ["true", "null", "a::b"]]


def entry(ws, rows, skipped=None, settings=PLAIN):
    """Return an entry with a template parameter for each column of `rows`."""
    names = ("A", "B", "C")[: len(rows[0])]
    function = ManifestFunction("k", names or None, None)
    return ScannedEntry(function, ScanSource(str(ws / "k.cu"), settings), rows, [], skipped or {}, [])


def written(ws, **entries):
    """Write a manifest of `entries`. Return it as cubinet reads it, and as any YAML reader does."""
    text = manifest_text(entries, str(ws.root), ["a note\nof two lines"])
    ws.write({"m.yaml": text.encode()})
    return load_plan([str(ws / "m.yaml")]), yaml.safe_load(text)


@pytest.mark.parametrize("seed", range(20))
def test_any_rows_read_back(ws, seed):
    chance = random.Random(seed)
    columns = [chance.sample(column, chance.randint(1, len(column))) for column in COLUMNS]
    whole = list(itertools.product(*columns))
    any_number = chance.randint(1, len(whole))
    all_but_one = max(1, len(whole) - 1)
    rows = chance.sample(whole, chance.choice([any_number, all_but_one]))
    skipped = {row: ARCHS[:1] for row in rows if chance.random() < 0.2}
    plan, _ = written(ws, k=entry(ws, rows, skipped))
    assert {variant.values: variant.skipped for variant in plan.variants} == dict.fromkeys(rows, ()) | skipped


def test_a_product_with_a_hole_is_written_as_one(ws):
    rows = [row for row in itertools.product("ab", ["8", "16"], "xy") if row != ("b", "16", "y")]
    kernel = written(ws, k=entry(ws, rows))[1]["kernels"]["k"]
    assert kernel["template"] == {"A": ["a", "b"], "B": [8, 16], "C": ["x", "y"]}
    assert kernel["exclude"] == [{"A": "b", "B": 16, "C": "y"}]


def test_rows_that_form_no_product_keep_what_is_common_in_the_template(ws):
    rows = [(kind, *pair) for kind in "ab" for pair in (("1", "2"), ("3", "4"))]
    kernel = written(ws, k=entry(ws, rows))[1]["kernels"]["k"]
    assert kernel["template"] == {"A": ["a", "b"], "B": [], "C": []}
    assert kernel["variants"] == [{"B": 1, "C": 2}, {"B": 3, "C": 4}]


def test_settings_of_every_kind_read_back_and_are_written_once(ws):
    kinds = ["quote", "host", "plain", "host system", "system", "after"]
    ws.write({f"{kind} dir/{number}.h": "" for number, kind in enumerate(kinds)} | {"a b.h": "", "c d.h": ""})
    ws.write({"k.cu": "".join(f'#include "{number}.h"\n' for number in range(len(kinds)))})
    settings = PLAIN._replace(
        words=("-Xptxas", "-v,-O2", "--use_fast_math"),
        defines=(("A", ""), ("B", "True"), ("C(x)", "{x,1}"), ("D", '"a: #b"')),
        include_dirs=tuple(IncludeDir(str(ws / f"{kind} dir"), kind) for kind in kinds),
        forced=(ForcedInclude(str(ws / "a b.h"), True), ForcedInclude(str(ws / "c d.h"), False)),
    )
    flagged = entry(ws, [()], settings=settings)
    plan, _ = written(ws, a=flagged, b=flagged, c=entry(ws, [()]))
    assert plan.warnings == []
    assert (ws / "m.yaml").read_text().count("--use_fast_math") == 1
    for planned in plan.entries[:2]:
        assert (planned.options, tuple(planned.defaults.items())) == (settings.words, settings.defines)
        assert len(plan.snapshots[planned.snapshot].files) == len(kinds) + 3
    assert plan.entries[2].options == ()


def test_a_long_list_is_wrapped(ws):
    rows = [(str(number), str(number // 100)) for number in range(101)]
    kernel = written(ws, k=entry(ws, rows))[1]["kernels"]["k"]
    assert kernel["variants"] == [{"A": list(range(100)), "B": 0}, {"A": 100, "B": 1}]
    lines = (ws / "m.yaml").read_text().splitlines()
    assert len(lines) < 20
    assert max(map(len, lines)) <= 120


AWKWARD = ["", " a", "a ", "a: b", "a:", "a #b", "<<", "*a", "&f", "~", "null", "No", "True", "-", "- a", "[a]", "a,b"]
AWKWARD += ["'a'", '"a"', "a\\b", "a\tb", "a\nb", "é", "\u2028", "\x85", "\U0001f600", "\t\U0001f600", "a b" * 100]


@pytest.mark.parametrize("text", AWKWARD)
def test_any_text_reads_back(tmp_path, text):
    line = flow_text({"key": text})
    assert "\n" not in line
    assert yaml.safe_load(line) == {"key": text}
    path = tmp_path / "m.yaml"
    path.write_text(line, "utf-8")
    [(_, value)] = load_yaml(str(path), "m.yaml").pairs("the manifest")
    assert value.value == text


def test_what_needs_no_quotes_gets_none():
    assert flow_text(["64", "-O2", "true", "const ns::Box<int>*"]) == "[64, -O2, true, const ns::Box<int>*]"
