"""What the commands look like on a terminal, and that logs get none of it."""

import io
import json
import re
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cubinet_build._cli import main
from cubinet_build._terminal import Heading, Page, Relay
from screen import Screen
from workspace import MANIFEST, ROOT, SCALE

SAMPLE = ROOT / "tests" / "frozen" / "format2.cubinet"
BUILD = ("build", "kernels.yaml", "-o", "out.cubinet")
COLOUR = rb"\x1b\[[\d;]*m"
WARNS = "const int bold = 1; __global__ void other() {\n  int spare[bold];\n}\n"


class Terminal(io.StringIO):
    """A stream that says it is a terminal."""

    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def usual_terminal(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    for name in "COLUMNS", "NO_COLOR":
        monkeypatch.delenv(name, raising=False)


def hold_compiles(ws, when="*"):
    """Make each compile whose command matches `when` wait until the file `go` is there."""
    ws.wrap_nvcc(f'case "$*" in {when}) until [ -e {shlex.quote(str(ws / "go"))} ]; do sleep 0.05; done;; esac')


def test_progress_is_live_and_leaves_only_the_messages(ws):
    ws.write({"k.cu": SCALE + WARNS, "kernels.yaml": MANIFEST.replace("[sm_80]", "[sm_80, sm_90]")})
    hold_compiles(ws, "*compute_90*")
    with Screen(ws, *BUILD, "-j2") as screen:
        screen.wait_for(lambda text: re.search(r"1/2\n *\d+:\d\d  scale \(4 variants\) for sm_90$", text))
        before = screen.text
        screen.wait_for(lambda text: text != before and text.endswith("sm_90"))  # only the clocks can change
        assert screen.has_cursor
        ws.write({"go": ""})
        text = screen.finish()
        assert screen.colour_of("warning #177") == "brown"
    warning, source, caret = text.split("\n")[:3]
    assert warning == 'k.cu(3): warning #177-D: variable "spare" was declared but never referenced'
    assert source.strip() == "int spare[bold];"
    assert caret.index("^") == source.index("spare")
    assert "2 images compiled" in text
    assert not re.search(r"\d:\d\d|for sm_\d0", text)


@pytest.mark.slow
def test_ctrl_c_leaves_one_line_even_without_colour_on_a_narrow_terminal(ws):
    hold_compiles(ws)
    with Screen(ws, *BUILD, columns=30, env={"NO_COLOR": 1}) as screen:
        screen.wait_for(lambda text: re.search(r"\d:(?!00)\d\d  scale \(4 variants\.\.\.$", text))
        screen.press(b"\x03")
        assert screen.finish(status=130).replace("^C", "").strip() == "cubinet: interrupted"
        assert screen.has_cursor
    assert not re.search(COLOUR, screen.raw)


@pytest.mark.slow
def test_json_is_plain_on_a_terminal_and_only_a_drawing_imports_rich(ws):
    ws.write({"blocked/rich/__init__.py": "raise SystemExit('imported Rich')"})
    ws.env["PYTHONPATH"] = ws / "blocked"
    with Screen(ws, *BUILD, "--json") as screen:
        line, _, result = screen.finish().partition("\n")
    assert line.startswith("[1/1] scale (4 variants) for sm_80: compiled in")
    assert json.loads(result[result.index("{") :])["compiled"] == 1
    assert b"\x1b" not in screen.raw
    with Screen(ws, *BUILD) as screen:
        assert "0 images compiled" in screen.finish()
    assert "compiled in" in ws.cli(*BUILD, "--arch=90").stderr


def test_an_error_is_coloured(ws):
    with Screen(ws, "list", "[red]missing.cubinet") as screen:
        assert screen.finish(status=1).startswith("cubinet: error: [red]missing.cubinet: cannot open")
    assert (screen.colour_of("error:"), screen.colour_of("missing")) == ("red", "default")


def test_a_scripts_progress_is_drawn_by_the_command_that_runs_it(ws):
    terminal = Terminal()
    relay = Relay(terminal)
    script = """
        import sys
        from cubinet_build._engine import Progress
        progress = Progress(sys.stderr)
        progress.total = 3
        print("no end of line", end="", file=sys.stderr)
        progress.started("[b]x.cu for sm_80")
        progress.line("a message")
    """
    for line in ws.python(script, env=relay.variables).stderr.removesuffix("\n").split("\n"):
        relay.line(line)
    relay.close()
    shown = terminal.getvalue()
    assert shown.startswith("no end of line\n")
    assert "0/3" in shown
    assert "  [b]x.cu for sm_80" in shown
    assert "a message\n" in shown
    assert "\x1e" not in shown
    assert Relay(io.StringIO()).variables == {}


@pytest.mark.parametrize(
    "arguments",
    [("list", SAMPLE), ("plan", SAMPLE), ("coverage", SAMPLE), ("show", SAMPLE, "shift"), ("show", "--help"), ("-h",)],
)
def test_a_command_fits_80_columns_with_the_same_words_in_colour_or_not(arguments, monkeypatch):
    def output(stream):
        monkeypatch.setattr("sys.stdout", stream)
        main(list(map(str, arguments)))
        return stream.getvalue().replace("`", "")  # Python 3.15's argparse shows these as colour

    monkeypatch.setenv("COLUMNS", "80")
    coloured = output(Terminal())
    log = output(io.StringIO())
    monkeypatch.setenv("NO_COLOR", "1")
    plain = output(Terminal())
    assert re.sub(COLOUR.decode(), "", coloured) == plain
    assert (coloured != plain) or arguments[-1] in ("-h", "--help")
    assert max(map(len, plain.splitlines())) <= 80
    assert log.split() == plain.split()
    assert "\x1b" not in log


def test_a_long_cell_runs_on_and_prose_goes_under_its_row():
    long_name = "a_name_that_takes_up_most_of_a_line_by_itself(T=unsigned long long, N=128)"
    assert Page(io.StringIO()).table(("variant", "misses"), [("f(N=1)", 7), (long_name, 1000)], 1).split("\n") == [
        "variant  misses",
        "f(N=1)        7",
        long_name,
        "           1000",
    ]
    reasons = "sm_90 needs 9.0 or newer; compute_80 needs a driver for CUDA 13.0, not 12.4; and so on"
    assert Page(io.StringIO()).table((), [("x" * 50, reasons), ("表", "short")]).split("\n") == [
        "x" * 50,
        "    sm_90 needs 9.0 or newer; compute_80 needs a driver for CUDA 13.0, not 12.4;",
        "    and so on",
        "表" + " " * 50 + "short",
    ]
    lines = Page(io.StringIO()).table(("name", "why"), [("x" * 50, reasons), ("y", "short")]).split("\n")
    assert lines[:2] + lines[-2:] == ["name", "    why", "y", "    short"]


CELLS = st.lists(st.sampled_from(["a", "[b]", " ", "; ", "::", "<", "/", "long" * 9, "\n"]), max_size=20).map("".join)


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(st.lists(st.tuples(CELLS, CELLS, st.integers(0, 10**9)), max_size=4), CELLS, st.integers(8, 90), st.booleans())
def test_any_table_fits_a_terminal_and_loses_nothing(rows, title, width, has_numbers):
    page = Page(Terminal())
    page.width = width
    heading = Heading(title.replace("\n", ""), "aside")
    text = re.sub(COLOUR.decode(), "", page.table("xyz", [heading, *rows], 2 if has_numbers else None))
    assert max(map(len, text.split("\n"))) <= width
    cells = [*"xyz", *heading, *(str(cell) for row in rows for cell in row)]
    assert "".join(text.split()) == "".join("".join(cells).split())


def test_the_starter_passes_its_own_coverage(ws):
    ws.cli("init", "new")
    ws.cli("build", "new/kernels.yaml", "-o", "out.cubinet")
    assert {row["runs"] for row in ws.json("coverage", "out.cubinet")} == {"native", "ptx"}
