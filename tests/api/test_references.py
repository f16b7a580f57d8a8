"""A launcher's signature has its references, though the caller gives a value for one to a const."""

import pytest

from workspace import Workspace

TYPES = """\
namespace ns { enum class Mode { fast, exact }; }
struct Options { int rounds; ns::Mode modes[2]; };
__global__ void use(Options options) {}
"""
PARAMETERS = [
    "int plain",
    "const float& number",
    "const Options& options",
    "Options& report",
    "Options&& spare",
    "const Options&& fixed",
    "const int (&sizes)[2]",
    "int (&&moved)[2]",
    "const float* const& input",
    "int (* const&callback)(int)",
    "float*& output",
]
DECLARATION = f"void run({', '.join(PARAMETERS)})"
MANIFEST = "archs: [compute_80]\nkernels: {use: {source: k.cu}}\nlaunchers: {run: {source: k.cu}}\n"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    ws = Workspace(
        tmp_path_factory.mktemp("references"), {"k.cu": f"{TYPES}{DECLARATION} {{}}", "kernels.yaml": MANIFEST}
    )
    ws.build()
    return ws


def test_the_signature_is_the_declaration(built):
    assert built.open().launcher("run").signature == DECLARATION
    assert built.json("show", "out.cubinet", "run")["signature"] == DECLARATION


def test_show_gives_each_parameter_a_line_and_the_size_of_what_it_takes(built):
    text = built.cli("show", "out.cubinet", "run", env={"COLUMNS": "80"}).stdout
    assert "void run(\n    " + ",\n    ".join(PARAMETERS) + ")\n" in text
    rows = [" ".join(line.split()) for line in text.splitlines()]
    assert {"options const Options& 12", "report Options& 12", "sizes const int (&)[2] 8"} < set(rows)


def test_show_calls_an_enum_with_no_known_name_an_enum(built):
    [row] = [line for line in built.cli("show", "out.cubinet", "use").stdout.splitlines() if "modes" in line]
    assert row.split()[1] in ("enum[2]", "Mode[2]")  # some toolkits tell its name
