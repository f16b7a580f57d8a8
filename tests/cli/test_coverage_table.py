"""The table of `cubinet coverage` stays short where entries fare alike."""

MANIFEST = """\
archs: [sm_80]
kernels:
  a: {source: k.cu, function: f}
  b: {source: k.cu, function: f}
  c: {source: k.cu, function: f}
  x: {source: k.cu, function: f, archs: [compute_80]}
  y: {source: k.cu, function: f, archs: [compute_80]}
"""


def test_only_the_exceptions_are_named_and_each_reason_is_given_once(ws):
    ws.write({"k.cu": "__global__ void f() {}", "kernels.yaml": MANIFEST}).build()
    text = ws.cli("coverage", "out.cubinet", "--gpu=8.0", env={"COLUMNS": "120"}).stdout
    assert [" ".join(line.split()) for line in text.partition("\n\n")[0].splitlines()[1:]] == [
        "8.0 A100, A30 x PTX (compute_80)",
        "y PTX (compute_80) only PTX was built",
        "the other 3 machine code (sm_80)",
    ]
