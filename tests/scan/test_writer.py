"""Whatever rows and settings a scan finds, the manifest that it writes reads back as exactly those."""

import itertools
import random

import pytest
import yaml

from cubinet.compiler import ForcedInclude, IncludeDir
from cubinet.model import parse_arch
from cubinet_build._manifest import load_plan
from cubinet_build._scan import manifest_text
from cubinet_build._scan.entries import Found
from cubinet_build._scan.kernels import Function
from cubinet_build._scan.sources import Settings, Source

ARCHS = (parse_arch("sm_80"), parse_arch("sm_90"))
PLAIN = Settings(ARCHS, (), (), (), ())
COLUMNS = [["float", "Pair<int,float>", "const int*", "on"], ["8", "64", "-1", "'#'", "&f"], ["true", "null", "a::b"]]


def entry(ws, rows, skipped=None, settings=PLAIN):
    function = Function("k", ("A", "B", "C")[: len(rows[0])] or None, None)
    return Found(function, Source(str(ws / "k.cu"), settings), rows, [], skipped or {}, [])


def written(ws, **entries):
    text = manifest_text(entries, str(ws.root), ["a note\nof two lines"])
    ws.write({"m.yaml": text.encode()})
    return load_plan([str(ws / "m.yaml")]), yaml.safe_load(text)


@pytest.mark.parametrize("seed", range(20))
def test_any_rows_read_back(ws, seed):
    chance = random.Random(seed)
    whole = list(itertools.product(*(chance.sample(column, chance.randint(1, len(column))) for column in COLUMNS)))
    rows = chance.sample(whole, chance.choice([chance.randint(1, len(whole)), max(1, len(whole) - 1)]))
    skipped = {row: ARCHS[:1] for row in rows if chance.random() < 0.2}
    plan, _ = written(ws, k=entry(ws, rows, skipped))
    assert {one.values: one.skipped for one in plan.variants} == {row: skipped.get(row, ()) for row in rows}


def test_a_product_with_a_hole_is_written_as_one(ws):
    rows = [row for row in itertools.product("ab", ["8", "16"], "xy") if row != ("b", "16", "y")]
    found = written(ws, k=entry(ws, rows))[1]["kernels"]["k"]
    assert found["template"] == {"A": ["a", "b"], "B": [8, 16], "C": ["x", "y"]}
    assert found["exclude"] == [{"A": "b", "B": 16, "C": "y"}]


def test_rows_that_form_no_product_keep_what_is_common_in_the_template(ws):
    rows = [(kind, *pair) for kind in "ab" for pair in (("1", "2"), ("3", "4"))]
    found = written(ws, k=entry(ws, rows))[1]["kernels"]["k"]
    assert found["template"] == {"A": ["a", "b"], "B": [], "C": []}
    assert found["variants"] == [{"B": 1, "C": 2}, {"B": 3, "C": 4}]


def test_settings_of_every_kind_read_back_and_are_written_once(ws):
    kinds = ["quote", "host", "plain", "host system", "system", "after"]
    ws.write({f"{kind} dir/{at}.h": "" for at, kind in enumerate(kinds)} | {"a b.h": "", "c d.h": ""})
    ws.write({"k.cu": "".join(f'#include "{at}.h"\n' for at in range(len(kinds)))})
    settings = PLAIN._replace(
        words=("-Xptxas", "-v,-O2", "--use_fast_math"),
        defines=(("A", ""), ("B", "True"), ("C(x)", "{x,1}"), ("D", '"a: #b"')),
        include_dirs=tuple(IncludeDir(str(ws / f"{kind} dir"), kind) for kind in kinds),
        forced=(ForcedInclude(str(ws / "a b.h"), True), ForcedInclude(str(ws / "c d.h"), False)),
    )
    own = entry(ws, [()], settings=settings)
    plan, _ = written(ws, a=own, b=own, c=entry(ws, [()]))
    assert plan.warnings == []
    assert (ws / "m.yaml").read_text().count("--use_fast_math") == 1
    for found in plan.entries[:2]:
        assert (found.options, tuple(found.defaults.items())) == (settings.words, settings.defines)
        assert len(plan.snapshots[found.snapshot].files) == len(kinds) + 3
    assert plan.entries[2].options == ()


def test_a_long_list_is_wrapped(ws):
    rows = [(str(number), str(number // 100)) for number in range(101)]
    found = written(ws, k=entry(ws, rows))[1]["kernels"]["k"]
    assert found["variants"] == [{"A": list(range(100)), "B": 0}, {"A": 100, "B": 1}]
    lines = (ws / "m.yaml").read_text().splitlines()
    assert len(lines) < 20
    assert max(map(len, lines)) <= 120
